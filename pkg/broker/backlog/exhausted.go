package backlog

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
)

// DeadLetterExhausted makes dead letters of the messages of a queue or group whose last attempt has
// lapsed. A receive does that as it meets them, so this is for a backlog that may have no consumer.
// It reads all that is due.
func (b *Backlogs) DeadLetterExhausted(ctx context.Context, src *resource.Source) (agenda.Progress, error) {
	owner := model.Caller{Account: src.Meta.Account, Role: model.Admin}
	return b.dir.Jobs.Start(ctx, b.dir.NewJob(owner, src.Ref, src.Meta, &exhausted{dir: b.dir}))
}

// exhausted is the work of that job.
type exhausted struct{ dir *resource.Directory }

func (*exhausted) Kind() string  { return "exhausted" }
func (*exhausted) Title() string { return "" }

func (x *exhausted) Step(ctx context.Context, job *agenda.Job) (agenda.Step, error) {
	src, err := x.dir.OpenFor(ctx, job)
	if err != nil {
		return agenda.Step{}, err
	}
	page := StepPage(job.Cursor)
	page.MaxBytes = 1 << 20 // many backlogs may fall behind together
	messages, next, err := src.Backlog.DeadLetterExhausted(ctx, page)
	if err != nil {
		return agenda.Step{}, err
	}
	job.Cursor = next
	return agenda.Step{Messages: messages, Done: next == ""}, nil
}
