package testdb

import "context"

// Server is a PostgreSQL or CockroachDB server that the harness owns, and so may break.
type Server interface {
	// URL reaches the server now. Its port may change with each Start.
	URL() string
	// Kill ends every process of the server at once, and returns when they are dead.
	Kill(ctx context.Context) error
	// Stop shuts the server down in good order, without waiting for its clients to leave.
	Stop(ctx context.Context) error
	// Start follows Kill or Stop, on the same data, and returns once the server answers.
	Start(ctx context.Context) error
	// Pause freezes every process of the server until Resume.
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	// Close removes the server and its data.
	Close() error
}
