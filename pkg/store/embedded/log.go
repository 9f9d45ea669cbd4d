package embedded

import (
	"bytes"
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// logged is a log's entry as it is stored.
type logged struct {
	position
	key     string
	expires millis
	relay   []byte
	payload payload
}

func (g *logged) encode(out []byte) []byte {
	out = appendNumbers(out, g.expires, g.offset)
	return g.payload.encode(appendText(appendText(out, g.key), g.relay))
}

// decodeLogged returns a log entry whose relay and payload point into value.
func decodeLogged(id model.ID, value []byte) (*logged, error) {
	d := decoder{rest: value}
	g := &logged{expires: d.number(), position: position{offset: d.number(), id: id}}
	g.key, g.relay, g.payload = string(d.bytes()), d.bytes(), d.payload()
	return g, d.err
}

// readLogged returns a log entry, expired or not, or nil.
func readLogged(from pebble.Reader, log, id model.ID) (*logged, error) {
	value, err := read(from, sectionLog.idKey(log, id))
	if value == nil {
		return nil, err
	}
	return decodeLogged(id, value)
}

func (e *engine) exportLogged(from pebble.Reader, g *logged) (store.LogEntry, error) {
	data, err := e.loadPayload(from, &g.payload)
	return store.LogEntry{
		Ref: store.Ref{ID: g.id, Key: g.key, Offset: g.offset}, Expires: time.UnixMilli(g.expires), Payload: data, Relay: g.relay,
	}, err
}

func (t *tx) insertLogged(l *lane, g *logged) {
	l.totals.logged++
	l.floors[perishableLog].lower(g.id)
	l.expects(perishableLog, g.expires)
	t.set(sectionLog.idKey(l.id, g.id), g.encode(t.scratch()))
	if g.key != "" {
		t.set(sectionLogOrder.positionKey(l.id, g.key, g.position), nil)
	}
}

func (t *tx) removeLogged(l *lane, g *logged) {
	l.totals.logged--
	t.delete(sectionLog.idKey(l.id, g.id))
	if g.key != "" {
		t.delete(sectionLogOrder.positionKey(l.id, g.key, g.position))
	}
	t.releasePayload(g.payload)
}

// logHolds is laneHolds for a log.
func (t *tx) logHolds(l *lane, id model.ID) (offset int64, held bool, err error) {
	g, err := readLogged(t.reader(), l.id, id)
	if err != nil {
		return 0, false, err
	}
	if g == nil {
		return t.lastRemoved(l, id)
	}
	if g.expires <= t.now {
		t.removeLogged(l, g)
		return 0, false, nil
	}
	return g.offset, true, nil
}

// readDurable shows a snapshot of a log to inspect, and returns once that is durable.
func (e *engine) readDurable(log model.ID, inspect func(pebble.Reader) error) error {
	l := e.pin(log)
	defer l.unpin()
	snapshot := e.db.NewSnapshot()
	defer snapshot.Close()
	if err := inspect(snapshot); err != nil {
		return err
	}
	return e.awaitDurable(&l.gate)
}

// ReadLog implements store.Logs. A zero To sets no limit.
func (s *Store) ReadLog(ctx context.Context, now time.Time, read store.LogRead) (entries []store.LogEntry, next string, err error) {
	keys := logSpan(read)
	p, err := newPager(read.Log, read.Page, func(s section, size int) bool {
		return byte(s) == keys.low[prefixSize-1] && size == len(keys.low)
	})
	if err != nil {
		return nil, "", err
	}
	err = do(ctx, s, func(e *engine) error {
		at := e.observe(now)
		return e.readDurable(read.Log, func(from pebble.Reader) error {
			return p.walk(from, keys, func(key, value []byte) (more bool, err error) {
				var g *logged
				if read.Key == "" {
					g, err = decodeLogged(trailingID(key), bytes.Clone(value))
				} else {
					g, err = readLogged(from, read.Log, trailingID(key))
				}
				if err != nil || g == nil || g.expires <= at {
					return p.skip(), err
				}
				if !p.budget.take(g.payload.size) {
					return false, nil
				}
				exported, err := e.exportLogged(from, g)
				entries = append(entries, exported)
				return true, err
			})
		})
	})
	if err != nil {
		return nil, "", err
	}
	return entries, p.next, nil
}

func logSpan(read store.LogRead) span {
	if read.Key != "" {
		return span{
			low:  sectionLogOrder.positionKey(read.Log, read.Key, position{offset: read.FromOffset}),
			high: sectionLogOrder.positionsEnd(read.Log, read.Key),
		}
	}
	return span{
		low:  sectionLog.idKey(read.Log, model.FirstID(time.UnixMilli(toMillis(read.From)))),
		high: sectionLog.idKey(read.Log, model.FirstID(time.UnixMilli(toExpiry(read.To)))),
	}
}

// RemoveFromLog implements store.Logs.
func (s *Store) RemoveFromLog(ctx context.Context, now time.Time, log model.ID, ref store.Ref) (bool, error) {
	return call(ctx, s, func(e *engine) (removed bool, err error) {
		err = e.withLane(e.observe(now), log, func(t *tx, l *lane) error {
			t.reports = true
			g, err := readLogged(t.db, log, ref.ID)
			if err != nil || g == nil || g.expires <= t.now {
				return err
			}
			t.setGuard(l, g.id, guard{stamp: stamp{expires: g.expires, offset: g.offset}, key: g.key, ofLog: true})
			t.removeLogged(l, g)
			removed = true
			return nil
		})
		return removed, err
	})
}

// NextOffset implements store.Logs.
func (s *Store) NextOffset(ctx context.Context, now time.Time, log model.ID, key string) (int64, error) {
	return call(ctx, s, func(e *engine) (int64, error) {
		e.observe(now)
		var counter stamp
		err := e.readDurable(log, func(from pebble.Reader) (err error) {
			counter, err = readStamp(from, sectionCounter.nameKey(log, key))
			return err
		})
		return counter.offset, err
	})
}
