package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	racers = 24
	// raceCall is how long the raced action takes, so that the losers have to wait for it.
	raceCall = 10 * time.Millisecond
)

// latency is an engine's median time, and the most effects that one action had.
type latency struct {
	Milliseconds float64 `json:"ms"`
	Effects      int     `json:"effects"`
}

// probe times one action.
type probe func(ctx context.Context, s *site) (took time.Duration, effects int, err error)

var latencyEngines = []engine{anchorEngine, dbosDefault, dbosTuned}

func measureLatency(ctx context.Context, o options, name string, probe probe) (map[string]latency, error) {
	o.progress(name)
	result, samples := map[string]latency{}, map[string][]float64{}
	err := withSites(ctx, o.db, true, latencyEngines, func(sites []*site) error {
		for range o.rounds {
			for _, s := range sites {
				took, effects, err := probe(ctx, s)
				if err == nil {
					s.actions++
					err = s.checkRows(ctx)
				}
				if err != nil {
					return fmt.Errorf("%s, %s: %w", name, s.name, err)
				}
				samples[s.name] = append(samples[s.name], took.Seconds()*1000)
				result[s.name] = latency{median(samples[s.name]), max(effects, result[s.name].Effects)}
			}
		}
		return nil
	})
	return result, err
}

// race gives one action to many callers at once, and times the last of them.
func race(ctx context.Context, s *site) (time.Duration, int, error) {
	w := counter{takes: raceCall}
	c, err := s.open(ctx, s.place, &w)
	if err != nil {
		return 0, 0, err
	}
	defer c.close()
	// Connections are opened, and statements prepared, outside the timed race.
	if _, err := s.drive(ctx, c, racers, 200*time.Millisecond); err != nil {
		return 0, 0, err
	}
	w.calls.Store(0)

	var group errgroup.Group
	id, began := newID(), time.Now()
	for range racers {
		group.Go(func() error { return doChecked(ctx, c, id) })
	}
	err = group.Wait()
	return time.Since(began), int(w.calls.Load()), err
}
