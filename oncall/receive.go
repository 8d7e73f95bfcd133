package oncall

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/anchor-harness/anchor/protocol"
)

// receiveBatch keeps one large webhook from holding the database for long.
const receiveBatch = 200

// Receive stores the alerts, and returns the id of each one's incident. After an
// error, give it the same alerts again: a repeat changes nothing.
func (a *Agent) Receive(ctx context.Context, alerts []Alert) ([]string, error) {
	alerts = slices.Clone(alerts)
	for i := range alerts {
		var err error
		if alerts[i], err = alerts[i].clean(); err != nil {
			return nil, fmt.Errorf("%w: alert %d: %w", protocol.ErrInvalid, i+1, err)
		}
	}
	defer a.wake()
	ids := make([]string, len(alerts))
	for first := 0; first < len(alerts); first += receiveBatch {
		err := a.db.Transact(ctx, func(ctx context.Context, tx protocol.Tx) (err error) {
			for i := first; i < min(first+receiveBatch, len(alerts)) && err == nil; i++ {
				ids[i], err = receive(ctx, tx, alerts[i], a.now())
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("store the alerts: %w", err)
		}
	}
	return ids, nil
}

func receive(ctx context.Context, tx protocol.Tx, alert Alert, now time.Time) (string, error) {
	in, known, err := sameFiring(ctx, tx, alert)
	if err != nil {
		return "", err
	}
	if !known {
		id := digest(alert.fingerprint(), strconv.FormatInt(alert.StartsAt.UnixMilli(), 10))
		in = Incident{ID: id, State: StateNew, Alert: alert, ReceivedAt: now, due: now}
	}
	switch {
	case !in.ResolvedAt.IsZero():
		return in.ID, nil
	case alert.Status == Firing:
		in.LastFiring = now
	case in.State == StateNew || in.State.Waiting():
		in.ResolvedAt, in.State, in.due = alert.EndsAt, StateClosed, time.Time{}
		in.note(now, "", "Closed: the alert resolved without an action.")
	default:
		in.ResolvedAt = alert.EndsAt
	}
	return in.ID, putIncident(ctx, tx, in)
}

// sameFiring finds the incident whose firing overlaps the alert's. Equal starts
// are not enough: Alertmanager merges the reports of replicated Prometheus servers
// and keeps the earliest start, so one firing's startsAt can move back.
func sameFiring(ctx context.Context, tx protocol.Tx, alert Alert) (Incident, bool, error) {
	fingerprint, start := alert.fingerprint(), alert.StartsAt.UnixMicro()
	next, found, err := firstIncident(ctx, tx, `fingerprint = $1 AND starts_at >= $2 ORDER BY starts_at`, fingerprint, start)
	if err != nil || found && next.Alert.StartsAt.Equal(alert.StartsAt) {
		return next, found, err
	}
	previous, earlier, err := firstIncident(ctx, tx, `fingerprint = $1 AND starts_at < $2 ORDER BY starts_at DESC`, fingerprint, start)
	if err != nil || earlier && previous.ResolvedAt.After(alert.StartsAt) {
		return previous, earlier, err
	}
	return next, found && (alert.Status == Firing || alert.EndsAt.After(next.Alert.StartsAt)), nil
}
