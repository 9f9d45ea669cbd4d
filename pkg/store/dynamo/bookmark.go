package dynamo

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// A row may reach the index later than overlap allows for. So every recheckGap a survey goes
	// back by that much more, and in each rereadPeriod every head is read, a section at a time.
	recheckGap   = 5 * time.Minute
	rereadGap    = 96 * time.Second
	rereadPeriod = sectionCount * rereadGap

	// minSharedKeys heads cost more to read than a bookmark does to store.
	minSharedKeys = 32
	// bookmarkLife only bounds the space that stored bookmarks take. An old one is still true.
	bookmarkLife = 14 * model.Day
)

// bookmark is what is known of a KeySet's lines that were due before since. In a crowded lane it is
// stored too, so that a new process need not start from nothing. It is guarded by the memo's mu.
type bookmark struct {
	set *sectionedSet

	since, rechecked time.Time
	// Rechecks stop at floor: what was due before it has been read from the heads, which do not lag.
	floor time.Time
	// reread is the time of the last section that was listed to be read again.
	reread time.Time
	// rows have not been claimed yet. The sections in unread may have such rows too.
	rows   map[string]row
	unread []int

	// shared says that it is worth storing; stored is since as it last was.
	shared bool
	stored time.Time
	// headsRead counts those since it was last stored.
	headsRead int
	used      time.Time
}

// newBookmark returns one that knows of no line.
func newBookmark(by surveyor) *bookmark {
	return &bookmark{
		set: newSectionedSet(by.Keys.Keys()), rows: map[string]row{},
		since: by.indexedUntil(), rechecked: by.now, reread: by.now,
	}
}

// bookmarkKey is the same for most sets that differ in a few keys.
func bookmarkKey(from store.Selection, set *sectionedSet) key {
	return key{kindBookmark + raw(from.Lane) + rowsFrom(from.Priority) + set.family, only}
}

func (b *bookmark) times() []*time.Time {
	return []*time.Time{&b.since, &b.rechecked, &b.floor, &b.reread}
}

func (b *bookmark) encode() (encoded []byte) {
	for _, t := range b.times() {
		encoded = append(encoded, packTime(*t)...)
	}
	unknown := slices.Clone(b.unread)
	for _, r := range b.rows {
		n, _ := hashKey(r.key.ref().Key)
		unknown = append(unknown, n)
	}
	slices.Sort(unknown)
	return append(encoded, b.set.encode(slices.Compact(unknown))...)
}

// loadBookmark starts from what was stored for the set, or for one like it.
func (s *Store) loadBookmark(ctx context.Context, by surveyor) error {
	b := newBookmark(by)
	k, timesSize := bookmarkKey(by.Selection, b.set), len(b.times())*timeSize
	found, err := s.getAll(ctx, s.tables.data, []key{k}, recent)
	stored := found[k].bytes(attrBytes)
	if err != nil || len(stored) != timesSize+sectionCount*sectionDigestSize {
		return err
	}
	for i, t := range b.times() {
		*t = idAt(string(stored), i*timeSize).Time()
	}
	b.unread, b.shared, b.stored = b.set.changedFrom(stored[timesSize:]), true, b.since
	by.memo.setBookmark(by.Selection, b)
	return nil
}

// storeBookmark stores a shared bookmark, if that saves other processes more than it costs.
func (s *Store) storeBookmark(ctx context.Context, by surveyor) {
	var k key
	var encoded []byte
	by.memo.withBookmark(by.Selection, func(b *bookmark) {
		if b.shared && (b.since.Sub(b.stored) >= overlap || b.headsRead >= minSharedKeys) {
			k, encoded = bookmarkKey(by.Selection, b.set), b.encode()
			b.stored, b.headsRead = b.since, 0
		}
	})
	if encoded == nil {
		return
	}
	if _, err := s.apply(ctx, s.chunkWrite(k, encoded, by.now.Add(bookmarkLife))); err != nil {
		s.logger.WarnContext(ctx, "could not store a bookmark", "lane", by.Lane, "error", err)
	}
}

func (m *memo) setBookmark(from store.Selection, b *bookmark) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b.used = time.Now()
	m.bookmarks[keyOf(from)] = b
}

