package main

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/anchor-harness/anchor/internal/dburl"
	"github.com/anchor-harness/anchor/protocol"
)

const (
	scope = "bench"
	model = "bench"
	// peerConns is more than Anchor's default, and more than either peer's.
	peerConns = 24
)

// world is the outside service that an action calls.
type world interface {
	act(id string) error
	// saw reports whether the action has happened.
	saw(id string) (bool, error)
}

func receipt(id string) string    { return "receipt-" + id }
func memoryText(id string) string { return "paid " + id }

// embedding is made beforehand, because embedding is no engine's work.
type embedding struct {
	vector protocol.Vector
	// The peers get pgvector's binary form and the index's bits for nothing.
	// Anchor has to compute both.
	wire   []byte
	sketch pgtype.Bits
}

var (
	textSeed   = maphash.MakeSeed()
	embeddings = sync.OnceValue(func() []embedding {
		all := make([]embedding, 64)
		for i := range all {
			all[i] = randomEmbedding()
		}
		return all
	})
)

func embed(text string) *embedding {
	all := embeddings()
	return &all[maphash.String(textSeed, text)%uint64(len(all))]
}

func randomEmbedding() embedding {
	e := embedding{
		vector: make(protocol.Vector, protocol.Dimensions),
		wire:   binary.BigEndian.AppendUint32(nil, protocol.Dimensions<<16),
		sketch: pgtype.Bits{Bytes: make([]byte, protocol.Dimensions/8), Len: protocol.Dimensions, Valid: true},
	}
	for i := range e.vector {
		e.vector[i] = float32(rand.NormFloat64())
		e.wire = binary.BigEndian.AppendUint32(e.wire, math.Float32bits(e.vector[i]))
		if e.vector[i] > 0 {
			e.sketch.Bytes[i/8] |= 1 << (i % 8)
		}
	}
	return e
}

// The peers keep state and memories in these tables, and write both with one statement.
const (
	createRecords = `
		CREATE TABLE state (scope TEXT, resource TEXT, total INT8 NOT NULL, PRIMARY KEY (scope, resource));
		CREATE TABLE memories (key TEXT PRIMARY KEY, expires_at TIMESTAMPTZ, scope TEXT NOT NULL, model TEXT NOT NULL,
			sketch BIT(1024), text TEXT NOT NULL, embedding VECTOR(1024) NOT NULL)`
	createIndex = `CREATE INDEX memories_scope ON memories (scope, model) INCLUDE (expires_at, sketch, key)`

	addToState    = `ON CONFLICT (scope, resource) DO UPDATE SET total = state.total + excluded.total`
	intoMemories  = `INSERT INTO memories (key, scope, model, text, embedding, sketch)`
	insertRecords = `WITH s AS (INSERT INTO state VALUES ('` + scope + `', $1, 1) ` + addToState + `) ` +
		intoMemories + ` VALUES ($1, '` + scope + `', '` + model + `', $2, $3, $4)`

	countRecords = `(SELECT count(*) FROM state WHERE total = 1), (SELECT count(*) FROM memories)`
)

func createPeerTables(ctx context.Context, conn *pgx.Conn, p place) error {
	statements := createRecords
	if p.Indexed {
		statements += ";" + createIndex
	}
	_, err := conn.Exec(ctx, statements)
	return err
}

// records are the arguments of insertRecords.
func (p place) records(id string) []any {
	text := memoryText(id)
	e := embed(text)
	return []any{id, text, e.wire, p.sketchOf(e)}
}

func (p place) sketchOf(e *embedding) pgtype.Bits {
	if p.Indexed {
		return e.sketch
	}
	return pgtype.Bits{}
}

// openPeerPool returns a pool that sends vectors in binary.
func openPeerPool(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := dburl.Parse(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = peerConns
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		vector := &pgtype.Type{Name: "vector", Codec: pgtype.ByteaCodec{}}
		array := &pgtype.Type{Name: "_vector", Codec: &pgtype.ArrayCodec{ElementType: vector}}
		err := conn.QueryRow(ctx, `SELECT 'vector'::REGTYPE::OID, 'vector[]'::REGTYPE::OID`, pgx.QueryExecModeExec).Scan(&vector.OID, &array.OID)
		conn.TypeMap().RegisterTypes([]*pgtype.Type{vector, array})
		return err
	}
	return pgxpool.NewWithConfig(ctx, config)
}
