package embedded

import (
	"bytes"
	"context"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
)

// survivorsPerMilli paces cleanings: one that passes over n live values rests n/10 ms.
const survivorsPerMilli = 10

// cleaning is the janitor's knowledge of one section. There is no expiry index, which would cost every
// message two writes. Instead a section is walked once its first expiry has come, and then rests.
type cleaning struct {
	// firstExpiry covers what the current walk has kept and what was added since it began.
	firstExpiry millis
	parkedUntil millis // likewise
	lastExpiry  millis
	survivors   int64
	restUntil   millis
}

func (s *cleaning) begin() { *s = cleaning{firstExpiry: never} }

func (s *cleaning) keep(expires millis) {
	s.firstExpiry, s.lastExpiry = min(s.firstExpiry, expires), max(s.lastExpiry, expires)
	s.survivors++
}

// finish sets a rest that keeps the walks' cost low, or the garbage to about an eighth of what lives.
func (s *cleaning) finish(horizon millis) {
	s.restUntil = horizon + min(s.survivors/survivorsPerMilli, (s.lastExpiry-horizon)/8)
}

// expiryOf reads the expiry that starts the value of an entry, a log entry, a stamp or a record.
func expiryOf(value []byte) (millis, error) {
	d := decoder{rest: value}
	expires := d.number()
	return expires, d.err
}

// urgent reports whether a section must be cleaned whatever has expired: it was dropped, or the clock
// has come back to before the expiry of a parked entry.
func (t *totals) urgent(p perishable, now millis) bool {
	return t.dropped || p == perishableEntries && now < t.parkedUntil
}

// Drop implements store.Lanes. A small lane is emptied at once, a large one by the janitor.
func (s *Store) Drop(ctx context.Context, id model.ID) error {
	return do(ctx, s, func(e *engine) error {
		unfinished := false
		err := e.withLane(e.clock.latest.Load(), id, func(t *tx, l *lane) error {
			t.reports, l.totals.dropped = true, true
			for p := range perishables {
				next, err := t.cleanStep(l, p, perishableSections[p].prefix(id, 0))
				if err != nil {
					return err
				}
				unfinished = unfinished || next != nil
			}
			if err := t.saveLines(); err != nil {
				return err
			}
			if !unfinished {
				l.totals = noTotals
			}
			l.whole.wakeAll()
			for _, subset := range l.subsets {
				subset.wakeAll()
			}
			return nil
		})
		e.janitor.noteCall()
		if unfinished {
			signal(e.janitor.hurry)
		}
		return err
	})
}

func (e *engine) cleanLane(id model.ID) error {
	l := e.pin(id)
	defer l.unpin()
	step := func(change func(*tx) error) error {
		if e.stopping() {
			return ErrClosed
		}
		return e.update(e.clock.latest.Load(), []model.ID{id}, change)
	}
	dropped := false
	if err := step(func(*tx) error { dropped = l.totals.dropped; return nil }); err != nil {
		return err
	}
	for p := range perishables {
		if err := cleanSection(l, p, step); err != nil {
			return err
		}
	}
	return step(func(*tx) error { l.totals.dropped = l.totals.dropped && !dropped; return nil })
}

// cleanSection walks a section if it is time to, in steps between which the lane is unlocked.
func cleanSection(l *lane, p perishable, step func(func(*tx) error) error) error {
	var next []byte
	s := &l.cleanings[p]
	err := step(func(t *tx) error {
		if l.totals.urgent(p, t.now) || max(l.totals.firstExpiry[p], s.restUntil) <= t.horizon() {
			s.begin()
			next = perishableSections[p].prefix(l.id, 0)
		}
		return nil
	})
	for next != nil && err == nil {
		err = step(func(t *tx) (err error) {
			if next, err = t.cleanStep(l, p, next); next == nil && err == nil {
				s.finish(t.horizon())
				l.totals.firstExpiry[p] = s.firstExpiry
				if p == perishableEntries {
					l.totals.parkedUntil = s.parkedUntil
				}
			}
			return err
		})
	}
	return err
}

// cleanStep clears a section from a key on, and returns the key to go on from, or nil at the end.
func (t *tx) cleanStep(l *lane, p perishable, from []byte) (next []byte, err error) {
	horizon, seen := t.horizon(), 0
	if l.totals.dropped {
		horizon = never
	}
	return walk(t.db, from, perishableSections[p].end(l.id), func(key, value []byte) (bool, error) {
		if seen++; seen > stepSize {
			return false, nil
		}
		expires, err := expiryOf(value)
		if err != nil {
			return false, err
		}
		if expires <= horizon {
			return true, t.destroy(l, p, key, value)
		}
		l.cleanings[p].keep(expires)
		if p == perishableEntries && expires <= l.totals.parkedUntil {
			return true, t.unpark(l, key, value)
		}
		return true, nil
	})
}

func (t *tx) destroy(l *lane, p perishable, key, value []byte) error {
	switch p {
	case perishableEntries:
		e, err := decodeEntry(trailingID(key), value)
		if err != nil {
			return err
		}
		return t.removeExpired(l, e)
	case perishableLog:
		g, err := decodeLogged(trailingID(key), value)
		if err == nil {
			t.removeLogged(l, g)
		}
		return err
	default:
		t.delete(key)
		return nil
	}
}

// unpark puts back a parked entry that is live again.
func (t *tx) unpark(l *lane, key, value []byte) error {
	e, err := decodeEntry(trailingID(key), bytes.Clone(value))
	if err != nil || !e.parked {
		return err
	}
	if e.expires <= t.now {
		l.parks(e.expires)
		return nil
	}
	return t.restate(l, e, e.state())
}

func (e *engine) cleanCatalog() error {
	c, horizon := &e.catalog, e.horizon()
	c.mu.Lock()
	due := max(c.cleaning.firstExpiry, c.cleaning.restUntil) <= horizon
	if due {
		c.cleaning.begin()
	}
	c.mu.Unlock()
	if !due {
		return nil
	}
	var kept cleaning
	kept.begin()
	_, err := walk(e.db, []byte{spaceCatalog}, []byte{spaceCatalog + 1}, func(key, value []byte) (bool, error) {
		expires, err := expiryOf(value)
		if err == nil && expires <= horizon {
			err = e.destroyRecord(key)
		} else {
			kept.keep(expires)
		}
		return !e.stopping(), err
	})
	if kept.finish(horizon); err != nil {
		kept = cleaning{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleaning.firstExpiry, c.cleaning.restUntil = min(c.cleaning.firstExpiry, kept.firstExpiry), kept.restUntil
	return err
}

// destroyRecord deletes an expired record, unless it has been written again.
func (e *engine) destroyRecord(key []byte) error {
	g := e.catalog.gate(key)
	g.Lock()
	defer g.Unlock()
	record, err := e.readRecord(key, "", e.horizon())
	if err != nil || record != nil {
		return err
	}
	return e.db.Delete(key, pebble.NoSync)
}
