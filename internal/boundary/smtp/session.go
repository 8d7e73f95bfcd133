package smtp

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/emersion/go-sasl"
	gosmtp "github.com/emersion/go-smtp"

	"github.com/anchor-harness/anchor/faults"
)

// refusals holds the usual error of each fault. No fault gives an error and delivers all the same: a server
// that refuses a mail must not deliver it (RFC 5321, 4.2.5), and a correct client sends it again after a 4xx.
var refusals = map[faults.Kind]gosmtp.SMTPError{
	faults.Refuse:  {Code: 451, Message: "Try again later"},
	faults.Outage:  {Code: 451, Message: "The service is unavailable, try again later"},
	faults.Decline: {Code: 550, Message: "Refused for good"},
}

var refusing = faults.Of(faults.Refuse, faults.Outage, faults.Decline)

// session is one connection, and the mail that it has begun.
type session struct {
	*instance
	host       faults.Host
	conn       *conn
	recipients []string
}

func (*session) AuthMechanisms() []string { return []string{sasl.Plain, sasl.Login} }

func (*session) Auth(mechanism string) (sasl.Server, error) {
	switch mechanism {
	case sasl.Plain:
		return &anyPassword{prompts: []string{""}}, nil
	case sasl.Login:
		return &anyPassword{prompts: []string{"Username:", "Password:"}}, nil
	}
	return nil, gosmtp.ErrAuthUnknownMechanism
}

// anyPassword asks for what it has not been given, and accepts every answer.
type anyPassword struct{ prompts []string }

func (a *anyPassword) Next(response []byte) (challenge []byte, done bool, err error) {
	if response != nil {
		a.prompts = a.prompts[1:]
	}
	if len(a.prompts) == 0 {
		return nil, true, nil
	}
	return []byte(a.prompts[0]), false, nil
}

func (*session) Mail(string, *gosmtp.MailOptions) error { return nil }
func (*session) Logout() error                          { return nil }

func (s *session) Reset() { s.recipients = nil }

// Rcpt is the step at which a client knows that nothing has been sent, and at which one recipient of several can be refused.
func (s *session) Rcpt(address string, _ *gosmtp.RcptOptions) error {
	address = strings.ToLower(address)
	err := s.cross(faults.Step{
		Seam: faults.Provider, Boundary: boundaryName, Name: "SMTP recipient", Job: address,
		Action: "names a mail's recipient", Faults: refusing | faults.Of(faults.LoseRequest),
	}, address, func() []faults.Effect { return nil }, nil)
	if err == nil && !slices.Contains(s.recipients, address) {
		s.recipients = append(s.recipients, address)
	}
	return err
}

// Data is the step at the final dot, or at the end of the last chunk.
func (s *session) Data(r io.Reader) error {
	raw, err := io.ReadAll(r)
	if errors.Is(err, gosmtp.ErrDataTooLarge) || errors.Is(err, gosmtp.ErrTooLongLine) {
		s.run.Tell(faults.Clue, fmt.Sprintf("A mail was refused for being longer than %d MiB, or having a line longer than %d MiB.", maxMail>>20, maxLine>>20))
	}
	if err != nil {
		return err
	}

	mail := readMail(raw)
	asked := make([]faults.Effect, len(s.recipients))
	for i, address := range s.recipients {
		asked[i] = faults.Effect{Change: faults.Refused, Kind: s.sorter.kind(address, mail), Job: address, Request: fmt.Sprintf("%x", mail.digest)}
	}
	return s.cross(faults.Step{
		Seam: faults.Provider, Boundary: boundaryName, Name: "SMTP mail", Job: slices.Min(s.recipients),
		Action: "sends " + mail.title(), Writes: true, Effect: true,
		Faults: faults.AnyCall | refusing | faults.Of(faults.Delay),
	}, asked[0].Job+" "+asked[0].Kind, func() []faults.Effect {
		made := slices.Clone(asked)
		for i := range made {
			made[i].Change, made[i].ID = faults.Made, fmt.Sprint("mail_", s.accepted.Add(1))
		}
		return made
	}, asked)
}

// quit is the step at which an error says nothing of the mails before it.
func (s *session) quit() error {
	step := faults.Step{Seam: faults.Provider, Boundary: boundaryName, Name: "SMTP quit", Action: "says QUIT to the mail server", Faults: faults.Of(faults.LoseRequest)}
	return s.cross(step, "", func() []faults.Effect { return nil }, nil)
}

// cross takes a command through the gate. It makes the effects of accept, or reports those that are refused.
// What has been declined is declined again whenever it is asked for under the same name.
func (s *session) cross(step faults.Step, name string, accept func() []faults.Effect, refused []faults.Effect) error {
	result := net.ErrClosed
	if s.conn.closed.Load() { // the rest of a pipeline is lost with its connection
		return result
	}
	s.tasks.Do(func() {
		var refusal error
		_, reply, _ := faults.Cross(s.host, faults.Call{
			Step: step, Handles: refusing,
			Send: func(fault faults.Kind) (faults.Outcome, error) {
				if _, before := s.declined.Load(name); before || fault == faults.Decline {
					s.declined.Store(name, true)
					fault = faults.Decline
				}
				if !refusing.Has(fault) {
					return faults.Outcome{Detail: "accepted", Effects: accept()}, nil
				}
				answer := s.refusal(fault)
				refusal = answer
				return faults.Outcome{Err: fmt.Sprint(answer.Code, " ", answer.Message), Unchanged: true, Effects: refused}, nil
			},
			SendLate: func() {
				if _, before := s.declined.Load(name); !before {
					s.tasks.Do(func() { s.host.Landed(step, faults.Outcome{Detail: "accepted", Effects: accept()}) })
				}
			},
		})
		if reply == faults.Dropped {
			s.conn.Close()
			return
		}
		result = refusal
	})
	return result
}

// refusal heeds a status only if it means what the fault does: 4xx is for now and 5xx for good, unlike in HTTP.
func (s *session) refusal(fault faults.Kind) *gosmtp.SMTPError {
	answer := refusals[fault]
	if status := s.host.Params().Status; status/100 == answer.Code/100 {
		answer.Code = status
	}
	return &answer
}
