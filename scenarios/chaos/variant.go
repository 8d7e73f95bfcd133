package chaos

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/faults"
)

// variant is another form of a fault, which a program may handle in another way.
// The zero value is the usual form.
type variant struct {
	// down is how long a killed worker stays down.
	down time.Duration
	// silence is how long a connection that gets no reply stays open.
	silence time.Duration
	// status is that of a server error.
	status int
}

// variants returns those that follow a run which passed or is accepted. They cost time, so
// only a single fault has them, at the first request of each name for an effect.
func (s *search) variants(o *outcome) []variant {
	atFirstEffect := func(c call) bool { return c.faulted && c.nth == 0 && isEffect(c.step) }
	if len(o.plan) != 1 || len(o.missed) > 0 || !slices.ContainsFunc(o.trace.calls, atFirstEffect) {
		return nil
	}
	switch kind := o.plan[0].Kind; {
	case kind == faults.KillAfter && s.SlowRestart > s.downtime():
		// A key that is made from the clock looks stable to a restart within the same second.
		return []variant{{down: s.SlowRestart}}
	case (kind == faults.LoseReply || kind == faults.Delay) && s.Silence > 0:
		return []variant{{silence: s.Silence}}
	case kind == faults.ErrorAfter, kind == faults.ErrorBefore:
		return []variant{{status: http.StatusBadGateway}, {status: http.StatusServiceUnavailable}, {status: http.StatusGatewayTimeout}}
	}
	return nil
}

// remark ends the story of a run.
func (v variant) remark() []string {
	switch {
	case v.down > 0:
		return []string{fmt.Sprintf("(the worker was down for %v before its restart)", v.down)}
	case v.silence > 0:
		return []string{fmt.Sprintf("(the connection stayed silent for up to %v, and did not close at once)", v.silence)}
	case v.status > 0:
		return []string{fmt.Sprintf("(the server error was a %d)", v.status)}
	}
	return nil
}