// withBookmark calls use under the lock, if there is a bookmark.
func (m *memo) withBookmark(from store.Selection, use func(*bookmark)) (exists bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := m.bookmarks[keyOf(from)]
	if b != nil {
		b.used = time.Now()
		use(b)
	}
	return b != nil
}

func (m *memo) hasBookmark(from store.Selection) bool {
	return m.withBookmark(from, func(*bookmark) {})
}

// startOfSurvey returns the due time from which the index must be read, or zero for all of it.
func (m *memo) startOfSurvey(by surveyor) (start time.Time) {
	m.withBookmark(by.Selection, func(b *bookmark) {
		start = b.since
		if by.now.Sub(b.rechecked) > recheckGap {
			start = b.startOfRecheck()
		}
	})
	return start
}

func (b *bookmark) startOfRecheck() time.Time {
	return model.Earlier(b.since, model.Later(b.rechecked.Add(-recheckGap), b.floor))
}

// moveBookmark follows a survey that saw all of the set's due rows from by.since on.
func (m *memo) moveBookmark(by surveyor, found *survey) {
	if by.since.IsZero() {
		m.setBookmark(by.Selection, newBookmark(by))
	}
	m.withBookmark(by.Selection, func(b *bookmark) {
		if by.since.After(b.since) {
			return // an older bookmark was loaded meanwhile
		}
		if by.now.Sub(b.rechecked) > recheckGap && !by.since.After(b.startOfRecheck()) {
			b.rechecked = by.now
		}
		b.since = by.indexedUntil()
		b.keep(found.mine)
		b.shared = b.shared || found.passed > cheapRows && len(by.Keys.Keys()) >= minSharedKeys
	})
}

// restartBookmark leaves all earlier rows to be read from the set's heads, instead of the index.
func (m *memo) restartBookmark(by surveyor) {
	b := newBookmark(by)
	b.unread, b.floor, b.shared = b.set.all(), b.since, len(by.Keys.Keys()) >= minSharedKeys
	m.setBookmark(by.Selection, b)
}

func (b *bookmark) keep(rows []row) {
	for _, r := range rows {
		if r.due.Before(b.since) {
			b.rows[r.sort] = r
		}
	}
}

// scheduleReread lists the next section as unread, if its time has come.
func (b *bookmark) scheduleReread(now time.Time) {
	b.reread = b.reread.Add(max(now.Sub(b.reread)-rereadPeriod, 0).Truncate(rereadPeriod))
	for now.Sub(b.reread) >= rereadGap {
		b.reread = b.reread.Add(rereadGap)
		n := int(b.reread.UnixMilli() / rereadGap.Milliseconds() % sectionCount)
		if len(b.set.sections[n].keys) > 0 && !slices.Contains(b.unread, n) {
			b.unread = append(b.unread, n)
			return
		}
	}
}

// addBookmarked adds the rows from before the bookmark to a survey. Of the unread sections it reads
// one, and more only while it has found nothing.
func (s *Store) addBookmarked(ctx context.Context, by surveyor, found *survey) error {
	var set *sectionedSet
	var known []row
	var unread []int
	by.memo.withBookmark(by.Selection, func(b *bookmark) {
		b.scheduleReread(by.now)
		set, known, unread = b.set, slices.Collect(maps.Values(b.rows)), slices.Clone(b.unread)
	})
	for _, r := range known {
		by.consider(r, found)
	}
	for count := 1; len(unread) > 0; count *= 2 {
		some := unread[:min(count, len(unread))]
		unread = unread[len(some):]
		keys := set.keysOf(some)
		heads, err := s.surveyHeads(ctx, by, keys)
		if err != nil {
			return err
		}
		by.memo.withBookmark(by.Selection, func(b *bookmark) {
			b.keep(heads.mine)
			b.unread = slices.DeleteFunc(b.unread, func(n int) bool { return slices.Contains(some, n) })
			b.headsRead += len(keys)
		})
		found.rows, found.next = append(found.rows, heads.rows...), model.Earlier(found.next, heads.next)
		if len(found.rows) > 0 || by.want == 0 && reached(found.next, by.now) {
			break
		}
	}
	found.more = found.more || len(unread) > 0
	return nil
}
