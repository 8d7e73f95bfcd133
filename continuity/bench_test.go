package continuity

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/protocol"
)

// longLived has a log entry, a shared entry and a bequest for each run. Every log entry cites an intent.
func longLived(b *testing.B, runs int) home {
	h := sample(b, "dialect-b")
	var log strings.Builder
	for i := range runs {
		fmt.Fprintf(&log, "## Run %d — 2026-03-05 (UTC 10:00)\n\n**What I did:**\n- Refunded order %d, intent %s: done\n- Read the queue and answered two tickets.\n\n"+
			"**What I found:**\n- The queue is shorter than yesterday.\n\n**What's next:**\n- Look at the oldest ticket.\n\n**Real work?** YES\n\n",
			i+1, i, keyOf(protocol.StatusApplied))
	}
	h.write("log.md", log.String())
	h.write("shared.md", repeat("### Keeper — 2026-03-05 (Run %d)\n\nThe queue is shorter.\n", 1, runs))
	h.write("bequest.md", repeat("## Run %[1]d — 2026-03-05\n\nRead the queue. Leave the mull alone.\n\n— Keeper, Run %[1]d\n", 1, runs))
	return h
}

// BenchmarkTools times each tool from the files on disk to its result.
func BenchmarkTools(b *testing.B) {
	for _, runs := range []int{1_000, 10_000} {
		h := longLived(b, runs)
		for _, tool := range []struct {
			name string
			run  func(*testing.B)
		}{
			{"load", func(b *testing.B) { require.Len(b, h.load().Log.Entries, runs) }},
			{"health", func(b *testing.B) {
				require.Contains(b, codes(h.health(HealthOptions{Intents: statusStore{}})), "ok intents-agree")
			}},
			{"preflight", func(b *testing.B) { require.Zero(b, h.load().Preflight("").VerdictCode) }},
			{"fidelity", func(b *testing.B) { require.Len(b, h.fidelity(NoRun).Actions, 2) }},
			{"shutdown", func(b *testing.B) {
				require.False(b, h.shutdown(Closing{Did: []string{rand.Text()}, Shared: "News.", Bequest: "Rest."}).Repeated)
			}},
		} {
			b.Run(fmt.Sprintf("%s/runs=%d", tool.name, runs), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					tool.run(b)
				}
			})
		}
	}
}

// BenchmarkCrowded is about an agent with many feelings, whose every snapshot is large.
func BenchmarkCrowded(b *testing.B) {
	const feelings = 3_000
	h := newHome(b)
	mull := "## Entries\n\n" + repeat("### M-%03d — 2026-03-05 — OPEN\n\n**Feeling:** Uneasy about a backup.\n", 1, feelings)
	h.write("mull.md", mull)
	for range keptSnapshots {
		h.shutdown(did(rand.Text()))
	}
	b.Run("load", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			require.Len(b, h.load().Mull.Entries, feelings)
		}
	})
	for _, changes := range []int{1, 50} {
		b.Run(fmt.Sprintf("shutdown/changes=%d", changes), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				h.write("mull.md", mull)
				h.shutdown(Closing{Did: []string{rand.Text()}, Feelings: slices.Repeat([]string{"Tired."}, changes)})
			}
		})
	}
}
