package dbtest_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
)

// spy is a test whose skip or failure is only written down.
type spy struct {
	testing.TB
	ending string
}

func (s *spy) Skipf(format string, args ...any)  { s.end("skip: "+format, args...) }
func (s *spy) Fatalf(format string, args ...any) { s.end("fail: "+format, args...) }

func (s *spy) end(format string, args ...any) {
	s.ending = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func endingOf(t *testing.T, test func(testing.TB)) string {
	s, done := &spy{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(s)
	}()
	<-done
	return s.ending
}

func TestRequireTurnsASkipIntoAFailure(t *testing.T) {
	const (
		skip = "skip: no node: it is not on PATH"
		fail = "fail: node is required by ANCHOR_REQUIRE, but it is not on PATH"
	)
	for list, want := range map[string]string{"": skip, "postgres": skip, "nodejs": skip, "node": fail, "postgres, Node ,": fail} {
		t.Setenv("ANCHOR_REQUIRE", list)
		assert.Equal(t, want, endingOf(t, func(t testing.TB) { dbtest.Unavailable(t, "node", "it is not on PATH") }), list)
	}
}

func TestCockroachSaysWhyItSkips(t *testing.T) {
	t.Setenv("ANCHOR_COCKROACH_IMAGE", "anchor-absent:none")
	t.Setenv("ANCHOR_TEST_COCKROACH", "")
	shared := func(t testing.TB) { dbtest.Cockroach(t) }
	own := func(t testing.TB) { dbtest.Container(t, "cockroach") }
	const why = `.*(Docker engine|docker pull anchor-absent:none)`

	t.Setenv("ANCHOR_REQUIRE", "")
	assert.Regexp(t, `^skip: no cockroach: ANCHOR_TEST_COCKROACH names no server`+why, endingOf(t, shared))
	assert.Regexp(t, `^skip: no cockroach-image: `+why, endingOf(t, own))

	t.Setenv("ANCHOR_REQUIRE", "cockroach,cockroach-image")
	assert.Regexp(t, `^fail: `+why, endingOf(t, shared))
	assert.Regexp(t, `^fail: `+why, endingOf(t, own))
}

func TestANamedServerComesFirst(t *testing.T) {
	t.Setenv("ANCHOR_TEST_COCKROACH", "postgres://one")
	t.Setenv("ANCHOR_TEST_POSTGRES", "postgres://two")
	assert.Equal(t, "postgres://one", dbtest.Cockroach(t))
	assert.Equal(t, "postgres://two", dbtest.Postgres(t))
}
