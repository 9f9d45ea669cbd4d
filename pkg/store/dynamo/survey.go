package dynamo

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// cheapRows fit in the 4 KB that the smallest read is billed for.
	cheapRows = 40
	// maxSurveyRows bounds the rows of one shard that a survey passes over.
	maxSurveyRows = 50_000
)

// survey is what the index says about a selection.
type survey struct {
	// rows are due, and in the order that Claim prefers. more says that there may be others.
	rows []row
	more bool
	// expired are due rows that TTL has not removed yet.
	expired []row
	// next is the earliest due time that was seen.
	next time.Time
	// mine holds every due row of the KeySet that was seen, even if it has been tried.
	mine []row
	// gaveUp says that there were too many rows to pass over.
	gaveUp bool
	// passed counts the rows of lines that are not the KeySet's.
	passed int
}

// surveyor looks for want due rows that this process has not tried or, if want is 0, only for the
// next due time.
type surveyor struct {
	store.Selection
	memo *memo
	now  time.Time
	want int
	// since, unless zero, is the due time before which the KeySet's rows are already known.
	since time.Time
	// glance gives up after one page of each shard.
	glance bool
}

func (s *Store) survey(ctx context.Context, by surveyor) (found survey, err error) {
	switch {
	case by.Keys == nil:
		found, err = s.surveyIndex(ctx, by)
	case len(by.Keys.Keys()) <= fewKeys:
		found, err = s.surveyHeads(ctx, by, by.Keys.Keys())
	default:
		found, err = s.surveyKeySet(ctx, by)
	}
	slices.SortFunc(found.rows, compareRows)
	found.rows = slices.CompactFunc(found.rows, func(a, b row) bool { return a.sort == b.sort })
	return found, err
}

func (s *Store) surveyIndex(ctx context.Context, by surveyor) (survey, error) {
	all := survey{next: store.Never}
	// Reading the first shard may bring news of others.
	for done, shards := 0, by.memo.knownShape().shards; done < shards; done, shards = shards, by.memo.knownShape().shards {
		parts := make([]survey, shards-done)
		err := each(len(parts), func(i int) (err error) {
			parts[i], err = s.surveyShard(ctx, by, done+i, shards)
			return err
		})
		if err != nil {
			return survey{}, err
		}
		for _, part := range parts {
			all.rows, all.expired = append(all.rows, part.rows...), append(all.expired, part.expired...)
			all.mine = append(all.mine, part.mine...)
			all.passed += part.passed
			all.more, all.gaveUp, all.next = all.more || part.more, all.gaveUp || part.gaveUp, model.Earlier(all.next, part.next)
		}
	}
	s.reviewIfDue(ctx, by.now, by.memo)
	return all, nil
}

// surveyShard reads each priority's rows up to the first that is not due, and jumps over the rest.
func (s *Store) surveyShard(ctx context.Context, by surveyor, shard, shards int) (survey, error) {
	found := survey{next: store.Never}
	sp := s.shardSpan(by.Lane, claimSide, shard, "")
	if shard > 0 {
		sp.seek(rowsFrom(by.Priority))
	}
	rowsLeft := maxSurveyRows
	if by.Keys != nil {
		// Past this, reading the set's own heads is the cheaper way.
		rowsLeft = len(by.Keys.Keys()) / 8 * cheapRows / shards
	}
	if by.glance {
		rowsLeft = 0
	}
	want := (by.want + shards - 1) / shards
	limit, priority := max(want, cheapRows), by.Priority
	var front wallFinder
	for {
		page, err := s.read(ctx, sp, limit)
		if err != nil {
			return survey{}, err
		}
		var last row
		for _, it := range page {
			r, ok := parseRow(it)
			if !ok {
				by.memo.learn(shapeIn(it))
				continue
			}
			front.pass(r, by.now)
			if last = r; r.priority >= priority && by.consider(r, &found) {
				priority = r.priority + 1
			}
		}
		resume := max(by.memo.pastWall(shard, front), rowsFrom(last.priority)+packTime(by.since))
		lastPriority := by.memo.knownShape().lastPriority
		if by.Priority != 0 {
			lastPriority = by.Priority
		}
		if sp.done || max(priority, last.priority) > lastPriority {
			return found, nil
		}
		if found.more = want > 0 && len(found.rows) >= min(want, cheapRows/2); found.more {
			return found, nil
		}
		if priority > last.priority {
			sp.seek(rowsFrom(priority))
			continue
		}
		if last.sort != "" && resume > justAfter(last.sort) {
			sp.seek(resume)
			continue
		}
		if rowsLeft -= len(page); rowsLeft <= 0 {
			found.more, found.gaveUp = true, true
			return found, nil
		}
		limit = min(4*limit, rowsLeft)
	}
}

// consider adds a row to the survey, and reports whether later rows of its priority can be skipped.
func (by surveyor) consider(r row, found *survey) (skip bool) {
	if by.Priority != 0 && r.priority != by.Priority {
		return true
	}
	due := reached(r.due, by.now)
	if by.Keys != nil && (!r.key.inLine() || !by.Keys.Has(r.key.ref().Key)) {
		found.passed++
		return !due && by.want > 0
	}
	if found.next = model.Earlier(found.next, r.due); due && by.Keys != nil {
		found.mine = append(found.mine, r)
	}
	switch {
	case !due || by.want == 0:
		return true
	case by.memo.hasTried(r):
	case reached(r.expires, by.now):
		found.expired = append(found.expired, r)
	default:
		found.rows = append(found.rows, r)
	}
	return false
}

// NextDue implements store.Lanes.
func (s *Store) NextDue(ctx context.Context, now time.Time, from store.Selection) (time.Time, error) {
	found, err := s.survey(ctx, surveyor{Selection: from, memo: s.memos.of(from.Lane), now: now})
	return found.next, err
}
