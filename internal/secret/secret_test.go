package secret

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/anchor-harness/anchor/internal/replay"
)

// forget starts a test with no secret known.
func forget() {
	environment.Do(func() {})
	known = values{}
}

// sides returns a text in which «this» is a secret, as it is and masked.
func sides(marked string) (plain, masked string) {
	for i, part := range strings.FieldsFunc(" "+marked, func(r rune) bool { return r == '«' || r == '»' }) {
		plain += part
		if i%2 == 1 {
			part = Placeholder
		}
		masked += part
	}
	return plain[1:], masked[1:]
}

func TestACredentialIsKnownByItsShape(t *testing.T) {
	forget()
	for _, marked := range []string{
		"cannot reach postgres://app:«p@ss/word»@db:5432/app now",
		"redis://:«x»@localhost and amqp://u:«y»@h/",
		"next=https%3A%2F%2Fapp%3A«abc»%40host",
		"root:«pw»@tcp(127.0.0.1:3306)/app",
		"host=db password=«pw» user=app",
		"GET /charges?api_key=«abcdef12»&limit=3",
		"GET /x?a=1&access_token=«abcdef12»",
		`{"user": "app", "password": "«a \" b»", "key": "order-17"}`,
		`"{\"client_secret\":\"«abc»\"}"`,
		"{ password: '«abc»', n: 1 }",
		"Authorization: Bearer «abc»",
		`{'Authorization': 'Basic «dXNlcjpwdw==»'}`,
		"sent Bearer «a1b2c3d4e5» and Basic «dXNlcjpwYXNz»",
		"X-Api-Key: «abcdefgh»",
		"Cookie: «session=abc; theme=dark»",
		`{"set-cookie": "«sid=abc»"}`,
		"create role app password '«pw»'",
		"Invalid API Key provided: «sk_" + "live_51Habc»",
		"as «AKIA" + "ABCDEFGHIJKLMNOP».",
		"jwt «eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.c2ln»",
		"-----BEGIN PRIVATE KEY-----\n«MIIEvQ\nabc=\n»-----END PRIVATE KEY-----",

		// Nothing here is one.
		"Idempotency-Key: 9f1c2d3e-aaaa-bbbb-cccc-0123456789ab key=order-17-refund idempotency_key=3f2a9c0d1e2f3a4b5c",
		`{"idempotency_token": "abcdef123456", "ClientToken": "abcdef123456", "max_tokens": "4096000"} token=3 fencing_token=1234567`,
		"password authentication failed for user app; the bearer of bad news; Basic arithmetic",
		"update users set password = $1, token=$2, secret=? where id = $3",
		"http://localhost:8080/users/ann@example.com and mailto:ann@example.com, 12:30@home",
		"job reset-password-17 for task-0123456789abcdef0123456789abcdef01: 3 pass, bypass=yes",
		"postgres://app:xxxxx@db/app PWD=/srv",
	} {
		plain, masked := sides(marked)
		assert.Equal(t, masked, Mask(plain))
		assert.Equal(t, masked, Mask(masked), "masking twice changes nothing")
	}
}

