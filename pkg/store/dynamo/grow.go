package dynamo

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/kurir-mq/kurir/pkg/model"
)

// DynamoDB throttles physical partitions, which keys share, and a throttled index refuses the writes
// of its whole table. So being throttled does not show that more shards would help: the lane must
// be busy too. No one process can tell that, so those that are throttled add up their writes.

const (
	hotIndex = "IndexWriteKeyRange"
	hotTable = "TableWriteKeyRange"

	// partitionWrites is DynamoDB's limit, in units a second. A shard is busy from a twentieth of it.
	partitionWrites = 1000
	busyShare       = 0.05
	loadPeriod      = 2 * time.Second
	// growthPause lets the last doubling take effect before throttling can cause another.
	growthPause = 250 * time.Millisecond
)

// spread lets w, which may be throttled for the given reason, add shards. place picks one before
// each try, and returns how many it chose from.
func (s *Store) spread(ctx context.Context, w *write, m *memo, reason string, place func(*write) (shards int)) {
	m.noteWrite()
	var shards int
	w.place = func(w *write) { shards = place(w) }
	w.hot = func(err error) {
		if shards >= maxShards || !hotPartition(err, reason) {
			return
		}
		// Writers wait here, which leaves the hot partition free to take the new shape.
		m.reshaping.Lock()
		defer m.reshaping.Unlock()
		if time.Since(m.grown) < growthPause {
			return
		}
		if err := s.growIfBusy(ctx, m, shards); err != nil {
			s.logger.WarnContext(ctx, "could not add shards", "id", m.id, "error", err)
		}
		m.grown = time.Now()
	}
}

// growIfBusy doubles the active shards, unless they are already more than a throttled write had.
func (s *Store) growIfBusy(ctx context.Context, m *memo, shards int) error {
	if stored, err := s.loadShape(ctx, m); err != nil || stored.active > shards {
		return err
	}
	writes, err := s.reportLoad(ctx, m)
	if err != nil || float64(writes) <= busyShare*s.partitionWrites*loadPeriod.Seconds()*float64(shards) {
		return err
	}
	return s.reshape(ctx, m, func(a *shape) {
		if a.active == shards {
			a.active, a.shards, a.review = 2*shards, max(a.shards, 2*shards), time.Now().Add(reviewGap)
		}
	})
}

// load is the writes that this process began in one period and has not reported.
type load struct {
	period time.Time
	writes int64
}

func (m *memo) noteWrite() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if period := time.Now().Truncate(loadPeriod); !period.Equal(m.load.period) {
		m.load = load{period: period}
	}
	m.load.writes++
}

func loadKey(id model.ID, period time.Time) key {
	return key{kindLoad + raw(id) + packTime(period), only}
}

// reportLoad adds this process's writes to the period's total, and returns that. If there are none it returns 0.
func (s *Store) reportLoad(ctx context.Context, m *memo) (int64, error) {
	m.mu.Lock()
	mine := m.load
	m.load.writes = 0
	m.mu.Unlock()
	if mine.writes == 0 {
		return 0, nil
	}
	total, _, err := s.update(ctx, write{
		table: s.tables.data, key: loadKey(m.id, mine.period), set: item{attrTTL: removeAfter(mine.period)},
		compute: []string{"n = if_not_exists(n, :zero) + :n"}, values: item{":zero": number(0), ":n": number(mine.writes)},
	}, types.ReturnValueAllNew)
	return total.int(attrNumber), err
}
