package history

import (
	"cmp"
	"slices"
	"time"
)

// rounding covers the stores' whole milliseconds.
const rounding = 2 * time.Millisecond

// message is the history of one message.
type message struct {
	name   string
	events []*Event
	// first is its first send, and stored the first that succeeded. A message is sent again only
	// with a deduplication id.
	first, stored *Event
	at            map[string][]*Event
}

type line struct{ source, key string }

type operation struct {
	kind  Kind
	place string
}

type index struct {
	places   map[string]Place
	messages []*message
	lines    map[line][]*message
	// opened holds the first Open of each place, and operations all else that was done to a whole one.
	opened     map[string]*Event
	operations map[operation][]*Event
	// late is the most that any server's clock has shown.
	late time.Time
}

func (h History) index() *index {
	x := &index{places: h.Places, late: h.Late, lines: map[line][]*message{}, opened: map[string]*Event{}, operations: map[operation][]*Event{}}
	byName := map[string]*message{}
	for i, event := range h.Events {
		e := &event
		e.position = i
		if e.Late.After(x.late) {
			x.late = e.Late
		}
		switch e.Kind {
		case Open:
			x.opened[e.Place] = cmp.Or(x.opened[e.Place], e)
		case Remove, Purge, Replay, Redrive, Retain, Filter:
			done := operation{e.Kind, e.Place}
			x.operations[done] = append(x.operations[done], e)
		default:
			if byName[e.Message] == nil {
				byName[e.Message] = &message{name: e.Message, at: map[string][]*Event{}}
				x.messages = append(x.messages, byName[e.Message])
			}
			x.add(byName[e.Message], e)
		}
	}
	return x
}

func (x *index) add(m *message, e *Event) {
	m.events = append(m.events, e)
	if e.Kind == Cancel || e.Kind == Commit {
		return
	}
	if e.Kind != Send {
		m.at[e.Place] = append(m.at[e.Place], e)
		return
	}
	if m.stored == nil && e.Outcome == OK {
		m.stored = e
	}
	if m.first == nil {
		m.first = e
		if e.Key != "" {
			x.lines[m.line()] = append(x.lines[m.line()], m)
		}
	}
}

func (m *message) line() line { return line{m.first.Place, m.first.Key} }

// sentBefore reports whether m was acknowledged before other was sent, or earlier in the same batch.
func (m *message) sentBefore(other *message) bool {
	return m.stored != nil && (m.stored.precedes(other.first) || m.stored.Call == other.first.Call && m.stored.position < other.first.position)
}

// bound reports whether the place must get the message. One that is ever removed need not.
func (x *index) bound(m *message, place string) bool {
	opened := x.opened[place]
	return m.stored != nil && m.released() && x.places[place].Source == m.first.Place && x.places[place].DeadLettersOf == "" &&
		opened != nil && opened.precedes(m.first) && len(x.done(Remove, place)) == 0 && !x.mayPurge(place, m.first) && x.passes(m, place)
}

func (x *index) sentBeforeOpen(m *message, place string) bool {
	return m.stored != nil && x.opened[place] != nil && m.stored.precedes(x.opened[place])
}

func (m *message) violates(check, detail string, more ...*Event) Violation {
	return Violation{Check: check, Detail: m.name + " " + detail, Events: slices.Concat(m.events, more)}
}
