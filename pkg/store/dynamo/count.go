package dynamo

import (
	"context"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// MaxCount is where Count stops.
const MaxCount = 10_000

// Count implements store.Lanes. It stops at MaxCount, and leaves out entries due at store.Never.
func (s *Store) Count(ctx context.Context, now time.Time, lane model.ID) (model.Counts, error) {
	shapeItem, err := s.get(ctx, s.tables.lanes, shapeKey(lane))
	if err != nil {
		return model.Counts{}, err
	}
	stored := s.memos.of(lane).learn(shapeIn(shapeItem))
	var counts model.Counts
	var held []key
	var expiries []time.Time
	rows := map[key]row{}
	counts.Capped, err = s.tally(ctx, s.laneSpans(lane, stored, ""), MaxCount, func(it item) bool {
		switch r, ok := parseRow(it); {
		case !ok:
		case r.key.isHead():
			if r.received {
				held = append(held, r.key)
			}
		case reached(r.expires, now):
			expiries = append(expiries, r.expires)
		case len(rows) == MaxCount:
			return false
		default:
			rows[r.key] = r
		}
		return true
	})
	if err == nil {
		err = s.applyMarks(ctx, held, rows)
	}
	if err == nil && counts.Capped {
		err = s.sampleAges(ctx, now, s.laneSpans(lane, stored, ""), &counts)
	}
	if err != nil {
		return model.Counts{}, err
	}
	for _, r := range rows {
		switch {
		case reached(r.due, now):
			counts.Active++
		case r.received:
			counts.Inactive++
		default:
			counts.Delayed++
		}
		noteAge(&counts, now, r)
	}
	counts.Expired = s.totalExpired(ctx, now, lane, shapeItem, expiries)
	return counts, nil
}

// applyMarks corrects the rows of entries whose heads override them.
func (s *Store) applyMarks(ctx context.Context, heads []key, rows map[key]row) error {
	found, err := s.getAll(ctx, s.tables.lanes, heads, latest)
	for k, head := range found {
		for at, mark := range head.marks() {
			entry := key{k.partition, at}
			switch r, listed := rows[entry]; {
			case !listed || r.version != mark.base:
			case mark.settled:
				delete(rows, entry)
			default:
				r.due, r.received, r.firstDue = mark.state.Due, mark.held(), model.Earlier(r.firstDue, mark.state.Due)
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
