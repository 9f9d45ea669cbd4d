package dynamo

import (
	"context"
	"math/bits"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Each review of a lane halves the shards that writers use; a load that needs them brings them back.
// The next review, long after every writer has heard of that, stops readers reading those that are
// empty. Every review looks at all the shards that there could be, so a row that a stalled or older
// writer has put where nobody reads is late, but not lost.

const (
	reviewGap = 5 * time.Minute
	// restingGap is for a lane that is down to one shard.
	restingGap = time.Hour
	// maxMoves rows are worth moving to empty their shards. More are left to drain.
	maxMoves = 200
)

func (a shape) reviewDue(now time.Time) bool {
	return (a.shards > 1 || !a.review.IsZero()) && reached(a.review, now)
}

// reviewIfDue only saves money, so a failure is left for the next review.
func (s *Store) reviewIfDue(ctx context.Context, now time.Time, m *memo) {
	if !m.knownShape().reviewDue(now) || !m.reviewing.TryLock() {
		return
	}
	defer m.reviewing.Unlock()
	if err := s.review(ctx, now, m); err != nil {
		s.logger.WarnContext(ctx, "could not review a lane's shards", "lane", m.id, "error", err)
	}
}

func (s *Store) review(ctx context.Context, now time.Time, m *memo) error {
	var before, after shape
	err := s.reshape(ctx, m, func(a *shape) {
		before = *a
		if a.reviewDue(now) {
			halvings := 1
			if !a.review.IsZero() {
				halvings += int(now.Sub(a.review) / reviewGap)
			}
			a.active, a.review = max(a.active>>halvings, 1), now.Add(reviewGap)
		}
		after = *a
	})
	if err != nil || !before.reviewDue(now) {
		return err
	}
	rows, all, err := s.rowsBeyond(ctx, m.id, before.active)
	if err != nil {
		return err
	}
	needed := before.active
	for _, it := range rows {
		_, shard := shardOf(it)
		needed = max(needed, 1<<bits.Len(uint(shard)))
	}
	err = s.reshape(ctx, m, func(a *shape) {
		switch {
		case a.row() != after.row():
			a.shards = max(a.shards, needed)
		case needed == 1:
			a.shards, a.review = 1, now.Add(restingGap)
		default:
			a.shards = needed
		}
	})
	if err != nil || !all || len(rows) > maxMoves {
		return err
	}
	return each(len(rows), func(i int) error {
		side, _ := shardOf(rows[i])
		_, err := s.apply(ctx, write{
			table: s.tables.lanes, key: rows[i].key(), set: item{attrShard: blob(shardKey(m.id, side, random(after.active)))},
			condition: "d = :row", values: item{":row": rows[i][attrRow]},
		})
		return err
	})
}

// rowsBeyond returns the first rows of each shard but the first few, and whether those are all.
func (s *Store) rowsBeyond(ctx context.Context, lane model.ID, few int) (rows []item, all bool, err error) {
	spans := s.laneSpans(lane, shape{shards: maxShards})[2*few:]
	pages := make([][]item, len(spans))
	err = each(len(spans), func(i int) (err error) {
		pages[i], err = s.read(ctx, spans[i], maxMoves+1)
		return err
	})
	return slices.Concat(pages...), !slices.ContainsFunc(spans, func(sp *span) bool { return !sp.done }), err
}

// shardOf is the inverse of shardKey, for a row of the index.
func shardOf(it item) (side string, shard int) {
	k := it.string(attrShard)
	return k[idSize : idSize+1], int(k[idSize+1])
}
