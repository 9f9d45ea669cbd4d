package store

import (
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Dump shows visit all that a store holds, a piece at a time, and stops at the first error. Each
// store can dump itself, and can be made from any store's dump. It then answers every call as the
// other would have, except that record versions and cursors are its own.
//
// A store finds the pieces by walking what it has stored, and not by asking the core which lanes
// there are, so a new kind of lane or record needs no code here.
//
// Rules for a dump:
//   - It is of one moment, or it ends in an error.
//   - It may leave out what has expired, and what has been dropped.
//   - Pieces come in any order, except that a SharedPayload follows all that refer to it.
//   - An entry may come twice. The new store then holds it once or twice.
//   - Visit owns the piece and its slices.
type Dump func(visit func(*Piece) error) error

// PieceKind says which fields of a Piece count. The values are part of the backup format.
type PieceKind uint8

// The kinds of piece, each with its fields.
const (
	// CatalogRecord has Space, Name, its value as Payload, and Expires unless it stays.
	CatalogRecord PieceKind = iota + 1
	// LaneEntry has Owner, all of Entry, FirstDue and RepeatUntil.
	LaneEntry
	// LoggedEntry has Owner, Ref, Expires, Payload and Relay. The new store does not relay it again.
	LoggedEntry
	// Counter has Owner, Key, the next Offset and Expires.
	Counter
	// LaneGuard and LogGuard keep a deleted entry from being appended again. They have Owner, Ref
	// and Expires. A guard does not remove an entry that the dump also has.
	LaneGuard
	LogGuard
	// ExpiredCount adds Count to the expired entries of the lane Owner.
	ExpiredCount
	// SharedPayload has ID and Payload. One that nothing refers to is not kept.
	SharedPayload

	// LastPieceKind is the highest that this version knows.
	LastPieceKind = SharedPayload
)

// MaxCopied is the largest payload that a dump repeats for each entry that has it. A larger one may
// be a SharedPayload, so that a message for a hundred lanes does not take a hundred times the space.
const MaxCopied = 1024

// Piece is one thing that a store holds.
type Piece struct {
	Kind PieceKind
	// Owner is a lane or a log.
	Owner model.ID
	Entry
	// Shared, unless zero, stands in for an entry's Payload.
	Shared PayloadRef
	// FirstDue is the earliest Due that the entry has had.
	FirstDue    time.Time
	RepeatUntil time.Time
	Relay       []byte
	Space, Name string
	Count       int64
}

// PayloadRef names a SharedPayload.
type PayloadRef struct {
	ID   model.ID
	Size int
}

// InBatches shows use the pieces in their order, as many at a time as a store should write at once.
func (d Dump) InBatches(use func([]*Piece) error) error {
	const maxPieces, maxBytes = 1000, 4 << 20
	var batch []*Piece
	bytes := 0
	err := d(func(p *Piece) error {
		batch, bytes = append(batch, p), bytes+len(p.Payload)+len(p.Note)
		if len(batch) < maxPieces && bytes < maxBytes {
			return nil
		}
		full := batch
		batch, bytes = nil, 0
		return use(full)
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return use(batch)
}

// Unexpired returns the dump without what has expired by now. The entries that it leaves out join
// their lanes' counts of expired ones, and it adds their number to expired.
func (d Dump) Unexpired(now time.Time, expired *int64) Dump {
	return func(visit func(*Piece) error) error {
		counts := map[model.ID]int64{}
		err := d(func(p *Piece) error {
			if p.Expires.IsZero() || p.Expires.After(now) {
				return visit(p)
			}
			if p.Kind == LaneEntry {
				counts[p.Owner]++
			}
			return nil
		})
		for lane, count := range counts {
			if err == nil {
				*expired += count
				err = visit(&Piece{Kind: ExpiredCount, Owner: lane, Count: count})
			}
		}
		return err
	}
}
