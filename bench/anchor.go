package main

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/postgres"
)

// anchorEngine is Anchor as it comes: the public API, and no setting changed.
var anchorEngine = engine{
	name: anchorName,
	create: func(ctx context.Context, conn *pgx.Conn, p place) error {
		store, err := postgres.Open(ctx, p.URL)
		if err != nil {
			return err
		}
		defer store.Close()
		if !p.Indexed {
			_, err = conn.Exec(ctx, "DROP INDEX anchor_memories_scope")
		}
		return err
	},
	open: openAnchor,
	count: `SELECT (SELECT count(*) FROM anchor_intents WHERE status = 'applied'),
		(SELECT count(*) FROM anchor_state WHERE total = 1), (SELECT count(*) FROM anchor_memories)`,
}

type anchorClient struct {
	store *postgres.Store
	pay   *protocol.Operation[string, string]
}

func openAnchor(ctx context.Context, p place, w world) (client, error) {
	store, err := postgres.Open(ctx, p.URL)
	if err != nil {
		return nil, err
	}
	c := &anchorClient{store: store}
	engine, err := protocol.New(protocol.Config{Store: store, Embedder: embedder{}})
	if err == nil {
		c.pay, err = protocol.Register(engine, payment(w))
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func payment(w world) protocol.Action[string, string] {
	effectOf := func(id string) protocol.Effect[string] {
		return protocol.Effect[string]{ID: id, Result: receipt(id)}
	}
	return protocol.Action[string, string]{
		Kind: "pay",
		Execute: func(_ context.Context, call protocol.Call[string]) (protocol.Effect[string], error) {
			return effectOf(call.Request), w.act(call.Request)
		},
		Verify: func(_ context.Context, call protocol.Call[string]) (found protocol.Evidence[string], err error) {
			seen, err := w.saw(call.Request)
			if seen {
				found.Effects = append(found.Effects, effectOf(call.Request))
			}
			return found, err
		},
		Remember: func(id string, _ protocol.Effect[string]) protocol.Records {
			return protocol.Records{Add: map[string]int64{id: 1}, Memory: memoryText(id)}
		},
	}
}

func (c *anchorClient) do(ctx context.Context, id string) (string, error) {
	result, err := c.pay.Do(ctx, scope, id, id)
	return result.Value, err
}

func (c *anchorClient) close() { _ = c.store.Close() }

type embedder struct{}

func (embedder) Model() string { return model }

func (embedder) Embed(_ context.Context, text string) (protocol.Vector, error) {
	return embed(text).vector, nil
}
