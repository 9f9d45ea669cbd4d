package dynamo

import (
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// A pack holds entries that one Append brought to a lane: one item, with one row in the index and
// a seat for each entry. A seat is an attribute, absent until its entry changes. A write is
// conditional only on the seats that it changes, so receivers of one pack seldom defeat each other.
//
// An entry keeps its seat only while its due time does not fall and it keeps its priority, its
// expiry and no note. A row worked out from any earlier reading of the pack is therefore never too
// late. Any other change is decided in the seat, and the entry is then unpacked to an item of its own.

const (
	// minPack entries cost less together than alone, even if they are received singly.
	minPack = 3
	// maxPack keeps most writes of a pack within one unit.
	maxPack = 50
)

// seatKind is the first byte of a seat.
type seatKind byte

const (
	seatHeld    seatKind = 'h'
	seatLeaving seatKind = 'l' // to be unpacked; no other change is made to it
	seatDeleted seatKind = 'd'
	seatEmpty   seatKind = 'e' // the entry is elsewhere, or has expired
)

// shortNonceSize is how much of a write's nonce a seat keeps.
const shortNonceSize = nonceSize / 2

type seat struct {
	kind seatKind
	// nonces are those of the last two writes, for a writer whose reply was lost.
	nonces  string
	state   store.State
	expires time.Time
	// changed says that the item does not have this yet.
	changed bool
}

func seatName(n int) string { return string([]byte{'A' + byte(n/10), '0' + byte(n%10)}) }

func (st *seat) encode(e *packedEntry) []byte {
	out := append([]byte{byte(st.kind)}, st.nonces...)
	switch st.kind {
	case seatHeld:
		return appendState(out, st.state, e.state.Due)
	case seatLeaving:
		out = appendTime(appendState(out, st.state, e.state.Due), st.expires, e.expires)
		return append(append(out, st.state.Priority), st.state.Note...)
	case seatDeleted:
		return out[:1+shortNonceSize]
	default:
		return out
	}
}

// parseSeat takes a seat that is absent or damaged for the entry as it was appended.
func parseSeat(stored []byte, e *packedEntry) seat {
	in := fields{rest: stored}
	st := seat{kind: seatKind(in.byte()), nonces: string(in.fixed(2 * shortNonceSize)), state: e.state, expires: e.expires}
	switch st.kind {
	case seatDeleted, seatEmpty:
		return st
	case seatHeld:
		st.state = in.state(e.state.Due)
		st.state.Priority = e.state.Priority
	case seatLeaving:
		st.state, st.expires = in.state(e.state.Due), in.time(e.expires)
		st.state.Priority = in.byte()
		st.state.Note = append([]byte(nil), in.rest...)
	default:
		in.damaged = true
	}
	if in.damaged {
		return seat{kind: seatHeld, nonces: st.nonces, state: e.state, expires: e.expires}
	}
	return st
}

func (st *seat) taken() bool { return st.kind == seatHeld || st.kind == seatLeaving }

// holds reports whether the seat has an entry that has not expired.
func (st *seat) holds(now time.Time) bool { return st.taken() && !reached(st.expires, now) }

// open reports whether the seat's entry can be changed there.
func (st *seat) open(now time.Time) bool { return st.kind == seatHeld && st.holds(now) }

func (st *seat) become(kind seatKind) { st.kind, st.changed = kind, true }

func (st *seat) restate(state store.State) {
	state = asStored(state)
	if state.Due.Before(st.state.Due) || state.Priority != st.state.Priority || !packable(state) {
		st.kind = seatLeaving
	}
	st.state, st.changed = state, true
}

func packable(state store.State) bool { return len(state.Note) == 0 && state.Due.Before(store.Never) }

// pack is one reading of a pack, and the changes that its reader has made since.
type pack struct {
	*manifest
	item  item
	seats []seat
}

// with returns the pack that an item shows. One that is absent or void holds nothing.
func (f *manifest) with(it item) *pack {
	p := &pack{manifest: f, item: it, seats: make([]seat, len(f.entries))}
	for n := range p.seats {
		p.seats[n] = parseSeat(it.bytes(seatName(n)), &f.entries[n])
		if !it.has(attrAppend) {
			p.seats[n].kind = seatEmpty
		}
	}
	return p
}

// where returns the numbers of the seats that match.
func (p *pack) where(match func(*seat) bool) (seats []int) {
	for n := range p.seats {
		if match(&p.seats[n]) {
			seats = append(seats, n)
		}
	}
	return seats
}

// claimable returns the seats that a claim could take, in the order that it prefers.
func (p *pack) claimable(now time.Time) []int {
	seats := p.where(func(st *seat) bool { return st.open(now) && reached(st.state.Due, now) })
	slices.SortStableFunc(seats, func(a, b int) int { return p.seats[a].state.Due.Compare(p.seats[b].state.Due) })
	return seats
}

// accepts reports whether a change, to an ID that the pack lists, can be made in its seat.
func (p *pack) accepts(now time.Time, change store.Change) bool {
	st := &p.seats[p.seatOf(change.ID)]
	return st.open(now) && st.state.Token == change.Token
}

func (p *pack) swap(now time.Time, change store.Change) bool {
	if !p.accepts(now, change) {
		return false
	}
	if st := &p.seats[p.seatOf(change.ID)]; change.Delete {
		st.become(seatDeleted)
	} else {
		st.restate(change.State)
	}
	return true
}

// guards reports whether the pack stands in the way of a repeat of a seat's entry.
func (p *pack) guards(now time.Time, n int) bool {
	return p.seats[n].holds(now) || p.seats[n].kind == seatDeleted && !reached(p.entries[n].repeatUntil, now)
}

// row returns the row that the seats call for, or false if they call for none.
func (p *pack) row() (r row, listed bool) {
	r = row{priority: p.priority(), due: store.Never, id: p.entries[0].id}
	for _, n := range p.where((*seat).taken) {
		st := &p.seats[n]
		due := st.state.Due
		if st.kind == seatLeaving {
			// The row stays, so that a claim finishes the unpacking if its writer does not.
			due = time.Time{}
		}
		r.due, r.expires, listed = model.Earlier(r.due, due), model.Later(r.expires, st.expires), true
		r.received = r.received || !st.state.Received.IsZero()
	}
	return r, listed
}

// rowMisleads reports whether the item's row is worth a write: it draws claims to nothing.
func (p *pack) rowMisleads(now time.Time) bool {
	stored, isListed := parseRow(p.item)
	wanted, needed := p.row()
	return isListed && (!needed || reached(stored.due, now) && !reached(wanted.due, now))
}

// member returns a seat's entry, with the item that it would have alone.
func (p *pack) member(n int) *member {
	e, st := &p.entries[n], &p.seats[n]
	stored := entryKey(p.lane(), store.Ref{ID: e.id}).item()
	stored[attrExpires], stored[attrSize] = millis(st.expires), number(int64(e.place.size))
	stored[attrRow] = blob(p.rowOf(n).encode())
	if !e.place.bundled {
		stored[attrBody] = blob(e.place.body)
	}
	return &member{stored: stored, expires: st.expires, state: st.state, pack: p, seat: n}
}

// rowOf returns the row that a seat's entry would have alone.
func (p *pack) rowOf(n int) row {
	e, st := &p.entries[n], &p.seats[n]
	return row{
		key: entryKey(p.lane(), store.Ref{ID: e.id}), priority: st.state.Priority, due: st.state.Due, id: e.id,
		received: !st.state.Received.IsZero(), expires: st.expires, version: st.nonces,
		firstDue: model.Earlier(e.state.Due, st.state.Due),
	}
}
