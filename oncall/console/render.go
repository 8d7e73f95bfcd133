package console

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/oncall/action"
	"github.com/anchor-harness/anchor/protocol"
)

//go:embed pages
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"ago":        humanize.Time,
		"stamp":      func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000Z") },
		"count":      func(n int) string { return humanize.Comma(int64(n)) },
		"short":      func(v any) string { return fmt.Sprintf("%.12s", fmt.Sprint(v)) },
		"words":      func(v any) string { return strings.ReplaceAll(fmt.Sprint(v), "-", " ") },
		"plus1":      func(n int) int { return n + 1 },
		"indent":     indent,
		"describe":   describe,
		"incidentOf": oncall.IncidentOf,
	}).ParseFS(files, "pages/*.html"))
})

func indent(raw json.RawMessage) string {
	var out bytes.Buffer
	if json.Indent(&out, raw, "", "  ") != nil {
		return string(raw)
	}
	return out.String()
}

// describe gives an intent's arguments, or its id if it is not the agent's.
func describe(intent protocol.Intent) string {
	var request action.Request
	if intent.Scope != oncall.Scope || json.Unmarshal(intent.Request, &request) != nil {
		return intent.ID
	}
	return request.Args.String()
}

// page is what a template gets.
type page[T any] struct {
	session
	// Name is the template's, and Section the tab that it is under.
	Name, Section, Title string
	// Waiting counts what needs a person.
	Waiting int
	// Live reloads the page, while there is news to come and no form to lose.
	Live bool
	Data T
}

// show renders a page under the navigation bar.
func show[T any](c *console, v visit, p page[T]) error {
	counts, err := c.count(v.Context())
	if err != nil {
		return err
	}
	p.session, p.Waiting = v.session, counts.escalations()
	render(c, v.w, http.StatusOK, p)
	return nil
}

func render[T any](c *console, w http.ResponseWriter, status int, p page[T]) {
	var body bytes.Buffer
	if err := templates().ExecuteTemplate(&body, p.Name+".html", p); err != nil {
		c.Logger.Error("a page could not be rendered", "page", p.Name, "error", err)
		http.Error(w, "the page could not be rendered", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // the browser has gone
}

func (c *console) showError(v visit, err error) {
	status := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, protocol.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, protocol.ErrStale):
		status = http.StatusConflict
	case errors.Is(err, protocol.ErrInvalid):
		status = http.StatusBadRequest
	default:
		c.Logger.ErrorContext(v.Context(), "a request failed", "path", v.URL.Path, "error", err)
	}
	c.showProblem(v, status, strings.TrimPrefix(err.Error(), protocol.ErrInvalid.Error()+": "))
}

func (c *console) showProblem(v visit, status int, message string) {
	type problem struct{ Message, Back string }
	data := problem{message, "/"}
	if v.Method == http.MethodPost {
		data.Back = cmp.Or(ownPage.FindString(path.Dir(v.URL.Path)), "/")
	}
	render(c, v.w, status, page[problem]{session: v.session, Name: "problem", Title: http.StatusText(status), Data: data})
}

func serveStyle(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "max-age=300")
	http.ServeFileFS(w, r, files, "pages/style.css")
}
