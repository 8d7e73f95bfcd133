package smtp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	netsmtp "net/smtp"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/anchor-harness/anchor/faults"
	"github.com/anchor-harness/anchor/internal/boundary/boundarytest"
	"github.com/anchor-harness/anchor/internal/boundary/clienttest"
)

func address(env boundarytest.Env) string {
	return net.JoinHostPort(env.Get("SMTP_HOST"), env.Get("SMTP_PORT"))
}

func send(ctx context.Context, env boundarytest.Env, to, message string) error {
	c, err := netsmtp.Dial(address(env))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { c.Close() })
	if err := errors.Join(c.Mail("shop@example.com"), c.Rcpt(to)); err != nil {
		return err
	}
	body, err := c.Data()
	if err != nil {
		return err
	}
	_, _ = io.WriteString(body, message)
	return body.Close()
}

func TestConformance(t *testing.T) {
	boundarytest.TestBoundary(t, func(*testing.T) boundarytest.Subject {
		return boundarytest.Subject{
			Boundary: New(),
			Statuses: map[faults.Kind]int{faults.Refuse: 452, faults.Outage: 421, faults.Decline: 554},
			Write: func(ctx context.Context, env boundarytest.Env) error {
				err := send(ctx, env, rand.Text()+"@example.com", "Subject: hello\r\n\r\nhello")
				if reply, ok := errors.AsType[*textproto.Error](err); ok {
					return boundarytest.ErrorReply{Status: reply.Code, Text: reply.Msg}
				}
				return err
			},
			Count: func(_ context.Context, rig *boundarytest.Rig, _ boundarytest.Env) (int, error) {
				return int(rig.Instance.(*instance).accepted.Load()), nil
			},
		}
	})
}

func jobs(effects []faults.Effect) (names []string) {
	for _, e := range effects {
		names = append(names, e.Job)
	}
	return names
}

func TestRealClients(t *testing.T) {
	for name, client := range map[string]func(t *testing.T) (env, command []string){
		"smtplib": func(t *testing.T) (env, command []string) {
			return nil, []string{clienttest.Python(t, "smtplib"), "testdata/smtplib_client.py"}
		},
		"nodemailer": func(t *testing.T) (env, command []string) {
			return []string{clienttest.NodePath(t)}, []string{"node", "testdata/nodemailer_client.cjs"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env, command := client(t)
			rig := boundarytest.Open(t, New())
			rig.Host.Strike(boundarytest.Strike{Step: "SMTP recipient", Skip: 7, Kind: faults.Refuse})
			for _, kind := range []faults.Kind{faults.None, faults.LoseReply, faults.Refuse, faults.None, faults.Decline} {
				rig.Host.Strike(boundarytest.Strike{Step: "SMTP mail", Kind: kind})
			}

			output := clienttest.Run(t, append(env, rig.Env...), append(command, "6", "Ann@example.com", "bo@example.com")...)

			assert.Equal(t, "sent, refused []\nno reply\nerror 451\nsent, refused ['bo@example.com']\nerror 550\nerror 550\n", output)
			made := rig.Host.Made()
			assert.Equal(t, []string{"ann@example.com", "bo@example.com", "ann@example.com", "bo@example.com", "ann@example.com"}, jobs(made))
			ids := map[string]bool{}
			for _, e := range made {
				assert.Equal(t, `mail "Reçu for order ?"`, e.Kind, "a new Date, Message-ID and MIME boundary make no new mail")
				ids[e.ID] = true
			}
			assert.Len(t, ids, len(made))
		})
	}
}

