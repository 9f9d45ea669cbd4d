package embedded

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Swap implements store.Lanes.
func (s *Store) Swap(ctx context.Context, now time.Time, laneID model.ID, changes []store.Change) ([]bool, error) {
	for i := range changes {
		if change := &changes[i]; !change.Delete {
			if err := checkPriority(change.State.Priority); err != nil {
				return nil, err
			}
		}
	}
	return call(ctx, s, func(e *engine) ([]bool, error) {
		applied := make([]bool, len(changes))
		return applied, e.withLane(e.observe(now), laneID, func(t *tx, l *lane) (err error) {
			t.reports = true
			seen := make(map[model.ID]bool, len(changes))
			for i := 0; i < len(changes) && err == nil; i++ {
				var from pebble.Reader = t.db
				if seen[changes[i].ID] {
					from = t.reader()
				}
				seen[changes[i].ID] = true
				applied[i], err = t.swap(from, l, &changes[i])
			}
			return err
		})
	})
}

func (t *tx) swap(from pebble.Reader, l *lane, change *store.Change) (bool, error) {
	e, err := l.entry(from, change.ID)
	if err != nil || e == nil || e.expires <= t.now || e.token != change.Token || !e.is(change.Ref) {
		return false, err
	}
	if !change.Delete {
		return true, t.restate(l, e, change.State)
	}
	if e.repeatUntil > t.now {
		t.setGuard(l, e.id, guard{stamp: stamp{expires: e.repeatUntil, offset: e.offset}, key: e.key})
	}
	return true, t.remove(l, e)
}

// Get implements store.Lanes.
func (s *Store) Get(ctx context.Context, now time.Time, laneID model.ID, ref store.Ref) (*store.Entry, error) {
	return call(ctx, s, func(e *engine) (found *store.Entry, err error) {
		at := e.observe(now)
		if e.blank(laneID) {
			return nil, nil
		}
		err = e.withLane(at, laneID, func(t *tx, l *lane) error {
			t.reports = true
			stored, err := t.live(l, ref)
			if stored == nil {
				return err
			}
			l.keep(stored)
			exported, err := t.export(t.db, stored)
			found = &exported
			return err
		})
		return found, err
	})
}

// Holds implements store.Lanes.
func (s *Store) Holds(ctx context.Context, now time.Time, laneID model.ID, refs []store.Ref) ([]bool, error) {
	return call(ctx, s, func(e *engine) ([]bool, error) {
		at, held := e.observe(now), make([]bool, len(refs))
		if e.blank(laneID) {
			return held, nil
		}
		return held, e.withLane(at, laneID, func(t *tx, l *lane) error {
			t.reports = true
			for i, ref := range refs {
				stored, err := t.live(l, ref)
				if err != nil {
					return err
				}
				held[i] = stored != nil
			}
			return nil
		})
	})
}

// live returns the entry that ref names, or nil if it is absent or has expired.
func (t *tx) live(l *lane, ref store.Ref) (*entry, error) {
	stored, err := l.entry(t.db, ref.ID)
	if err != nil || stored == nil || !stored.is(ref) || stored.expires <= t.now {
		return nil, err
	}
	return stored, nil
}
