package payments

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/stripe/stripe-go/v85"
)

// newClient returns a client that sends each request at most once, and logs nothing.
func newClient(config Config) (*stripe.Client, error) {
	if key := string(config.APIKey); !secretKeyPattern.MatchString(key) {
		return nil, fmt.Errorf("%w: Config.APIKey must be a secret (sk_) or restricted (rk_) key", ErrAPIKey)
	}
	address := strings.TrimSuffix(cmp.Or(config.URL, stripe.APIURL), "/")
	if u, err := url.Parse(address); err != nil || u.Host == "" || !private(u) {
		return nil, errors.New("the API's URL must be https, or http on loopback")
	}
	transport := config.Transport
	if transport == nil {
		transport = http.DefaultTransport
	}
	backend := stripe.GetBackendWithConfig(stripe.APIBackend, &stripe.BackendConfig{
		URL:               &address,
		MaxNetworkRetries: stripe.Int64(0),
		EnableTelemetry:   stripe.Bool(false),
		LeveledLogger:     &stripe.LeveledLogger{Level: stripe.LevelNull},
		HTTPClient: &http.Client{
			Transport:     sendOnce{transport},
			CheckRedirect: func(*http.Request, []*http.Request) error { return errors.New("a redirect is not followed") },
		},
	})
	return stripe.NewClient(string(config.APIKey), stripe.WithBackends(&stripe.Backends{API: backend})), nil
}

// private reports whether a key sent to this address is hidden on its way.
func private(u *url.URL) bool {
	loopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	return u.Scheme == "https" || u.Scheme == "http" && loopback
}

// sendOnce keeps net/http from replaying a POST. It does that by itself when a
// reused connection dies before the reply, if the request has an Idempotency-Key
// and a body that can be rewound; stripe-go always gives it both.
type sendOnce struct{ next http.RoundTripper }

func (t sendOnce) RoundTrip(r *http.Request) (*http.Response, error) {
	once := *r
	if r.Method == http.MethodGet {
		// stripe-go gives a read an empty body. Without one it can be replayed, which is harmless.
		once.Body = nil
	}
	once.GetBody = nil
	return t.next.RoundTrip(&once)
}
