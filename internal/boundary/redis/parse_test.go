package redis

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestIDsAreLeftOutOfNames(t *testing.T) {
	for key, want := range map[string]string{
		"bull:refunds:order-17:lock":                            "bull:refunds:order-?:lock",
		"celery-task-meta-cafebabe-dead-4eef-8123-0123456789ab": "celery-task-meta-?",
		"session:V1StGXR8_Z5jdHi6B-myT":                         "session:?",
		"session:VaStGXRb_ZcjdHidB-myT":                         "session:?",
		"{01ARZ3NDEKTSV4RRFFQ69G5FAV}.seen":                     "{?}.seen",
		"emailNotifications:feed":                               "emailNotifications:feed",
		"blob:deadbeef":                                         "blob:?",
		"celery\x06\x163":                                       "?",
		strings.Repeat("long:", 100):                            strings.Repeat("long:", 16),
	} {
		assert.Equal(t, want, withoutIDs(key))
	}
}

func TestScriptsAreToldApartButNotByTheValuesInThem(t *testing.T) {
	name := func(source string) string { return newScript(source).name }
	assert.Equal(t, name(`redis.call("set", KEYS[1], "job-17")`), name(`redis.call("set", KEYS[1], "job-4e1f")`))
	assert.NotEqual(t, name(`redis.call("set", KEYS[1], "a")`), name(`redis.call("set", KEYS[1], "b")`))
	assert.NotEqual(t, name(`redis.call("del", KEYS[1])`), name(`redis.call("del", KEYS[2])`))
}

func scanAll(r io.Reader, fromClient bool) (frames []frame, failed bool) {
	scanner := newScanner(r, fromClient)
	for next := scanner.next(); next != ""; next = scanner.next() {
		frames = append(frames, next)
	}
	return frames, scanner.refusal() != ""
}

// scanBothWays requires that it makes no difference how the bytes arrive.
func scanBothWays(t *testing.T, input string, fromClient bool) []frame {
	frames, failed := scanAll(strings.NewReader(input), fromClient)
	slowly, failedSlowly := scanAll(iotest.OneByteReader(strings.NewReader(input)), fromClient)
	require.Equal(t, frames, slowly)
	require.Equal(t, failed, failedSlowly)
	return frames
}

func FuzzRequests(f *testing.F) {
	f.Add("*2\r\n$3\r\nGET\r\n$1\r\nk\r\nSET \"a\\x41\\n\" 'b\\''\n\n*0\r\n")
	f.Add("EVAL \"-- hi\" 2 a b\nXREADGROUP GROUP g c BLOCK 1 STREAMS a b 0 0\nBLMPOP 1 -5\nMSET a 1 b\nSUBSCRIBE\n")
	known := specs{"MSET": {role: writes, first: 1, last: -1, gap: 2}}
	for name, role := range roles {
		known[name] = spec{role: role}
	}
	f.Fuzz(func(t *testing.T, input string) {
		for _, request := range scanBothWays(t, input, true) {
			if request.count() == 0 {
				continue
			}
			var c call
			c.parse(request, known)
			require.Len(t, c.words, request.count())
			require.Equal(t, request.texts(), c.words)
			require.Equal(t, c.words, encode(c.words...).texts())
			c.script, _ = new(scripts).see(&c.command)
			c.prepare(&habits{}, time.Time{})
			c.waits()
			require.True(t, strings.HasSuffix(c.step().Action, c.stepName()))
		}
	})
}

func FuzzReplies(f *testing.F) {
	f.Add("%1\r\n+a\r\n~2\r\n,1.5\r\n#t\r\n|1\r\n+k\r\n_\r\n=7\r\ntxt:abc\r\n>1\r\n!1\r\nE\r\n*-1\r\n$-1\r\n(1\r\n")
	f.Fuzz(func(t *testing.T, input string) {
		rest := input
		for _, reply := range scanBothWays(t, input, false) {
			var found bool
			rest, found = strings.CutPrefix(rest, string(reply))
			require.True(t, found)
			require.Len(t, reply.items(), valuesIn(reply[0], reply.count())*min(reply.count(), 1))
			reply.isEmpty()
			describe(reply)
		}
	})
}
