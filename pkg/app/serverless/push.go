package serverless

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/push"
)

const (
	// lookAhead is how far ahead push waits for work, and sweep starts it. It spans the gap between
	// two sweeps, with some slack, which is what keeps retries and delays on time.
	lookAhead = 70 * time.Second
	// maxTasks is how many subscriptions and jobs one invocation works on at once.
	maxTasks = 128
	// handOver lets the pushes under way end, and their outcome be stored, before the timeout.
	handOver = time.Minute
	// metricPeriod is how often an invocation, which may last a quarter of an hour, reports.
	metricPeriod = 20 * time.Second
)

// PushEvent is the event of the push function.
type PushEvent struct {
	// Stay keeps the function until its time is up. It is for sam local, where nothing would start it again.
	Stay bool `json:"stay"`
}

// Push builds the function that works the agenda.
func Push(ctx context.Context, h *Host) (Handler[PushEvent, any], error) {
	config := h.appConfig()
	config.Alarm = h.alarm()
	a, err := app.New(ctx, config)
	if err != nil {
		return nil, err
	}
	others := h.peers()
	return func(ctx context.Context, event PushEvent) (any, error) {
		within := lookAhead
		if event.Stay {
			within = 0 // for good
		}
		shift, cancel := leaving(ctx, handOver)
		defer cancel()
		deadline, _ := ctx.Deadline()
		shift = push.WithDeadline(shift, deadline, cancel)
		done := make(chan struct{})
		go func() {
			defer close(done)
			a.Broker.Work(shift, maxTasks, within)
		}()
		for outOfTime := shift.Done(); ; {
			select {
			case <-time.After(metricPeriod):
				h.flushMetrics()
			case <-outOfTime:
				// This successor takes over at once. Another starts at the end, for the tasks still held now.
				outOfTime = nil
				if err := others.startPush(ctx); err != nil {
					h.log.WarnContext(ctx, "no successor has taken over yet", "error", err)
				}
			case <-done:
				if shift.Err() != nil {
					return nil, others.startPush(ctx)
				}
				return nil, nil
			}
		}
	}, nil
}
