package report

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"net/url"
	"os"
	"path/filepath"

	"github.com/anchor-harness/anchor/scenarios/check"
)

// fileName keeps a name with a slash in it inside the directory, and a long one within a file system's limit.
func fileName(name string) string {
	const most = 100
	escaped := url.QueryEscape(name)
	if len(escaped) <= most {
		return escaped
	}
	return fmt.Sprintf("%s-%08x", escaped[:most], crc32.ChecksumIEEE([]byte(name)))
}

// Save writes, for each result, SCENARIO.SUBJECT.json with all that the checker
// saw, and SCENARIO.SUBJECT.log if the subject's processes printed anything.
func Save(dir string, results []Result) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for i := range results {
		r := &results[i]
		var text bytes.Buffer
		if err := writeJSON(&text, struct {
			Version int       `json:"version"`
			Result  *Result   `json:"result"`
			Run     check.Run `json:"run"`
		}{formatVersion, r, r.Run}); err != nil {
			return err
		}
		base := filepath.Join(dir, fileName(r.Scenario)+"."+fileName(r.Subject))
		if err := os.WriteFile(base+".json", text.Bytes(), 0o666); err != nil {
			return err
		}
		if r.Log != "" {
			if err := os.WriteFile(base+".log", []byte(r.Log), 0o666); err != nil {
				return err
			}
		}
	}
	return nil
}
