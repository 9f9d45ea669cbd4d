package dynamo

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Nothing is written when an entry expires, but its row stays in the index until it is evicted or
// TTL removes it. Whoever comes across such rows adds them to a total in the lane's shape item.

const (
	// maxEvictions bounds the expired entries that one claim takes out of the index.
	maxEvictions = 200

	// A witness is an entry that TTL leaves for longer, so that a loss shows even if nobody looks
	// for days. A process makes one of the first entry that it writes to a lane in each witnessGap.
	witnessGap  = time.Hour
	witnessLife = 14 * model.Day
)

// entryTTL returns the TTL for an entry with the given expiry.
func (m *memo) entryTTL(expires time.Time) value {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.witnessed) < witnessGap {
		return removeAfter(expires)
	}
	m.witnessed = time.Now()
	return removeAfter(expires.Add(witnessLife))
}

// uncounted returns how many of the expiries a lane's total does not include yet.
func uncounted(shapeItem item, expiries []time.Time) (n int64) {
	for _, expires := range expiries {
		if expires.After(shapeItem.time(attrCounted)) {
			n++
		}
	}
	return n
}

// countExpired adds entries that were taken out of the index to a lane's total, unless it has them.
func (s *Store) countExpired(ctx context.Context, lane model.ID, expiries []time.Time) {
	if len(expiries) == 0 {
		return
	}
	shapeItem, err := s.get(ctx, s.tables.lanes, shapeKey(lane))
	s.warnUncounted(ctx, lane, err)
	s.addExpired(ctx, lane, uncounted(shapeItem, expiries))
}

// addExpired adds to a lane's total. It is an estimate, so a failure is only logged.
func (s *Store) addExpired(ctx context.Context, lane model.ID, n int64) {
	if n == 0 {
		return
	}
	_, err := s.apply(ctx, write{
		table: s.tables.lanes, key: shapeKey(lane), nonce: newNonce(), condition: notAgain,
		compute: []string{"n = if_not_exists(n, :zero) + :n"}, values: item{":zero": number(0), ":n": number(n)},
	})
	s.warnUncounted(ctx, lane, err)
}

// totalExpired returns a lane's total, given the expiries of its expired rows, and stores it if it has grown.
func (s *Store) totalExpired(ctx context.Context, now time.Time, lane model.ID, shapeItem item, expiries []time.Time) int64 {
	added := uncounted(shapeItem, expiries)
	total := shapeItem.int(attrNumber) + added
	if added > 0 {
		w := write{table: s.tables.lanes, key: shapeKey(lane), nonce: newNonce(), set: item{attrNumber: number(total), attrCounted: millis(now)}}
		w.atVersion(shapeItem)
		_, err := s.apply(ctx, w)
		s.warnUncounted(ctx, lane, err)
	}
	return total
}

func (s *Store) warnUncounted(ctx context.Context, lane model.ID, err error) {
	if err != nil {
		s.logger.WarnContext(ctx, "could not record that entries have expired", "lane", lane, "error", err)
	}
}

// evict takes expired entries out of the index. TTL would do it for nothing, but may take days,
// and until then every survey has to read past them.
func (c *claimer) evict(ctx context.Context, expired []row) error {
	evicted := make([]time.Time, min(len(expired), maxEvictions))
	err := each(len(evicted), func(i int) (err error) {
		r := expired[i]
		defer c.memo.noteTried(r)
		if r.key.isPack() {
			return c.evictPack(ctx, r)
		}
		applied, err := c.store.unlistRow(ctx, c.now, r)
		if applied {
			evicted[i] = r.expires
		}
		return err
	})
	c.store.countExpired(ctx, c.Lane, slices.DeleteFunc(evicted, time.Time.IsZero))
	return err
}

func (c *claimer) evictPack(ctx context.Context, r row) error {
	packs, err := c.store.readPacks(ctx, c.memo, []key{r.key}, latest)
	if err != nil {
		return err
	}
	return c.clearPack(ctx, r, packs[0])
}

// unlistRow takes an item that holds nothing any more out of the index, unless its row has changed.
func (s *Store) unlistRow(ctx context.Context, now time.Time, r row) (bool, error) {
	w := write{
		table: s.tables.lanes, key: r.key, set: item{attrArmed: nil, attrTTL: removeAfter(now)},
		condition: "d = :row", values: item{":row": blob(r.sort)},
	}
	w.unlist()
	return s.apply(ctx, w)
}
