package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/internal/guidetest"
)

func TestCompareOnStripePrintsTheGuidesTable(t *testing.T) {
	t.Parallel()
	text := anchor(t, 0, "compare", "--provider", "stripe").stdout.String()
	assert.Contains(t, text, guidetest.Blocks(t, "docs/payments.md", "text")[1])
	assert.Contains(t, text, "Every outcome is the documented one")
	assert.Contains(t, text, "worker-1 is started again (much later)")
}

func TestANameThatNeedsStripeImpliesIt(t *testing.T) {
	t.Parallel()
	var got []string
	for _, r := range anchor(t, 0, "compare", "--json", "--scenario", "refund-two-equal").results(t) {
		got = append(got, fmt.Sprint(r.Subject, " ", r.Effects))
	}
	assert.Equal(t, []string{"anchor 2", "stripe-go 2", "stable-key 2"}, got)

	failed := anchor(t, 0, "compare", "--json", "--subject", "stripe-go", "--scenario", "refund-crash").results(t)
	require.Len(t, failed, 1)
	anchor(t, 1, "replay", failed[0].Replay)

	requireOneLine(t, anchor(t, 2, "compare", "--subject", "stable-key", "--scenario", "race-24"), "not against Stripe")
	requireOneLine(t, anchor(t, 2, "compare", "--provider", "paypal"), "choose from standard, stripe")
}
