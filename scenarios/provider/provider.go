package provider

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"time"
)

// Twist is a way in which the provider mishandles one request.
type Twist int

// The twists.
const (
	Straight     Twist = iota
	Refuse             // answer Busy, and do nothing
	FailAfter          // apply it, and answer Internal
	FailBefore         // answer Internal, and apply it once Landing has passed
	ReverseLater       // apply it, and undo it once Reversal has passed
)

// Provider is the simulated service. It is safe for concurrent use. It has no
// goroutine: what is scheduled happens, as of its own time, before the next call.
type Provider struct {
	traits Traits
	now    func() time.Duration

	mu      sync.Mutex
	ledger  []Effect
	answers []keyed
	keys    map[string]int // positions in answers
	names   map[string]int
	totals  map[string]int64
	pending []scheduled // by time
}

// keyed is the first use of an idempotency key, and its answer.
type keyed struct {
	request Request
	at      time.Duration
	entry   Entry
	err     *Error
}

type scheduled struct {
	at time.Duration
	do func(at time.Duration)
}

// New returns a provider with an empty ledger. now gives the time since the run began.
func New(traits Traits, now func() time.Duration) *Provider {
	return &Provider{traits: traits, now: now}
}

// Reset makes the provider as it was when new, and keeps its buffers.
func (p *Provider) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ledger, p.pending, p.answers = p.ledger[:0], p.pending[:0], p.answers[:0]
	clear(p.keys)
	clear(p.names)
	clear(p.totals)
}

// Receive handles a request.
func (p *Provider) Receive(request Request, twist Twist) (Entry, error) {
	now := p.lock()
	defer p.mu.Unlock()
	return p.receive(request, twist, now)
}

// Hold keeps a request on its way for the whole of Landing. Its answer goes nowhere.
func (p *Provider) Hold(request Request) {
	now := p.lock()
	defer p.mu.Unlock()
	p.landLater(request, now)
}

func (p *Provider) landLater(request Request, now time.Duration) {
	p.schedule(now+p.traits.Landing, func(at time.Duration) {
		if entry, err := p.receive(request, Straight, at); err == nil && !entry.Replayed {
			p.ledger[entry.Seq-1].Late = true
		}
	})
}

// Outsider has another actor make the request, without the subject's marker and key.
func (p *Provider) Outsider(request Request) {
	now := p.lock()
	defer p.mu.Unlock()
	request.Marker, request.Key, request.Detail = "", "", ""
	if request.Kind == CreateUser && request.Name == "" {
		request.Name = "outsider"
	}
	if entry, err := p.apply(request, now); err == nil {
		p.ledger[entry.Seq-1].Foreign = true
	}
}

// Adopt makes a name exist from before the run.
func (p *Provider) Adopt(name string) {
	p.lock()
	defer p.mu.Unlock()
	bump(&p.names, name, 1)
}

// List returns a page of the log.
func (p *Provider) List(query Query) (Page, error) {
	now := p.lock()
	defer p.mu.Unlock()
	if p.traits.Log == NoLog {
		return Page{}, &Error{Code: NotFound}
	}
	var page Page
	for i := max(0, query.After); i < len(p.ledger) && p.ledger[i].At+p.traits.Lag <= now; i++ {
		if query.Resource != "" && p.ledger[i].Resource != query.Resource {
			continue
		}
		if page.More = len(page.Entries) == cmp.Or(p.traits.PageSize, 100); page.More {
			break
		}
		entry := p.ledger[i].entry()
		if p.traits.Log != AttributedLog {
			entry.Marker, entry.Detail = "", ""
		}
		page.Entries = append(page.Entries, entry)
	}
	return page, nil
}

// Cancel withdraws an effect. Doing so twice is harmless.
func (p *Provider) Cancel(id string) error {
	return p.change(id, func(i int, now time.Duration) { p.end(i, Cancelled, now) })
}

// Reverse has the provider undo an effect now. Doing so twice is harmless.
func (p *Provider) Reverse(id string) error {
	return p.change(id, func(i int, now time.Duration) { p.end(i, Reversed, now) })
}

// Amend replaces an effect's Detail. A reply that is kept under a key stays as it was.
func (p *Provider) Amend(id string, edit func(detail string) string) error {
	return p.change(id, func(i int, _ time.Duration) { p.ledger[i].Detail = edit(p.ledger[i].Detail) })
}

func (p *Provider) change(id string, do func(i int, now time.Duration)) error {
	now := p.lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.ledger, func(e Effect) bool { return e.ID == id })
	if i < 0 {
		return &Error{Code: NotFound}
	}
	do(i, now)
	return nil
}

// Ledger returns a copy of every effect so far.
func (p *Provider) Ledger() []Effect {
	p.lock()
	defer p.mu.Unlock()
	return slices.Clone(p.ledger)
}

// QuietAt returns when everything that is scheduled will have happened, and
// every effect will show in the log.
func (p *Provider) QuietAt() time.Duration {
	p.lock()
	defer p.mu.Unlock()
	switch {
	case len(p.pending) > 0:
		return p.pending[len(p.pending)-1].at + p.traits.Lag
	case len(p.ledger) > 0:
		return p.ledger[len(p.ledger)-1].At + p.traits.Lag
	}
	return 0
}

