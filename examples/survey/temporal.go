package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/anchor-harness/anchor/internal/freeport"
	"github.com/anchor-harness/anchor/internal/process"
)

const temporal = "Temporal"

// withTemporal starts a development server that lasts as long as the context, and returns a survey that leads to it.
func (s survey) withTemporal(ctx context.Context) (survey, error) {
	address, err := freeport.Address()
	if err != nil {
		return s, err
	}

	var log process.Log
	server, err := process.Start(ctx, process.Spec{
		Command: []string{"temporal", "server", "start-dev", "--headless", "--ip", address.IP.String(), "--port", fmt.Sprint(address.Port)},
		Env:     []string{"TEMPORAL_VERSION_CHECK_DISABLED=1"}, // it would call its makers
		Output:  &log,
	})
	if err != nil {
		return s, fmt.Errorf("%w (conda-forge has the program as temporalio-cli)", err)
	}
	s.env = append(slices.Clip(s.env), "TEMPORAL_ADDRESS="+address.String())
	for {
		if _, err := s.shell(ctx, "", "temporal operator namespace describe --namespace default"); err == nil {
			return s, nil
		}
		select {
		case <-server.Done():
			return s, fmt.Errorf("the Temporal server ended: %s", &log)
		case <-time.After(200 * time.Millisecond):
		}
	}
}
