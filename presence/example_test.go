package presence_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/anchor-harness/anchor/presence"
)

func Example() {
	ctx := context.Background()
	board := presence.NewRegistry(presence.Options{})
	heartbeat := presence.Heartbeat{AgentID: "worker-7", To: board, State: func() (presence.Status, *presence.Continuity) {
		return presence.Active, presence.WithContext("incident-41", 5, time.Time{})
	}}
	if err := heartbeat.Beat(ctx); err != nil { // Run beats every 30 seconds until ctx ends
		log.Fatal(err)
	}
	roster, err := board.List(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(roster.Prefer([]string{"worker-3", "worker-7"}, "incident-41"))
	// Output: [worker-7]
}
