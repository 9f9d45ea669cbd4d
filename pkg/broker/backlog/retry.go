package backlog

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
)

// Retry makes every retry that a subscription has waiting due now, and closes its breaker.
func (b *Backlogs) Retry(ctx context.Context, who model.Caller, ref model.Ref) (agenda.Progress, error) {
	src, err := b.openToRetry(ctx, who, ref)
	if err != nil {
		return agenda.Progress{}, err
	}
	return b.dir.Jobs.Start(ctx, b.dir.NewFeedingJob(who, &src, &retry{dir: b.dir}))
}

// RetryMessages is Retry for the messages with the given ids. One that is due or being pushed needs
// nothing, and counts as a success.
func (b *Backlogs) RetryMessages(ctx context.Context, who model.Caller, ref model.Ref, ids []string) (Results, error) {
	src, err := b.openToRetry(ctx, who, ref)
	if err != nil {
		return Results{}, err
	}
	search, err := b.find(ctx, who, src, ids)
	if err != nil {
		return Results{}, err
	}
	now, messages := b.dir.Now(), 0
	err = b.dir.Feed(ctx, &src, func() (err error) {
		messages, err = src.Backlog.RetryNow(ctx, search.Parts[0].Entries, now)
		return err
	})
	return results(search, messages, func(e *lane.Entry) error {
		if e.Message.Due.After(now) {
			return model.Errorf(model.InvalidArgument, "the message is delayed, and has not been tried yet")
		}
		return nil
	}), err
}

func (b *Backlogs) openToRetry(ctx context.Context, who model.Caller, ref model.Ref) (resource.Source, error) {
	if ref.Kind != model.SubscriptionKind || ref.Dead {
		return resource.Source{}, ref.Unsuited()
	}
	src, err := b.openToFeed(ctx, who, ref)
	if err != nil {
		return src, err
	}
	// An open breaker would hold back what is made due.
	health, err := b.pusher.Health(ctx, src.Subscription)
	if err != nil || health.Breaker == model.BreakerClosed {
		return src, err
	}
	return src, cmp.Or(b.pusher.Reset(ctx, src.Subscription), b.dir.Agenda.Wake(ctx, push.Task(src.Subscription)))
}

// retry is the work of a job that brings a subscription's retries forward.
type retry struct{ dir *resource.Directory }

func (*retry) Kind() string  { return "retry" }
func (*retry) Title() string { return "retry" }

func (r *retry) Step(ctx context.Context, job *agenda.Job) (step agenda.Step, err error) {
	src, err := r.dir.OpenFor(ctx, job)
	if err != nil {
		return step, err
	}
	entries, next, err := src.Backlog.Scan(ctx, StepPage(job.Cursor), false)
	if err != nil || len(entries) == 0 && next == "" {
		return agenda.Step{Done: err == nil}, err
	}
	err = r.dir.Feed(ctx, &src, func() (err error) {
		// What fails again while the job runs keeps its schedule, or the job would use up its attempts.
		step.Messages, err = src.Backlog.RetryNow(ctx, entries, job.ID.Time())
		return err
	})
	if err != nil {
		return step, err
	}
	job.Cursor, step.Done = next, next == ""
	return step, nil
}
