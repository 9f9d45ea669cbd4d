package dynamo

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Retain implements store.Lanes. What an entry relies on is prolonged before the entry is.
func (s *Store) Retain(ctx context.Context, now time.Time, retain store.Retain) (string, error) {
	if retain.Log {
		return s.retainLog(ctx, now, retain)
	}
	m := s.memos.of(retain.ID)
	members, next, err := s.pageByAge(ctx, now, m, retain.Page)
	if err != nil {
		return "", err
	}
	entries, err := s.entries(ctx, members)
	if err != nil {
		return "", err
	}
	needs := lives{}
	for i, e := range members {
		e.expires, _ = retain.NewExpiry(entries[i])
		needs.addFor(retain.ID, entries[i].Ref, e.stored, e.expires)
	}
	if err := s.prolong(ctx, needs, false); err != nil {
		return "", err
	}
	var hidden atomic.Int64
	groups := groupBy(len(members), func(i int) string {
		if members[i].pack != nil {
			return members[i].pack.pack.partition
		}
		return members[i].stored.key().partition
	})
	err = each(len(groups), func(g int) error {
		same := pick(members, groups[g])
		if same[0].pack != nil {
			return s.retainPacked(ctx, now, m, same, &hidden)
		}
		return s.retainAlone(ctx, now, m, same, &hidden)
	})
	s.addExpired(ctx, m.id, hidden.Load())
	if err != nil {
		return "", err
	}
	return encodeCursor(ageCursor, next), nil
}

// retainAlone stores the expiries of an entry, or of the entries of one line.
func (s *Store) retainAlone(ctx context.Context, now time.Time, m *memo, members []*member, hidden *atomic.Int64) error {
	err := each(len(members), func(i int) error {
		changed, err := s.setExpiry(ctx, now, m, members[i].stored, members[i].expires)
		if changed && reached(members[i].expires, now) {
			hidden.Add(1)
		}
		return err
	})
	if err != nil || !members[0].stored.key().inLine() {
		return err
	}
	return s.retainHead(ctx, now, m, members)
}

