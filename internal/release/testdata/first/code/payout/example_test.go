package protocol_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/anchor-harness/anchor/protocol"
	"github.com/anchor-harness/anchor/protocol/memory"
)

// bank stands for an outside service. It pays, and then its reply is lost.
type bank struct{ references []string }

func (b *bank) pay(_ int64, reference string) (string, error) {
	b.references = append(b.references, reference)
	return "", errors.New("connection reset")
}

func (b *bank) find(reference string) (ids []string, err error) {
	for i, r := range b.references {
		if r == reference {
			ids = append(ids, fmt.Sprint("payment-", i+1))
		}
	}
	return ids, nil
}

func Example() {
	ctx, service := context.Background(), &bank{}
	engine, err := protocol.New(protocol.Config{Store: memory.New(nil)}) // or sqlite.Open, postgres.Open
	if err != nil {
		log.Fatal(err)
	}
	pay, err := protocol.Register(engine, protocol.Action[int64, string]{
		Kind: "payout",
		Execute: func(_ context.Context, call protocol.Call[int64]) (protocol.Effect[string], error) {
			id, err := service.pay(call.Request, call.Marker)
			return protocol.Effect[string]{ID: id, Result: id}, err
		},
		Verify: func(_ context.Context, call protocol.Call[int64]) (found protocol.Evidence[string], err error) {
			ids, err := service.find(call.Marker)
			for _, id := range ids {
				found.Effects = append(found.Effects, protocol.Effect[string]{ID: id, Result: id})
			}
			return found, err
		},
		Remember: func(cents int64, _ protocol.Effect[string]) protocol.Records {
			return protocol.Records{Add: map[string]int64{"paid": cents}, Memory: fmt.Sprintf("paid out %d cents", cents)}
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	for range 2 { // the job is delivered twice
		result, err := pay.Do(ctx, "shop", "order-17", 2500)
		fmt.Println(result.Verdict, result.Value, err)
	}
	memories, _ := engine.Recall(ctx, "shop", "what was paid?", 1)
	fmt.Println(len(service.references), "payment;", memories[0].Text)
	// Output:
	// applied payment-1 <nil>
	// applied payment-1 <nil>
	// 1 payment; paid out 2500 cents
}
