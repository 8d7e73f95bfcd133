package console

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/anchor-harness/anchor/oncall"
)

const (
	cookieName      = "anchor_oncall"
	sessionLifetime = 12 * time.Hour
)

// session is a person who has signed in. It lives in a cookie that the token
// signs, so changing the token ends every session.
type session struct {
	Operator string
	// CSRF must come back with each form.
	CSRF string
}

func (c *console) sign(purpose, text string) string {
	mac := hmac.New(sha256.New, []byte(c.Token))
	mac.Write([]byte(purpose + ":" + text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// equal takes the same time wherever the two differ, whatever their lengths.
func equal(given, want string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(want))
	return hmac.Equal(a[:], b[:])
}

func (c *console) cookieFor(operator string, expires time.Time) string {
	claims := url.Values{"operator": {operator}, "expires": {strconv.FormatInt(expires.Unix(), 10)}, "nonce": {rand.Text()}}
	payload := base64.RawURLEncoding.EncodeToString([]byte(claims.Encode()))
	return payload + "." + c.sign("session", payload)
}

func (c *console) session(r *http.Request) (session, bool) {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return session{}, false
	}
	payload, signature, _ := strings.Cut(cookie.Value, ".")
	if !equal(signature, c.sign("session", payload)) {
		return session{}, false
	}
	// It is signed, so it is well formed.
	text, _ := base64.RawURLEncoding.DecodeString(payload)
	claims, _ := url.ParseQuery(string(text))
	expires, _ := strconv.ParseInt(claims.Get("expires"), 10, 64)
	return session{Operator: claims.Get("operator"), CSRF: c.sign("form", payload)}, time.Now().Unix() < expires
}

func setCookie(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: value, Path: "/", MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

// machine admits the bearer of the webhook's token.
func (c *console) machine(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || !equal(strings.TrimSpace(token), string(c.WebhookToken)) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send the webhook's token as Authorization: Bearer", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// visit is a request from a person.
type visit struct {
	*http.Request
	w http.ResponseWriter
	session
}

// person admits someone who has signed in, and shows them any error as a page.
func (c *console) person(handle func(visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, ok := c.session(r)
		v := visit{r, w, s}
		switch {
		case !ok && r.Method == http.MethodPost:
			c.showLogin(w, r, http.StatusUnauthorized, "Your session has ended, so nothing was changed. Sign in again.")
		case !ok:
			http.Redirect(w, r, "/login?"+url.Values{"next": {r.URL.RequestURI()}}.Encode(), http.StatusSeeOther)
		case r.Method == http.MethodPost && !readForm(w, r):
		case r.Method == http.MethodPost && !equal(r.PostForm.Get("csrf"), s.CSRF):
			c.showProblem(v, http.StatusForbidden, "The form is from another session, so nothing was changed. Load the page again.")
		default:
			if err := handle(v); err != nil {
				c.showError(v, err)
			}
		}
	})
}

func readForm(w http.ResponseWriter, r *http.Request) bool {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	err := r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, "the form is too large", http.StatusRequestEntityTooLarge)
	} else if err != nil {
		http.Error(w, "the form is malformed", http.StatusBadRequest)
	}
	return err == nil
}

func (c *console) loginPage(w http.ResponseWriter, r *http.Request) {
	c.showLogin(w, r, http.StatusOK, "")
}

func (c *console) showLogin(w http.ResponseWriter, r *http.Request, status int, problem string) {
	type form struct{ Problem, Next, Name string }
	data := form{problem, r.URL.Query().Get("next"), r.PostForm.Get("name")}
	render(c, w, status, page[form]{Name: "login", Title: "Sign in", Data: data})
}

// ownPage matches the addresses that a sign-in may lead to.
var ownPage = regexp.MustCompile(`^/(incidents|intents|memory|agents)(/[0-9a-z_]+)?(\?[\w=&%+.~-]*)?$`)

func (c *console) login(w http.ResponseWriter, r *http.Request) {
	if !readForm(w, r) {
		return
	}
	name := strings.TrimSpace(r.PostForm.Get("name"))
	switch {
	case !equal(strings.TrimSpace(r.PostForm.Get("token")), string(c.Token)):
		c.showLogin(w, r, http.StatusUnauthorized, "That is not the console's token.")
	case name == "" || len(name) > oncall.MaxOperator || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		c.showLogin(w, r, http.StatusBadRequest, "Give your name, which is recorded with each decision.")
	default:
		setCookie(w, r, c.cookieFor(name, time.Now().Add(sessionLifetime)), int(sessionLifetime.Seconds()))
		http.Redirect(w, r, cmp.Or(ownPage.FindString(r.URL.Query().Get("next")), "/"), http.StatusSeeOther)
	}
}

func (c *console) logout(v visit) error {
	setCookie(v.w, v.Request, "", -1)
	return v.goTo("/login")
}

func (v visit) goTo(path string) error {
	http.Redirect(v.w, v.Request, path, http.StatusSeeOther)
	return nil
}