// retainPacked stores the expiries of the entries of one pack, which unpacks those that change.
func (s *Store) retainPacked(ctx context.Context, now time.Time, m *memo, members []*member, hidden *atomic.Int64) error {
	p, emptied := members[0].pack, int64(0)
	var seats []int
	err := s.editPack(ctx, now, m, p, func() error {
		seats, emptied = nil, 0
		for _, e := range members {
			seats = append(seats, e.seat)
			switch st := &p.seats[e.seat]; {
			case !st.open(now) || st.expires.Equal(e.expires):
			case reached(e.expires, now):
				st.become(seatEmpty)
				emptied++
			default:
				st.expires = e.expires
				st.become(seatLeaving)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	hidden.Add(emptied)
	return s.tidyPack(ctx, now, m, p, seats)
}

// pageByAge reads a lane in order of due time, whatever the priority. A lease moves an entry ahead
// of such a walk, never behind it.
func (s *Store) pageByAge(ctx context.Context, now time.Time, m *memo, page store.Page) (members []*member, next string, err error) {
	from, err := decodeCursor(page.Cursor, ageCursor, rowSize)
	if err != nil {
		return nil, "", err
	}
	stored, err := s.loadShape(ctx, m)
	if err != nil {
		return nil, "", err
	}
	var spans []*span
	for priority := uint8(model.HighestPriority); priority <= stored.lastPriority; priority++ {
		for _, sp := range s.laneSpans(m.id, stored) {
			sp.prefix, sp.from = rowsFrom(priority), ""
			spans = append(spans, sp)
		}
	}
	return s.pageOfLane(ctx, now, m, spans, from, page, listing{moved: true})
}

// setExpiry changes the expiry of the entry that was read as it, unless that has ended since.
func (s *Store) setExpiry(ctx context.Context, now time.Time, m *memo, it item, expires time.Time) (changed bool, err error) {
	k, appended := it.key(), it.string(attrAppend)
	for try := range maxEdits {
		if !it.holds(now) || it.string(attrAppend) != appended || it.time(attrExpires).Equal(expires) {
			return try > 0 && it.time(attrExpires).Equal(expires), nil
		}
		w := write{table: s.tables.lanes, key: k, set: item{attrExpires: millis(expires), attrTTL: m.entryTTL(expires), attrArmed: nil}}
		r, listed := parseRow(it)
		r.expires = expires
		// A new version defeats a claim that would write the old expiry into the row. In a line it
		// would void the entry's override.
		if !k.inLine() {
			w.nonce = newNonce()
			r.version = w.nonce
		}
		if reached(expires, now) {
			w.set[attrTTL] = removeAfter(now)
			w.unlist()
		} else if listed {
			w.set[attrRow] = blob(r.encode())
		}
		w.atVersionAndExpiry(it)
		if applied, err := s.apply(ctx, w); applied || err != nil {
			return applied, err
		}
		if it, err = s.get(ctx, s.tables.lanes, k); err != nil {
			return false, err
		}
	}
	return false, busy()
}

// retainHead brings a head into step with its entries' expiries, also if an earlier call failed to.
func (s *Store) retainHead(ctx context.Context, now time.Time, m *memo, members []*member) error {
	look := lineLook{key: members[0].stored.key().ref().Key, entries: 1}
	head, err := s.get(ctx, s.tables.lanes, headKey(m.id, look.key))
	overrides, stale := head.overrides(), false
	for _, e := range members {
		at := e.stored.string(attrSort)
		look.also, look.until = append(look.also, at), model.Later(look.until, e.expires)
		stale = stale || !e.stored.time(attrExpires).Equal(e.expires) || overrides[at] != nil && !overrides[at].expires.Equal(e.expires)
	}
	if err != nil || !stale && reached(look.until, head.time(attrExpires)) {
		return err
	}
	return s.editLine(ctx, now, m, look, func(*line) bool { return true })
}

func (s *Store) retainLog(ctx context.Context, now time.Time, retain store.Retain) (string, error) {
	items, entries, next, err := s.readLog(ctx, now, store.LogRead{Log: retain.ID, To: store.Never, Page: retain.Page})
	if err != nil {
		return "", err
	}
	var changed []int
	needs := lives{}
	for i := range entries {
		e := &entries[i]
		if expires, differs := retain.NewExpiry(store.Entry{Ref: e.Ref, Expires: e.Expires, Payload: e.Payload}); differs {
			e.Expires, changed = expires, append(changed, i)
			needs.addFor(retain.ID, e.Ref, items[i], expires)
		}
	}
	if err := s.prolong(ctx, needs, false); err != nil {
		return "", err
	}
	err = each(len(changed), func(n int) error {
		e := entries[changed[n]]
		w := write{
			table: s.tables.data, key: logLineKey(retain.ID, e.Ref),
			// Without attrRelay, the stream's filter passes the change over.
			set:       item{attrExpires: millis(e.Expires), attrTTL: removeAfter(e.Expires), attrRelay: nil, attrRelayed: blob(e.Relay)},
			condition: "x > :now", values: item{":now": millis(now)},
		}
		if e.Key != "" {
			if _, err := s.apply(ctx, w); err != nil {
				return err
			}
		}
		w.table, w.key = s.tables.logs, items[changed[n]].key()
		_, err := s.apply(ctx, w)
		return err
	})
	if err != nil {
		return "", err
	}
	return next, nil
}

// lives says until when items of the data table are needed.
type lives map[key]time.Time

func (l lives) add(until time.Time, keys ...key) {
	for _, k := range keys {
		l[k] = model.Later(l[k], until)
	}
}

// addFor adds what an entry relies on, if it is to last longer than its item says.
func (l lives) addFor(owner model.ID, ref store.Ref, stored item, until time.Time) {
	if !until.After(stored.time(attrExpires)) {
		return
	}
	l.add(until, stored.chunks()...)
	if ref.Key != "" {
		l.add(until, counterKey(owner, ref.Key), offsetKey(owner, ref.ID, ref.Key))
	}
}

// prolong keeps items for as long as they are needed. Absent ones are made only if create is set.
func (s *Store) prolong(ctx context.Context, needs lives, create bool) error {
	keys := slices.Collect(maps.Keys(needs))
	// Reading first is cheaper than a write that fails.
	found, err := s.getAll(ctx, s.tables.data, keys, latest)
	if err != nil {
		return err
	}
	return each(len(keys), func(i int) error {
		it, until := found[keys[i]], needs[keys[i]]
		if it == nil && !create || it.int(attrTTL) >= ttlFor(until) {
			return nil
		}
		if strings.HasPrefix(keys[i].partition, kindCounter) {
			until = until.Add(slack)
		}
		w := write{table: s.tables.data, key: keys[i], set: item{attrTTL: removeAfter(until)}, condition: "z < :z"}
		if create {
			w.condition += " OR attribute_not_exists(z)"
		}
		if it.has(attrExpires) {
			w.set[attrExpires] = millis(until)
		}
		_, err := s.apply(ctx, w)
		return err
	})
}
