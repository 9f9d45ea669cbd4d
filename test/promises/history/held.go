package history

import (
	"fmt"
	"slices"
	"time"
)

// Timetable is what a schedule sent. It ticks at each multiple of Every.
type Timetable struct {
	Every time.Duration
	// The schedule surely existed from From to Until, and no clock had passed Late when Ticks were read.
	From, Until, Late time.Time
	// Ticks holds the time that each of its messages stands for.
	Ticks []time.Time
	// Outages counts what may each have cost a tick, other than the last.
	Outages int
}

func (t Timetable) check() (found []Violation) {
	violate := func(tick time.Time, detail string) {
		found = append(found, Violation{Check: OnePerTick, Detail: fmt.Sprintf("the tick of %s %s", tick.Format(time.TimeOnly), detail)})
	}
	for i, tick := range t.Ticks {
		switch {
		case slices.ContainsFunc(t.Ticks[:i], tick.Equal):
			violate(tick, "was sent twice")
		case !tick.Truncate(t.Every).Equal(tick) || tick.After(t.Late):
			violate(tick, "was sent, but has not come")
		}
	}
	excused, last := t.Outages, t.Until.Truncate(t.Every)
	for tick := last; tick.After(t.From); tick = tick.Add(-t.Every) {
		if slices.ContainsFunc(t.Ticks, tick.Equal) {
			continue
		}
		excused--
		if excused < 0 || tick.Equal(last) {
			violate(tick, "was never sent")
		}
	}
	return found
}

func (m *message) has(kind Kind, outcomes ...Outcome) bool {
	return slices.ContainsFunc(m.events, func(e *Event) bool { return e.Kind == kind && slices.Contains(outcomes, e.Outcome) })
}

// released reports whether a stored message must leave its hold, if it has one.
func (m *message) released() bool {
	if m.first.Half {
		return m.has(Commit, OK)
	}
	return !m.has(Cancel, OK, Unknown)
}

func (m *message) checkHold(e *Event) []Violation {
	committed := slices.ContainsFunc(m.events, func(commit *Event) bool {
		return commit.Kind == Commit && commit.Outcome != Refused && !e.Ended.Before(commit.Began)
	})
	switch {
	case m.has(Cancel, OK):
		return []Violation{m.violates(StaysCancelled, "was cancelled or rolled back, yet came out at "+e.Place)}
	case m.first.Half && !committed:
		return []Violation{m.violates(NotEarly, "came out at "+e.Place+" before its commit")}
	}
	return nil
}
