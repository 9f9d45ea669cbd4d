package embedded

import (
	"bytes"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
)

// recentEntries is the size of the cache. With the largest inline payloads it holds about 20 MB.
const recentEntries = 1 << 14

// recent caches the entries that were written last, since most are soon claimed or deleted. Each has
// one place, which it takes from whatever is there. A lane's lock orders the changes to its entries.
type recent struct {
	places [recentEntries]atomic.Pointer[cachedEntry]
	loads  atomic.Uint64
}

// cachedEntry never changes, nor do the bytes that it points to.
type cachedEntry struct {
	// load is that of the entry's lane when it was written.
	load uint64
	entry
}

// find returns an entry's place, and the entry if it is there.
func (l *lane) find(id model.ID) (*atomic.Pointer[cachedEntry], *cachedEntry) {
	// A lane's entries take neighbouring places, and the prime spreads the lanes apart.
	const prime = 10_133
	place := &l.engine.recent.places[(uint64(id.Counter())+l.load*prime)%recentEntries]
	if cached := place.Load(); cached != nil && cached.load == l.load && cached.id == id {
		return place, cached
	}
	return place, nil
}

// remember caches an entry that is being written.
func (l *lane) remember(e *entry) {
	cached := &cachedEntry{load: l.load, entry: *e}
	cached.note = bytes.Clone(e.note)
	place, _ := l.find(e.id)
	place.Store(cached)
}

// keep caches an entry that was read by a transaction which changes nothing.
func (l *lane) keep(e *entry) {
	if _, cached := l.find(e.id); cached == nil {
		l.remember(e)
	}
}

func (l *lane) evict(id model.ID) {
	if place, cached := l.find(id); cached != nil {
		place.CompareAndSwap(cached, nil)
	}
}

// entry is readEntry for a lane that is locked. It is short enough to be inlined, which keeps the
// entry on its caller's stack.
func (l *lane) entry(from pebble.Reader, id model.ID) (*entry, error) {
	return l.entryAt(new(entry), from, id)
}

func (l *lane) entryAt(room *entry, from pebble.Reader, id model.ID) (*entry, error) {
	_, cached := l.find(id)
	if cached == nil {
		return readEntry(from, l.id, id)
	}
	*room = cached.entry
	room.note = bytes.Clone(room.note)
	return room, nil
}
