package payments

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol/sqlite"
	"github.com/anchor-harness/anchor/scenarios/provider/stripe"
)

// The first release wrote the file. It had recorded re_1, and was stopped before it heard of re_2.
func TestRefundsOfTheFirstReleaseAreTakenOver(t *testing.T) {
	written, err := os.ReadFile("testdata/released.db")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "shop.db")
	require.NoError(t, os.WriteFile(path, written, 0o600))
	db, err := sqlite.Open(t.Context(), path)
	require.NoError(t, err)
	defer db.Close()

	r := newRig(t)
	r.useDatabase(db, nil)
	for _, id := range []string{"paid", "in doubt"} {
		r.stranger("/v1/refunds", "charge=ch_1&amount=2500&metadata[anchor_intent]="+keyOf(id).Marker())
	}

	request := part
	request.Reason, request.Metadata = "duplicate", map[string]string{"order": "17"}
	paid, err := r.Refund(t.Context(), shop, "paid", request)
	require.NoError(t, err)
	assert.Equal(t, "re_1", paid.ID)
	assert.Equal(t, booksAt(stripe.Succeeded), r.books("paid"))

	assert.Equal(t, "re_2", r.mustRefund("in doubt").ID)
	assert.Equal(t, 2*part.Amount, r.books("in doubt").refunded)
	assert.Zero(t, r.posts.Load())

	r.deliver(r.move(stripe.Failed))
	want := booksAt(stripe.Failed)
	want.refunded = part.Amount
	assert.Equal(t, want, r.books("paid"))
}
