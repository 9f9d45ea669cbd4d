package lane

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// The two priorities in a subscription's backlog. A claim prefers retries, which keeps them on time.
const (
	RetryPriority   = 1
	UntriedPriority = 2
)

// PushNote is what a pushed entry remembers between attempts. The JSON tags are the stored format.
type PushNote struct {
	Last *model.Attempt `json:"last,omitempty"`
	// Served holds a hash of each receiver that a provider has reached.
	Served []byte `json:"served,omitempty"`
}

// PushNote reads the entry's note.
func (e *Entry) PushNote() (note PushNote) {
	if len(e.Note) > 0 {
		_ = json.Unmarshal(e.Note, &note) // without its note, an entry is still worth delivering
	}
	return note
}

// Retry makes the entry's State that of a push which is to be tried again at the given time.
// Restated stores it.
func (e *Entry) Retry(at time.Time, note PushNote) {
	e.Due, e.Note = at, note.encode()
	if e.Attempts > 0 {
		e.Priority = RetryPriority
	}
}

// RetryNow makes due those of the entries that wait for a retry after an attempt that began by
// failedBy, and returns how many they were. It leaves alone what is untried, due or being pushed.
func (l *Lane) RetryNow(ctx context.Context, entries []Entry, failedBy time.Time) (int, error) {
	now := l.keeper.now()
	var changes []store.Change
	for _, e := range entries {
		note := e.PushNote()
		if note.Last != nil && note.Last.NextTry.After(now) && note.Last.At.UnixMilli() <= failedBy.UnixMilli() {
			note.Last.NextTry = now
			e.Retry(now, note)
			changes = append(changes, e.Restated())
		}
	}
	applied, err := l.Apply(ctx, changes)
	return len(slices.DeleteFunc(applied, func(ok bool) bool { return !ok })), err
}

func (n PushNote) encode() []byte {
	if n.Last != nil {
		// Every write of the entry is billed by size, so it keeps only what a dead letter needs.
		brief := *n.Last
		brief.MessageID, brief.Response = "", ""
		n.Last = &brief
	}
	encoded, _ := json.Marshal(n) // cannot fail
	return encoded
}

func expiryReason(e *Entry) string {
	if last := e.PushNote().Last; last != nil {
		return "the message expired while it waited for a retry; the last error was: " + last.Error
	}
	return "the message expired before it could be tried"
}
