package embedded

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// epochShift leaves each opening of the store 2^40 versions of its own, so none is given twice.
const epochShift = 40

// catalog is what is remembered about the records.
type catalog struct {
	version atomic.Uint64
	// gates are shared out by key, so that a read seldom waits for another record's fsync.
	gates [256]gate

	mu       sync.Mutex
	cleaning cleaning
}

func (c *catalog) open(db *pebble.DB) error {
	epoch, err := readNumber(db, epochKey)
	if err != nil {
		return err
	}
	c.version.Store(uint64(epoch) << epochShift)
	return db.Set(epochKey, appendNumbers(nil, epoch+1), pebble.Sync)
}

func (c *catalog) gate(key []byte) *gate {
	return &c.gates[int(crc32.ChecksumIEEE(key)>>1)%len(c.gates)]
}

func (c *catalog) expects(expires millis) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleaning.firstExpiry = min(c.cleaning.firstExpiry, expires)
}

func encodeRecord(r store.Record) []byte {
	out := appendNumbers(make([]byte, 0, 32+len(r.Value)), toExpiry(r.Expires))
	out = appendFlag(out, !r.Expires.IsZero())
	return appendText(binary.BigEndian.AppendUint64(out, r.Version), r.Value)
}

// decodeRecord returns a record whose Value points into value, or nil if it has expired.
func decodeRecord(name string, value []byte, now millis) (*store.Record, error) {
	d := decoder{rest: value}
	expires, expiring := d.number(), d.flag()
	r := &store.Record{Name: name, Version: d.uint64(), Value: d.bytes()}
	if expiring {
		r.Expires = time.UnixMilli(expires)
	}
	if d.err != nil || expires <= now {
		return nil, d.err
	}
	return r, nil
}

func (e *engine) readRecord(key []byte, name string, now millis) (*store.Record, error) {
	value, err := read(e.db, key)
	if value == nil {
		return nil, err
	}
	return decodeRecord(name, value, now)
}

// GetRecord implements store.Catalog.
func (s *Store) GetRecord(ctx context.Context, now time.Time, space, name string) (*store.Record, error) {
	return call(ctx, s, func(e *engine) (*store.Record, error) {
		key := recordKey(space, name)
		record, err := e.readRecord(key, name, e.observe(now))
		if err != nil {
			return nil, err
		}
		return record, e.awaitDurable(e.catalog.gate(key))
	})
}

// PutRecord implements store.Catalog.
func (s *Store) PutRecord(ctx context.Context, now time.Time, space string, record store.Record) (uint64, error) {
	if strings.ContainsRune(space, 0) {
		return 0, model.Errorf(model.InvalidArgument, "a catalog space cannot hold a NUL")
	}
	return call(ctx, s, func(e *engine) (uint64, error) {
		key, expected := recordKey(space, record.Name), record.Version
		record.Version = e.catalog.version.Add(1)
		found, err := e.swapRecord(key, e.observe(now), expected, encodeRecord(record))
		if err == nil && found != expected {
			return 0, store.ErrConflict
		}
		e.catalog.expects(toExpiry(record.Expires))
		return record.Version, err
	})
}

// DeleteRecord implements store.Catalog.
func (s *Store) DeleteRecord(ctx context.Context, now time.Time, space, name string, version uint64) error {
	return do(ctx, s, func(e *engine) error {
		found, err := e.swapRecord(recordKey(space, name), e.observe(now), version, nil)
		if err == nil && found != 0 && found != version {
			return store.ErrConflict
		}
		return err
	})
}

// swapRecord sets a record's value, or deletes it for nil, if it is at the expected version. It
// returns the version that it found, once that and any change are durable.
func (e *engine) swapRecord(key []byte, now millis, expected uint64, value []byte) (found uint64, err error) {
	g := e.catalog.gate(key)
	g.Lock()
	record, err := e.readRecord(key, "", now)
	if record != nil {
		found = record.Version
	}
	if err == nil && found == expected && (record != nil || value != nil) {
		g.unsynced.Add(1)
		defer g.unsynced.Add(-1)
		if value == nil {
			err = e.db.Delete(key, pebble.NoSync)
		} else {
			err = e.db.Set(key, value, pebble.NoSync)
		}
	}
	g.Unlock()
	if err != nil {
		return 0, err
	}
	return found, e.awaitDurable(g)
}

// ListRecords implements store.Catalog.
func (s *Store) ListRecords(ctx context.Context, now time.Time, space, prefix, afterName string, limit int) ([]store.Record, error) {
	if limit < 1 {
		return nil, model.Errorf(model.InvalidArgument, "a page must hold at least one record")
	}
	// Names are UTF-8, which has no byte 0xff.
	low, high := recordKey(space, prefix), recordKey(space, prefix+"\xff")
	if afterName != "" && afterName >= prefix {
		low = after(recordKey(space, afterName))
	}
	return call(ctx, s, func(e *engine) (records []store.Record, err error) {
		at := e.observe(now)
		_, err = walk(e.db, low, high, func(key, value []byte) (bool, error) {
			record, err := decodeRecord(string(key[len(space)+2:]), bytes.Clone(value), at)
			if record != nil {
				records = append(records, *record)
			}
			return len(records) < limit, err
		})
		for i := 0; i < len(e.catalog.gates) && err == nil; i++ {
			if e.catalog.gates[i].unsynced.Load() > 0 {
				return records, e.barrier()
			}
		}
		return records, err
	})
}
