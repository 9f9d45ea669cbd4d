// Package history judges what clients and endpoints saw of kurir against its promises. It knows
// nothing of kurir's code.
package history

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Kind says what happened.
type Kind string

// The kinds that concern a whole place.
const (
	Open   Kind = "open"
	Remove Kind = "remove"
	Purge  Kind = "purge"
	// Replay covers all that the place's source has, or the Lite topic in Key.
	Replay  Kind = "replay"
	Redrive Kind = "redrive"
	// Retain changes the retention to For.
	Retain Kind = "retain"
	// Filter changes the filter to Wants. A place has at most one, before its first receive, and so
	// is owed what that passes from its Open on.
	Filter Kind = "filter"
)

// The kinds that concern one message.
const (
	Send    Kind = "send"
	Receive Kind = "receive"
	Ack     Kind = "ack"
	Extend  Kind = "extend"
	Push    Kind = "push"
	// Cancel withdraws a held message, or rolls a half message back.
	Cancel Kind = "cancel"
	Commit Kind = "commit"
)

// Outcome is what the caller was told or, for a push, what the endpoint answered.
type Outcome string

// The outcomes. A call with an Unknown one may take effect at any later time, or never.
const (
	OK      Outcome = "ok"
	Refused Outcome = "refused"
	Unknown Outcome = "unknown"
)

// Span is the time that a call took.
type Span struct {
	// Began and Ended are by the observer's clock, and order the calls.
	Began, Ended time.Time
	// Early and Late bound what the servers' clocks showed: none less than Early during the call,
	// and none more than Late until its end.
	Early, Late time.Time
}

// Event is one message's part in a call or push, or a call on a whole place.
type Event struct {
	Span
	Kind    Kind
	Outcome Outcome
	// Place is a key of History.Places or, for a Send, the Source of some.
	Place string
	// Message is the sender's name for the message, and ID is kurir's.
	Message, ID string
	// Key is an order key or a Lite topic.
	Key, Tag string
	// Wants lists, with commas, the Lite topics of a Receive or the tags of a Filter.
	Wants string
	// Unfinished says that a Replay or Redrive went on after its call.
	Unfinished bool
	// Half says that a Send needs a Commit.
	Half bool
	// Call is shared by the events of one batch, which are recorded in its order.
	Call int
	// For is the delay or the hold of a Send, or the length of the lease that a Receive or Extend asked for.
	For     time.Duration
	Attempt int
	// Used is the receipt that was given to the call, and Issued the one that it returned.
	Used, Issued string
	// Note is for the reader, such as the door and the error.
	Note string

	position int
}

// Place is somewhere that messages come out: a queue, a group or an endpoint.
type Place struct {
	// Source is where its messages are sent to: a topic, or the queue itself.
	Source string
	// Retention, unless zero, runs from the send.
	Retention time.Duration
	// Tags lists, with commas, what its first filter passes. Empty passes all.
	Tags string
	// DeadLettersOf makes this the place for what another one gives up on.
	DeadLettersOf string
	// Endpoint says that kurir pushes to it.
	Endpoint bool
}

// History is all that was seen in one run.
type History struct {
	Places     map[string]Place
	Events     []Event
	Timetables []Timetable
	// Late is the most that any server's clock had shown when the history was taken, if no event says so.
	Late time.Time

	Stories []Story
	// FaultsEnded is when the last thing that may lose a record of kurir's own history was over.
	FaultsEnded time.Time
}

// Violation is a broken promise.
type Violation struct {
	// Check is one of the names in check.go.
	Check  string
	Detail string
	// Events is the whole history of the messages concerned.
	Events []*Event
}

func (v Violation) String() string {
	events := slices.SortedStableFunc(slices.Values(v.Events), func(a, b *Event) int { return a.Began.Compare(b.Began) })
	lines := []string{v.Check + ": " + v.Detail}
	for _, e := range events {
		lines = append(lines, "  "+e.String())
	}
	return strings.Join(lines, "\n")
}

func (e *Event) String() string {
	const stamp = "15:04:05.000"
	text := fmt.Sprintf("%s-%s %-7s %-7s %s %s", e.Began.Format(stamp), e.Ended.Format(stamp), e.Kind, e.Outcome, e.Place, e.Message)
	add := func(shown bool, format string, values ...any) {
		if shown {
			text += " " + fmt.Sprintf(format, values...)
		}
	}
	add(e.ID != "", "id=%s", e.ID)
	add(e.Key != "", "key=%s", e.Key)
	add(e.Tag != "", "tag=%s", e.Tag)
	add(e.Wants != "", "wants=%s", e.Wants)
	add(e.Unfinished, "unfinished")
	add(e.Half, "half")
	add(e.For != 0, "for=%s", e.For)
	add(e.Attempt != 0, "attempt=%d", e.Attempt)
	add(e.Used != "", "used=%s", e.Used[max(0, len(e.Used)-6):])
	add(e.Issued != "", "issued=%s", e.Issued[max(0, len(e.Issued)-6):])
	add(!e.Early.Equal(e.Began) || !e.Late.Equal(e.Ended), "clocks=%s-%s", e.Early.Format(stamp), e.Late.Format(stamp))
	add(e.Note != "", "(%s)", e.Note)
	return text
}

// precedes reports whether e had surely taken effect, if it ever did, before other began.
func (e *Event) precedes(other *Event) bool {
	return e.Outcome != Unknown && e.Ended.Before(other.Began)
}

// precedesOnEveryClock is precedes, such that no server can date the two the other way round.
func (e *Event) precedesOnEveryClock(other *Event) bool {
	return e.precedes(other) && e.Late.Before(other.Early)
}

// isAheadOf reports whether e came out before other, if only in the same batch.
func (e *Event) isAheadOf(other *Event) bool {
	return e.precedes(other) || e.Call == other.Call && e.position < other.position
}

// completed reports whether a job was done when its call returned.
func (e *Event) completed() bool { return e.Outcome == OK && !e.Unfinished }

func (e *Event) delivers() bool { return e.Kind == Receive || e.Kind == Push }

// mayFinish reports whether the message may be done with at e's place.
func (e *Event) mayFinish() bool {
	return e.Kind == Ack && e.Outcome != Refused || e.Kind == Push && e.Outcome == OK
}
