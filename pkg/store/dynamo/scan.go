package dynamo

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// laneSpans covers every row of a lane.
func (s *Store) laneSpans(lane model.ID, stored shape) (spans []*span) {
	for shard := range stored.shards {
		// The shape's own row sorts before any priority's.
		from := rowsFrom(model.HighestPriority)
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
	m := s.memos.of(scan.Lane)
	stored, err := s.loadShape(ctx, m)
	if err != nil {
		return nil, "", err
	}
	members, next, err := s.pageOfLane(ctx, now, m, s.laneSpans(scan.Lane, stored), from, scan.Page, listing{dueOnly: scan.DueOnly})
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

// A cursor's last byte is seatCursor plus a seat's number if the page ended inside a pack.
const seatCursor = 0x80

// pageOfLane reads spans of a lane's rows from a cursor on.
func (s *Store) pageOfLane(ctx context.Context, now time.Time, m *memo, spans []*span, from string, page store.Page, show listing) (chosen []*member, next string, err error) {
	firstSeat := 0
	if last := len(from) - 1; last >= 0 && from[last] >= seatCursor && from[last:] != pastAll {
		from, firstSeat = from[:last], int(from[last]-seatCursor)
	}
	for _, sp := range spans {
		sp.seek(max(sp.from, from))
	}
	room := budget{entries: page.Limit, maxBytes: page.MaxBytes}
	seen, inside := map[key]bool{}, ""
	// take reports whether there was room for all of a row's members.
	take := func(place string, members []*member) bool {
		for n, e := range members {
			if seen[e.stored.key()] || place == from && e.seat < firstSeat {
				continue
			}
			if !room.admit(e.stored.payloadSize()) {
				if n > 0 {
					inside = place + string([]byte{seatCursor + byte(e.seat)})
				}
				return false
			}
			chosen, seen[e.stored.key()] = append(chosen, e), true
		}
		return true
	}
	next, err = s.page(ctx, spans, &room, func(rows []item) (used int, err error) {
		for used < len(rows) {
			members, err := s.membersAt(ctx, now, m, rowsFor(rows[used:], room.left()), show)
			if err != nil {
				return 0, err
			}
			for _, ofRow := range members {
				if !take(spans[0].placeOf(rows[used]), ofRow) {
					return used, nil
				}
				used++
			}
		}
		if show.dueOnly && used > 0 {
			skipUndue(now, spans, rows[used-1])
		}
		return used, nil
	})
	return chosen, cmp.Or(inside, next), err
}

// rowsFor returns as many of the first rows as could hold so many entries, and at least one.
func rowsFor(rows []item, entries int) []item {
	for i, it := range rows {
		if entries -= it.key().size(); entries <= 0 {
			return rows[:i+1]
		}
	}
	return rows
}

// skipUndue moves on to the next priority if the last row read is not due.
func skipUndue(now time.Time, spans []*span, last item) {
	if r, ok := parseRow(last); ok && !reached(r.due, now) {
		for _, sp := range spans {
			sp.seek(rowsFrom(r.priority + 1))
		}
	}
}

// membersAt returns the entries to show for each row.
func (s *Store) membersAt(ctx context.Context, now time.Time, m *memo, rows []item, show listing) ([][]*member, error) {
	var keys, packKeys []key
	var packRows []int
	for i, it := range rows {
		switch r, ok := parseRow(it); {
		case !ok || r.key.isHead() || show.dueOnly && !reached(r.due, now):
		case reached(r.expires, now):
		case r.key.isPack():
			packKeys, packRows = append(packKeys, r.key), append(packRows, i)
		case r.key.inLine():
			keys = append(keys, r.key, key{r.key.partition, only})
		default:
			keys = append(keys, r.key)
		}
	}
	found, err := s.getAll(ctx, s.tables.lanes, keys, latest)
	if err != nil {
		return nil, err
	}
	packs, err := s.readPacks(ctx, m, packKeys, latest)
	if err != nil {
		return nil, err
	}
	members := make([][]*member, len(rows))
	for i, it := range rows {
		k := it.key()
		e := withOverride(now, found[k], found[key{k.partition, only}].overrides()[k.sort])
		if e != nil && !e.deleted && (show.moved || found[k].string(attrRow) == it.string(attrRow)) {
			members[i] = []*member{e}
		}
	}
	for n, p := range packs {
		if p != nil {
			for _, seat := range p.where(func(st *seat) bool { return st.holds(now) }) {
				members[packRows[n]] = append(members[packRows[n]], p.member(seat))
			}
		}
	}
	for i := range members {
		members[i] = slices.DeleteFunc(members[i], func(e *member) bool { return show.dueOnly && !reached(e.state.Due, now) })
	}
	return members, nil
}
