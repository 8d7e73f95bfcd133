package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/tracer"
)

// maxListed bounds each list of notes, paths and doubts.
const maxListed = 12

// topic is a kind of thing that runs notice on the side, for the report.
type topic int

const (
	noted        topic = iota // a sentence for the user
	untested                  // a sentence on what a pass does not speak for
	clue                      // the same, which may also explain a bad clean run
	leftOut                   // a sentence on plans for which others stand
	skipped                   // a pattern of --skip that matched
	stillWaiting              // a step at which the command still waited when the silence ended
	afterDecline              // what the program does once a request is refused for good
	compensation              // a request that only follows such a refusal, and met faults there
	afterFault                // a request for an effect that only follows a fault
	bookkeeping               // data that ended otherwise than in a clean run, as a correct program's may
	otherFile                 // a path that the command wrote to, which is not its state
	mappedFile                // a file of its state that it writes through memory
	localServer               // a server that is no boundary
	dialled                   // the same, if the command only tried to reach it
	webServer                 // the same, if it was sent HTTP
	listened                  // that the command opened a port
	refusedHost               // an address off loopback that it asked for in vain
	untraceable               // something that escaped the tracer
)

var topics = map[faults.Level]topic{faults.Note: noted, faults.Gap: untested, faults.Clue: clue}

var sightings = map[tracer.SightingKind]topic{
	tracer.OtherFile: otherFile, tracer.MappedFile: mappedFile, tracer.LocalServer: localServer,
	tracer.Dialled: dialled, tracer.WebServer: webServer, tracer.Listened: listened,
	tracer.Refused: refusedHost, tracer.Untraceable: untraceable,
}

func (s *search) saw(sighting tracer.Sighting) {
	if sighting.Kind == tracer.LocalServer {
		s.unowned.Store(true)
	}
	s.remarks.add(sightings[sighting.Kind], sighting.Name)
}

// clues says where the program's calls went, if not to a boundary.
func (s *search) clues() []string {
	clues := s.remarks.list(clue)
	if hosts := s.remarks.list(refusedHost); len(hosts) > 0 {
		clues = append(clues, "connections to "+strings.Join(hosts, ", ")+" were refused; this client ignores HTTPS_PROXY, "+
			"so set its base URL to $API_URL, or let it through with --allow-host")
	}
	if servers := s.remarks.list(localServer); len(servers) > 0 {
		clues = append(clues, "the effects and the data at "+strings.Join(servers, ", ")+", whose calls were broken but not read "+
			"(if it speaks HTTP use --upstream, for PostgreSQL --db, for Redis --redis, for mail --smtp, and otherwise --check)")
	}
	return clues
}

// clockAdvice continues a sentence on a run that took too long with why its waits were real.
func (s *search) clockAdvice() string {
	if !s.traced || s.ownClock == "" {
		return ""
	}
	return "; waiting took real time, because " + s.ownClock + " keeps its own clock, unlike a server that the harness starts (--db local)"
}

// remarks gathers them from all runs, without repeats.
type remarks struct {
	mu    sync.Mutex
	texts map[topic]map[string]bool
}

func (r *remarks) add(about topic, text string) {
	const most = 1000 // a program may write to any number of temporary files
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.texts == nil {
		r.texts = map[topic]map[string]bool{}
	}
	if r.texts[about] == nil {
		r.texts[about] = map[string]bool{}
	}
	if len(r.texts[about]) < most {
		r.texts[about][text] = true
	}
}

func (r *remarks) has(about topic) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.texts[about]) > 0
}

func (r *remarks) all(about topic) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.texts[about]))
}

func (r *remarks) list(about topic) []string { return abridged(r.all(about)) }

// abridged sorts the texts, and puts a count in place of those that are too many for a report.
func abridged(texts []string) []string {
	texts = slices.Compact(slices.Sorted(slices.Values(texts)))
	if more := len(texts) - maxListed; more > 0 {
		return append(texts[:maxListed], fmt.Sprintf("and %d more", more))
	}
	return texts
}
