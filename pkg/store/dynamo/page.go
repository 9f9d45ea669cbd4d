package dynamo

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"sync"

	"github.com/kurir-mq/kurir/pkg/model"
)

// maxPageReads bounds the work for one page, which may then be short.
const maxPageReads = 12

// page offers the spans' items to use, in order, until room is full or use leaves some. It returns
// the sort key that the next page starts from, or "" at the end.
func (s *Store) page(
	ctx context.Context, spans []*span, room *budget, use func([]item) (used int, err error),
) (next string, err error) {
	for reads := range maxPageReads {
		// One more than fits shows whether the page is the last; more still get past what is absent.
		items, more, err := s.readMerged(ctx, spans, (room.left()+1)<<reads)
		if err != nil {
			return "", err
		}
		used, err := use(items)
		if err != nil || used == len(items) && !more {
			return "", err
		}
		if used > 0 {
			next = spans[0].past(items[used-1])
		}
		if used < len(items) || room.left() == 0 {
			break
		}
		for _, sp := range spans {
			sp.seek(max(sp.from, next))
		}
	}
	return next, nil
}

// readMerged reads a page from each span and merges them in order, leaving out what
// might come after an item not yet read. more says that something was left.
func (s *Store) readMerged(ctx context.Context, spans []*span, limit int) (merged []item, more bool, err error) {
	pages := make([][]item, len(spans))
	if len(spans) > 2 {
		limit = min(limit, 4*limit/len(spans)+4)
	}
	err = each(len(spans), func(i int) (err error) {
		pages[i], err = s.read(ctx, spans[i], limit)
		return err
	})
	if err != nil {
		return nil, false, err
	}
	bound := pastAll
	for i, page := range pages {
		if !spans[i].done {
			bound, more = min(bound, spans[i].placeOf(page[len(page)-1])), true
		}
	}
	bySort := map[string]item{}
	for _, it := range slices.Concat(pages...) {
		if sort := spans[0].placeOf(it); sort <= bound {
			bySort[sort] = it
		}
	}
	for _, sort := range slices.Sorted(maps.Keys(bySort)) {
		merged = append(merged, bySort[sort])
	}
	return merged, more, nil
}

// tally shows add every item of the spans, in no order, until it returns false or too many of
// them, for a count that stops at limit, have been read.
func (s *Store) tally(ctx context.Context, spans []*span, limit int, add func(item) (room bool)) (capped bool, err error) {
	var mu sync.Mutex
	var seen int
	err = each(len(spans), func(i int) error {
		for stop := false; !stop && !spans[i].done; {
			page, err := s.read(ctx, spans[i], max(limit/len(spans)/2, cheapRows))
			if err != nil {
				return err
			}
			mu.Lock()
			for _, it := range page {
				seen++
				capped = capped || !add(it) || seen > 5*limit
			}
			stop = capped
			mu.Unlock()
		}
		return nil
	})
	return capped, err
}

// A cursor is the sort key that the next page starts from, after a byte that says of what.
const (
	laneCursor    = "q"
	ageCursor     = "a"
	logCursor     = "l"
	logLineCursor = "k"
)

func encodeCursor(kind, from string) string {
	if from == "" {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString([]byte(kind + from))
}

// decodeCursor accepts "", and a cursor of the kind whose sort key has the size.
func decodeCursor(cursor, kind string, size int) (from string, err error) {
	if cursor == "" {
		return "", nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || len(decoded) != len(kind)+size || string(decoded[:len(kind)]) != kind {
		return "", model.ErrBadCursor
	}
	return string(decoded[len(kind):]), nil
}

// justAfter returns the lowest sort key above sort.
func justAfter(sort string) string { return sort + "\x00" }

// budget counts entries against a number and a size.
type budget struct {
	entries, maxBytes int
	bytes, taken      int
	full              bool
}

// admit takes one payload, unless that or an earlier one was too much.
func (a *budget) admit(size int) bool {
	if a.full = a.left() == 0 || a.taken > 0 && a.maxBytes > 0 && a.bytes+size > a.maxBytes; a.full {
		return false
	}
	a.taken++
	a.bytes += size
	return true
}

func (a *budget) left() int {
	if a.full {
		return 0
	}
	return a.entries - a.taken
}

// giveBack undoes an admit.
func (a *budget) giveBack(size int) {
	a.taken--
	a.bytes -= size
	a.full = false
}
