package push

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// expiryRest is the least time between two searches for what has expired, for each entry that the
// first one left. It keeps the cost of a deep, halted backlog level.
const expiryRest = 50 * time.Millisecond

// expire makes dead letters of what has expired in a backlog that is not being claimed from, and
// returns when to search again.
func (d *drainer) expire(ctx context.Context) (time.Time, error) {
	now, next := d.now(), time.UnixMilli(d.progress.ExpireAt)
	if d.progress.ExpireAt == 0 {
		// Most halts are over before anything can expire.
		next = model.Later(now.Add(model.MinRetention), d.sub.Created.Add(min(d.backlog.Retention.Length, model.Day)))
	}
	if lowered := d.lowered(); !d.searchedSince(lowered) {
		next = model.Earlier(next, lowered) // it was planned under a longer retention
	}
	if !next.After(now) {
		first, left, err := d.backlog.DeadLetterExpired(ctx)
		if err != nil {
			return next, err
		}
		d.progress.Searched, now = now.UnixMilli(), d.now()
		next = now.Add(min(max(first.Sub(now), time.Duration(left)*expiryRest, time.Second), model.Day))
	}
	next = model.CeilMilli(next)
	d.progress.ExpireAt = next.UnixMilli()
	return next, nil
}

// expireOvertaken is expire for any backlog, while it may hold a retry that a lower retention has left
// due after its expiry. That would hold back its order key until a claim came across it.
func (d *drainer) expireOvertaken(ctx context.Context, current load) (time.Time, error) {
	if current.open+current.unstored > 0 || d.backlog.Retention.Lowered.IsZero() || d.searchedSince(d.lowered().Add(d.backlog.Retention.Length)) {
		return store.Never, nil
	}
	return d.expire(ctx)
}

// lowered returns when every instance knew of the last lowering of the retention.
func (d *drainer) lowered() time.Time { return d.backlog.Retention.Lowered.Add(lane.StaleMargin) }

// searchedSince counts a new backlog as searched.
func (d *drainer) searchedSince(at time.Time) bool {
	return !model.Later(time.UnixMilli(d.progress.Searched), d.sub.Created).Before(at)
}
