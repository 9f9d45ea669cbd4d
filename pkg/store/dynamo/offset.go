package dynamo

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// slack is added whenever the life of a counter or head is extended, so that few appends need to.
const slack = model.Day

func counterKey(owner model.ID, lineKey string) key {
	return key{kindCounter + raw(owner) + lineKey, only}
}

// offsetKey finds the offset that an item drew, for a repeat of it.
func offsetKey(owner, id model.ID, lineKey string) key {
	return key{kindOffset + raw(owner) + raw(id) + lineKey, only}
}

// counterOwner returns the log or lane whose counter numbers the item, or false if none does.
func counterOwner(it *store.Item) (model.ID, bool) {
	switch {
	case it.Key == "" || it.KeepOffset:
		return model.ID{}, false
	case it.Log != nil:
		return it.Log.Log, true
	case len(it.Targets) > 0:
		return it.Targets[0].Lane, true
	}
	return model.ID{}, false
}

func (s *Store) drawOffsets(ctx context.Context, now time.Time, items []store.Item) error {
	var drawing []*store.Item
	var owners []model.ID
	for i := range items {
		if owner, draws := counterOwner(&items[i]); draws {
			drawing, owners = append(drawing, &items[i]), append(owners, owner)
		}
	}
	groups := groupBy(len(drawing), func(i int) key { return counterKey(owners[i], drawing[i].Key) })
	return each(len(groups), func(g int) error {
		var sameKey []*store.Item
		for _, i := range groups[g] {
			sameKey = append(sameKey, drawing[i])
		}
		return s.numberItems(ctx, now, owners[groups[g][0]], sameKey)
	})
}

// numberItems sets the offsets of items that share a counter.
func (s *Store) numberItems(ctx context.Context, now time.Time, owner model.ID, items []*store.Item) error {
	copies := groupBy(len(items), func(i int) model.ID { return items[i].ID })
	stale, known := make([]item, len(copies)), make([]bool, len(copies))
	err := each(len(copies), func(c int) (err error) {
		stale[c], known[c], err = s.recallOffset(ctx, now, owner, items[copies[c][0]])
		return err
	})
	if err != nil {
		return err
	}
	var fresh []unnumbered
	var until time.Time
	for c := range copies {
		if it := items[copies[c][0]]; !known[c] {
			fresh, until = append(fresh, unnumbered{it, stale[c]}), model.Later(until, neededUntil(it))
		}
	}
	for len(fresh) > 0 {
		first, err := s.draw(ctx, counterKey(owner, items[0].Key), len(fresh), until)
		if err != nil {
			return err
		}
		if fresh, err = s.recordOffsets(ctx, owner, fresh, first); err != nil {
			return err
		}
	}
	for _, same := range copies {
		for _, i := range same {
			items[i].Offset = items[same[0]].Offset
		}
	}
	return nil
}

// unnumbered is an item that needs an offset, and the record that it replaces, if any.
type unnumbered struct {
	item  *store.Item
	stale item
}

// recordOffsets numbers items from first on. It returns those that must draw again, to stay behind
// one that a racing repeat has given a later number.
func (s *Store) recordOffsets(ctx context.Context, owner model.ID, fresh []unnumbered, first int64) (left []unnumbered, err error) {
	record := func(n int) error {
		fresh[n].item.Offset = first + int64(n)
		return s.recordOffset(ctx, owner, fresh[n].item, fresh[n].stale)
	}
	if !slices.ContainsFunc(fresh, func(u unnumbered) bool { return !u.item.RepeatUntil.IsZero() }) {
		return nil, each(len(fresh), record)
	}
	// One by one, since a repeat puts the items that have no record behind those that have.
	for n := range fresh {
		if err := record(n); err != nil {
			return nil, err
		}
		if fresh[n].item.Offset > first+int64(n) {
			return fresh[n+1:], nil
		}
	}
	return nil, nil
}

// neededUntil returns when nothing can ask about the item any more.
func neededUntil(it *store.Item) time.Time { return model.Later(lastExpiry(it), it.RepeatUntil) }

// recallOffset gives a repeat its first offset. If the item is new again, it returns the record to replace.
func (s *Store) recallOffset(ctx context.Context, now time.Time, owner model.ID, it *store.Item) (stale item, known bool, err error) {
	if it.RepeatUntil.IsZero() {
		return nil, false, nil
	}
	record, err := s.get(ctx, s.tables.data, offsetKey(owner, it.ID, it.Key))
	if record == nil || record.expired(now) {
		return record, false, err
	}
	it.Offset = record.int(attrNumber)
	if it.Log != nil {
		return nil, true, nil
	}
	entry, err := s.get(ctx, s.tables.lanes, placement{item: it, target: it.Targets[0]}.key())
	return record, !entry.expired(now), err
}

// recordOffset stores the item's offset, or takes that of a racing repeat which came first.
func (s *Store) recordOffset(ctx context.Context, owner model.ID, it *store.Item, stale item) error {
	w := write{table: s.tables.data, key: offsetKey(owner, it.ID, it.Key), nonce: newNonce(), set: item{
		attrNumber: number(it.Offset), attrExpires: millis(neededUntil(it)), attrTTL: removeAfter(neededUntil(it)),
	}}
	if !it.RepeatUntil.IsZero() {
		w.atVersion(stale)
	}
	if applied, err := s.apply(ctx, w); applied || err != nil {
		return err
	}
	winner, err := s.get(ctx, w.table, w.key)
	if winner != nil {
		it.Offset = winner.int(attrNumber)
	}
	return err
}

// draw takes count numbers from a counter that must last until the given time, and returns the first.
func (s *Store) draw(ctx context.Context, counter key, count int, until time.Time) (int64, error) {
	needed, ample := removeAfter(until), removeAfter(until.Add(slack))
	for try := range 2 * maxTries {
		w := write{
			table:     s.tables.data,
			key:       counter,
			compute:   []string{"n = if_not_exists(n, :zero) + :count", "z = if_not_exists(z, :ample)"},
			condition: "(attribute_not_exists(z) OR z >= :needed) AND " + notAgain,
			values:    item{":zero": number(0), ":count": number(int64(count)), ":needed": needed, ":ample": ample},
			nonce:     newNonce(),
		}
		// An update cannot take the greater of two values, so a life that is too short needs a second try.
		if try%2 == 1 {
			w.compute[1], w.condition = "z = :ample", "z < :needed"
		}
		after, applied, err := s.update(ctx, w, types.ReturnValueAllNew)
		if err != nil {
			return 0, err
		}
		// If the reply was lost and someone has drawn since, those numbers are unknown and stay unused.
		if applied && after.string(attrVersion) == w.nonce {
			return after.int(attrNumber) - int64(count), nil
		}
	}
	return 0, busy()
}

// KeepCounters implements store.Lanes.
func (s *Store) KeepCounters(ctx context.Context, _ time.Time, owner model.ID, keys []string, until time.Time) error {
	needs := lives{}
	for _, lineKey := range keys {
		needs.add(until, counterKey(owner, lineKey))
	}
	return s.prolong(ctx, needs, true)
}

// NextOffset implements store.Logs.
func (s *Store) NextOffset(ctx context.Context, _ time.Time, log model.ID, lineKey string) (int64, error) {
	counter, err := s.get(ctx, s.tables.data, counterKey(log, lineKey))
	return counter.int(attrNumber), err
}