// lock takes the mutex, catches up with the schedule, and returns the time.
func (p *Provider) lock() time.Duration {
	p.mu.Lock()
	now := p.now()
	for len(p.pending) > 0 && p.pending[0].at <= now {
		next := p.pending[0]
		p.pending = p.pending[1:]
		next.do(next.at)
	}
	return now
}

func (p *Provider) schedule(at time.Duration, do func(time.Duration)) {
	i := len(p.pending)
	for i > 0 && p.pending[i-1].at > at {
		i--
	}
	p.pending = slices.Insert(p.pending, i, scheduled{at, do})
}

func (p *Provider) receive(request Request, twist Twist, now time.Duration) (Entry, error) {
	useKey := request.Key != "" && p.traits.KeyLifetime > 0
	if i, ok := p.keys[request.Key]; ok && now-p.answers[i].at < p.traits.KeyLifetime {
		return p.answers[i].replay(request)
	}

	var (
		entry   Entry
		failure *Error
	)
	switch twist {
	case Refuse:
		failure = &Error{Code: Busy}
	case FailBefore:
		failure = &Error{Code: Internal}
		late := request
		if p.traits.StoredErrors {
			late.Key = "" // the stored error must not stop the work that it stands for
		}
		p.landLater(late, now)
	default:
		entry, failure = p.apply(request, now)
	}
	if failure == nil && twist == ReverseLater {
		i := entry.Seq - 1
		p.schedule(now+p.traits.Reversal, func(at time.Duration) { p.end(i, Reversed, at) })
	}
	answer := keyed{request: request, at: now, entry: entry}
	if failure == nil && twist == FailAfter {
		failure = &Error{Code: Internal}
		if !p.traits.StoredErrors {
			// The key still guards the effect; only this reply is an error.
			p.keep(useKey, answer)
		}
	}
	if failure == nil {
		p.keep(useKey, answer)
		return entry, nil
	}
	failure.Stored = useKey && p.traits.StoredErrors && (failure.Code != Busy || !p.traits.EarlyRefusals)
	p.keep(failure.Stored, keyed{request: request, at: now, err: failure})
	return Entry{}, failure
}

func (p *Provider) keep(keep bool, answer keyed) {
	if !keep {
		return
	}
	if p.keys == nil {
		p.keys = map[string]int{}
	}
	p.keys[answer.request.Key], p.answers = len(p.answers), append(p.answers, answer)
}

func (k keyed) replay(request Request) (Entry, error) {
	// Job is the harness's own bookkeeping, which no real provider could compare.
	request.Job = k.request.Job
	if request != k.request {
		return Entry{}, &Error{Code: KeyMismatch}
	}
	if k.err != nil {
		failure := *k.err
		failure.Replayed = true
		return Entry{}, &failure
	}
	k.entry.Replayed = true
	return k.entry, nil
}

func (p *Provider) apply(request Request, now time.Duration) (Entry, *Error) {
	switch {
	case request.Kind == CreateUser && p.traits.UniqueNames && p.names[request.Name] > 0:
		return Entry{}, &Error{Code: Exists}
	case request.Kind == DeleteUser && p.names[request.Name] == 0:
		return Entry{}, &Error{Code: NotFound}
	}
	if capacity := cmp.Or(request.Capacity, p.traits.Capacity); capacity > 0 {
		left := capacity - p.totals[request.Resource]
		if request.Capacity > 0 && request.Amount == 0 {
			request.Amount = max(1, left)
		}
		if request.Amount > left {
			return Entry{}, &Error{Code: Declined, Left: left}
		}
	}
	p.count(request, 1)
	seq := len(p.ledger) + 1
	p.ledger = append(p.ledger, Effect{Request: request, ID: "ef_" + strconv.Itoa(seq), Seq: seq, State: Standing, At: now})
	return p.ledger[seq-1].entry(), nil
}

func (p *Provider) end(i int, state State, now time.Duration) {
	if e := &p.ledger[i]; e.State == Standing {
		e.State, e.EndedAt, e.EndedAfter = state, now, len(p.ledger)
		p.count(e.Request, -1)
	}
}

// count adds an effect to the names and totals, or with sign -1 takes it out.
func (p *Provider) count(request Request, sign int) {
	switch request.Kind {
	case CreateUser:
		bump(&p.names, request.Name, sign)
	case DeleteUser:
		bump(&p.names, request.Name, -sign)
	}
	if p.traits.Capacity > 0 || request.Capacity > 0 {
		bump(&p.totals, request.Resource, int64(sign)*request.Amount)
	}
}

func bump[N int | int64](counts *map[string]N, key string, by N) {
	if *counts == nil {
		*counts = map[string]N{}
	}
	(*counts)[key] += by
}

func (e *Effect) entry() Entry {
	return Entry{ID: e.ID, Seq: e.Seq, Kind: e.Kind, Resource: e.Resource, Amount: e.Amount, Name: e.Name, Marker: e.Marker, Detail: e.Detail, State: e.State, At: e.At}
}
