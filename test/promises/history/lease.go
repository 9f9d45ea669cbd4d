package history

import (
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// lease is the model's state of one message at one place.
type lease struct {
	// receipt is the only one that works. It is empty if none is known to.
	receipt string
	// until is the earliest time, by the servers' clocks, at which the lease may end.
	until   time.Time
	attempt int
	deleted bool
}

// checkLeases looks for an order of the message's receives, acks and extends that fits both their
// times and the rules of a lease.
func (x *index) checkLeases(m *message, place string) []Violation {
	backlog := x.backlogOf(place)
	if x.copies(m, backlog) > 1 {
		return nil // clients cannot tell the copies apart
	}
	var operations []porcupine.Operation
	origin := m.events[0].Began
	for _, e := range m.at[place] {
		if e.Kind == Push {
			continue
		}
		operation := porcupine.Operation{Input: e, Call: int64(e.Began.Sub(origin)), Return: int64(e.Ended.Sub(origin))}
		if e.Outcome == Unknown {
			operation.Return = math.MaxInt64
		}
		operations = append(operations, operation)
	}
	model := porcupine.Model{
		Init: func() any { return lease{} },
		Step: func(state, input, _ any) (bool, any) {
			e := input.(*Event)
			l := state.(lease)
			if slices.ContainsFunc(x.done(Redrive, backlog), func(redrive *Event) bool { return !e.precedes(redrive) }) {
				l.attempt = 0
			}
			purged := slices.ContainsFunc(x.done(Purge, place), func(purge *Event) bool { return !e.precedes(purge) })
			return l.step(e, purged || x.mayExpire(m, place, e.Late))
		},
	}
	if len(operations) == 0 || porcupine.CheckOperations(model, operations) {
		return nil
	}
	return []Violation{m.violates(OneHolder, "has leases and receipts at "+place+" that no order of the calls explains")}
}

func (l lease) step(e *Event, mayBeGone bool) (allowed bool, next lease) {
	running := e.Late.Before(l.until)
	renewed := lease{receipt: e.Issued, until: e.Early.Add(e.For - rounding), attempt: l.attempt}
	if e.Kind == Receive {
		renewed.attempt = e.Attempt
		return !l.deleted && !running && e.Attempt > l.attempt, renewed
	}
	current := e.Used == l.receipt
	switch {
	case e.Outcome == Refused:
		// Once the lease has ended, a receive whose answer was lost may have replaced the receipt.
		return !current || !running || mayBeGone, l
	case !current:
		return e.Outcome == Unknown, l
	case e.Kind == Ack:
		return true, lease{deleted: true}
	default:
		return true, renewed
	}
}
