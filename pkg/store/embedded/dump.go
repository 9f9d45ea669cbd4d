package embedded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Dump returns the store's dump, which has every write that was acknowledged before it is read. It
// reads a checkpoint, so the store stays in use however slow the reader is.
func (s *Store) Dump(ctx context.Context, now time.Time) store.Dump {
	return func(visit func(*store.Piece) error) (err error) {
		checkpoint := s.folder.sub(checkpointPrefix + model.NewID(time.Now()).String())
		defer func() { err = errors.Join(err, checkpoint.fs.RemoveAll(checkpoint.dir)) }()
		d := dumper{visit: visit}
		err = do(ctx, s, func(e *engine) error {
			// What a clock that has jumped makes look expired is still wanted.
			d.engine, d.horizon = e, e.clock.horizon(toMillis(now))
			return e.db.Checkpoint(checkpoint.dir, pebble.WithFlushedWAL())
		})
		if err != nil {
			return err
		}
		opts := d.engine.pebbleOptions(false, nil)
		opts.FS, opts.ReadOnly, opts.CacheSize = checkpoint.fs, true, 0
		if d.db, err = pebble.Open(checkpoint.dir, opts); err != nil {
			return err
		}
		return errors.Join(d.run(ctx), d.db.Close())
	}
}

type dumper struct {
	engine  *engine
	db      *pebble.DB
	horizon millis
	visit   func(*store.Piece) error

	// owner is the lane or log of the last key.
	owner   model.ID
	dropped bool
	// expired counts the entries that were left out, by lane.
	expired map[model.ID]int64
}

