package history

import (
	"maps"
	"slices"
)

// The checks.
const (
	AtLeastOnce    = "at least once"
	StaysDeleted   = "stays deleted"
	OneHolder      = "one holder"
	OneID          = "one id"
	NotEarly       = "not before its delay"
	NotLate        = "not after its retention"
	InOrder        = "order within a key"
	Configuration  = "read your configuration"
	Isolation      = "isolation"
	OnlyNamed      = "only named Lite topics"
	OnlyPassed     = "only what the filter passes"
	Replayed       = "a replay delivers"
	NoExtraCopy    = "no extra copy"
	RedriveOrder   = "order after a redrive"
	StaysPurged    = "stays purged"
	StaysCancelled = "stays cancelled"
	OnePerTick     = "one for each tick"
)

// Check returns every violation in a history that has come to rest.
func (h History) Check() []Violation {
	x := h.index()
	found := append(x.missing(), h.CheckStories()...)
	for _, timetable := range h.Timetables {
		found = append(found, timetable.check()...)
	}
	for _, m := range x.messages {
		found = append(found, m.checkID()...)
		for _, place := range slices.Sorted(maps.Keys(m.at)) {
			found = append(found, x.checkLeases(m, place)...)
			found = append(found, x.checkCopies(m, place)...)
			for _, e := range m.at[place] {
				if e.delivers() {
					found = append(found, x.checkDelivery(m, e)...)
				}
			}
		}
	}
	return found
}

// Missing returns the violations of AtLeastOnce and Replayed alone, which more time may still mend.
func (h History) Missing() []Violation { return h.index().missing() }

func (x *index) missing() (found []Violation) {
	places := slices.Sorted(maps.Keys(x.places))
	for _, m := range x.messages {
		for _, place := range places {
			if x.bound(m, place) && !x.finished(m, place) && !x.mayExpire(m, place, x.late) {
				found = append(found, m.violates(AtLeastOnce, "was acknowledged, but never finished at "+place))
			}
			found = append(found, x.missingReplays(m, place)...)
		}
	}
	return found
}

func (x *index) finished(m *message, place string) bool {
	return slices.ContainsFunc(m.events, func(e *Event) bool {
		return e.mayFinish() && (e.Place == place || x.places[e.Place].DeadLettersOf == place) && m.genuine(e)
	})
}

// genuine tells an ack from a try with a forged receipt, or with that of another place.
func (m *message) genuine(e *Event) bool {
	return e.Kind == Push || slices.ContainsFunc(m.at[e.Place], func(lease *Event) bool { return lease.Issued == e.Used })
}

func (m *message) checkID() []Violation {
	ids := map[string]bool{}
	for _, e := range m.events {
		if e.delivers() || e.Kind == Send && e.Outcome == OK {
			ids[e.ID] = true
		}
	}
	if len(ids) > 1 || ids[""] {
		return []Violation{m.violates(OneID, "does not have exactly one id")}
	}
	return nil
}

func (x *index) checkDelivery(m *message, e *Event) (found []Violation) {
	place := x.places[e.Place]
	if m.first == nil || m.first.Place != place.Source {
		return []Violation{m.violates(Isolation, "came out at "+e.Place+", but was never sent to its source")}
	}
	if e.Late.Before(m.first.Early.Add(m.first.For - rounding)) {
		found = append(found, m.violates(NotEarly, "came out early at "+e.Place))
	}
	if x.expired(m, e) {
		found = append(found, m.violates(NotLate, "came out at "+e.Place+" after it had expired", x.done(Retain, e.Place)...))
	}
	return slices.Concat(found, m.checkHold(e), x.checkDeleted(m, e), x.checkPurges(m, e), x.checkWanted(m, e), x.checkConfiguration(m, e),
		x.checkOrder(m, e), x.checkRedriveOrder(m, e))
}

func (x *index) checkDeleted(m *message, e *Event) []Violation {
	backlog, deleted := x.backlogOf(e.Place), 0
	for _, ack := range x.acks(m, backlog) {
		// Without a redrive, what its consumer deletes at any time was never a dead letter.
		if ack.precedes(e) || ack.Place == backlog && e.Place != backlog && len(x.done(Redrive, backlog)) == 0 {
			deleted++
		}
	}
	if deleted >= x.copies(m, backlog) {
		return []Violation{m.violates(StaysDeleted, "was deleted, yet came out at "+e.Place)}
	}
	return nil
}

func (x *index) checkConfiguration(m *message, e *Event) []Violation {
	if m.stored == nil {
		return nil
	}
	replayed := slices.ContainsFunc(x.replays(m, e.Place), func(replay *Event) bool { return !e.precedes(replay) })
	if x.sentBeforeOpen(m, e.Place) && !replayed {
		return []Violation{m.violates(Configuration, "came out at "+e.Place+", which was made after its send", x.opened[e.Place])}
	}
	for _, removal := range x.done(Remove, e.Place) {
		if m.stored.precedes(removal) && removal.precedes(e) {
			return []Violation{m.violates(Configuration, "outlived the removal of "+e.Place, removal)}
		}
	}
	return nil
}

// checkOrder requires that each earlier message of the key is done with, or just ahead in the same batch.
func (x *index) checkOrder(m *message, e *Event) []Violation {
	if len(x.done(Redrive, e.Place)) > 0 {
		return nil // dead letters let later messages go first, so checkRedriveOrder judges the place
	}
	for _, earlier := range x.lines[m.line()] {
		if !earlier.sentBefore(m) || x.mayExpire(earlier, e.Place, e.Late) || x.mayAwaitBackfill(earlier, m, e) {
			continue
		}
		if !x.bound(earlier, e.Place) && !x.replayedTogether(earlier, m, e.Place) {
			continue
		}
		if !slices.ContainsFunc(earlier.at[e.Place], func(other *Event) bool {
			return other.mayFinish() && earlier.genuine(other) && !e.precedes(other) ||
				other.Kind == Receive && other.Call == e.Call && other.position < e.position
		}) {
			return []Violation{m.violates(InOrder, "overtook "+earlier.name+" at "+e.Place, earlier.events...)}
		}
	}
	return nil
}
