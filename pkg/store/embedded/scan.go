package embedded

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// maxSkipped bounds the keys that one page passes over, such as those of expired entries.
const maxSkipped = 50_000

// span is the keys from low up to, but not including, high.
type span struct{ low, high []byte }

// pager fills one page from spans of an owner's keys, which it is given in order. A cursor is the
// key to go on from, without the owner.
type pager struct {
	budget  budget
	from    []byte
	skipped int
	next    string
}

// newPager checks a page's cursor with valid, which is given the section and the length of its key.
func newPager(owner model.ID, page store.Page, valid func(section, int) bool) (*pager, error) {
	if page.Limit < 1 {
		return nil, model.Errorf(model.InvalidArgument, "a page must hold at least one entry")
	}
	p := &pager{budget: budget{room: page.Limit, maxBytes: page.MaxBytes}}
	if page.Cursor == "" {
		return p, nil
	}
	tail, err := base64.RawURLEncoding.DecodeString(page.Cursor)
	if err != nil || len(tail) == 0 {
		return nil, model.ErrBadCursor
	}
	p.from = append(globalKey(spaceLane, owner), tail...)
	if !valid(section(tail[0]), len(p.from)) {
		return nil, model.ErrBadCursor
	}
	return p, nil
}

// walk visits what remains of a span, unless the page is full. A visitor returns skip's or the
// budget's answer, and the next page starts with the key for which that was false.
func (p *pager) walk(from pebble.Reader, keys span, visit visitor) error {
	if p.next != "" {
		return nil
	}
	if bytes.Compare(p.from, keys.low) > 0 {
		keys.low = p.from
	}
	stoppedAt, err := walk(from, keys.low, keys.high, visit)
	if stoppedAt != nil {
		p.next = base64.RawURLEncoding.EncodeToString(stoppedAt[prefixSize-1:])
	}
	return err
}

func (p *pager) skip() bool {
	p.skipped++
	return p.skipped <= maxSkipped
}

// Scan implements store.Lanes. Entries without a key come first, as Claim would take them. Those in
// lines follow by ID, because a line's place in the due index moves when its leader does.
func (s *Store) Scan(ctx context.Context, now time.Time, scan store.Scan) (entries []store.Entry, next string, err error) {
	p, err := newPager(scan.Lane, scan.Page, func(s section, size int) bool {
		return s == sectionDue && size == dueKeySize || s == sectionEntry && size == prefixSize+idSize
	})
	if err != nil {
		return nil, "", err
	}
	sc := scanning{pager: p, scan: scan}
	err = do(ctx, s, func(e *engine) error {
		if err := e.withLane(e.observe(now), scan.Lane, sc.plan); err != nil {
			return err
		}
		defer sc.snapshot.Close()
		return sc.run()
	})
	if err != nil {
		return nil, "", err
	}
	return sc.entries, p.next, nil
}

type scanning struct {
	*pager
	engine   *engine
	scan     store.Scan
	now      millis
	snapshot *pebble.Snapshot
	slots    []span
	keyed    span
	entries  []store.Entry
}

// plan notes where the live keys begin, so that the reading can be done without the lane's lock.
func (sc *scanning) plan(t *tx, l *lane) error {
	sc.engine, sc.now, sc.snapshot = t.engine, t.now, t.db.NewSnapshot()
	if sc.scan.Stems == nil && !sc.scan.DueOnly {
		sc.entries = slices.Grow(sc.entries, int(min(l.totals.entries(), int64(sc.scan.Limit))))
	}
	for _, w := range l.whole.windows {
		if first, ok := w.first(); ok && l.totals.entries() > l.totals.keyed {
			end := slot{priority: first.priority + 1}
			if sc.scan.DueOnly {
				end = slot{priority: first.priority, due: t.now + 1}
			}
			sc.slots = append(sc.slots, span{dueKey(l.id, first), dueKey(l.id, end)})
		}
	}
	if l.totals.keyed > 0 {
		sc.keyed = span{sectionEntry.idKey(l.id, l.floors[perishableEntries].id), sectionEntry.end(l.id)}
	}
	return nil
}

func (sc *scanning) run() error {
	if sc.scan.Stems != nil {
		return sc.addStems()
	}
	if err := sc.addSlots(); err != nil {
		return err
	}
	return sc.addByID(sc.keyed, func(e *entry) bool { return e.key != "" })
}

func (sc *scanning) addSlots() (err error) {
	if len(sc.slots) == 0 {
		return nil
	}
	// The due index is mostly in order of ID, so a seek from the last entry costs far less than a Get.
	lane := sc.scan.Lane
	entries, err := sc.snapshot.NewIter(&pebble.IterOptions{LowerBound: sectionEntry.prefix(lane, 0), UpperBound: sectionEntry.end(lane)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, entries.Close()) }()
	for _, slots := range sc.slots {
		err := sc.walk(sc.snapshot, slots, func(key, _ []byte) (bool, error) {
			e, err := seekEntry(entries, lane, trailingID(key))
			if err != nil || e == nil || e.key != "" {
				return sc.skip(), err
			}
			return sc.add(e)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func seekEntry(entries *pebble.Iterator, lane, id model.ID) (*entry, error) {
	key := sectionEntry.idKey(lane, id)
	if !entries.SeekPrefixGE(key) || !bytes.Equal(entries.Key(), key) {
		return nil, entries.Error()
	}
	value, err := entries.ValueAndErr()
	if err != nil {
		return nil, err
	}
	return decodeEntry(id, bytes.Clone(value))
}

func (sc *scanning) addStems() error {
	stems := make([]model.ID, len(sc.scan.Stems))
	for i, id := range sc.scan.Stems {
		stems[i] = id.Stem()
	}
	slices.SortFunc(stems, model.ID.Compare)
	for _, stem := range slices.Compact(stems) {
		last := lastID
		copy(last[:], stem[:model.StemBytes])
		keys := span{sectionEntry.idKey(sc.scan.Lane, stem), after(sectionEntry.idKey(sc.scan.Lane, last))}
		if err := sc.addByID(keys, func(e *entry) bool { return !e.parked }); err != nil {
			return err
		}
	}
	return nil
}

func (sc *scanning) addByID(keys span, wanted func(*entry) bool) error {
	return sc.walk(sc.snapshot, keys, func(key, value []byte) (bool, error) {
		e, err := decodeEntry(trailingID(key), bytes.Clone(value))
		if err != nil || !wanted(e) {
			return sc.skip(), err
		}
		return sc.add(e)
	})
}

func (sc *scanning) add(e *entry) (more bool, err error) {
	if e.expires <= sc.now || sc.scan.DueOnly && e.due > sc.now {
		return sc.skip(), nil
	}
	if !sc.budget.take(e.payload.size) {
		return false, nil
	}
	exported, err := sc.engine.export(sc.snapshot, e)
	sc.entries = append(sc.entries, exported)
	return true, err
}
