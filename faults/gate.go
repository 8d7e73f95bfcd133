package faults

import "errors"

// Why a caller gets no reply. A lost request, a lost reply and a late arrival all look the same, as they do in life.
var (
	ErrNoReply = errors.New("the connection was lost before a reply came")
	ErrKilled  = errors.New("the process was killed")
)

// Gate is a runner's hold on one actor. A boundary makes what happens to a call;
// the gate makes what happens to the process: kills, freezes and other workers.
//
// Enter and Leave may block for as long as the runner likes, and nothing of that call moves meanwhile.
type Gate interface {
	// Enter comes before a step, and returns the fault that the step meets. After an
	// error the request goes nowhere, the connection closes, and Leave is not called.
	Enter(step Step) (Kind, error)
	// Leave comes after a step that was entered. After an error the reply is dropped.
	Leave(step Step, fault Kind, outcome Outcome) error
	// Hold takes a request that is to arrive late. It comes before Leave.
	Hold(step Step, deliver func())
}

// Forecaster is a [Gate] that knows where its faults are aimed. A boundary may enter
// several steps that it spares, and send their requests together, before it leaves the first.
type Forecaster interface {
	// Spares reports that Enter and Leave will neither keep this step waiting nor do anything to its process.
	// Enter may still return a fault that began elsewhere, such as an outage.
	Spares(step Step) bool
}

// Spares reports whether the gate is a [Forecaster] that spares the step.
func Spares(gate Gate, step Step) bool {
	forecaster, ok := gate.(Forecaster)
	return ok && forecaster.Spares(step)
}

// OpenGate lets every step through, unrecorded.
type OpenGate struct{}

// Enter implements [Gate].
func (OpenGate) Enter(Step) (Kind, error) { return None, nil }

// Leave implements [Gate].
func (OpenGate) Leave(Step, Kind, Outcome) error { return nil }

// Hold implements [Gate].
func (OpenGate) Hold(_ Step, deliver func()) { deliver() }

// Call is one request, as a boundary hands it to [Cross].
type Call struct {
	Step Step
	// Send passes the request on, once, and waits for the answer. It returns an error if none came.
	Send func(fault Kind) (Outcome, error)
	// SendLate does the same when nobody waits for the answer any more. It is needed if a late fault fits the step.
	SendLate func()
	// Handles holds the faults that the other side makes by itself, for which Send is called whatever the table says.
	Handles Set
}

// Cross takes a call through the gate, and does to its request what the table says of the fault that it meets.
// It returns that fault, and what the boundary is to do with the reply: pass it, close the connection, or
// send the fault's error in its place. The error says why a reply is dropped.
func Cross(gate Gate, call Call) (Kind, Reply, error) {
	fault, err := gate.Enter(call.Step)
	if err != nil {
		return fault, Dropped, err
	}

	outcome, row := Outcome{Unchanged: true}, fault.row()
	switch {
	case row.request == Now, call.Handles.Has(fault):
		if outcome, err = call.Send(fault); err != nil {
			outcome = Outcome{Err: err.Error()}
		}
	case row.request == Late:
		gate.Hold(call.Step, call.SendLate)
	}

	if dead := gate.Leave(call.Step, fault, outcome); dead != nil {
		return fault, Dropped, dead
	}
	switch {
	case err != nil:
		return fault, Dropped, err
	case row.reply == Dropped:
		return fault, Dropped, ErrNoReply
	}
	return fault, row.reply, nil
}
