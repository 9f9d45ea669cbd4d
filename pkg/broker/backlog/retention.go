package backlog

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/push"
)

const (
	// retentionDelay is when the job starts: by then nothing arrives under the old retention any more.
	retentionDelay = 2 * lane.StaleMargin
	// retentionLead is how far ahead of expiry a call gets before it leaves the rest to the job.
	retentionLead = 10 * time.Minute
	// retentionTime bounds that call, which must be answered within Lambda's time.
	retentionTime = 20 * time.Second
)

// ScheduleRetention is called before a queue's or topic's new retention is stored. It leaves a job
// that applies whatever retention then holds, so that a crash cannot leave the change half made.
func (b *Backlogs) ScheduleRetention(ctx context.Context, who model.Caller, ref model.Ref, meta *model.Meta) error {
	job := b.dir.NewJob(who, ref, meta, &retention{dir: b.dir})
	return b.dir.Jobs.Schedule(ctx, job, b.dir.Now().Add(retentionDelay))
}

// ApplyQueueRetention is called once the new retention is stored. It applies that to the messages
// that could expire before the job reaches them, and to all of a small backlog.
func (b *Backlogs) ApplyQueueRetention(ctx context.Context, queue *model.Queue) error {
	return b.getAhead(ctx, b.dir.Lanes.OfQueue(queue).Retain)
}

// ApplyTopicRetention is ApplyQueueRetention for a topic's log, groups and subscriptions.
func (b *Backlogs) ApplyTopicRetention(ctx context.Context, topic *model.Topic) error {
	recipients, err := b.dir.Recipients(ctx, topic)
	if err != nil {
		return err
	}
	walks := []retainPage{b.dir.Lanes.LogOf(topic).Retain}
	for _, src := range recipients {
		walks = append(walks, src.Backlog.Retain)
	}
	return b.getAhead(ctx, walks...)
}

// retainPage is the Retain method of a lane or log.
type retainPage func(ctx context.Context, before time.Time, cursor string) (lane.Retained, error)

func (b *Backlogs) getAhead(ctx context.Context, walks ...retainPage) error {
	started, before := time.Now(), b.dir.Now().Add(retentionDelay)
	return parallel.Each(len(walks), func(i int) error {
		for cursor := ""; ; {
			page, err := walks[i](ctx, before, cursor)
			ahead := page.Changed > 0 && page.FirstExpiry.After(b.dir.Now().Add(retentionLead))
			if err != nil || page.Next == "" || time.Since(started) > retentionTime || ahead && b.dir.Jobs.InlineSpent(started) {
				return err
			}
			cursor = page.Next
		}
	})
}

// changedPrefix starts the cursor of a walk that has changed an expiry. Such a walk is followed by
// another, since a shared store's index may have hidden an entry from it.
const changedPrefix = "+"

// retention is the work of a job that applies a resource's retention to its stored messages. A
// topic's job does the log, and starts one for each group and subscription.
type retention struct {
	dir     *resource.Directory
	spawned bool
}

func (*retention) Kind() string { return "retention" }

// Title is empty: stopping the job would leave messages under a retention that nobody has set.
func (*retention) Title() string { return "" }

func (r *retention) Step(ctx context.Context, job *agenda.Job) (agenda.Step, error) {
	if job.Ref.Kind == model.TopicKind {
		return r.topicStep(ctx, job)
	}
	src, err := r.dir.OpenFor(ctx, job)
	if err != nil {
		return agenda.Step{}, err
	}
	step, err := walk(ctx, job, src.Backlog.Retain)
	if step.Done && src.Backlog.Pushed && !src.Backlog.Retention.Lowered.Before(job.ID.Time()) {
		// Nothing else would come across them while the subscription is paused or its retries wait.
		_, _, err = src.Backlog.DeadLetterExpired(ctx)
		// The task's next turn was planned under the old retention.
		err = cmp.Or(err, r.dir.Agenda.Wake(ctx, push.Task(src.Subscription)))
	}
	return step, err
}

func (r *retention) topicStep(ctx context.Context, job *agenda.Job) (agenda.Step, error) {
	topic, err := r.dir.Topic(ctx, job.Who, model.Manage, job.Ref.Name)
	if err != nil || topic.ID != job.Resource {
		return agenda.Step{Done: true}, err
	}
	if !r.spawned {
		if err := r.spawn(ctx, job, topic); err != nil {
			return agenda.Step{}, err
		}
		r.spawned = true
	}
	return walk(ctx, job, r.dir.Lanes.LogOf(topic).Retain)
}

func (r *retention) spawn(ctx context.Context, parent *agenda.Job, topic *model.Topic) error {
	recipients, err := r.dir.Recipients(ctx, topic)
	if err != nil {
		return err
	}
	return parallel.Each(len(recipients), func(i int) error {
		job := r.dir.NewJob(parent.Who, recipients[i].Ref, recipients[i].Meta, &retention{dir: r.dir})
		job.ID = parent.ID.Derive(job.Resource)
		return r.dir.Jobs.Schedule(ctx, job, r.dir.Now())
	})
}

func walk(ctx context.Context, job *agenda.Job, retain retainPage) (agenda.Step, error) {
	cursor, changed := strings.CutPrefix(job.Cursor, changedPrefix)
	page, err := retain(ctx, job.ID.Time().Add(retentionDelay), cursor)
	if err != nil {
		return agenda.Step{}, err
	}
	changed = changed || page.Changed > 0
	job.Cursor = page.Next
	if changed && page.Next != "" {
		job.Cursor = changedPrefix + page.Next
	}
	return agenda.Step{Messages: page.Changed, Done: page.Next == "" && !changed}, nil
}