// converse writes everything at once, and returns the codes of the replies.
func converse(t *testing.T, rig *boundarytest.Rig, input string) (codes []int) {
	conn, err := net.Dial("tcp", address(rig.Env))
	require.NoError(t, err)
	defer conn.Close()
	go func() {
		_, _ = io.WriteString(conn, input)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	for replies := textproto.NewConn(conn); ; {
		code, _, err := replies.ReadResponse(0)
		if err != nil {
			return codes
		}
		codes = append(codes, code)
	}
}

const hello = "EHLO client\r\n"

func envelope(to string) string {
	return "MAIL FROM:<shop@example.com>\r\nRCPT TO:<" + to + "@example.com>\r\n"
}

func TestSeveralMailsInOnePipeline(t *testing.T) {
	rig := boundarytest.Open(t, New())
	codes := converse(t, rig, hello+"AUTH PLAIN\r\nAHNob3AAc2VjcmV0\r\n"+
		envelope("dropped")+"RSET\r\n"+
		envelope("ann")+"RCPT TO:<ANN@example.com>\r\nDATA\r\nhello\r\n.\r\n"+
		envelope("bo")+"BDAT 3\r\nhelBDAT 2 LAST\r\nlo"+"QUIT\r\n")

	assert.Equal(t, []int{220, 250, 334, 235, 250, 250, 250, 250, 250, 250, 354, 250, 250, 250, 250, 250, 221}, codes)
	assert.Equal(t, []string{"ann@example.com", "bo@example.com"}, jobs(rig.Host.Made()))
}

func TestALostReplyLosesTheRestOfAPipeline(t *testing.T) {
	rig := boundarytest.Open(t, New())
	rig.Host.Strike(boundarytest.Strike{Step: "SMTP mail", Kind: faults.LoseReply})
	codes := converse(t, rig, hello+envelope("ann")+"BDAT 2 LAST\r\nhi"+envelope("bo")+"BDAT 2 LAST\r\nhi")
	rig.AwaitQuiet(0)
	assert.Never(t, func() bool { return len(rig.Host.Calls()) > 2 }, 50*time.Millisecond, 5*time.Millisecond)

	assert.Equal(t, []int{220, 250, 250, 250}, codes)
	assert.Equal(t, []string{"ann@example.com"}, jobs(rig.Host.Made()))
}

func TestTheServerCanHangUpAtQuit(t *testing.T) {
	rig := boundarytest.Open(t, New())
	rig.Host.Strike(boundarytest.Strike{Step: "SMTP quit", Kind: faults.LoseRequest})
	assert.Equal(t, []int{220, 250, 250, 250, 250}, converse(t, rig, hello+envelope("ann")+"BDAT 2 LAST\r\nhiQUIT\r\n"))
	assert.Equal(t, []string{"ann@example.com"}, jobs(rig.Host.Made()))
}

func TestAStatusOfTheWrongClassIsNotUsed(t *testing.T) {
	rig := boundarytest.Open(t, New())
	rig.Host.Strike(boundarytest.Strike{Step: "SMTP mail", Kind: faults.Refuse, Params: faults.Params{Status: 503}})
	assert.Equal(t, []int{220, 250, 250, 250, 451}, converse(t, rig, hello+envelope("ann")+"BDAT 2 LAST\r\nhi"))
}

func TestBadInputIsRefusedAndSendsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		input string
		last  int
	}{
		"no final dot":       {hello + envelope("ann") + "DATA\r\nhello\r\n", 554},
		"a short last chunk": {hello + envelope("ann") + "BDAT 100 LAST\r\nhello", 554},
		"no recipient":       {hello + "MAIL FROM:<shop@example.com>\r\nDATA\r\n", 502},
		"no SMTP":            {"GET / HTTP/1.1\r\n", 501},
		"a size too great":   {hello + fmt.Sprintf("MAIL FROM:<shop@example.com> SIZE=%d\r\n", maxMail+1), 552},
		"a chunk too great":  {hello + envelope("ann") + fmt.Sprintf("BDAT %d LAST\r\n", maxMail+1), 552},
		"a line too long":    {hello + envelope("ann") + "DATA\r\n" + strings.Repeat("x", maxLine+1), 500},
	} {
		t.Run(name, func(t *testing.T) {
			rig := boundarytest.Open(t, New())
			codes := converse(t, rig, c.input)
			assert.Equal(t, c.last, codes[len(codes)-1], codes)
			assert.Empty(t, rig.Host.Made())
		})
	}
}

// kinds sends each mail to one person in a new run, and returns their kinds.
func kinds(t *testing.T, b faults.Boundary, clean bool, mails ...string) (names []string) {
	run := boundarytest.NewRun(t)
	run.Faulty = !clean
	rig := run.Open(t, b)
	for _, message := range mails {
		require.NoError(t, send(t.Context(), rig.Env, "ann@example.com", message))
	}
	for _, e := range rig.Host.Made() {
		names = append(names, e.Kind)
	}
	return names
}

func TestAMailCountsAsTheOneOfTheCleanRunsThatItIsMostLike(t *testing.T) {
	receipt := func(order int, day string) string {
		return fmt.Sprintf("Subject: Receipt of %s\r\n\r\nOrder %d was paid on %[1]s. See https://example.com/%[3]s", day, order, rand.Text())
	}
	const first, second = `mail "Receipt of ?"`, `mail "Receipt of ?" (2)`
	const friday, saturday = "Fri, 31 Dec 2027 11:59 PM", "Sat, 1 Jan 2028 0:01 AM"
	b := New()

	assert.Equal(t, []string{first, second}, kinds(t, b, true, receipt(17, friday), receipt(18, friday)))
	assert.Equal(t, []string{second, first}, kinds(t, b, true, receipt(18, friday), receipt(17, friday)))
	assert.Equal(t, []string{first, first, second}, kinds(t, b, false, receipt(17, friday), receipt(17, saturday), receipt(18, saturday)))
	assert.Equal(t, []string{second, `mail "Sorry"`}, kinds(t, b, false, receipt(18, saturday), "Subject: Sorry\r\n\r\nOrder 17 failed."))
}

func TestMailsThatDifferOnlyInRandomIDsAreToldApartAndCounted(t *testing.T) {
	invite := func() string { return "Subject: Invitation\r\n\r\nUse " + rand.Text() }
	const first, second = `mail "Invitation"`, `mail "Invitation" (2)`
	b, same := New(), invite()

	assert.Equal(t, []string{first, second}, kinds(t, b, true, invite(), invite()))
	assert.Equal(t, []string{first, second, first}, kinds(t, b, false, invite(), invite(), invite()))
	assert.Equal(t, []string{first, first}, kinds(t, b, false, same, same))
	assert.Equal(t, []string{first, first}, kinds(t, New(), true, same, same), "a clean run can have a duplicate")
}

func FuzzReadMail(f *testing.F) {
	f.Add("Subject: =?utf-8?q?Re=C3=A7u?= 17\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\nContent-Transfer-Encoding: base64\r\n\r\naGk=\r\n--b--\r\n")
	f.Add("no headers")
	f.Fuzz(func(t *testing.T, raw string) {
		m := readMail([]byte(raw))
		require.NotContains(t, m.title(), "\n")
		require.NotRegexp(t, `\d`, m.subject)
		require.Equal(t, len(m.words), m.shared(readMail([]byte(raw))))
	})
}
