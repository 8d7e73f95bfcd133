package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/anchor-harness/anchor/protocol"
)

// defaultRate stays under the documented limit of 10 requests a second.
const defaultRate = 8

// pacer spaces requests, and holds all of them back once one has been told to wait.
type pacer struct {
	limiter *rate.Limiter

	mu        sync.Mutex
	notBefore time.Time
}

func newPacer(perSecond float64) *pacer {
	return &pacer{limiter: rate.NewLimiter(rate.Limit(cmp.Or(perSecond, defaultRate)), 1)}
}

func (p *pacer) pause(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(d); until.After(p.notBefore) {
		p.notBefore = until
	}
}

func (p *pacer) paused() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(0, time.Until(p.notBefore))
}

// wait returns when a request may go out. Its error is a refusal, as nothing was sent.
func (p *pacer) wait(ctx context.Context) error {
	for {
		pause := p.paused()
		var err error
		// A request that starts with little time left would only end in doubt.
		if deadline, ok := ctx.Deadline(); ok && pause > time.Until(deadline)/2 {
			err = errors.New("too little time is left")
		} else if err = (protocol.SystemClock{}).Sleep(ctx, pause); err == nil {
			err = p.limiter.Wait(ctx)
		}
		if err != nil {
			return &protocol.Refusal{Err: fmt.Errorf("wait for the rate limit: %w", err), Temporary: true, RetryAfter: p.paused()}
		}
		if p.paused() == 0 {
			return nil
		}
	}
}
