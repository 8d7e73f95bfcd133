package payments

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/stripe/stripe-go/v85"

	"github.com/anchor-harness/anchor/protocol"
)

const (
	maxEvent = 1 << 20
	// maxReadings bounds the reads for one event, of a refund that keeps changing.
	maxReadings = 4
)

// Webhook records what Stripe's events say about refunds. They may come in any
// order, any number of times, and beside any number of sweeps.
type Webhook struct {
	// Logger gets the errors that ServeHTTP answers with a 500. Default slog.Default().
	Logger *slog.Logger

	refunds *Refunds
	// signers each check a signature against one secret, which cannot be printed from there.
	signers []func(payload []byte, signature string) error
}

// Webhook returns the endpoint for events that are signed with one of these
// secrets. Give two while one is being rolled.
func (r *Refunds) Webhook(secrets ...Secret) (*Webhook, error) {
	w := &Webhook{Logger: slog.Default(), refunds: r}
	for _, secret := range secrets {
		if secret = secret.trimmed(); secret != "" {
			w.signers = append(w.signers, func(payload []byte, signature string) error {
				return stripe.ValidatePayload(payload, signature, string(secret))
			})
		}
	}
	if len(w.signers) == 0 {
		return nil, fmt.Errorf("%w: a webhook needs a signing secret, or anyone could sign", protocol.ErrInvalid)
	}
	return w, nil
}

// ServeHTTP answers 200 only once the news is committed, so that Stripe delivers it until then.
func (w *Webhook) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodPost {
		response.Header().Set("Allow", http.MethodPost)
		http.Error(response, "events are posted", http.StatusMethodNotAllowed)
		return
	}
	payload, err := io.ReadAll(http.MaxBytesReader(response, request.Body, maxEvent))
	if err != nil {
		http.Error(response, fmt.Sprintf("the event is cut short, or over %d bytes", maxEvent), http.StatusBadRequest)
		return
	}
	switch err := w.Deliver(request.Context(), payload, request.Header.Get("Stripe-Signature")); {
	case errors.Is(err, ErrSignature), errors.Is(err, ErrEvent):
		http.Error(response, err.Error(), http.StatusBadRequest)
	case err != nil:
		w.Logger.WarnContext(request.Context(), "refund event not recorded", "error", err)
		http.Error(response, "the event is not recorded yet", http.StatusInternalServerError)
	}
}

// Deliver takes an event's exact bytes and its Stripe-Signature header. It ignores
// events about anything but this store's refunds. After an error other than
// [ErrSignature] and [ErrEvent], deliver the event again.
func (w *Webhook) Deliver(ctx context.Context, payload []byte, signature string) error {
	if err := w.authenticate(payload, signature); err != nil {
		return err
	}
	refund, err := refundIn(payload)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrEvent, err)
	}
	if key, err := protocol.ParseMarker(refund.Metadata[MarkerKey]); err == nil {
		return w.refunds.hear(ctx, key, refund)
	}
	return nil
}

func (w *Webhook) authenticate(payload []byte, signature string) (err error) {
	for _, signer := range w.signers {
		if err = signer(payload, signature); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%w: %w", ErrSignature, err)
}

// refundIn returns an empty refund for an event about something else. It takes any
// API version, where stripe.ConstructEvent would drop the news of an older endpoint.
func refundIn(payload []byte) (*stripe.Refund, error) {
	var event struct {
		Type string
		Data struct{ Object json.RawMessage }
	}
	if err := json.Unmarshal(payload, &event); err != nil {
		return nil, err
	}
	refund := &stripe.Refund{}
	switch event.Type {
	case "":
		return nil, errors.New("it has no type")
	case "refund.created", "refund.updated", "refund.failed", "charge.refund.updated":
		return refund, json.Unmarshal(event.Data.Object, refund)
	}
	return refund, nil
}

// hear records a refund that an event shows. An event may be old, so only a final
// status is taken from it; otherwise Stripe is asked, until it agrees with the record.
func (r *Refunds) hear(ctx context.Context, key protocol.Key, refund *stripe.Refund) error {
	ctx, cancel := r.config.Clock.WithTimeout(ctx, r.config.Timeout)
	defer cancel()
	intent, err := r.config.Store.Get(ctx, key)
	if errors.Is(err, protocol.ErrNotFound) || err == nil && !belongs(refund, intent) {
		return nil
	}
	if err != nil || recordedIn(intent).current(refund) {
		return err
	}
	for range maxReadings {
		known := recordedIn(intent)
		if !Status(refund.Status).ended() {
			if refund, err = r.stripe.V1Refunds.Retrieve(ctx, refund.ID, nil); err != nil {
				return r.clean(err)
			}
		}
		if known.current(refund) || known[refund.ID].Reversed {
			return nil
		}
		if intent, err = r.op.Report(ctx, key, effectOf(refund, known.revision(refund), "a signed event")); err != nil {
			return err
		}
	}
	return fmt.Errorf("refund %s keeps changing", refund.ID)
}

// belongs tells the intent's refunds from those of another system that shares the
// account and happens to use the same scope and id, and from a copy of the marker.
func belongs(refund *stripe.Refund, intent protocol.Intent) bool {
	var request Request
	return intent.Kind == Kind && json.Unmarshal(intent.Request, &request) == nil &&
		refund.Charge != nil && refund.Charge.ID == request.Charge
}
