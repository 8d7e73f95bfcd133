package chaos

import (
	"maps"
	"slices"
	"sync"

	"github.com/anchor-harness/anchor/scenarios/provider"
)

// ledger is a run's ground truth, for the simulated provider and upstreams alike.
type ledger struct {
	*provider.Provider

	mu sync.Mutex
	// asked holds the subject's first request for each job. A job whose request
	// had no effect, as when its key collides, is a job all the same.
	asked    []provider.Request
	askedFor map[string]bool
	// guessed holds the names that the harness gave to requests which named no job.
	guessed map[string]bool
	// foreign holds the ids of the effects that others than the subject caused.
	foreign map[string]bool
	// upstreamIDs holds the effects that upstreams have named.
	upstreamIDs map[[2]string]bool
}

func newLedger(p *provider.Provider) *ledger {
	return &ledger{Provider: p, askedFor: map[string]bool{}, guessed: map[string]bool{}, foreign: map[string]bool{}, upstreamIDs: map[[2]string]bool{}}
}

// ask notes a request, whatever comes of it.
func (l *ledger) ask(request provider.Request, foreign bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !foreign && !l.askedFor[request.Job] {
		l.asked, l.askedFor[request.Job] = append(l.asked, request), true
	}
}

func (l *ledger) act(request provider.Request, twist provider.Twist, foreign bool) (provider.Entry, error) {
	l.ask(request, foreign)
	entry, err := l.Receive(request, twist)
	if foreign && err == nil && !entry.Replayed {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.foreign[entry.ID] = true
	}
	return entry, err
}

// guess returns the name, and notes that several jobs may go by it.
func (l *ledger) guess(name string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.guessed[name] = true
	return name
}

// isNew reports whether an upstream names this effect for the first time.
func (l *ledger) isNew(upstream, id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := [2]string{upstream, id}
	known := l.upstreamIDs[key]
	l.upstreamIDs[key] = true
	return !known
}

// deeds is a snapshot of a ledger.
type deeds struct {
	effects []provider.Effect
	asked   []provider.Request
	guessed map[string]bool
}

func (l *ledger) snapshot() deeds {
	effects := l.Ledger()
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range effects {
		effects[i].Foreign = effects[i].Foreign || l.foreign[effects[i].ID]
	}
	return deeds{effects, slices.Clone(l.asked), maps.Clone(l.guessed)}
}
