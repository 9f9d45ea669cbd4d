package dynamo

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Swap implements store.Lanes.
func (s *Store) Swap(ctx context.Context, now time.Time, lane model.ID, changes []store.Change) ([]bool, error) {
	m := s.memos.of(lane)
	applied := make([]bool, len(changes))
	groups := groupBy(len(changes), func(i int) string { return entryKey(lane, changes[i].Ref).partition })
	err := each(len(groups), func(g int) (err error) {
		if changes[groups[g][0]].Key != "" {
			for some := range slices.Chunk(groups[g], maxChanges) {
				if err := s.swapInLine(ctx, now, m, changes, some, applied); err != nil {
					return err
				}
			}
			return nil
		}
		for _, i := range groups[g] {
			if applied[i], err = s.swapEntry(ctx, now, m, changes[i]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return applied, nil
}

func (s *Store) swapEntry(ctx context.Context, now time.Time, m *memo, change store.Change) (bool, error) {
	k := entryKey(m.id, change.Ref)
	if change.Settle {
		w := s.tombstoneWrite(now, k)
		w.condition = "t = :token AND x > :now AND " + notAgain
		w.values[":token"], w.values[":now"] = unsigned(change.Token), millis(now)
		return s.apply(ctx, w)
	}
	// The new row repeats the entry's expiry, so that has to be read, and again if Retain changes it.
	for range maxEdits {
		it, err := s.get(ctx, s.tables.lanes, k)
		if !it.holds(now) || it.state().Token != change.Token {
			return false, err
		}
		w, err := s.stateWrite(ctx, m, k, it, change.State, it.time(attrExpires))
		if err != nil {
			return false, err
		}
		if change.Token == 0 && change.State.Token == 0 {
			w.set[attrArmed] = armed(m.id)
		}
		w.condition = "t = :token AND a = :append AND x = :expires AND " + notAgain
		w.values = item{":token": unsigned(change.Token), ":append": it[attrAppend], ":expires": it[attrExpires]}
		applied, err := s.apply(ctx, w)
		if applied {
			m.announce(now, change.State.Priority, change.State.Due)
		}
		if applied || err != nil {
			return applied, err
		}
	}
	return false, busy()
}

// swapInLine makes the changes that some lists, which are all to one line, in one write of its head.
func (s *Store) swapInLine(ctx context.Context, now time.Time, m *memo, changes []store.Change, some []int, applied []bool) error {
	look := lineLook{key: changes[some[0]].Key, entries: len(some) + 1}
	for _, i := range some {
		look.also = append(look.also, position(changes[i].Offset, changes[i].ID))
	}
	return s.editLine(ctx, now, m, look, func(l *line) (changed bool) {
		for n, i := range some {
			applied[i] = l.swap(look.also[n], changes[i])
			changed = changed || applied[i]
		}
		return changed
	})
}
