package embedded

import (
	"bytes"
	"slices"

	"github.com/google/btree"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// windowBudget is how many slots all windows share, though each may hold minWindow.
	windowBudget = 1 << 19
	minWindow    = 32
	maxWindow    = 4096
	refillSlots  = 256
	maxNewSlots  = 128
	// maxSpareNodes is how many nodes the windows keep for each other.
	maxSpareNodes = 1024
)

// slot is a key of the due index: an entry without a key, or a line and the ID of its leader.
type slot struct {
	due      millis
	id       model.ID
	key      string
	priority uint8
	class    class // of an entry; lines leave it zero
}

func (s slot) exists() bool { return s.priority != 0 }

// before orders the slots of one priority.
func (s slot) before(other slot) bool {
	if s.due != other.due {
		return s.due < other.due
	}
	return bytes.Compare(s.id[:], other.id[:]) < 0
}

func decodeSlot(key, value []byte) (slot, error) {
	k, v := decoder{rest: key}, decoder{rest: value}
	k.take(int64(prefixSize))
	s := slot{priority: k.byteIn(1, priorities), due: millis(k.uint64()), id: k.id()}
	s.class, s.key = class(v.byteIn(0, byte(classes-1))), string(v.bytes())
	v.require(k.err == nil)
	return s, v.err
}

// window holds every slot of one priority that is before its bound. Claims take from it, and the
// disk is read only from the bound on, so the tombstones of what they took are never walked.
type window struct {
	slots    *btree.BTreeG[slot]
	bound    slot
	complete bool // there is no bound: the window is the whole index
}

// first returns the earliest slot or, if the window must be refilled, one that is no later.
func (w *window) first() (s slot, ok bool) {
	if w == nil {
		return slot{}, false
	}
	if s, ok := w.slots.Min(); ok {
		return s, true
	}
	return w.bound, !w.complete
}

func (w *window) covers(s slot) bool { return w.complete || s.before(w.bound) }

func (l *lane) window(v *view, priority uint8) *window {
	w := &v.windows[priority-1]
	if *w == nil {
		*w = &window{slots: btree.NewWithFreeListG(16, slot.before, l.engine.spareNodes), bound: slot{priority: priority}, complete: true}
		if v == &l.whole {
			l.engine.windows.Add(1)
		}
	}
	return *w
}

func (e *engine) windowLimit() int {
	return int(min(max(windowBudget/max(e.windows.Load(), 1), minWindow), maxWindow))
}

// laneSlot is a slot with its lane.
type laneSlot struct {
	lane *lane
	slot
}

// writeNewSlots writes the slots that were added since it last ran. They are mostly neighbours, and
// Pebble inserts a run of neighbours without searching for each.
func (t *tx) writeNewSlots() {
	for i := range t.newSlots {
		s := &t.newSlots[i]
		t.set(appendDueKey(t.key[:0], s.lane.id, s.slot), appendText(append(t.scratch(), byte(s.class)), s.key))
	}
	t.newSlots = t.newSlots[:0]
}

func (t *tx) addSlot(l *lane, s slot) {
	if len(t.newSlots) == maxNewSlots {
		t.writeNewSlots()
	}
	t.newSlots = append(t.newSlots, laneSlot{l, s})
	l.totals.priorities |= 1 << s.priority
	if w := l.window(&l.whole, s.priority); w.covers(s) {
		w.slots.ReplaceOrInsert(s)
		for limit := t.windowLimit(); w.slots.Len() > limit; {
			w.bound, _ = w.slots.DeleteMax()
			w.complete = false
		}
	}
	l.stir(&l.whole)
	for _, subset := range l.watchersOf(s) {
		l.window(subset, s.priority).slots.ReplaceOrInsert(s)
		l.stir(subset)
	}
}

func (t *tx) removeSlot(l *lane, s slot) {
	if slices.ContainsFunc(t.newSlots, func(added laneSlot) bool { return added.id == s.id }) {
		t.writeNewSlots()
	}
	// A slot is set once before each delete, so both can vanish at the first flush.
	t.check(t.writer().SingleDelete(appendDueKey(t.key[:0], l.id, s), nil))
	if w := l.window(&l.whole, s.priority); w.covers(s) {
		if w.slots.Delete(s); w.slots.Len() == 0 {
			w.slots.Clear(true) // most lanes are empty most of the time, and need no node
		}
	}
	for _, subset := range l.watchersOf(s) {
		l.window(subset, s.priority).slots.Delete(s)
	}
}

// firstSlot returns the earliest slot of a window, if that is due by the given time.
func (t *tx) firstSlot(l *lane, w *window, by millis) (s slot, ok bool, err error) {
	if s, ok = w.first(); ok && s.due <= by && w.slots.Len() == 0 {
		err = t.refill(l, w)
		s, ok = w.first()
	}
	return s, ok && s.due <= by && err == nil, err
}

func (t *tx) refill(l *lane, w *window) error {
	want := min(refillSlots, t.windowLimit())
	low, high := dueKey(l.id, w.bound), dueKey(l.id, slot{priority: w.bound.priority + 1})
	stoppedAt, err := walk(t.reader(), low, high, func(key, value []byte) (bool, error) {
		s, err := decodeSlot(key, value)
		if err != nil || w.slots.Len() == want {
			w.bound = s
			return false, err
		}
		w.slots.ReplaceOrInsert(s)
		return true, nil
	})
	w.complete = stoppedAt == nil
	return err
}
