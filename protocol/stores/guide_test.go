package stores_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
	"github.com/anchor-harness/anchor/internal/testdb/dbtest"
	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/internal/enginetest"
	"github.com/anchor-harness/anchor/protocol/memory"
	"github.com/anchor-harness/anchor/protocol/stores"
	"github.com/anchor-harness/anchor/protocol/storetest"
)

func TestTheGuidesShowTheCodeBelow(t *testing.T) {
	code := guidetest.Read(t, "protocol/stores/guide_test.go")
	for _, guide := range []string{"docs/stores.md", "docs/memory.md"} {
		for _, block := range guidetest.Blocks(t, guide, "go") {
			require.Contains(t, strings.ReplaceAll(code, "\t", ""), strings.ReplaceAll(block, "\t", ""))
		}
	}
}

func TestMyStore(t *testing.T) {
	storetest.Run(t, storetest.Subject{
		Open:  func(*testing.T) protocol.Store { return memory.New(nil) },
		NoSQL: true,
	})
}

func createOwnTable(ctx context.Context, target string) error {
	db, err := stores.Open(ctx, target)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.Transact(ctx, func(ctx context.Context, tx protocol.Tx) error {
		_, err := tx.Exec(ctx, `CREATE TABLE IF NOT EXISTS refunds (id TEXT PRIMARY KEY, cents INT8)`)
		return err
	})
}

func TestOwnTable(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, server string) {
		target := dbtest.Scratch(t, server)
		require.NoError(t, createOwnTable(t.Context(), target))
		run(t, enginetest.Open(t, target), `INSERT INTO refunds VALUES ('re_1', 2500)`)
	})
}

func recallAndAct(ctx context.Context, engine *protocol.Engine, fix *protocol.Operation[string, bool]) error {
	memories, err := engine.Recall(ctx, "cluster-1", "why is the disk full?", 3)
	if err != nil {
		return err
	}
	var cites []protocol.Key
	for _, m := range memories {
		fmt.Println(m.Text)
		cites = append(cites, m.Key)
	}
	_, err = fix.Do(ctx, "cluster-1", "incident-2", "expand the disk", cites...)
	return err
}

func Example_recall() {
	ctx := context.Background()
	engine, err := protocol.New(protocol.Config{Store: memory.New(nil)})
	if err != nil {
		log.Fatal(err)
	}
	fix, err := protocol.Register(engine, protocol.Action[string, bool]{
		Kind: "fix",
		Execute: func(context.Context, protocol.Call[string]) (protocol.Effect[bool], error) {
			return protocol.Effect[bool]{}, nil
		},
		Remember: func(what string, _ protocol.Effect[bool]) protocol.Records { return protocol.Records{Memory: what} },
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, what := range []string{"rotate a password", "prune backups from a full disk"} {
		if _, err := fix.Do(ctx, "cluster-1", what, what); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(recallAndAct(ctx, engine, fix))
	// Output:
	// prune backups from a full disk
	// rotate a password
	// <nil>
}
