package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/scenarios/check"
	"github.com/anchor-harness/anchor/scenarios/history"
	"github.com/anchor-harness/anchor/scenarios/provider"
)

// A timeline is a sequence diagram with time running down: the store on the
// left, then a lane for each actor, then the provider. Each row is a drawing of
// its own beside its sentence, so the browser wraps the text and sets the heights.
type timeline struct {
	Width int
	Lanes []lane
	Rows  []row
	// Guides draws every lane's line.
	Guides string
}

type lane struct {
	Name, Label string
	X           int
	Side        bool
}

type row struct {
	step
	Number int
	Time   string
	// Gap counts the steps that were cut just before this one.
	Gap int
	// Running and Frozen draw the actors in those states.
	Running, Frozen string
	Strokes         []stroke
	Labels          []label
}

type stroke struct{ Class, Path string }

// label is text in the drawing. One with a Width sits in a box.
type label struct {
	Class, Text    string
	X, Left, Width int
}

// The sides that an actor calls.
const (
	storeSide    = "store"
	providerSide = "provider"
	embedderSide = "embedder"
)

func sideOf(step string) string {
	side, _, _ := strings.Cut(step, ".")
	if side == storeSide || side == embedderSide {
		return side
	}
	return providerSide
}

// The measures of a row, in pixels. Arrows run at callY, and replies at replyY.
const (
	sideMargin = 48
	sideGap    = 128
	actorGap   = 88
	crowdGap   = 17
	callY      = 20
	replyY     = 29
	// bottom is below any row, which clips what it does not need.
	bottom = 999
)

type laneState int

const (
	absent laneState = iota
	running
	frozen
)

// painter draws rows from top to bottom, and keeps each actor's state between them.
type painter struct {
	timeline
	sides, actors map[string]int
	order         []string
	states        map[string]laneState
}

func newTimeline(r *Result) timeline {
	steps := stepsOf(&r.Run, r.Findings)
	p := newPainter(steps)
	number, gap, shownTime := 0, 0, ""
	for _, s := range steps {
		before := p.states[s.Actor]
		switch s.Type {
		case history.Started, history.Thawed:
			p.states[s.Actor] = running
		case history.Called:
			before = max(before, running)
			p.states[s.Actor] = before
			for _, other := range s.Others {
				p.states[other] = running
			}
		case history.Frozen:
			p.states[s.Actor] = frozen
		case history.Killed, history.Returned, history.Stuck:
			p.states[s.Actor] = absent
		}
		switch {
		case s.Cut:
			number, gap = number+1, gap+1
		case !s.Hidden:
			number++
			s.Text = clip(s.Text, 400)
			next := row{step: s, Number: number, Gap: gap}
			if now := clock(s.At); now != shownTime {
				next.Time, shownTime = now, now
			}
			p.paint(next, before)
			gap = 0
		}
	}
	if gap > 0 {
		p.Rows = append(p.Rows, row{Gap: gap})
	}
	return p.timeline
}

