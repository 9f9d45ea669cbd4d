// Package store is the port that both stores implement. A store keeps entries, logs and records. It
// knows nothing of receipts, retries, filters or any protocol.
//
// Rules for every method:
//   - It is safe for concurrent use, and what it reports as done or found survives a power cut.
//     Only Scan, Count, CountLog, NextDue and Wait may see a write that is not durable yet.
//   - The time comes from the caller, as now. Times are kept in whole milliseconds, rounded down.
//   - What has expired by now is absent, whether or not it has been cleaned up.
//   - A write that returns an error may have been applied, wholly or in part.
//   - An entry whose payload is gone or damaged is returned with an empty one.
//   - Nobody changes a payload that Append was given or a read returned, so the store may share it.
//     It keeps no other slice that it was given, and the caller owns the others that it gets.
//   - A store that is overloaded returns a model.Busy error, a bad cursor model.InvalidArgument.
package store

import (
	"context"
	"errors"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Never is a due time that does not come, and an expiry that does not either.
var Never = time.UnixMilli(1<<47 - 1)

// ErrConflict says that a catalog record was not at the expected version.
var ErrConflict = errors.New("the record was changed by someone else")

// ErrHalfRestored is why a store does not open while it is being made from a Dump, or after that failed.
var ErrHalfRestored = errors.New("a restore into it has not finished: let it finish, or run kurir restore again")

// Store is everything that kurir keeps.
type Store interface {
	Lanes
	Logs
	Catalog

	// Shared reports whether other processes may be using the same data. If so, caches must
	// expire, and Claim, NextDue, Scan and Count may miss a recent write for some seconds.
	Shared() bool
	Close() error
}

// Lanes holds sets of entries that can be leased. A lane exists as soon as it is named.
//
// An entry without a key is claimable once its Due has come. Entries with the same key form a line,
// in order of (Offset, ID). A line is claimable, from its first entry on, once that entry is due
// and so is every entry in the line that has been received. A line has its first entry's priority.
type Lanes interface {
	// Append stores each item's payload, then its log entry, then its lane entries: atomically,
	// or in that order. Items with the same key draw their offsets in the order given, after
	// those of every Append that has returned. Append sets each item's Offset.
	Append(ctx context.Context, now time.Time, items []Item) error

	// Claim gives claimable entries the state that claim.Lease decides, and returns them with
	// that state and their payloads; those of one line are adjacent and in order. No entry is
	// claimed from a state that has since changed in any field. It prefers a lower Priority, then
	// an earlier Due and a lower ID; a shared store only roughly. It may return fewer than it could.
	Claim(ctx context.Context, now time.Time, claim Claim) ([]Entry, error)

	// Swap applies each change whose entry exists and has the change's token, and reports which.
	// Of racing changes that delete an entry or replace its token, exactly one is applied.
	Swap(ctx context.Context, now time.Time, lane model.ID, changes []Change) ([]bool, error)

	// Get returns the latest state of an entry, with its payload, or nil.
	Get(ctx context.Context, now time.Time, lane model.ID, ref Ref) (*Entry, error)

	// Holds reports for each ref whether Get would find it. It reads no payload.
	Holds(ctx context.Context, now time.Time, lane model.ID, refs []Ref) ([]bool, error)

	// NextDue returns the earliest time at which something in the selection is claimable, which
	// may be in the past, or Never. It may be too early, as for an entry that has expired.
	NextDue(ctx context.Context, now time.Time, from Selection) (time.Time, error)

	// Wait blocks until something in the selection may be claimable (true), or else for timeout
	// (false). A change since the caller's last Claim is not missed. A store that must poll
	// returns true when it is time to, less often the longer the caller has been idle.
	Wait(ctx context.Context, now time.Time, from Selection, timeout, idle time.Duration) (bool, error)

	// Scan returns a page of entries with their payloads, changing nothing. An entry that stays
	// unchanged is on exactly one page, except that a shared store may show one that is not due
	// again if others were claimed or removed meanwhile. Only an empty next cursor ends the scan.
	Scan(ctx context.Context, now time.Time, scan Scan) (entries []Entry, next string, err error)

	// Count sizes a lane. An entry is active if it is due, even behind others in its line; else
	// inactive if it has been received; else delayed. Oldest is the earliest Due that any entry
	// which is not delayed has ever had. Expired may be an estimate on a shared store.
	Count(ctx context.Context, now time.Time, lane model.ID) (model.Counts, error)

	// Retain gives each entry on one page of a lane or log the expiry that retain.Expiry returns,
	// and changes nothing else. Payloads, and the counters that the lane or log has, last as long.
	// A walk from the empty cursor to the empty next goes roughly oldest first, and reaches every
	// entry that was there throughout. A shared store may miss one that is changing, so walk again
	// until nothing changes; it always misses those that are due Never.
	Retain(ctx context.Context, now time.Time, retain Retain) (next string, err error)

	// KeepCounters stops the counters of these keys, in a log or lane, from starting again before until.
	KeepCounters(ctx context.Context, now time.Time, owner model.ID, keys []string, until time.Time) error

	// Drop says that a lane or log will not be used again. Its space is freed now or as it expires.
	Drop(ctx context.Context, id model.ID) error
}

// Logs holds each topic's messages, as Append wrote them, for replay and late groups.
type Logs interface {
	// ReadLog returns a page of a log, and sees every Append that has returned. Only an empty next
	// cursor ends the read.
	ReadLog(ctx context.Context, now time.Time, read LogRead) (entries []LogEntry, next string, err error)

	// RemoveFromLog removes the entry with ref's ID, and reports whether it was there. Of racing
	// calls exactly one does. No repeat brings the entry back before it would have expired.
	RemoveFromLog(ctx context.Context, now time.Time, log model.ID, ref Ref) (removed bool, err error)

	// NextOffset returns the offset that the key's next item in the log would get.
	NextOffset(ctx context.Context, now time.Time, log model.ID, key string) (int64, error)

	// CountLog sizes a log, as Counts.Active.
	CountLog(ctx context.Context, now time.Time, log model.ID) (model.Counts, error)
}

// Catalog holds versioned records. Reads are consistent. A space is listed together and should stay
// under a few hundred writes a second; a space or name is UTF-8 of at most 900 bytes, without NUL.
type Catalog interface {
	// GetRecord returns a record, or nil.
	GetRecord(ctx context.Context, now time.Time, space, name string) (*Record, error)

	// PutRecord writes a record if the stored one is at record.Version, where 0 means absent, and
	// returns its new version. Otherwise it returns ErrConflict. Values are at most 300 KiB.
	PutRecord(ctx context.Context, now time.Time, space string, record Record) (uint64, error)

	// DeleteRecord removes the record if it is at version. If it is at another, it returns
	// ErrConflict; if it is absent, nil.
	DeleteRecord(ctx context.Context, now time.Time, space, name string, version uint64) error

	// ListRecords returns the records whose names start with prefix and sort after after, in byte
	// order: limit of them, or fewer only if there are no more.
	ListRecords(ctx context.Context, now time.Time, space, prefix, after string, limit int) ([]Record, error)
}

// Record is one value in the catalog.
type Record struct {
	Name  string
	Value []byte
	// Version is never 0 and does not repeat for a name, even after a delete.
	Version uint64
	// Expires is zero for a record that stays.
	Expires time.Time
}
