package chaosconfig

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/anchor-harness/anchor/internal/chaos"
)

func TestAMissingTableCallsForASetUp(t *testing.T) {
	t.Parallel()
	const missing = `ERROR:  relation "wallets" does not exist`
	for _, c := range []struct {
		config       Config
		output, want string
	}{
		{Config{DB: Local}, missing, "--setup schema.sql"},
		{Config{DB: Local}, `{"error": "relation \"wallets\" does not exist"}`, "--setup schema.sql"},
		{Config{DB: Local}, "The table `public.Wallet` does not exist in the current database.", "--setup schema.sql"},
		{Config{}, "DATABASE_URL: " + missing, "--db local --setup schema.sql"},
		{Config{}, "sqlite3.OperationalError: no such table: wallets", `--setup-cmd sqlite3 "$STATE_DIR/app.db" < schema.sql`},
		{Config{}, missing, ""}, // --setup would be refused
		{Config{DB: Local, Setup: "other.sql"}, missing, ""},
		{Config{DB: Local, SetupCmd: "./migrate"}, missing, ""},
		{Config{DB: Local}, `column "paid" of relation "wallets" does not exist`, ""},
		{Config{DB: Local}, `NOTICE:  table "wallets" does not exist, skipping`, ""},
	} {
		flags, _ := c.config.Advice(chaos.Seen{Output: c.output})
		assert.Equal(t, c.want, strings.Join(flags, " "), c.output)
	}
}