func TestACommandsPasswordsAreMaskedInEachFormOfIt(t *testing.T) {
	for _, marked := range [][]string{
		{"app", "--password=«pw»", "--db-password", "«two words»", "--token", "«abcdefgh»", "--verbose"},
		{"app", "-p", "«hunter2»", "--stripe-key", "«0123456789abcdefgh»"},
		{"env", "PGPASSWORD=«pw»", "app", "postgres://app:«postgres»@db/app"},
		{"mysql", "-uroot", "-p«pw»", "app"},
		{"sh", "-c", "PGPASSWORD=«pw» psql -p 5432 -f a.sql && mysql -p'«a b»' app; mkdir -p out1"},
		{"sh", "-c", `redis-cli -a «pw» flushall | curl -u ann:«pw2» localhost; A_SECRET="«x y»" app`},
		{"sh", "-c", `bash -c "mysql -p«pw» app"`},
		{"app", "--setup-cmd=mysql -p«pw» app"},
		{"app", "-p", "8080", "-p", "plans/a1.json", "--key", "order-17", "--idempotency-key", "0123456789abcdefgh", "--password-file", "pw.txt"},
		{"sh", "-c", `PGPASSWORD="$PW" psql --no-password app; cargo run -p worker2; docker run -u 1000:1000 x`},
	} {
		forget()
		var plain, masked []string
		line, maskedLine := replay.Line{Runner: "chaos"}, replay.Line{Runner: "chaos"}
		for _, arg := range marked {
			p, m := sides(arg)
			plain, masked = append(plain, p), append(masked, m)
			line.Fields = append(line.Fields, replay.Field{Name: "arg", Value: p})
			maskedLine.Fields = append(maskedLine.Fields, replay.Field{Name: "arg", Value: m})
		}
		assert.Equal(t, masked, MaskArgs(plain))
		assert.Equal(t, maskedLine.String(), Mask(line.String()))
		assert.Equal(t, strings.Contains(strings.Join(marked, ""), "«"), Masked(Mask(line.String())))
		Learn(plain...)
		assert.Equal(t, strings.Join(masked, " "), Mask(strings.Join(plain, " ")), "as a subject's name")
	}
}

func TestAKnownValueIsMaskedWhereverItIsPrinted(t *testing.T) {
	forget()
	for name, text := range map[string]string{
		"SHOP_TOKEN": "t0k/en+with spaces&more", "DB_PASSWORD": "postgres", "JOB_KEY": "order-17", "APP_SECRET": "swordfish",
		"BROKER": "amqp://app:s%40fe-word@mq", "APP_CREDENTIALS": t.TempDir(),
		"CI_JOB_TOKEN": "from-the-runner", "PAGERDUTY_TOKEN": "for-the-pager",
	} {
		t.Setenv(name, text)
	}
	Learn()
	for _, marked := range []string{
		"got «t0k/en+with spaces&more».", "?t=«t0k%2Fen%2Bwith+spaces%26more»", `"«t0k/en+with spaces\u0026more»"`, "cut at «t0k/en+with spa»...",
		"login «s@fe-word» failed", "\x1b[31m«swordfish»\x1b[0m", "swordfishes swim", "«from-the-runner» «for-the-pager»", "postgres has order-17",
	} {
		plain, masked := sides(marked)
		assert.Equal(t, masked, Mask(plain))
	}
}

func TestNoPasswordSurvivesItsEscapes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		forget()
		password := "Zq7" + rapid.StringMatching(`[ -~é]{3,20}`).Draw(t, "password")
		known.learnCommand([]string{"app", "--password", password})
		asJSON, err := json.Marshal(password)
		require.NoError(t, err)
		line := replay.Line{Runner: "chaos", Fields: []replay.Field{{Name: "arg", Value: password}}}
		for _, text := range []string{password, url.QueryEscape(password), strconv.Quote(password), string(asJSON), line.String()} {
			assert.NotContains(t, Mask(text), "Zq7")
		}
	})
}

func TestMaskAllReachesEveryString(t *testing.T) {
	forget()
	type word string
	type record struct {
		Text string
		Own  word
		Next *record
		List []string
		Map  map[string][]string
	}
	build := func(text string) record {
		return record{Text: text, Own: "password=own", Next: &record{List: []string{text}, Map: map[string][]string{text: {text}}}}
	}
	got := build("password=pw")
	MaskAll(&got)
	assert.Equal(t, build("password="+Placeholder), got)
}

func BenchmarkMask(b *testing.B) {
	for _, lines := range []int{100, 10_000} {
		log := strings.Repeat("INFO sent order-17 with key=3f2a to http://localhost:80/effects\nINFO done\n", lines/2)
		b.Run(strconv.Itoa(lines), func(b *testing.B) {
			b.SetBytes(int64(len(log)))
			for b.Loop() {
				Mask(log)
			}
		})
	}
}
