package console

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/anchor-harness/anchor/oncall"
	"github.com/anchor-harness/anchor/protocol"
)

// counts is what is open. Reading it costs nothing for what is finished.
type counts struct {
	incidents        map[oncall.State]int
	escalatedIntents int
}

func (c *console) count(ctx context.Context) (n counts, err error) {
	if n.incidents, err = c.Agent.CountOpen(ctx); err == nil {
		n.escalatedIntents, err = c.Agent.Intents().Count(ctx, protocol.StatusEscalated)
	}
	return n, err
}

// escalations counts all that waits for a person.
func (n counts) escalations() int {
	total := n.escalatedIntents
	for state, count := range n.incidents {
		if state.Waiting() {
			total += count
		}
	}
	return total
}

// metrics reads the database at each scrape, so every agent reports the same,
// and a failed read is a failed scrape and never a zero.
func (c *console) metrics(w http.ResponseWriter, r *http.Request) {
	registry := prometheus.NewRegistry()
	if err := c.measure(r.Context(), promauto.With(registry)); err != nil {
		c.unavailable(w, r, err)
		return
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func (c *console) measure(ctx context.Context, factory promauto.Factory) error {
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Namespace: "anchor_oncall", Name: name, Help: help}, labels)
	}
	n, err := c.count(ctx)
	if err != nil {
		return err
	}
	gauge("escalations", "Incidents and intents that wait for a person.").WithLabelValues().Set(float64(n.escalations()))
	incidents := gauge("open_incidents", "Incidents that are neither done nor closed.", "state")
	for state, count := range n.incidents {
		incidents.WithLabelValues(string(state)).Set(float64(count))
	}

	store, intents := c.Agent.Intents(), gauge("open_intents", "Intents that are not final.", "status")
	intents.WithLabelValues(string(protocol.StatusEscalated)).Set(float64(n.escalatedIntents))
	var oldest time.Duration
	for _, status := range []protocol.Status{protocol.StatusPending, protocol.StatusCommitting} {
		count, err := store.Count(ctx, status)
		if err != nil {
			return err
		}
		intents.WithLabelValues(string(status)).Set(float64(count))
		first, err := store.List(ctx, protocol.Filter{Status: status, Limit: 1})
		if err != nil {
			return err
		}
		for _, intent := range first {
			oldest = max(oldest, intent.ReadAt.Sub(intent.CreatedAt))
		}
	}
	gauge("oldest_pending_intent_age_seconds", "Age of the oldest intent that is pending or committing, or 0.").WithLabelValues().Set(oldest.Seconds())
	return nil
}
