package dynamo

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/store"
)

// The index cannot pick out a KeySet's lines. But a head's row is never dated much before it is
// written, so once a set's rows are known up to some time, only later rows need reading, however
// many lines are waiting for others.
const (
	// fewKeys is the largest KeySet whose heads are simply read.
	fewKeys     = 2
	maxBackdate = 5 * time.Second
	// overlap allows for backdating, slow writes, the index's lag and the clocks' skew.
	overlap = 30 * time.Second
)

// indexedUntil returns the due time before which the index is taken to have every row.
func (by surveyor) indexedUntil() time.Time { return by.now.Add(-overlap).Truncate(time.Millisecond) }

func (s *Store) surveyKeySet(ctx context.Context, by surveyor) (survey, error) {
	if !by.memo.hasBookmark(by.Selection) && len(by.Keys.Keys()) >= minSharedKeys {
		// Only in a crowded lane is it worth asking what other processes know.
		by.glance = true
		found, err := s.surveyIndex(ctx, by)
		if err == nil && !found.more && by.want > 0 {
			by.memo.moveBookmark(by, &found)
		}
		if err != nil || !found.gaveUp || len(found.rows) > 0 {
			return found, err
		}
		by.glance = false
		if err := s.loadBookmark(ctx, by); err != nil {
			return survey{}, err
		}
	}
	by.since = by.memo.startOfSurvey(by)
	found, err := s.surveyIndex(ctx, by)
	switch {
	case err != nil:
		return survey{}, err
	case found.gaveUp && len(found.rows) == 0:
		by.memo.restartBookmark(by)
	case !found.more && by.want > 0:
		by.memo.moveBookmark(by, &found)
	}
	if err := s.addBookmarked(ctx, by, &found); err != nil {
		return survey{}, err
	}
	s.storeBookmark(ctx, by)
	return found, nil
}

// surveyHeads reads the rows of some of a KeySet's lines from their heads, whatever else the lane holds.
func (s *Store) surveyHeads(ctx context.Context, by surveyor, lineKeys []string) (survey, error) {
	var keys []key
	for _, lineKey := range lineKeys {
		keys = append(keys, headKey(by.Lane, lineKey))
	}
	heads, err := s.getAll(ctx, s.tables.lanes, keys, recent)
	found := survey{next: store.Never, more: len(keys) > fewKeys}
	for _, head := range heads {
		if r, ok := parseRow(head); ok {
			by.consider(r, &found)
		}
	}
	return found, err
}