// newPainter lays out a lane for each side, and for each actor that has a row.
func newPainter(steps []step) *painter {
	p := &painter{sides: map[string]int{}, actors: map[string]int{}, states: map[string]laneState{}}
	right := []string{providerSide}
	for _, s := range steps {
		if s.Hidden && !s.Cut {
			continue
		}
		for _, actor := range append([]string{s.Actor}, s.Others...) {
			if _, known := p.actors[actor]; !known && actor != "" {
				p.actors[actor], p.order = 0, append(p.order, actor)
			}
		}
		if sideOf(s.Step) == embedderSide {
			right = []string{providerSide, embedderSide}
		}
	}
	if len(p.order) >= crowd {
		// Shorter names first puts worker-2 before worker-10.
		slices.SortFunc(p.order, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	}

	x := sideMargin
	add := func(name, label string, into map[string]int, side bool, gap int) {
		into[name], p.Lanes = x, append(p.Lanes, lane{Name: name, Label: label, X: x, Side: side})
		p.Guides += fmt.Sprintf("M%d 0V%d", x, bottom)
		p.Width, x = x+sideMargin, x+gap
	}
	add(storeSide, storeSide, p.sides, true, sideGap)
	for i, name := range p.order {
		text, gap := clip(name, 12), actorGap
		if len(p.order) >= crowd {
			text, gap = clip(name[strings.LastIndex(name, "-")+1:], 2), crowdGap
		}
		if i == len(p.order)-1 {
			gap = sideGap
		}
		add(name, text, p.actors, false, gap)
	}
	for _, side := range right {
		add(side, side, p.sides, true, actorGap)
	}
	return p
}

func (p *painter) paint(r row, before laneState) {
	paths := map[laneState]string{}
	for _, name := range p.order {
		x, state := p.actors[name], p.states[name]
		if name == r.Actor && state != before {
			paths[before] += fmt.Sprintf("M%d 0V%d", x, callY)
			paths[state] += fmt.Sprintf("M%d %dV%d", x, callY, bottom)
		} else {
			paths[state] += fmt.Sprintf("M%d 0V%d", x, bottom)
		}
	}
	r.Running, r.Frozen = paths[running], paths[frozen]

	actor, side := p.actors[r.Actor], p.sides[sideOf(r.Step)]
	switch r.Type {
	case history.Called:
		r.call(actor, side)
		for _, other := range r.Others {
			r.stroke("call", "M%d %dH%d", p.actors[other], callY, actor)
			r.stroke("dot", "M%d %dh0M%d %[2]dh0", p.actors[other], callY, actor)
		}
	case history.Delivered:
		r.arrow("fault held", (actor+side)/2, side, callY)
	case history.Killed:
		r.cross("fault", actor, callY, 7)
	case history.Stuck:
		r.cross("violation", actor, callY, 7)
	case history.Frozen:
		r.stroke("fault", "M%d %dv14m16 0v-14", actor-8, callY-7)
	case history.Started, history.Thawed, history.Returned:
		r.stroke("turn", "M%d %dh14", actor-7, callY)
	case history.Database:
		r.stroke("fault bold", "M%d %dh18", p.sides[storeSide]-9, callY)
	case landed:
		if x := p.sides[providerSide] - boxWidth(r.Effect.ID)/2; !r.Effect.Foreign {
			r.arrow("fault held", x-sideGap/3, x, callY)
		}
	case history.Observed:
		r.box("record", statusName(r.Status), p.sides[storeSide])
	}
	if f := r.Effect; f != nil {
		class := "effect"
		switch {
		case r.Type == undone, f.State == provider.Cancelled:
			class += " undone"
		case f.Foreign:
			class += " foreign"
		}
		r.box(class, f.ID, p.sides[providerSide])
	}
	p.Rows = append(p.Rows, r)
}

// call draws the request, and the reply only if that is what went wrong.
func (r *row) call(actor, side int) {
	name := strings.TrimPrefix(r.Step, sideOf(r.Step)+".")
	if r.Effect != nil {
		side -= boxWidth(r.Effect.ID) / 2
	}
	// Labels and marks keep to the gap beside the side, where they cross no lane.
	towards := sign(side - actor)
	near := side - towards*min(sideGap, towards*(side-actor))/2
	if r.Effect != nil {
		near += boxWidth(r.Effect.ID) / 4
	}
	r.Labels = append(r.Labels, label{Class: "step", Text: clip(name, 17), X: near})

	switch faults.Kind(r.Fault) {
	case faults.LoseRequest, faults.Outage, faults.ReadOnly:
		r.stroke("fault", "M%d %dH%d", actor, callY, side-towards*18)
		r.cross("fault", side-towards*14, callY, 4)
	case faults.Delay:
		r.arrow("fault held", actor, near, callY)
	case faults.LoseReply, faults.LoseReplies:
		r.arrow("call", actor, side, callY)
		r.stroke("fault held", "M%d %dH%d", side, replyY, near)
		r.cross("fault", near-towards*5, replyY, 4)
	case faults.ErrorAfter, faults.ErrorBefore, faults.Refuse, faults.RollBack:
		r.arrow("call", actor, side, callY)
		r.arrow("fault held", side, actor, replyY)
	default:
		r.arrow("call", actor, side, callY)
	}
}

func (r *row) stroke(class, format string, numbers ...any) {
	r.Strokes = append(r.Strokes, stroke{class, fmt.Sprintf(format, numbers...)})
}

func (r *row) arrow(class string, from, to, y int) {
	d := sign(to - from)
	to -= 2 * d
	r.stroke(class, "M%d %dH%d", from, y, to)
	r.stroke(strings.TrimSuffix(class, " held"), "M%d %dL%d %dL%d %d", to-6*d, y-4, to, y, to-6*d, y+4)
}

func (r *row) cross(class string, x, y, size int) {
	r.stroke(class+" bold", "M%d %dl%d %[3]dm0 -%[3]dl-%[3]d %[3]d", x-size, y-size, 2*size)
}

func (r *row) box(class, text string, x int) {
	if len(r.Marks) > 0 {
		class += " violation"
	}
	width := boxWidth(text)
	r.Labels = append(r.Labels, label{Class: class, Text: clip(text, boxText), X: x, Left: x - width/2, Width: width})
}

const boxText = 11

func boxWidth(text string) int { return 14 + 7*min(boxText, utf8.RuneCountInString(text)) }

// ShownFault is the fault to badge. A kill or a freeze is badged at its own row, not at the call's.
func (r row) ShownFault() string {
	switch faults.Kind(r.Fault) {
	case faults.KillAfter, faults.FreezeBefore, faults.FreezeAfter:
		if r.Type == history.Called {
			return ""
		}
	}
	return r.Fault
}

// Who is the subject of the row's sentence.
func (r row) Who() string {
	if len(r.Others) > 0 {
		return fmt.Sprintf("each of %d workers", 1+len(r.Others))
	}
	return r.Actor
}

// Tone colours the row.
func (r row) Tone() string {
	switch {
	case len(r.Marks) > 0:
		return string(check.Fail)
	case r.ShownFault() != "":
		return "faulted"
	}
	return ""
}

func sign(n int) int { return max(-1, min(1, n)) }

func clip(text string, most int) string {
	if utf8.RuneCountInString(text) <= most {
		return text
	}
	return string([]rune(text)[:most-1]) + "…"
}

func clock(at time.Duration) string {
	switch {
	case at == 0:
		return "0"
	case at < 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", float64(at)/float64(time.Millisecond))
	case at < time.Second:
		return fmt.Sprintf("%d ms", at.Milliseconds())
	case at < time.Minute:
		return fmt.Sprintf("%.2f s", at.Seconds())
	}
	return at.Round(time.Second).String()
}
