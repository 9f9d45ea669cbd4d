package embedded

import (
	"bytes"
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// newExpiry is a change that Retain is to make, unless the entry no longer has the old one.
type newExpiry struct {
	id       model.ID
	from, to millis
}

// Retain implements store.Lanes. It goes in order of ID, and calls Expiry with the lane unlocked.
func (s *Store) Retain(ctx context.Context, now time.Time, retain store.Retain) (next string, err error) {
	kind, apply := sectionEntry, (*tx).retainEntry
	if retain.Log {
		kind, apply = sectionLog, (*tx).retainLogged
	}
	p, err := newPager(retain.ID, retain.Page, func(s section, size int) bool { return s == kind && size == prefixSize+idSize })
	if err != nil {
		return "", err
	}
	err = do(ctx, s, func(e *engine) error {
		at := e.observe(now)
		var changes []newExpiry
		err := e.readDurable(retain.ID, func(from pebble.Reader) error {
			return p.walk(from, span{kind.prefix(retain.ID, 0), kind.end(retain.ID)}, func(key, value []byte) (bool, error) {
				stored, err := decodeEither(retain.Log, trailingID(key), bytes.Clone(value))
				if err != nil || stored.expires <= at {
					return p.skip(), err
				}
				if !p.budget.take(stored.payload.size) {
					return false, nil
				}
				shown, err := e.export(from, stored)
				if err != nil {
					return false, err
				}
				if retain.Log {
					shown.State = store.State{}
				}
				if expires, changed := retain.NewExpiry(shown); changed {
					changes = append(changes, newExpiry{stored.id, stored.expires, toMillis(expires)})
				}
				return true, nil
			})
		})
		if err != nil || len(changes) == 0 {
			return err
		}
		return e.withLane(at, retain.ID, func(t *tx, l *lane) error {
			for _, change := range changes {
				if err := apply(t, l, change); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return "", err
	}
	return p.next, nil
}

// decodeEither reads a lane's entry, or what a log's entry has in common with one.
func decodeEither(ofLog bool, id model.ID, value []byte) (*entry, error) {
	if !ofLog {
		return decodeEntry(id, value)
	}
	g, err := decodeLogged(id, value)
	return &entry{position: g.position, key: g.key, expires: g.expires, payload: g.payload}, err
}

func (t *tx) retainEntry(l *lane, change newExpiry) error {
	e, err := l.entry(t.db, change.id)
	if err != nil || e == nil || e.expires != change.from {
		return err
	}
	e.expires = change.to
	l.expects(perishableEntries, e.expires)
	if e.key == "" && !e.parked {
		t.write(l, e)
		return nil
	}
	// A line's place in the due index depends on when its entries expire.
	if err := t.restate(l, e, e.state()); err != nil {
		return err
	}
	return t.keepCounter(l, e.key, e.expires, false)
}

func (t *tx) retainLogged(l *lane, change newExpiry) error {
	g, err := readLogged(t.db, l.id, change.id)
	if err != nil || g == nil || g.expires != change.from {
		return err
	}
	g.expires = change.to
	l.expects(perishableLog, g.expires)
	t.set(sectionLog.idKey(l.id, g.id), g.encode(t.scratch()))
	return t.keepCounter(l, g.key, g.expires, false)
}

// KeepCounters implements store.Lanes.
func (s *Store) KeepCounters(ctx context.Context, now time.Time, owner model.ID, keys []string, until time.Time) error {
	return do(ctx, s, func(e *engine) error {
		return e.withLane(e.observe(now), owner, func(t *tx, l *lane) error {
			t.reports = true
			for _, key := range keys {
				if err := t.keepCounter(l, key, toMillis(until), true); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// keepCounter makes a key's counter last until a time. One that is absent is made only if create is set.
func (t *tx) keepCounter(l *lane, name string, until millis, create bool) error {
	if name == "" {
		return nil
	}
	key := sectionCounter.nameKey(l.id, name)
	counter, err := readStamp(t.reader(), key)
	if err == nil && counter.expires < until && (create || counter != stamp{}) {
		t.setStamp(l, perishableCounters, key, stamp{expires: until, offset: counter.offset})
	}
	return err
}
