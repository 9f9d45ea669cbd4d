package history

import (
	"slices"
	"strings"
	"time"
)

// done returns what operators did of one kind to a place, in the order recorded.
func (x *index) done(kind Kind, place string) []*Event { return x.operations[operation{kind, place}] }

// lists reports whether a list of Event.Wants or Place.Tags has the name. The empty one has all.
func lists(list, name string) bool {
	return list == "" || slices.Contains(strings.Split(list, ","), name)
}

// mayPurge reports whether a purge may have removed what the call since brought to the place.
func (x *index) mayPurge(place string, since *Event) bool {
	return slices.ContainsFunc(x.done(Purge, place), func(purge *Event) bool { return !purge.precedes(since) })
}

func (x *index) checkPurges(m *message, e *Event) []Violation {
	for _, purge := range x.done(Purge, e.Place) {
		broughtBack := slices.ContainsFunc(x.replays(m, e.Place), func(replay *Event) bool { return !replay.precedes(purge) && !e.precedes(replay) })
		if m.stored != nil && m.stored.precedes(purge) && purge.precedes(e) && !broughtBack {
			return []Violation{m.violates(StaysPurged, "came out at "+e.Place+" after its purge", slices.Concat(x.replays(m, e.Place), []*Event{purge})...)}
		}
	}
	return nil
}

// replays returns the replays into the place that may cover the message.
func (x *index) replays(m *message, place string) []*Event {
	return slices.DeleteFunc(slices.Clone(x.done(Replay, place)), func(replay *Event) bool {
		return m.first == nil || m.first.Place != x.places[place].Source || replay.Key != "" && replay.Key != m.first.Key
	})
}

// mustReplay reports whether one of the message's replays has to deliver it.
func (x *index) mustReplay(m *message, replay *Event) bool {
	return replay.Outcome == OK && m.stored != nil && m.stored.precedesOnEveryClock(replay) &&
		!x.mayPurge(replay.Place, replay) && !x.mayExpire(m, replay.Place, x.late)
}

func (x *index) missingReplays(m *message, place string) (found []Violation) {
	for _, replay := range x.replays(m, place) {
		finished := slices.ContainsFunc(m.at[place], func(e *Event) bool { return e.mayFinish() && m.genuine(e) && !e.precedes(replay) })
		if x.mustReplay(m, replay) && !finished {
			found = append(found, m.violates(Replayed, "was never finished at "+place+" after its replay", replay))
		}
	}
	return found
}

// replayedTogether reports whether one replay alone brings both messages to the place. It reads the
// log by time, so it owes their order only if the clocks agree on that.
func (x *index) replayedTogether(earlier, m *message, place string) bool {
	replays := x.replays(earlier, place)
	return len(replays) == 1 && x.mustReplay(earlier, replays[0]) && x.sentBeforeOpen(m, place) &&
		(earlier.stored.Call == m.first.Call || earlier.stored.precedesOnEveryClock(m.first))
}

// backlogOf returns the place whose dead letters a place holds, or else the place itself.
func (x *index) backlogOf(place string) string {
	if backlog := x.places[place].DeadLettersOf; backlog != "" {
		return backlog
	}
	return place
}

// copies returns how often a backlog and its dead letters may hold the message. A replay adds one,
// and so may a redrive that is cut short between storing a message and deleting its dead letter.
func (x *index) copies(m *message, backlog string) int {
	copies := len(x.replays(m, backlog))
	if copies == 0 || !x.sentBeforeOpen(m, backlog) {
		copies++
	}
	for _, redrive := range x.done(Redrive, backlog) {
		if !redrive.completed() {
			copies++
		}
	}
	return copies
}

// acks returns the message's successful acks at a backlog and its dead letters.
func (x *index) acks(m *message, backlog string) []*Event {
	return slices.DeleteFunc(slices.Clone(m.events), func(e *Event) bool {
		return e.Kind != Ack || e.Outcome != OK || x.backlogOf(e.Place) != backlog
	})
}

func (x *index) checkCopies(m *message, backlog string) []Violation {
	operations := slices.Concat(x.replays(m, backlog), x.done(Redrive, backlog))
	if len(operations) > 0 && len(x.acks(m, backlog)) > x.copies(m, backlog) {
		return []Violation{m.violates(NoExtraCopy, "was deleted more often than "+backlog+" was given it", operations...)}
	}
	return nil
}

// checkRedriveOrder requires that a key's dead letters return in order. A second redrive, or a
// restart of the first, may bring back one that was passed over.
func (x *index) checkRedriveOrder(m *message, e *Event) []Violation {
	redrives := x.done(Redrive, e.Place)
	if len(redrives) != 1 || !redrives[0].completed() || m.returnAfter(redrives[0]) != e {
		return nil
	}
	for _, earlier := range x.lines[m.line()] {
		if other := earlier.returnAfter(redrives[0]); other != nil && earlier.sentBefore(m) && e.isAheadOf(other) {
			return []Violation{m.violates(RedriveOrder, "returned to "+e.Place+" ahead of "+earlier.name, append(slices.Clone(earlier.events), redrives[0])...)}
		}
	}
	return nil
}

// returnAfter returns the receive whose count of attempts shows that the redrive moved the message, or nil.
func (m *message) returnAfter(redrive *Event) *Event {
	received := false
	for _, e := range m.at[redrive.Place] {
		switch {
		case e.Kind != Receive:
		case e.precedes(redrive):
			received = true
		case received && e.Attempt == 1:
			return e
		}
	}
	return nil
}

// retention is a length that held at a place until next, if there is one, replaced it.
type retention struct {
	length time.Duration
	next   *Event
}

func (x *index) retentions(place string) []retention {
	if x.places[place].Retention == 0 {
		return nil
	}
	all := []retention{{length: x.places[place].Retention}}
	for _, change := range x.done(Retain, place) {
		all[len(all)-1].next = change
		all = append(all, retention{length: change.For})
	}
	return all
}

// mayExpire reports whether the message may have expired at the place once a clock has shown late.
func (x *index) mayExpire(m *message, place string, late time.Time) bool {
	return m.first != nil && slices.ContainsFunc(x.retentions(place), func(r retention) bool {
		end := m.first.Early.Add(r.length - rounding)
		replacedInTime := r.next != nil && r.next.Outcome == OK && r.next.Late.Before(end)
		return !late.Before(end) && !replacedInTime
	})
}

// expired reports whether the message was too old at e under every retention that may have held then.
func (x *index) expired(m *message, e *Event) bool {
	all := x.retentions(e.Place)
	return len(all) > 0 && m.stored != nil && !slices.ContainsFunc(all, func(r retention) bool {
		replaced := r.next != nil && r.next.precedes(e)
		return !replaced && !e.Early.After(m.stored.Late.Add(r.length+rounding))
	})
}
