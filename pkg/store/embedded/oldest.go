package embedded

import (
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// An index by first due time would cost every message two writes. Instead, the due index dates the
// entries that have kept their due time, and the others are looked for in order of ID.

// datedByIndex reports whether the due index has the entry, or its line, at about its firstDue.
func (e *entry) datedByIndex() bool {
	return e.class == classDelayed || e.key == "" && e.due == e.firstDue
}

func (c *census) noteTime(t time.Time) {
	if c.oldest.IsZero() || t.Before(c.oldest) {
		c.oldest = t
	}
}

// noteAge reports whether the entry counts towards Oldest.
func (c *census) noteAge(e *entry) bool {
	counts := e.expires > c.now && e.classAt(c.now) != classDelayed
	if counts {
		c.noteTime(time.UnixMilli(e.firstDue))
	}
	return counts
}

// findOldest dates a lane without reading all of it.
func (c *census) findOldest() error {
	for _, front := range c.fronts {
		seen := 0
		low, high := dueKey(c.owner, front), dueKey(c.owner, slot{priority: front.priority, due: c.now + 1})
		_, err := walk(c.snapshot, low, high, func(key, _ []byte) (bool, error) {
			e, err := readEntry(c.snapshot, c.owner, trailingID(key))
			seen++
			return err == nil && (e == nil || !c.noteAge(e)) && seen < countLimit, err
		})
		if err != nil {
			return err
		}
	}
	if c.totals.undated == 0 {
		c.undated = lastID
		return nil
	}
	return c.readUndated()
}

// readUndated goes on until the IDs are too young to matter. What it passes before the first undated
// entry is not read again, so only the rest needs a limit.
func (c *census) readUndated() error {
	seen := 0
	stoppedAt, err := walk(c.snapshot, sectionEntry.idKey(c.owner, c.undated), sectionEntry.end(c.owner), func(key, value []byte) (bool, error) {
		e, err := decodeEntry(trailingID(key), value)
		if err != nil {
			return false, err
		}
		if seen == 0 {
			c.undated = e.id
		}
		if seen > 0 || !e.datedByIndex() {
			seen++
		}
		c.noteAge(e)
		return seen < countLimit && c.mayBeOlder(e.id), nil
	})
	if err == nil && stoppedAt == nil && seen == 0 {
		c.undated = lastID
	}
	return err
}

// mayBeOlder reports whether an undated entry after the ID could be older than all found so far.
func (c *census) mayBeOlder(id model.ID) bool {
	return c.oldest.IsZero() || toMillis(id.Time())-c.totals.backdated < toMillis(c.oldest)
}
