package dynamo

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// memoLife is how long a lane or log that is not used stays in memory, at least.
const memoLife = time.Minute

// memo is what this process knows of one lane or log. Forgetting it is always safe.
type memo struct {
	id   model.ID
	used time.Time // guarded by memos.mu

	reshaping sync.Mutex
	grown     time.Time // guarded by reshaping
	reviewing sync.Mutex

	mu    sync.Mutex
	shape shape
	// trusted is how many shards writes may use until trustedUntil.
	trusted      int
	trustedUntil time.Time
	load         load
	pools        map[selectionKey]*pool
	bookmarks    map[selectionKey]*bookmark
	walls        map[wallKey]wall
	// tried holds the rows and seats that this process has claimed, or has found to be out of date. A
	// row's sort key never comes back, so they can be passed over until the index catches up.
	tried, triedBefore map[string]bool
	rotated            time.Time
	// asked holds how many entries this process's claims are seeking from each row.
	asked map[string]int
	packs map[key]knownPack
	// packed is when this process last wrote to a pack.
	packed time.Time
	// window is how many of the first candidates a claim chooses among. It is 0 without rivals.
	window float64
	// entriesPerRow is the mean of what the last survey's rows may hold.
	entriesPerRow int
	// written is when this process last made work in the lane; unseen, that no claim has begun since.
	written time.Time
	unseen  bool
	wake    chan struct{}
	// witnessed is when this process last wrote a witness.
	witnessed time.Time
}

type memos struct {
	mu     sync.Mutex
	byID   map[model.ID]*memo
	pruned time.Time
}

func (ms *memos) of(id model.ID) *memo {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	clock := time.Now()
	if clock.Sub(ms.pruned) > memoLife {
		maps.DeleteFunc(ms.byID, func(_ model.ID, m *memo) bool { return clock.Sub(m.used) > memoLife })
		ms.pruned = clock
	}
	m := ms.byID[id]
	if m == nil {
		if ms.byID == nil {
			ms.byID = map[model.ID]*memo{}
		}
		m = &memo{
			id: id, shape: firstShape,
			pools: map[selectionKey]*pool{}, bookmarks: map[selectionKey]*bookmark{}, walls: map[wallKey]wall{},
			asked: map[string]int{}, packs: map[key]knownPack{},
		}
		ms.byID[id] = m
	}
	m.used = clock
	return m
}

func (ms *memos) forget(id model.ID) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	delete(ms.byID, id)
}

// gate is a lock that a caller can give up waiting for.
type gate chan struct{}

func newGate() gate { return make(gate, 1) }

func (t gate) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t gate) end() { <-t }

// locks is a lock for each key that is in use.
type locks struct {
	mu    sync.Mutex
	byKey map[key]*sharedGate
}

type sharedGate struct {
	gate
	users int
}

func (ls *locks) with(ctx context.Context, k key, do func() error) error {
	ls.mu.Lock()
	lock := ls.byKey[k]
	if lock == nil {
		if ls.byKey == nil {
			ls.byKey = map[key]*sharedGate{}
		}
		lock = &sharedGate{gate: newGate()}
		ls.byKey[k] = lock
	}
	lock.users++
	ls.mu.Unlock()

	defer func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		if lock.users--; lock.users == 0 {
			delete(ls.byKey, k)
		}
	}()
	if err := lock.take(ctx); err != nil {
		return err
	}
	defer lock.end()
	return do()
}
