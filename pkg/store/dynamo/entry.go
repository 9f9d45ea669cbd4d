package dynamo

import (
	"context"
	"maps"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// holds reports whether the item is an entry that is neither deleted nor expired.
func (it item) holds(now time.Time) bool { return it.has(attrToken) && !it.expired(now) }

// entry returns the item's entry in the given state, with its payload.
func (s *Store) entry(ctx context.Context, it item, state store.State) (store.Entry, error) {
	payload, err := s.payloadOrNone(ctx, it)
	return store.Entry{Ref: it.key().ref(), State: state, Expires: it.time(attrExpires), Payload: payload}, err
}

// entries returns the members' entries, with their payloads.
func (s *Store) entries(ctx context.Context, members []*member) ([]store.Entry, error) {
	if err := s.unbundle(ctx, members); err != nil {
		return nil, err
	}
	entries := make([]store.Entry, len(members))
	return entries, each(len(members), func(i int) (err error) {
		entries[i], err = s.entry(ctx, members[i].stored, members[i].state)
		return err
	})
}

// stateWrite returns a write, with no condition yet, that gives an entry a state and the row to
// match. old is the entry's item, or nil for a new one.
func (s *Store) stateWrite(ctx context.Context, m *memo, k key, old item, state store.State, expires time.Time) (write, error) {
	w := write{table: s.tables.lanes, key: k, set: stateItem(state), nonce: newNonce()}
	w.set[attrArmed] = nil
	if !state.Due.Before(store.Never) {
		w.unlist()
		return w, nil
	}
	side := claimSide
	if k.inLine() {
		side = lineSide
	}
	r := row{
		priority: state.Priority, due: state.Due, id: k.ref().ID, received: !state.Received.IsZero(),
		expires: expires, firstDue: state.Due,
	}
	if before, listed := parseRow(old); listed {
		r.firstDue = model.Earlier(r.firstDue, before.firstDue)
	}
	err := s.list(ctx, &w, m, side, r)
	return w, err
}

// insert writes an entry unless the lane holds it or has a tombstone that still guards against it.
// It returns the version that it wrote, if any.
func (s *Store) insert(ctx context.Context, now time.Time, p placement) (version string, err error) {
	w, err := s.insertWrite(ctx, now, p, nil)
	if err != nil {
		return "", err
	}
	w.set[attrArmed] = armed(p.target.Lane)
	// A tombstone's expiry is its RepeatUntil. Whatever that is, it stops this write's own retry.
	w.condition = "attribute_not_exists(p) OR (x <= :now AND a <> :a)"
	w.values = item{":now": millis(now)}
	if applied, err := s.apply(ctx, w); !applied {
		return "", err
	}
	return w.nonce, nil
}

// insertWrite returns a write, with no condition yet, of a whole entry. old is as in stateWrite.
func (s *Store) insertWrite(ctx context.Context, now time.Time, p placement, old item) (write, error) {
	it, target := p.item, p.target
	m := s.memos.of(target.Lane)
	w, err := s.stateWrite(ctx, m, p.key(), old, target.State, target.Expires)
	maps.Copy(w.set, p.payload)
	maps.Copy(w.set, item{
		attrExpires: millis(target.Expires),
		attrTTL:     m.entryTTL(target.Expires),
		attrAppend:  blob(w.nonce),
		attrRepeat:  optional(it.RepeatUntil),
		attrLinger:  nil,
	})
	if it.RepeatUntil.After(now) {
		w.set[attrLinger] = number(it.RepeatUntil.Unix() - now.Unix())
	}
	return w, err
}

// tombstoneWrite returns a write, with no condition yet, that deletes an entry. It costs what
// deleting would.
func (s *Store) tombstoneWrite(now time.Time, k key) write {
	w := write{
		table:   s.tables.lanes,
		key:     k,
		set:     item{attrBytes: nil, attrBody: nil, attrSize: nil, attrArmed: nil},
		compute: []string{"x = if_not_exists(r, :zero)", "z = if_not_exists(l, :zero) + :keep"},
		values:  item{":zero": number(0), ":keep": removeAfter(now)},
		nonce:   newNonce(),
	}
	for name := range stateItem(store.State{}) {
		w.set[name] = nil
	}
	w.unlist()
	return w
}
