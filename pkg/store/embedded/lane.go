package embedded

import (
	"crypto/sha256"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// gate orders the writes to some keys, and knows whether they are all durable.
type gate struct {
	sync.Mutex
	unsynced atomic.Int32
}

// awaitDurable is called after a read, and returns once what was read would survive a power cut.
func (e *engine) awaitDurable(g *gate) error {
	if g.unsynced.Load() == 0 {
		return nil
	}
	return e.barrier()
}

// lane is what is remembered about a lane or a log. All of it can be read again from the disk.
type lane struct {
	engine *engine
	id     model.ID

	users    int        // guarded by engine.lanesMu, as is idleFor
	idleFor  int        // janitor rounds since it was last used
	counting sync.Mutex // lets one count at a time raise a floor

	gate // guards the rest
	// load numbers each reading of a lane from the disk. It is 0 while nothing is remembered.
	load   uint64
	totals totals
	saved  totals // as on the disk

	whole    view
	subsets  map[[sha256.Size]byte]*view
	watchers map[string][]*view // the subsets that hold each key
	stirred  []*view            // views whose waiters must be looked at after this change

	floors [perishableLog + 1]floor
	// undated is the floor of the entries that are not datedByIndex.
	undated   floor
	cleanings [perishables]cleaning
}

// floor is an ID that nothing in a section is below. Walks start there, past older tombstones.
type floor struct {
	id model.ID
	// added is the lowest ID added since a count last looked.
	added model.ID
}

func (f *floor) lower(id model.ID) {
	f.id, f.added = lowerID(f.id, id), lowerID(f.added, id)
}

func lowerID(a, b model.ID) model.ID {
	if a.Compare(b) < 0 {
		return a
	}
	return b
}

func (e *engine) findResting() error {
	e.resting = map[model.ID]bool{}
	_, err := walk(e.db, []byte{spaceTotals}, []byte{spaceTotals + 1}, func(key, _ []byte) (bool, error) {
		e.resting[trailingID(key)] = true
		return true, nil
	})
	return err
}

// blank reports, without a read, that a lane holds nothing. Most of those that a list counts do not.
func (e *engine) blank(id model.ID) bool {
	e.lanesMu.Lock()
	defer e.lanesMu.Unlock()
	return e.lanes[id] == nil && !e.resting[id]
}

// pin returns a lane that stays in memory until unpin.
func (e *engine) pin(id model.ID) *lane {
	e.lanesMu.Lock()
	defer e.lanesMu.Unlock()
	l := e.lanes[id]
	if l == nil {
		l = &lane{engine: e, id: id}
		e.lanes[id] = l
		delete(e.resting, id)
	}
	l.users++
	l.idleFor = 0
	return l
}

func (l *lane) unpin() {
	l.engine.lanesMu.Lock()
	defer l.engine.lanesMu.Unlock()
	l.users--
}

func (l *lane) ensureLoaded() error {
	if l.load != 0 {
		return nil
	}
	value, err := read(l.engine.db, globalKey(spaceTotals, l.id))
	if err != nil {
		return err
	}
	l.totals = noTotals
	if value != nil {
		if l.totals, err = decodeTotals(value); err != nil {
			return err
		}
	}
	for priority := uint8(1); priority <= priorities; priority++ {
		if l.totals.priorities&(1<<priority) != 0 {
			l.window(&l.whole, priority).complete = false
		}
	}
	l.saved, l.load = l.totals, l.engine.recent.loads.Add(1)
	return nil
}

// forget drops all that is remembered, and sends every waiter to look for itself.
func (l *lane) forget() {
	for _, subset := range l.subsets {
		subset.wakeAll()
		l.engine.watched.Add(-subset.cost())
	}
	l.whole.wakeAll()
	for _, w := range l.whole.windows {
		if w != nil {
			l.engine.windows.Add(-1)
		}
	}
	l.whole, l.subsets, l.watchers, l.stirred = view{}, nil, nil, nil
	clear(l.floors[:])
	l.undated = floor{}
	l.load = 0
}

// expects notes the expiry of something that is, or is about to be, in a section.
func (l *lane) expects(p perishable, expires millis) {
	l.totals.firstExpiry[p] = min(l.totals.firstExpiry[p], expires)
	l.cleanings[p].firstExpiry = min(l.cleanings[p].firstExpiry, expires)
}

// parks notes the expiry of a parked entry.
func (l *lane) parks(expires millis) {
	s := &l.cleanings[perishableEntries]
	l.totals.parkedUntil, s.parkedUntil = max(l.totals.parkedUntil, expires), max(s.parkedUntil, expires)
}

// idleRounds of the janitor pass before an unused lane or key set is forgotten.
const idleRounds = 5

// forgetIdle frees the memory of lanes and key sets that nobody has used for a while.
func (e *engine) forgetIdle() {
	e.lanesMu.Lock()
	lanes := make([]*lane, 0, len(e.lanes))
	for id, l := range e.lanes {
		if l.idleFor++; l.users == 0 && l.idleFor > idleRounds {
			delete(e.lanes, id)
			if l.load == 0 || l.saved != noTotals {
				e.resting[id] = true
			}
			l.forget()
		} else {
			lanes = append(lanes, l)
		}
	}
	e.lanesMu.Unlock()
	for _, l := range lanes {
		l.Lock()
		for _, subset := range l.subsets {
			if !subset.awaited() && time.Since(subset.used) > idleRounds*janitorPause {
				l.dropSubset(subset)
			}
		}
		l.Unlock()
	}
}
