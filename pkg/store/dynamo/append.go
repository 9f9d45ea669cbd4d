package dynamo

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Append implements store.Lanes.
func (s *Store) Append(ctx context.Context, now time.Time, items []store.Item) error {
	payloads := make([]item, len(items))
	err := each(len(items), func(i int) (err error) {
		payloads[i], err = s.storePayload(ctx, now, &items[i])
		return err
	})
	if err != nil {
		return err
	}
	if err := s.drawOffsets(ctx, now, items); err != nil {
		return err
	}
	var all []placement
	for i := range items {
		for _, target := range items[i].Targets {
			all = append(all, placement{&items[i], target, payloads[i]})
		}
	}
	// Packs are announced first, so that whoever repeats an item from the log finds them.
	packs, alone := planPacks(all)
	if err := s.announcePacks(ctx, now, packs); err != nil {
		return err
	}
	if err := s.appendToLogs(ctx, now, items, payloads); err != nil {
		return err
	}
	if err := each(len(packs), func(i int) error { return s.insertPack(ctx, now, packs[i]) }); err != nil {
		return err
	}
	return s.appendAlone(ctx, now, alone)
}

// placement is one lane entry to write.
type placement struct {
	item    *store.Item
	target  store.Target
	payload item
}

func (p placement) key() key {
	return entryKey(p.target.Lane, store.Ref{ID: p.item.ID, Key: p.item.Key, Offset: p.item.Offset})
}

func (p placement) repeatable() bool { return !p.item.RepeatUntil.IsZero() }

// appendAlone gives each placement an item of its own, unless a pack has its ID.
func (s *Store) appendAlone(ctx context.Context, now time.Time, all []placement) error {
	packed, err := s.alsoPacked(ctx, now, all, func(i int) bool { return all[i].repeatable() })
	if err != nil {
		return err
	}
	versions := make([]string, len(all))
	// One line's entries are written one by one, so that no claim sees a later one without an earlier.
	groups := groupBy(len(all), func(i int) string { return all[i].key().partition })
	err = each(len(groups), func(g int) (err error) {
		for _, i := range groups[g] {
			if packed[i] {
				continue
			}
			if versions[i], err = s.insert(ctx, now, all[i]); err != nil {
				return err
			}
		}
		if first := all[groups[g][0]]; first.item.Key != "" {
			return s.joinLine(ctx, now, s.memos.of(first.target.Lane), pick(all, groups[g]))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.withdrawPacked(ctx, now, all, versions); err != nil {
		s.logger.WarnContext(ctx, "could not check for a racing repeat, so a message may come twice", "error", err)
	}
	for _, p := range all {
		if p.item.Key == "" {
			s.memos.of(p.target.Lane).announce(now, p.target.State.Priority, p.target.State.Due)
		}
	}
	return nil
}

// withdrawPacked deletes the entries, just written at the given versions, that a racing repeat has
// put into a pack. Nobody can know an ID to repeat it unless it is repeatable or in a log.
func (s *Store) withdrawPacked(ctx context.Context, now time.Time, all []placement, versions []string) error {
	packed, err := s.alsoPacked(ctx, now, all, func(i int) bool {
		return versions[i] != "" && (all[i].repeatable() || all[i].item.Log != nil)
	})
	if err != nil {
		return err
	}
	return each(len(all), func(i int) error {
		if !packed[i] {
			return nil
		}
		w := s.tombstoneWrite(now, all[i].key())
		w.atVersion(item{attrVersion: blob(versions[i])})
		_, err := s.apply(ctx, w)
		return err
	})
}

// alsoPacked reports, of the placements that are in doubt, which a pack holds or has lately deleted.
func (s *Store) alsoPacked(ctx context.Context, now time.Time, all []placement, inDoubt func(i int) bool) ([]bool, error) {
	var doubtful []int
	for i, p := range all {
		if p.mayPack() && inDoubt(i) {
			doubtful = append(doubtful, i)
		}
	}
	packed := make([]bool, len(all))
	lanes := groupBy(len(doubtful), func(n int) model.ID { return all[doubtful[n]].target.Lane })
	return packed, each(len(lanes), func(l int) error {
		some := pick(doubtful, lanes[l])
		copies, _, err := s.packedCopies(ctx, now, pick(all, some), key{})
		for _, i := range some {
			packed[i] = copies[all[i].item.ID]
		}
		return err
	})
}
