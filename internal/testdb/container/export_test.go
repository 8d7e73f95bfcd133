package container

import "github.com/anchor-harness/anchor/internal/testdb"

var CheckLocal = checkLocal

func NameOf(s testdb.Server) string { return s.(*server).name }

func ImageOf(engine string) string {
	spec, _ := specOf(engine)
	return spec.image
}