// run walks every key but the payloads, which it reads through their holders.
func (d *dumper) run(ctx context.Context) error {
	d.expired = map[model.ID]int64{}
	for _, keys := range []span{
		{[]byte{0}, []byte{spaceBlob}},
		{[]byte{spaceBlob + 1}, []byte{spaceHolders}},
		{[]byte{spaceHolders + 1}, []byte{0xff}},
		{[]byte{spaceHolders}, []byte{spaceHolders + 1}}, // shared payloads must follow their holders
	} {
		_, err := walk(d.db, keys.low, keys.high, func(key, value []byte) (bool, error) {
			piece, err := d.piece(key, value)
			if err != nil || piece == nil {
				return true, err
			}
			if err := ctx.Err(); err != nil {
				return false, err
			}
			return true, d.visit(piece)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// piece returns nil for a key that the other keys imply, or that has expired.
func (d *dumper) piece(key, value []byte) (*store.Piece, error) {
	switch key[0] {
	case spaceMeta:
		return nil, nil
	case spaceCatalog:
		space, name, _ := bytes.Cut(key[1:], []byte{0})
		record, err := decodeRecord(string(name), bytes.Clone(value), d.horizon)
		if record == nil {
			return nil, err
		}
		return &store.Piece{
			Kind: store.CatalogRecord, Space: string(space), Name: record.Name,
			Entry: store.Entry{Payload: record.Value, Expires: record.Expires},
		}, nil
	case spaceLane:
		return d.lanePiece(key, value)
	case spaceTotals:
		t, err := decodeTotals(value)
		count := t.expired + d.expired[trailingID(key)]
		if err != nil || t.dropped || count == 0 {
			return nil, err
		}
		return &store.Piece{Kind: store.ExpiredCount, Owner: trailingID(key), Count: count}, nil
	case spaceHolders:
		return d.sharedPayload(trailingID(key))
	}
	return nil, errUnknownKey(key)
}

// errUnknownKey fails a dump that would otherwise lack something.
func errUnknownKey(key []byte) error {
	return fmt.Errorf("%w and holds a key that this one cannot back up (%.20x); upgrade kurir", ErrNewerFormat, key)
}

func (d *dumper) lanePiece(key, value []byte) (*store.Piece, error) {
	if len(key) < prefixSize {
		return nil, errUnknownKey(key)
	}
	var read func(p *store.Piece, key, value []byte) error
	switch section(key[prefixSize-1]) {
	case sectionDue, sectionLine, sectionMember, sectionLogOrder:
		return nil, nil
	case sectionEntry:
		read = d.readEntry
	case sectionLog:
		read = d.readLogged
	case sectionGuard:
		read = readGuard
	case sectionCounter:
		read = readCounter
	default:
		return nil, errUnknownKey(key)
	}
	if err := d.enter(model.ID(key[1 : 1+idSize])); err != nil || d.dropped {
		return nil, err
	}
	expires, err := expiryOf(value)
	if err != nil {
		return nil, err
	}
	if expires <= d.horizon {
		if section(key[prefixSize-1]) == sectionEntry {
			d.expired[d.owner]++
		}
		return nil, nil
	}
	p := &store.Piece{Owner: d.owner, Entry: store.Entry{Expires: time.UnixMilli(expires)}}
	return p, read(p, key, bytes.Clone(value))
}

func (d *dumper) enter(owner model.ID) error {
	if owner == d.owner {
		return nil
	}
	d.owner, d.dropped = owner, false
	value, err := read(d.db, globalKey(spaceTotals, owner))
	if value == nil {
		return err
	}
	t, err := decodeTotals(value)
	d.dropped = t.dropped
	return err
}

func (d *dumper) readEntry(p *store.Piece, key, value []byte) error {
	e, err := decodeEntry(trailingID(key), value)
	if err != nil {
		return err
	}
	p.Kind, p.Ref, p.State = store.LaneEntry, store.Ref{ID: e.id, Key: e.key, Offset: e.offset}, e.state()
	p.FirstDue, p.RepeatUntil = time.UnixMilli(e.firstDue), optionalTime(e.repeatUntil)
	return d.readPayload(p, &e.payload)
}

func (d *dumper) readLogged(p *store.Piece, key, value []byte) error {
	g, err := decodeLogged(trailingID(key), value)
	if err != nil {
		return err
	}
	p.Kind, p.Ref, p.Relay = store.LoggedEntry, store.Ref{ID: g.id, Key: g.key, Offset: g.offset}, g.relay
	return d.readPayload(p, &g.payload)
}

func readGuard(p *store.Piece, key, value []byte) error {
	in := decoder{rest: value}
	g := in.guard()
	p.Kind, p.Ref = store.LaneGuard, store.Ref{ID: trailingID(key), Key: g.key, Offset: g.offset}
	if g.ofLog {
		p.Kind = store.LogGuard
	}
	return in.err
}

func readCounter(p *store.Piece, key, value []byte) error {
	name, in := decoder{rest: key[prefixSize:]}, decoder{rest: value}
	p.Kind, p.Key, p.Offset = store.Counter, string(name.bytes()), in.stamp().offset
	return errors.Join(name.err, in.err)
}

func (d *dumper) stillShared(blob model.ID) (bool, error) {
	holders, err := readNumber(d.db, globalKey(spaceHolders, blob))
	return holders > 1, err
}

func (d *dumper) readPayload(p *store.Piece, stored *payload) (err error) {
	if stored.place == payloadShared {
		if shared, err := d.stillShared(stored.blob); shared || err != nil {
			p.Shared = store.PayloadRef{ID: stored.blob, Size: stored.size}
			return err
		}
	}
	p.Payload, err = d.engine.loadPayload(d.db, stored)
	return err
}

func (d *dumper) sharedPayload(blob model.ID) (*store.Piece, error) {
	if shared, err := d.stillShared(blob); !shared {
		return nil, err
	}
	data, err := read(d.db, globalKey(spaceBlob, blob))
	if data == nil {
		// Its holders are left with an empty payload, as they are here.
		if pebble.IsCorruptionError(err) {
			err = nil
		}
		return nil, err
	}
	return &store.Piece{Kind: store.SharedPayload, Entry: store.Entry{Ref: store.Ref{ID: blob}, Payload: data}}, nil
}
