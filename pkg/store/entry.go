package store

import (
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Item is one payload and the places that hold it. A large payload is stored once for them all.
type Item struct {
	// ID is the ID of the log entry and of each lane entry.
	ID      model.ID
	Payload []byte

	// Key puts the entries in a line. Unless KeepOffset is set, Append draws Offset from a
	// counter of the key: the log's or, without a log, that of the item's only lane. A counter
	// starts at 0, and may start again once all that it numbered is gone or has expired.
	Key        string
	Offset     int64
	KeepOffset bool

	Log     *LogTarget
	Targets []Target

	// RepeatUntil makes the item safe to append again. A lane or log that holds it is left alone,
	// its first offset is kept, and until this time so is a lane that has deleted it. Zero is a
	// promise that this Append is the first to bring the ID to these lanes, and saves the checks;
	// a later Append that sets RepeatUntil still finds the entries that remain.
	RepeatUntil time.Time

	// Drains is set on an item that helps to work off what is stored, such as a dead letter. A store
	// that turns new messages away for lack of room still takes it, for as long as it safely can.
	Drains bool
}

// LogTarget is an item's place in a log.
type LogTarget struct {
	Log     model.ID
	Expires time.Time
	// Relay is opaque. A store with a change stream hands log entries that have it to the relay.
	Relay []byte
}

// Target is an item's place in a lane.
type Target struct {
	Lane    model.ID
	Expires time.Time
	State   State
}

// State is the part of an entry that changes.
type State struct {
	Due time.Time
	// Priority is 1 to 16.
	Priority uint8
	Token    uint64
	Attempts int
	// Received is the time of the first lease, or zero.
	Received time.Time
	// Note is opaque, at most 4 KiB and usually empty.
	Note []byte
}

// Ref finds an entry in its lane.
type Ref struct {
	ID     model.ID
	Key    string
	Offset int64
}

// Entry is an item as one lane holds it.
type Entry struct {
	Ref
	State
	Expires time.Time
	Payload []byte
}

// Change replaces an entry's state or, if Delete is set, removes the entry.
type Change struct {
	Ref
	Token  uint64
	Delete bool
	State  State
}

// Selection is the part of a lane that a caller wants.
type Selection struct {
	Lane model.ID
	// Priority, unless 0, selects only that priority.
	Priority uint8
	// Keys, unless nil, selects only those lines.
	Keys *KeySet
}

// Claim asks for entries.
type Claim struct {
	Selection
	// Max is 1 to 100.
	Max int
	// MaxBytes stops the claim before an entry that would take its payloads past that size,
	// unless it is the first. Zero means no limit.
	MaxBytes int
	// MaxPerKey bounds the run of due entries taken from one line. Zero means Max.
	MaxPerKey int
	// Lease returns the next state, which has a new token, is due after now and has Received set.
	// It has no side effects, and may be called under a lock and for entries that are not claimed.
	Lease func(State) State
}

// Scan asks for a page of a lane. The order is the store's own, close to that of Claim.
type Scan struct {
	Lane model.ID
	// DueOnly leaves out the entries that are not due.
	DueOnly bool
	// Stems, unless nil, leaves out the entries whose ID has the Stem of none of these, and the scan
	// then costs no more than what it finds. A shared store ignores it.
	Stems []model.ID
	Page
}

// Retain asks for new expiries on a page of a lane or, if Log is set, of a log.
type Retain struct {
	ID  model.ID
	Log bool
	Page
	// Expiry returns an entry's new expiry, or zero to leave it. A log's entries have no State. It
	// has no side effects on the store, and is called from one goroutine at a time.
	Expiry func(Entry) time.Time
}

// NewExpiry asks Expiry about an entry. It returns the answer as a store keeps it, and whether
// that is a change.
func (r *Retain) NewExpiry(entry Entry) (expires time.Time, changed bool) {
	expires = r.Expiry(entry)
	if expires.IsZero() {
		return entry.Expires, false
	}
	expires = time.UnixMilli(min(max(expires.UnixMilli(), 0), Never.UnixMilli()))
	return expires, !expires.Equal(entry.Expires)
}

// Page bounds one read.
type Page struct {
	// Cursor is empty, or what the previous page returned. It is safe in a URL.
	Cursor string
	// Limit is 1 to 1000.
	Limit int
	// MaxBytes is as in Claim.
	MaxBytes int
}

// LogRead asks for a page of a log. With a Key, it reads that key's entries from FromOffset on, in
// order of offset. Otherwise it reads those whose ID's time is from From up to, but not including,
// To, in order of ID.
type LogRead struct {
	Log        model.ID
	From, To   time.Time
	Key        string
	FromOffset int64
	Page
}

// LogEntry is an item as a log holds it.
type LogEntry struct {
	Ref
	Expires time.Time
	Payload []byte
	Relay   []byte
}
