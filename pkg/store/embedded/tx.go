package embedded

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
)

// tx is one atomic change to some locked lanes. It changes their memory as it goes, and they forget
// everything if it fails.
type tx struct {
	*engine
	now   millis
	lanes []*lane // in order of ID

	batch *pebble.Batch
	err   error // the first that the batch returned
	*buffers

	lines    map[lineName]*line
	released []payload // shared payloads that lost a holder
	// reports is set if the caller will be told of something that was read, which must be durable.
	reports bool
}

// buffers are what a transaction passes on to a later one, to spare the allocations.
type buffers struct {
	key   [dueKeySize]byte
	value [2 * maxInline]byte
	// newSlots are not in the batch yet.
	newSlots []laneSlot
}

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

// update runs change with the lanes locked, commits it, and waits for the disk with them unlocked,
// so that concurrent changes share an fsync.
func (e *engine) update(now millis, ids []model.ID, change func(*tx) error) error {
	slices.SortFunc(ids, model.ID.Compare)
	ids = slices.Compact(ids)
	t := &tx{engine: e, now: now, lanes: make([]*lane, len(ids)), buffers: spareBuffers.Get().(*buffers)}
	for i, id := range ids {
		t.lanes[i] = e.pin(id)
	}
	defer t.close()
	if err := t.run(change); err != nil {
		return err
	}
	if t.batch != nil {
		err := t.batch.SyncWait()
		for _, l := range t.lanes {
			l.unsynced.Add(-1)
		}
		return err
	}
	if t.reports && slices.ContainsFunc(t.lanes, func(l *lane) bool { return l.unsynced.Load() > 0 }) {
		return e.barrier()
	}
	return nil
}

// withLane is update for one lane.
func (e *engine) withLane(now millis, id model.ID, change func(*tx, *lane) error) error {
	return e.update(now, []model.ID{id}, func(t *tx) error { return change(t, t.lanes[0]) })
}

func (t *tx) run(change func(*tx) error) error {
	for _, l := range t.lanes {
		l.Lock()
	}
	committed := false
	defer func() {
		for _, l := range t.lanes {
			if committed {
				l.signal(time.UnixMilli(t.now))
			} else {
				l.forget()
			}
			l.Unlock()
		}
	}()
	for _, l := range t.lanes {
		if err := l.ensureLoaded(); err != nil {
			return err
		}
	}
	if err := change(t); err != nil {
		return err
	}
	err := t.commit()
	committed = err == nil
	return err
}

func (t *tx) commit() error {
	if err := t.saveLines(); err != nil {
		return err
	}
	t.writeNewSlots()
	for _, l := range t.lanes {
		t.saveTotals(l)
	}
	if len(t.released) > 0 {
		t.holdersMu.Lock()
		defer t.holdersMu.Unlock()
		if err := t.countDownHolders(); err != nil {
			return err
		}
	}
	if t.batch == nil || t.err != nil {
		return t.err
	}
	for _, l := range t.lanes {
		l.unsynced.Add(1)
	}
	return t.db.ApplyNoSyncWait(t.batch, pebble.Sync)
}

func (t *tx) saveTotals(l *lane) {
	l.totals.tidy()
	switch l.totals {
	case l.saved:
	case noTotals:
		t.delete(globalKey(spaceTotals, l.id))
	default:
		t.set(globalKey(spaceTotals, l.id), l.totals.encode(t.scratch()))
	}
	l.saved = l.totals
}

func (t *tx) close() {
	if t.batch != nil {
		_ = t.batch.Close() // fails only if closed twice
	}
	for _, l := range t.lanes {
		l.unpin()
	}
	t.newSlots = t.newSlots[:0]
	spareBuffers.Put(t.buffers)
}

func (t *tx) lane(id model.ID) *lane {
	i, _ := slices.BinarySearchFunc(t.lanes, id, func(l *lane, id model.ID) int { return l.id.Compare(id) })
	return t.lanes[i]
}

// reader sees this transaction's writes. That needs an indexed batch, which costs more, so the
// plain path reads t.db wherever it cannot have written the key.
func (t *tx) reader() pebble.Reader {
	t.writeNewSlots()
	if t.batch == nil {
		return t.db
	}
	if !t.batch.Indexed() {
		plain := t.batch
		t.batch = t.db.NewIndexedBatch()
		t.check(errors.Join(t.batch.Apply(plain, nil), plain.Close()))
	}
	return t.batch
}

// scratch returns an empty buffer for a value that is about to be set.
func (t *tx) scratch() []byte { return t.value[:0] }

// entryKey returns a key that lasts until the next write.
func (t *tx) entryKey(l *lane, id model.ID) []byte {
	return append(sectionEntry.appendPrefix(t.key[:0], l.id), id[:]...)
}

func (t *tx) writer() *pebble.Batch {
	if t.batch == nil {
		t.batch = t.db.NewBatch()
	}
	return t.batch
}

func (t *tx) set(key, value []byte) { t.check(t.writer().Set(key, value, nil)) }

func (t *tx) delete(key []byte) { t.check(t.writer().Delete(key, nil)) }

func (t *tx) check(err error) {
	if t.err == nil {
		t.err = err
	}
}
