package report

import (
	"bytes"
	"net/url"
	"os"
	"path/filepath"

	"github.com/anchor-harness/anchor/scenarios/check"
)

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
		// Escaping keeps a name with a slash in it inside the directory.
		base := filepath.Join(dir, url.QueryEscape(r.Scenario)+"."+url.QueryEscape(r.Subject))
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
