package embedded

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Append implements store.Lanes. All the items are one atomic write.
func (s *Store) Append(ctx context.Context, now time.Time, items []store.Item) error {
	var owners []model.ID
	size, drains := 0, true
	for i := range items {
		item := &items[i]
		if err := checkItem(item); err != nil {
			return err
		}
		size, drains = size+len(item.Payload)+len(item.Targets)*entryOverhead, drains && item.Drains
		if item.Log != nil {
			owners = append(owners, item.Log.Log)
		}
		for _, target := range item.Targets {
			if len(owners) == 0 || owners[len(owners)-1] != target.Lane {
				owners = append(owners, target.Lane)
			}
		}
	}
	return do(ctx, s, func(e *engine) error {
		at := e.observe(now)
		if err := e.admission.admit(e, store.AccountOf(ctx), size, drains); err != nil {
			return err
		}
		return e.update(at, owners, func(t *tx) error {
			t.reports = true
			for i := range items {
				if err := t.appendItem(&items[i]); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func checkItem(item *store.Item) error {
	if item.Key != "" && !item.KeepOffset && item.Log == nil && len(item.Targets) > 1 {
		return model.Errorf(model.InvalidArgument, "an item with a key needs a log to go to more than one lane")
	}
	for i := range item.Targets {
		if err := checkPriority(item.Targets[i].State.Priority); err != nil {
			return err
		}
	}
	return nil
}

// placement is where an item has yet to be put.
type placement struct {
	log     *store.LogTarget
	targets []store.Target
	// numbered is set once the item's Offset is the one that it was first given.
	numbered bool
}

func (t *tx) appendItem(item *store.Item) error {
	to := placement{log: item.Log, targets: distinctLanes(item.Targets)}
	if !item.RepeatUntil.IsZero() {
		if err := t.skipHolders(item, &to); err != nil {
			return err
		}
	}
	holders := len(to.targets)
	if to.log != nil {
		holders++
	}
	if holders == 0 {
		return nil
	}
	if item.Key != "" && !item.KeepOffset && !to.numbered {
		if err := t.drawOffset(item); err != nil {
			return err
		}
	}
	at, body := position{offset: item.Offset, id: item.ID}, t.storePayload(item.Payload, holders)
	if to.log != nil {
		t.insertLogged(t.lane(to.log.Log), &logged{
			position: at, key: item.Key, expires: toExpiry(to.log.Expires), relay: to.log.Relay, payload: body,
		})
	}
	for i := range to.targets {
		target := &to.targets[i]
		e := entry{
			position: at, key: item.Key, payload: body,
			expires: toExpiry(target.Expires), repeatUntil: toMillis(item.RepeatUntil), firstDue: never,
		}
		e.setState(target.State, t.now)
		if err := t.insert(t.lane(target.Lane), &e); err != nil {
			return err
		}
	}
	return nil
}

// distinctLanes keeps the first target of each lane, which can hold an ID only once.
func distinctLanes(targets []store.Target) []store.Target {
	if len(targets) < 2 {
		return targets
	}
	byLane := func(a, b store.Target) int { return a.Lane.Compare(b.Lane) }
	sorted := slices.Clone(targets)
	slices.SortStableFunc(sorted, byLane)
	return slices.CompactFunc(sorted, func(a, b store.Target) bool { return a.Lane == b.Lane })
}

// skipHolders leaves out the log and the lanes that an earlier Append brought the item to.
func (t *tx) skipHolders(item *store.Item, to *placement) error {
	found := func(offset int64) {
		if !to.numbered {
			item.Offset, to.numbered = offset, true
		}
	}
	if to.log != nil {
		offset, held, err := t.logHolds(t.lane(to.log.Log), item.ID)
		if err != nil {
			return err
		}
		if held {
			found(offset)
			to.log = nil
		}
	}
	var missing []store.Target
	for _, target := range to.targets {
		offset, held, err := t.laneHolds(t.lane(target.Lane), item.ID)
		if err != nil {
			return err
		}
		if held {
			found(offset)
		} else {
			missing = append(missing, target)
		}
	}
	to.targets = missing
	return nil
}

// laneHolds reports whether a lane has the ID or has lately deleted it. It removes an expired
// entry, to make way for the new one.
func (t *tx) laneHolds(l *lane, id model.ID) (offset int64, held bool, err error) {
	e, err := l.entry(t.reader(), id)
	switch {
	case err != nil:
		return 0, false, err
	case e != nil && e.expires > t.now:
		return e.offset, true, nil
	case e != nil:
		return 0, false, t.removeExpired(l, e)
	}
	return t.lastRemoved(l, id)
}

// lastRemoved reports whether the ID was removed and must not come back yet, and its offset then.
func (t *tx) lastRemoved(l *lane, id model.ID) (offset int64, guarded bool, err error) {
	guard, err := readStamp(t.reader(), sectionGuard.idKey(l.id, id))
	return guard.offset, guard.expires > t.now, err
}

// drawOffset numbers an item from its key's counter, which is kept while anything it numbered is.
func (t *tx) drawOffset(item *store.Item) error {
	var owner model.ID
	var expires millis
	for _, target := range item.Targets {
		owner, expires = target.Lane, max(expires, toExpiry(target.Expires))
	}
	if item.Log != nil {
		owner, expires = item.Log.Log, max(expires, toExpiry(item.Log.Expires))
	}
	key := sectionCounter.nameKey(owner, item.Key)
	counter, err := readStamp(t.reader(), key)
	if err != nil {
		return err
	}
	item.Offset = counter.offset
	counter = stamp{expires: max(counter.expires, expires), offset: counter.offset + 1}
	t.setStamp(t.lane(owner), perishableCounters, key, counter)
	return nil
}
