package dynamo

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// swapper is one call of Swap.
type swapper struct {
	store   *Store
	memo    *memo
	now     time.Time
	changes []store.Change
	applied []bool
}

// Swap implements store.Lanes. A Ref does not say whether its entry is in a pack, so the likelier
// place is tried first.
func (s *Store) Swap(ctx context.Context, now time.Time, lane model.ID, changes []store.Change) ([]bool, error) {
	c := &swapper{store: s, memo: s.memos.of(lane), now: now, changes: changes, applied: make([]bool, len(changes))}
	if err := c.run(ctx); err != nil {
		return nil, err
	}
	return c.applied, nil
}

func (c *swapper) run(ctx context.Context) error {
	likely, err := c.likelyPacks(ctx)
	if err != nil {
		return err
	}
	if _, err := c.inPacks(ctx, likely); err != nil {
		return err
	}
	if err := c.alone(ctx, c.pending(func(store.Change) bool { return true })); err != nil {
		return err
	}
	others, err := c.store.findManifests(ctx, c.memo.id, c.idsOf(c.pending(withoutKey)), thorough)
	if err != nil {
		return err
	}
	left, err := c.inPacks(ctx, others)
	if err != nil {
		return err
	}
	return c.alone(ctx, left)
}

func withoutKey(change store.Change) bool { return change.Key == "" }

// pending returns the changes that match and are not applied yet.
func (c *swapper) pending(match func(store.Change) bool) (some []int) {
	for i, change := range c.changes {
		if !c.applied[i] && match(change) {
			some = append(some, i)
		}
	}
	return some
}

func (c *swapper) idsOf(some []int) (ids []model.ID) {
	for _, i := range some {
		ids = append(ids, c.changes[i].ID)
	}
	return ids
}

// likelyPacks spends no read on a few changes in a lane that has shown no packs.
func (c *swapper) likelyPacks(ctx context.Context) ([]*manifest, error) {
	recalled, lately := c.memo.recalledManifests()
	unknown := c.idsOf(c.pending(func(change store.Change) bool {
		return withoutKey(change) && !slices.ContainsFunc(recalled, func(f *manifest) bool { return f.seatOf(change.ID) >= 0 })
	}))
	var sought []model.ID
	for _, period := range groupBy(len(unknown), func(i int) string { return periodOf(unknown[i]) }) {
		if lately || len(period) >= minPack {
			sought = append(sought, pick(unknown, period)...)
		}
	}
	found, err := c.store.findManifests(ctx, c.memo.id, sought, quick)
	return append(recalled, found...), err
}

// inPacks tries each pending change in every pack that lists its ID. It returns the changes whose
// entries have left such a pack.
func (c *swapper) inPacks(ctx context.Context, manifests []*manifest) (left []int, err error) {
	// An ID is seldom in two packs. If it is, the second waits for the next round.
	for len(manifests) > 0 {
		var first, later []*manifest
		var listed [][]int
		taken := map[int]bool{}
		for _, f := range manifests {
			some := c.pending(func(change store.Change) bool { return withoutKey(change) && f.seatOf(change.ID) >= 0 })
			if slices.ContainsFunc(some, func(i int) bool { return taken[i] }) {
				later = append(later, f)
			} else if len(some) > 0 {
				first, listed = append(first, f), append(listed, some)
				for _, i := range some {
					taken[i] = true
				}
			}
		}
		gone := make([][]int, len(first))
		err := each(len(first), func(n int) (err error) {
			gone[n], err = c.inPack(ctx, first[n], listed[n])
			return err
		})
		if err != nil {
			return nil, err
		}
		left, manifests = append(left, slices.Concat(gone...)...), later
	}
	slices.Sort(left)
	return slices.DeleteFunc(slices.Compact(left), func(i int) bool { return c.applied[i] }), nil
}

// inPack makes those of the listed changes that it can, in one write. It returns the ones whose
// entries have left the pack.
func (c *swapper) inPack(ctx context.Context, f *manifest, listed []int) (left []int, err error) {
	s, p := c.store, f.with(c.memo.recalledPack(f.pack).item)
	seats := make([]int, len(listed))
	for n, i := range listed {
		seats[n] = f.seatOf(c.changes[i].ID)
	}
	if slices.ContainsFunc(listed, func(i int) bool { return !p.accepts(c.now, c.changes[i]) }) {
		if err := s.rereadPack(ctx, p); err != nil {
			return nil, err
		}
	}
	err = s.editPack(ctx, c.now, c.memo, p, func() error {
		for _, i := range listed {
			c.applied[i] = p.swap(c.now, c.changes[i])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	unpacking := slices.ContainsFunc(seats, func(n int) bool { return p.seats[n].kind == seatLeaving })
	// The claim that took the last seat moves the row. Racing it would only cost a write.
	if !p.justClaimed(c.now) {
		err = s.tidyPack(ctx, c.now, c.memo, p, seats)
	}
	if err != nil && unpacking {
		return nil, err
	}
	if err != nil {
		s.warnUntidy(ctx, c.memo, err)
	}
	for n, i := range listed {
		if !c.applied[i] && p.seats[seats[n]].kind == seatEmpty {
			left = append(left, i)
		}
	}
	return left, nil
}

// alone tries changes on the entries' own items.
func (c *swapper) alone(ctx context.Context, some []int) error {
	groups := groupBy(len(some), func(n int) string { return entryKey(c.memo.id, c.changes[some[n]].Ref).partition })
	return each(len(groups), func(g int) (err error) {
		same := pick(some, groups[g])
		if c.changes[same[0]].Key != "" {
			for part := range slices.Chunk(same, maxChanges) {
				if err := c.store.swapInLine(ctx, c.now, c.memo, c.changes, part, c.applied); err != nil {
					return err
				}
			}
			return nil
		}
		for _, i := range same {
			if c.applied[i], err = c.store.swapEntry(ctx, c.now, c.memo, c.changes[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Store) swapEntry(ctx context.Context, now time.Time, m *memo, change store.Change) (bool, error) {
	k := entryKey(m.id, change.Ref)
	if change.Delete {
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
