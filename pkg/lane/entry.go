package lane

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Entry is one lane's or log's copy of a message.
type Entry struct {
	store.Entry
	Message model.Message
	// Damaged says that the payload cannot be read. The message's body is then the payload as it is.
	Damaged bool
	// Relay is that of a log's entry.
	Relay []byte
}

// Open decodes a stored entry. It cannot fail, so that one damaged entry never withholds others.
func Open(stored store.Entry) Entry {
	message, err := Decode(stored.Payload)
	if err != nil {
		sent := stored.ID.Time()
		message = model.Message{
			Content: model.Content{Body: stored.Payload, Priority: model.DefaultPriority},
			ID:      stored.ID.String(), Sent: sent, Due: sent,
		}
	}
	if stored.Key != "" {
		message.Offset = stored.Offset
	}
	return Entry{Entry: stored, Message: message, Damaged: err != nil}
}

// open decodes the lane's entries. An entry's own expiry counts, since a change of retention leaves
// the payload as it is.
func (l *Lane) open(stored []store.Entry) []Entry {
	entries := make([]Entry, len(stored))
	for i := range stored {
		entries[i] = Open(stored[i])
		l.Retention.limit(&entries[i].Message, stored[i].Expires.Add(-l.grace()))
		if l.holds {
			l.describeHeld(&entries[i])
		}
	}
	return entries
}

func (e *Entry) expired(now time.Time) bool { return !e.Message.Expires.After(now) }

// Delivery describes the entry as it stands now, without a receipt.
func (e *Entry) Delivery(now time.Time) model.Delivery {
	state := model.Inactive
	switch {
	case !e.Due.After(now):
		state = model.Active
	case e.Received.IsZero():
		state = model.Delayed
	}
	return model.Delivery{
		Message: e.Message, Entry: e.ID, State: state,
		Attempts: e.Attempts, FirstReceived: e.Received, Visible: e.Due,
	}
}

// Split returns the entries for which test holds, and the others, each in their order. It leaves
// entries as it is.
func Split(entries []Entry, test func(*Entry) bool) (chosen, others []Entry) {
	others = entries
	for i := range entries {
		if test(&entries[i]) {
			if chosen == nil {
				others = slices.Clone(entries[:i])
			}
			chosen = append(chosen, entries[i])
		} else if chosen != nil {
			others = append(others, entries[i])
		}
	}
	return chosen, others
}

// Size returns the bytes of the entries' payloads.
func Size(entries []Entry) (size int) {
	for i := range entries {
		size += len(entries[i].Payload)
	}
	return size
}

// NewToken returns a token for a lease. It is odd, and so neither 0 nor movingToken.
func NewToken() uint64 {
	return rand.Uint64() | 1 //nolint:gosec // receipts are signed, so a token need not be secret
}

// Leased returns state as it is under a new lease. It counts no attempt.
func Leased(state store.State, now time.Time, length time.Duration) store.State {
	state.Token, state.Due = NewToken(), model.CeilMilli(now.Add(length))
	if state.Received.IsZero() {
		state.Received = time.UnixMilli(now.UnixMilli())
	}
	return state
}
