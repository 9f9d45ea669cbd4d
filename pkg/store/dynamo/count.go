package dynamo

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// MaxCount is where Count stops.
	MaxCount = 10_000
	// maxCountedPacks are read by a count. Any others are taken to be as they were appended.
	maxCountedPacks = 250
)

// census is one call of Count.
type census struct {
	now    time.Time
	counts model.Counts
	// countedUntil is the expiry up to which the lane's total has its expired entries.
	countedUntil time.Time

	entries  map[key]row
	expiries []time.Time
	// heads are those with overrides, and offered the lines whose heads are in the index.
	heads   []key
	offered map[string]bool
	packs   []row
	// size is the most entries that the rows seen so far can stand for.
	size int
}

// Count implements store.Lanes. It stops at MaxCount, and leaves out entries due at store.Never.
func (s *Store) Count(ctx context.Context, now time.Time, lane model.ID) (model.Counts, error) {
	m := s.memos.of(lane)
	shapeItem, err := s.readShape(ctx, m)
	if err != nil {
		return model.Counts{}, err
	}
	stored := shapeIn(shapeItem)
	c := census{now: now, countedUntil: shapeItem.time(attrCounted), entries: map[key]row{}, offered: map[string]bool{}}
	c.counts.Capped, err = s.tally(ctx, s.laneSpans(lane, stored), MaxCount, c.add)
	if err == nil && c.counts.Capped {
		err = s.sampleAges(ctx, now, s.laneSpans(lane, stored), &c.counts)
	}
	if err == nil {
		err = s.applyOverrides(ctx, c.heads, c.entries)
	}
	if err == nil {
		err = s.countPacks(ctx, m, &c)
	}
	if err != nil {
		return model.Counts{}, err
	}
	for _, r := range c.entries {
		c.count(r, 1)
	}
	if !c.counts.Capped {
		s.offerStrays(ctx, m, &c)
	}
	c.counts.Expired = s.totalExpired(ctx, now, lane, shapeItem, c.expiries)
	return c.counts, nil
}

// add takes a row of the index, unless the count is full.
func (c *census) add(it item) (room bool) {
	r, ok := parseRow(it)
	switch {
	case !ok || reached(r.expires, c.now) && reached(r.expires, c.countedUntil):
		return true
	case r.key.isHead():
		c.offered[r.key.partition] = true
		if r.received {
			c.heads = append(c.heads, r.key)
		}
		return true
	case !reached(r.expires, c.now):
		if c.size >= MaxCount {
			return false
		}
		c.size += r.key.size()
	}
	if r.key.isPack() {
		c.packs = append(c.packs, r)
	} else {
		c.entries[r.key] = r
	}
	return true
}

// count adds n entries that stand as a row says.
func (c *census) count(r row, n int) {
	switch {
	case reached(r.expires, c.now):
		c.expiries = append(c.expiries, slices.Repeat([]time.Time{r.expires}, n)...)
		return
	case reached(r.due, c.now):
		c.counts.Active += int64(n)
	case r.received:
		c.counts.Inactive += int64(n)
	default:
		c.counts.Delayed += int64(n)
	}
	noteAge(&c.counts, c.now, r)
}

// countPacks reads the packs that claims have most likely been at.
func (s *Store) countPacks(ctx context.Context, m *memo, c *census) error {
	slices.SortFunc(c.packs, func(a, b row) int {
		return cmp.Or(cmp.Compare(flagIf(b.received, 1), flagIf(a.received, 1)), compareRows(a, b))
	})
	var keys []key
	for i, r := range c.packs {
		if i < maxCountedPacks {
			keys = append(keys, r.key)
			continue
		}
		c.count(r, r.key.size())
		c.counts.Capped = true
	}
	packs, err := s.readPacks(ctx, m, keys, recent)
	for _, p := range packs {
		if p != nil {
			for _, n := range p.where((*seat).taken) {
				r := p.rowOf(n)
				c.entries[r.key] = r
			}
		}
	}
	return err
}

// applyOverrides corrects the rows of entries whose heads override them.
func (s *Store) applyOverrides(ctx context.Context, heads []key, rows map[key]row) error {
	found, err := s.getAll(ctx, s.tables.lanes, heads, latest)
	for k, head := range found {
		for at, override := range head.overrides() {
			entry := key{k.partition, at}
			switch r, listed := rows[entry]; {
			case !listed || r.version != override.base:
			case override.deleted:
				delete(rows, entry)
			default:
				r.due, r.received, r.firstDue = override.state.Due, override.held(), model.Earlier(r.firstDue, override.state.Due)
				rows[entry] = r
			}
		}
	}
	return err
}

// sampleAges looks for the oldest entry where a count that stopped may not have got to: in each
// priority, among the first rows that are due and the first that are not.
func (s *Store) sampleAges(ctx context.Context, now time.Time, spans []*span, counts *model.Counts) error {
	var mu sync.Mutex
	return each(len(spans), func(i int) error {
		for sp := spans[i]; ; {
			page, err := s.read(ctx, sp, cheapRows)
			var last row
			mu.Lock()
			for _, it := range page {
				if last, _ = parseRow(it); last.sort != "" && !last.key.isHead() && !reached(last.expires, now) {
					noteAge(counts, now, last)
				}
			}
			mu.Unlock()
			switch {
			case err != nil || sp.done || last.sort == "":
				return err
			case reached(last.due, now):
				sp.seek(rowsFrom(last.priority) + packTime(now.Add(time.Millisecond)))
			default:
				sp.seek(rowsFrom(last.priority + 1))
			}
		}
	})
}

func noteAge(counts *model.Counts, now time.Time, r row) {
	if r.received || reached(r.due, now) {
		noteOldest(counts, r.firstDue)
	}
}

func noteOldest(counts *model.Counts, t time.Time) {
	if counts.Oldest.IsZero() || t.Before(counts.Oldest) {
		counts.Oldest = t
	}
}
