package dynamo

import (
	"context"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// A row may reach the index later than overlap allows for. So every recheckGap a survey goes
	// back by that much more, and once in bookmarkLife to the start.
	recheckGap   = 5 * time.Minute
	bookmarkLife = 6 * time.Hour

	// minSharedKeys is the smallest KeySet whose heads cost more to read than its bookmark does to store.
	minSharedKeys = 32
	// headsAtOnce is how many of a loaded bookmark's lines one request reads.
	headsAtOnce = 8
)

// bookmark is what is known of a KeySet's lines that were due before since. In a crowded lane it is
// stored too, so that a new process need not start from nothing. It is guarded by the memo's mu.
type bookmark struct {
	since, rechecked, made time.Time
	// rows have not been claimed yet, and the lines in unread had such a row when it was stored.
	rows   map[string]row
	unread []string

	// shared says that it is worth storing; stored is since as it last was.
	shared bool
	stored time.Time
	used   time.Time
}

func bookmarkKey(from store.Selection) key {
	digest := from.Keys.Digest()
	return key{kindBookmark + raw(from.Lane) + rowsFrom(from.Priority) + string(digest[:]), only}
}

// encode returns three times, and a bit for each key of the set.
func (b *bookmark) encode(keys []string) string {
	waiting := slices.Clone(b.unread)
	for _, r := range b.rows {
		waiting = append(waiting, r.key.ref().Key)
	}
	var bits big.Int
	for _, lineKey := range waiting {
		n, _ := slices.BinarySearch(keys, lineKey)
		bits.SetBit(&bits, n, 1)
	}
	return packTime(b.since) + packTime(b.rechecked) + packTime(b.made) + string(bits.Bytes())
}

func (s *Store) loadBookmark(ctx context.Context, by surveyor) error {
	k := bookmarkKey(by.Selection)
	found, err := s.getAll(ctx, s.tables.data, []key{k}, recent)
	stored := found[k].string(attrBytes)
	if err != nil || len(stored) < 3*timeSize {
		return err
	}
	b := &bookmark{
		since: idAt(stored, 0).Time(), rechecked: idAt(stored, timeSize).Time(), made: idAt(stored, 2*timeSize).Time(),
		rows: map[string]row{}, shared: true, used: time.Now(),
	}
	b.stored = b.since
	bits := new(big.Int).SetBytes([]byte(stored[3*timeSize:]))
	for n, lineKey := range by.Keys.Keys() {
		if bits.Bit(n) == 1 {
			b.unread = append(b.unread, lineKey)
		}
	}
	// Short-lived processes must not all favour the same keys.
	if len(b.unread) > 0 {
		first := random(len(b.unread))
		b.unread = slices.Concat(b.unread[first:], b.unread[:first])
	}
	by.memo.mu.Lock()
	defer by.memo.mu.Unlock()
	by.memo.bookmarks[keyOf(by.Selection)] = b
	return nil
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
		switch {
		case by.now.Sub(b.made) > bookmarkLife:
		case by.now.Sub(b.rechecked) > recheckGap:
			start = model.Earlier(b.since, b.rechecked.Add(-recheckGap))
		default:
			start = b.since
		}
	})
	return start
}

// moveBookmark follows a survey that saw all of the set's due rows from by.since on.
func (s *Store) moveBookmark(ctx context.Context, by surveyor, rows []row, crowded bool) {
	m := by.memo
	if by.since.IsZero() {
		m.mu.Lock()
		m.bookmarks[keyOf(by.Selection)] = &bookmark{rows: map[string]row{}, made: by.now, rechecked: by.now}
		m.mu.Unlock()
	}
	var encoded string
	m.withBookmark(by.Selection, func(b *bookmark) {
		if !by.since.After(b.rechecked.Add(-recheckGap)) {
			b.rechecked = by.now
		}
		b.since = by.now.Add(-overlap).Truncate(time.Millisecond)
		b.keep(rows)
		b.shared = b.shared || crowded && len(by.Keys.Keys()) >= minSharedKeys
		if b.shared && b.since.Sub(b.stored) >= overlap {
			encoded, b.stored = b.encode(by.Keys.Keys()), b.since
		}
	})
	if encoded == "" {
		return
	}
	if _, err := s.apply(ctx, s.chunkWrite(bookmarkKey(by.Selection), []byte(encoded), by.now.Add(bookmarkLife))); err != nil {
		s.logger.WarnContext(ctx, "could not store a bookmark", "lane", by.Lane, "error", err)
	}
}

func (b *bookmark) keep(rows []row) {
	for _, r := range rows {
		if r.due.Before(b.since) {
			b.rows[r.sort] = r
		}
	}
}

// addBookmarked adds the rows from before by.since to a survey. Of the unread lines it reads a few,
// and more only while it has found nothing.
func (s *Store) addBookmarked(ctx context.Context, by surveyor, found *survey) error {
	var known []row
	var unread []string
	by.memo.withBookmark(by.Selection, func(b *bookmark) {
		known, unread = slices.Collect(maps.Values(b.rows)), slices.Clone(b.unread)
	})
	for _, r := range known {
		by.consider(r, found)
	}
	for count := headsAtOnce; len(unread) > 0; count *= 2 {
		some := unread[:min(count, len(unread))]
		unread = unread[len(some):]
		heads, err := s.surveyHeads(ctx, by, some)
		if err != nil {
			return err
		}
		by.memo.withBookmark(by.Selection, func(b *bookmark) {
			b.keep(heads.mine)
			b.unread = slices.DeleteFunc(b.unread, func(lineKey string) bool { return slices.Contains(some, lineKey) })
		})
		found.rows, found.next = append(found.rows, heads.rows...), model.Earlier(found.next, heads.next)
		if len(found.rows) > 0 || by.want == 0 && len(heads.mine) > 0 {
			break
		}
	}
	found.more = found.more || len(unread) > 0
	return nil
}
