package embedded

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
)

// countLimit is the most keys that one walk of a count reads.
const countLimit = 10_000

// census is a count in progress, of a snapshot and the totals that went with it.
type census struct {
	snapshot *pebble.Snapshot
	owner    model.ID
	now      millis
	totals   totals
	kind     perishable
	floor    model.ID // raised to the lowest ID that is found
	undated  model.ID // likewise, for lane.undated
	fronts   []slot   // no later than the first slot of each priority

	live    [classes]int64
	expired int64
	oldest  time.Time
}

// Count implements store.Lanes. It is exact up to 10,000 live entries. Expired ones that lie beyond
// those count as live until they are cleared, and Capped says if any figure is in doubt.
func (s *Store) Count(ctx context.Context, now time.Time, lane model.ID) (model.Counts, error) {
	return s.count(ctx, now, lane, perishableEntries, (*census).countLane)
}

// CountLog implements store.Logs.
func (s *Store) CountLog(ctx context.Context, now time.Time, log model.ID) (model.Counts, error) {
	return s.count(ctx, now, log, perishableLog, (*census).countLog)
}

func (s *Store) count(
	ctx context.Context, now time.Time, id model.ID, kind perishable, count func(*census) (model.Counts, error),
) (model.Counts, error) {
	return call(ctx, s, func(e *engine) (model.Counts, error) {
		at := e.observe(now)
		if e.blank(id) {
			return model.Counts{}, nil
		}
		l := e.pin(id)
		defer l.unpin()
		l.counting.Lock()
		defer l.counting.Unlock()
		c := census{owner: id, now: at, kind: kind}
		floor := &l.floors[kind]
		err := e.withLane(c.now, id, func(t *tx, _ *lane) error {
			c.totals = l.totals
			if l.totals.entries()+l.totals.logged == 0 {
				return nil
			}
			c.snapshot, c.floor, floor.added = t.db.NewSnapshot(), floor.id, lastID
			c.undated, l.undated.added = l.undated.id, lastID
			for _, w := range l.whole.windows {
				if first, ok := w.first(); ok {
					c.fronts = append(c.fronts, first)
				}
			}
			return nil
		})
		if err != nil || c.snapshot == nil {
			return c.counts([classes]int64{}, false), err
		}
		defer c.snapshot.Close()
		counts, err := count(&c)
		l.Lock()
		defer l.Unlock()
		floor.id, l.undated.id = lowerID(c.floor, floor.added), lowerID(c.undated, l.undated.added)
		return counts, err
	})
}

func (c *census) mayHoldExpired() bool { return c.totals.firstExpiry[c.kind] <= c.now }

func (c *census) counts(byClass [classes]int64, capped bool) model.Counts {
	counts := model.Counts{
		Active: byClass[classActive], Inactive: byClass[classInactive], Delayed: byClass[classDelayed],
		Capped: capped, Oldest: c.oldest,
	}
	if c.kind == perishableEntries {
		counts.Expired = c.totals.expired + c.expired
	}
	return counts
}

// read counts a section of the given size in order of ID, until it has met most live values. It
// reports whether that was all of them.
func (c *census) read(size, most int64) (all bool, err error) {
	if size <= 0 {
		return true, nil
	}
	s, seen := perishableSections[c.kind], int64(0)
	_, err = walk(c.snapshot, s.idKey(c.owner, c.floor), s.end(c.owner), func(key, value []byte) (bool, error) {
		id := trailingID(key)
		if seen++; seen == 1 {
			c.floor = id
		}
		err := c.note(id, value)
		return seen < size && seen-c.expired < most, err
	})
	return seen == size || seen-c.expired < most, err
}

func (c *census) note(id model.ID, value []byte) error {
	expires, err := expiryOf(value)
	if err != nil || expires <= c.now {
		c.expired++
		return err
	}
	if c.kind == perishableLog {
		c.noteTime(id.Time())
		return nil
	}
	e, err := decodeEntry(id, value)
	c.live[e.classAt(c.now)]++
	c.noteAge(e)
	return err
}

func (c *census) countLog() (model.Counts, error) {
	size, most := c.totals.logged, int64(1)
	if c.mayHoldExpired() && size <= countLimit {
		most = countLimit
	}
	all, err := c.read(size, most)
	return c.counts([classes]int64{classActive: size - c.expired}, !all && c.mayHoldExpired()), err
}

func (c *census) countLane() (model.Counts, error) {
	size, most := c.totals.entries(), int64(1)
	allActive := size == c.totals.byClass[classActive]
	switch {
	case c.mayHoldExpired() || !allActive && size <= countLimit:
		most = countLimit
	case allActive && c.totals.undated == 0:
		// The way to the lowest ID leads over the tombstones of all that was consumed.
		err := c.findOldest()
		return c.counts(c.totals.byClass, false), err
	}
	all, err := c.read(size, most)
	if err != nil || all {
		return c.counts(c.live, false), err
	}
	if err := c.findOldest(); err != nil || allActive && !c.mayHoldExpired() {
		return c.counts(c.totals.byClass, false), err
	}
	byClass, exact, err := c.estimate()
	for class, expired := classActive, c.expired; class < classes; class++ {
		gone := min(expired, byClass[class])
		byClass[class], expired = byClass[class]-gone, expired-gone
	}
	return c.counts(byClass, !exact || c.mayHoldExpired()), err
}

// estimate splits a large lane by class. The totals say how entries stood when they were written,
// and one side of the due index, if it is short, says which have come due since.
func (c *census) estimate() (byClass [classes]int64, exact bool, err error) {
	byClass = c.totals.byClass
	ahead, exact, err := c.countSlots(c.now+1, never+1)
	if err != nil {
		return byClass, false, err
	}
	if exact && c.totals.keyed == 0 {
		byClass = ahead
	} else {
		var due [classes]int64
		due, exact, err = c.countSlots(0, c.now+1)
		byClass[classInactive] -= due[classInactive]
		byClass[classDelayed] -= due[classDelayed]
	}
	byClass[classActive] = c.totals.entries() - byClass[classInactive] - byClass[classDelayed]
	return byClass, exact && c.totals.keyed == 0, err
}

// countSlots counts the slots that are due from one time up to another, and reports if it saw all.
func (c *census) countSlots(from, to millis) (byClass [classes]int64, all bool, err error) {
	seen := 0
	for priority := uint8(1); priority <= priorities && seen < countLimit && err == nil; priority++ {
		if c.totals.priorities&(1<<priority) == 0 {
			continue
		}
		low, high := dueKey(c.owner, slot{priority: priority, due: from}), dueKey(c.owner, slot{priority: priority, due: to})
		_, err = walk(c.snapshot, low, high, func(key, value []byte) (bool, error) {
			s, err := decodeSlot(key, value)
			byClass[s.class]++
			seen++
			return seen < countLimit, err
		})
	}
	return byClass, seen < countLimit, err
}
