package explain_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/anchor-harness/anchor/explain"
)

func Example() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	_, err = db.Exec(`CREATE TABLE orders (shop TEXT, placed INT); CREATE INDEX by_shop ON orders (shop, placed)`)
	if err != nil {
		log.Panic(err)
	}

	for _, query := range []string{
		`SELECT * FROM orders WHERE shop = 'a' ORDER BY placed LIMIT 10`,
		`SELECT * FROM orders WHERE placed > 5 ORDER BY shop LIMIT 10`,
	} {
		plan, err := explain.SQLite(ctx, db, query)
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(plan.Check(explain.Seeks("by_shop", "shop"), explain.NoFullScan(), explain.NoSort()))
	}
	// Output:
	// <nil>
	// index by_shop is used, but no condition on its leading column narrows it
	// table orders is scanned through index by_shop
	//
	// SCAN orders USING COVERING INDEX by_shop
}
