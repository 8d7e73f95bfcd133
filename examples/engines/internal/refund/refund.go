// Package refund is the one action that each engine is asked to carry out.
package refund

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
)

// Order is the job.
const Order = "order-17"

var fixed = flag.Bool("fixed", false, "send an idempotency key")

// Send asks the provider at API_URL to refund the order.
func Send(ctx context.Context, order string) error {
	body, err := json.Marshal(map[string]string{"job": order})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, os.Getenv("API_URL")+"/effects", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if *fixed {
		// The whole fix: every try names itself the same, and the provider drops repeats.
		request.Header.Set("Idempotency-Key", "refund:"+order)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the provider answered %s", response.Status)
	}
	return nil
}
