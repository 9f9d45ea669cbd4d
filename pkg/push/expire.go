package push

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// sweepRest is the least time between two sweeps, for each entry that the first one left behind.
// It keeps the cost of a deep, halted backlog level.
const sweepRest = 50 * time.Millisecond

// expire makes dead letters of what has expired in a lane that is halted, where no claim would come
// across it, and returns when to look again. The turn's progress holds that time.
func (d *drainer) expire(ctx context.Context) (time.Time, error) {
	var next time.Time
	if err := next.UnmarshalText(d.turn.Progress()); err != nil {
		// Most halts are over before anything can expire.
		next = d.now().Add(model.MinRetention)
	} else if next.After(d.now()) {
		return next, nil
	} else if next, err = d.sweep(ctx); err != nil {
		return next, err
	}
	next = model.CeilMilli(next)
	return next, d.turn.Save(ctx, []byte(next.UTC().Format(time.RFC3339Nano)))
}

func (d *drainer) sweep(ctx context.Context) (time.Time, error) {
	next, left, err := d.backlog.DeadLetterExpired(ctx)
	now := d.now()
	return now.Add(min(max(next.Sub(now), time.Duration(left)*sweepRest, time.Second), model.Day)), err
}
