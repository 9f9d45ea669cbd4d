package embedded

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const priorities = 16

// entry is a lane's entry as it is stored.
type entry struct {
	position
	key         string
	expires     millis
	repeatUntil millis
	// firstDue is the earliest due time that the entry has had.
	firstDue millis

	due      millis
	received millis
	attempts int
	token    uint64
	priority uint8
	note     []byte

	class class
	// parked entries have expired by a clock that is not trusted yet. They are in no index, and the
	// janitor deletes them or puts them back.
	parked  bool
	payload payload
}

func (e *entry) encode(out []byte) []byte {
	out = appendNumbers(out, e.expires, e.repeatUntil, e.due, e.received, int64(e.attempts), e.offset)
	out = binary.BigEndian.AppendUint64(out, e.token)
	out = appendFlag(append(out, e.priority, byte(e.class)), e.parked)
	out = e.payload.encode(appendText(appendText(out, e.key), e.note))
	return appendNumbers(out, e.firstDue-e.usualFirstDue())
}

// usualFirstDue is what firstDue is stored relative to, and so stands in for it in older values.
func (e *entry) usualFirstDue() millis {
	if e.received == 0 {
		return e.due
	}
	return min(e.due, toMillis(e.id.Time()))
}

// decodeEntry returns an entry whose note and payload point into value.
func decodeEntry(id model.ID, value []byte) (*entry, error) {
	d := decoder{rest: value}
	e := &entry{expires: d.number(), repeatUntil: d.number(), due: d.number(), received: d.number()}
	e.attempts, e.offset, e.id, e.token = int(d.number()), d.number(), id, d.uint64()
	e.priority, e.class, e.parked = d.byteIn(1, priorities), class(d.byteIn(0, byte(classes-1))), d.flag()
	e.key, e.note, e.payload = string(d.bytes()), d.bytes(), d.payload()
	e.firstDue = e.usualFirstDue() + d.addedNumber()
	return e, d.err
}

// readEntry returns an entry, expired or not, or nil.
func readEntry(from pebble.Reader, lane, id model.ID) (*entry, error) {
	value, err := read(from, sectionEntry.idKey(lane, id))
	if value == nil {
		return nil, err
	}
	return decodeEntry(id, value)
}

// member returns an entry that a line says is there.
func (l *lane) member(from pebble.Reader, id model.ID) (*entry, error) {
	e, err := l.entry(from, id)
	if e == nil && err == nil {
		err = fmt.Errorf("%w: entry %s of lane %s is missing", ErrDamaged, id, l.id)
	}
	return e, err
}

func checkPriority(priority uint8) error {
	if priority < 1 || priority > priorities {
		return model.Errorf(model.InvalidArgument, "priority %d is not from 1 to %d", priority, priorities)
	}
	return nil
}

func (e *entry) state() store.State {
	return store.State{
		Due: time.UnixMilli(e.due), Priority: e.priority, Token: e.token,
		Attempts: e.attempts, Received: optionalTime(e.received), Note: e.note,
	}
}

func (e *entry) setState(s store.State, now millis) {
	e.due, e.priority, e.token = toMillis(s.Due), s.Priority, s.Token
	e.attempts, e.received, e.note = s.Attempts, toMillis(s.Received), s.Note
	e.class, e.firstDue = e.classAt(now), min(e.firstDue, e.due)
}

func (e *entry) classAt(now millis) class {
	switch {
	case e.due <= now:
		return classActive
	case e.received != 0:
		return classInactive
	}
	return classDelayed
}

// is reports whether ref, which has the entry's ID, also names its place.
func (e *entry) is(ref store.Ref) bool {
	return e.key == ref.Key && (e.key == "" || e.offset == ref.Offset)
}

func (e *engine) export(from pebble.Reader, stored *entry) (store.Entry, error) {
	data, err := e.loadPayload(from, &stored.payload)
	return store.Entry{
		Ref:   store.Ref{ID: stored.id, Key: stored.key, Offset: stored.offset},
		State: stored.state(), Expires: time.UnixMilli(stored.expires), Payload: data,
	}, err
}

func (e *entry) slot() slot {
	return slot{priority: e.priority, due: e.due, id: e.id, class: e.class}
}

func (t *tx) write(l *lane, e *entry) {
	if !e.datedByIndex() {
		l.undated.lower(e.id)
		l.totals.backdated = max(l.totals.backdated, toMillis(e.id.Time())-e.firstDue)
	}
	l.remember(e)
	t.set(t.entryKey(l, e.id), e.encode(t.scratch()))
}

// link puts an entry where claims find it: in the due index, or in its line.
func (t *tx) link(l *lane, e *entry) error {
	if e.key != "" {
		return t.joinLine(l, e)
	}
	t.addSlot(l, e.slot())
	return nil
}

func (t *tx) unlink(l *lane, e *entry) error {
	switch {
	case e.parked:
	case e.key != "":
		return t.leaveLine(l, e)
	default:
		t.removeSlot(l, e.slot())
	}
	return nil
}

func (l *lane) tally(e *entry, delta int64) {
	l.totals.byClass[e.class] += delta
	if e.key != "" {
		l.totals.keyed += delta
	}
	if !e.datedByIndex() && l.totals.undated != uncounted {
		l.totals.undated += delta
	}
}

func (t *tx) insert(l *lane, e *entry) error {
	if l.totals.entries() == 0 {
		l.floors[perishableEntries].id, l.undated.id = lastID, lastID
	}
	l.floors[perishableEntries].lower(e.id)
	l.expects(perishableEntries, e.expires)
	l.tally(e, 1)
	t.write(l, e)
	return t.link(l, e)
}

func (t *tx) remove(l *lane, e *entry) error {
	l.tally(e, -1)
	l.evict(e.id)
	t.delete(t.entryKey(l, e.id))
	t.releasePayload(e.payload)
	return t.unlink(l, e)
}

// removeExpired is remove for an entry that nobody deleted in time.
func (t *tx) removeExpired(l *lane, e *entry) error {
	l.totals.expired++
	return t.remove(l, e)
}

// restate gives an entry a new state, and brings it back if it was parked.
func (t *tx) restate(l *lane, e *entry, s store.State) error {
	old := *e
	e.setState(s, t.now)
	e.parked = false
	l.tally(&old, -1)
	l.tally(e, 1)
	t.write(l, e)
	if e.key != "" && !old.parked {
		return t.updateLine(l, e)
	}
	if err := t.unlink(l, &old); err != nil {
		return err
	}
	return t.link(l, e)
}

// retire takes an expired entry out of the way of claims.
func (t *tx) retire(l *lane, e *entry) error {
	if e.expires <= t.clock.horizon(t.now) {
		return t.removeExpired(l, e)
	}
	err := t.unlink(l, e)
	e.parked = true
	l.parks(e.expires)
	t.write(l, e)
	return err
}
