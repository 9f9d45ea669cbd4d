package dynamo

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// laneSpans covers every row of a lane.
func (s *Store) laneSpans(lane model.ID, stored shape, from string) (spans []*span) {
	for shard := range stored.shards {
		// The shape's own row sorts before any priority's.
		from := max(from, rowsFrom(model.HighestPriority))
		spans = append(spans, s.shardSpan(lane, claimSide, shard, from), s.shardSpan(lane, lineSide, shard, from))
	}
	return spans
}

// Scan implements store.Lanes. Entries that are due at store.Never are left out.
func (s *Store) Scan(ctx context.Context, now time.Time, scan store.Scan) ([]store.Entry, string, error) {
	from, err := decodeCursor(scan.Cursor, laneCursor, rowSize+1)
	if err != nil {
		return nil, "", err
	}
	stored, err := s.loadShape(ctx, s.memos.of(scan.Lane))
	if err != nil {
		return nil, "", err
	}
	members, next, err := s.pageOfLane(ctx, now, s.laneSpans(scan.Lane, stored, from), scan.Page, listing{dueOnly: scan.DueOnly})
	if err != nil {
		return nil, "", err
	}
	entries, err := s.entries(ctx, members)
	if err != nil {
		return nil, "", err
	}
	return entries, encodeCursor(laneCursor, next), nil
}

// listing says which entries a page shows.
type listing struct {
	dueOnly bool
	// moved shows an entry at a row that it no longer has, and so perhaps again on a later page.
	moved bool
}

func (s *Store) pageOfLane(ctx context.Context, now time.Time, spans []*span, page store.Page, show listing) (chosen []*member, next string, err error) {
	room := allowance{entries: page.Limit, maxBytes: page.MaxBytes}
	seen := map[key]bool{}
	next, err = s.page(ctx, spans, &room, func(rows []item) (used int, err error) {
		for used < len(rows) {
			batch := rows[used:min(len(rows), used+max(room.left(), 1))]
			members, err := s.membersAt(ctx, now, batch, show)
			if err != nil {
				return 0, err
			}
			for _, e := range members {
				if e != nil && !seen[e.stored.key()] {
					if !room.admit(e.stored.payloadSize()) {
						return used, nil
					}
					chosen, seen[e.stored.key()] = append(chosen, e), true
				}
				used++
			}
		}
		if show.dueOnly && used > 0 {
			skipUndue(now, spans, rows[used-1])
		}
		return used, nil
	})
	return chosen, next, err
}

// skipUndue moves on to the next priority if the last row read is not due.
func skipUndue(now time.Time, spans []*span, last item) {
	if r, ok := parseRow(last); ok && !reached(r.due, now) {
		for _, sp := range spans {
			sp.seek(rowsFrom(r.priority + 1))
		}
	}
}

// membersAt returns the entry that each row stands for, or nil if there is none to show.
func (s *Store) membersAt(ctx context.Context, now time.Time, rows []item, show listing) ([]*member, error) {
	var keys []key
	for _, it := range rows {
		r, ok := parseRow(it)
		if !ok || r.key.isHead() || reached(r.expires, now) || show.dueOnly && !reached(r.due, now) {
			continue
		}
		if keys = append(keys, r.key); r.key.inLine() {
			keys = append(keys, key{r.key.partition, only})
		}
	}
	found, err := s.getAll(ctx, s.tables.lanes, keys, latest)
	if err != nil {
		return nil, err
	}
	members := make([]*member, len(rows))
	for i, it := range rows {
		k := it.key()
		if !show.moved && found[k].string(attrRow) != it.string(attrRow) {
			continue
		}
		e := withMark(now, found[k], found[key{k.partition, only}].marks()[k.sort])
		if e != nil && !e.settled && (!show.dueOnly || reached(e.state.Due, now)) {
			members[i] = e
		}
	}
	return members, nil
}
