package backlog

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
)

// discardLane frees the lane that a subscription had until a purge, once history knows what it held.
func (b *Backlogs) discardLane(ctx context.Context, who model.Caller, src *resource.Source, old model.ID) error {
	_, err := b.dir.Jobs.Start(ctx, b.dir.NewJob(who, src.Ref, src.Meta, &discard{Lane: old, dir: b.dir}))
	if err == nil {
		return nil
	}
	// The purge may be what makes room on a full disk, so it does not wait for history.
	b.dir.Log.WarnContext(ctx, "history does not know all that was purged", "topic", src.Ref.Topic, "subscription", src.Ref.Name, "error", err)
	return b.dir.Lanes.Drop(ctx, old)
}

// discard is the work of a job that reports the messages of a purged lane, and then frees it.
type discard struct {
	Lane model.ID `json:"lane"`
	dir  *resource.Directory
}

func (*discard) Kind() string { return "discard" }

// Title is empty: to the user the purge is over.
func (*discard) Title() string { return "" }

func (d *discard) Step(ctx context.Context, job *agenda.Job) (agenda.Step, error) {
	src, err := d.dir.OpenFor(ctx, job)
	if model.IsMissing(err) {
		return agenda.Step{Done: true}, d.dir.Lanes.Drop(ctx, d.Lane)
	} else if err != nil {
		return agenda.Step{}, err
	}
	purged := src.Lane()
	purged.ID = d.Lane
	entries, next, err := purged.Scan(ctx, StepPage(job.Cursor), false)
	if err != nil {
		return agenda.Step{}, err
	}
	purged.ReportDiscarded(ctx, entries, job.ID.Time())
	job.Cursor = next
	if next == "" {
		err = d.dir.Lanes.Drop(ctx, d.Lane)
	}
	return agenda.Step{Messages: len(entries), Done: next == ""}, err
}

// ScheduleHistoryRetention is ScheduleRetention for a topic's history.
func (b *Backlogs) ScheduleHistoryRetention(ctx context.Context, who model.Caller, topic *model.Topic) error {
	job := b.dir.NewJob(who, topic.Ref(), &topic.Meta, &historyRetention{dir: b.dir, history: b.history})
	return b.dir.Jobs.Schedule(ctx, job, b.dir.Now().Add(retentionDelay))
}

// historyRetention is the work of a job that applies a topic's retention to its history.
type historyRetention struct {
	dir     *resource.Directory
	history *history.History
}

func (*historyRetention) Kind() string  { return "historyRetention" }
func (*historyRetention) Title() string { return "" }

func (r *historyRetention) Step(ctx context.Context, job *agenda.Job) (agenda.Step, error) {
	topic, err := r.dir.Topic(ctx, job.Who, model.Manage, job.Ref.Name)
	if err != nil || topic.ID != job.Resource {
		return agenda.Step{Done: true}, err
	}
	next, err := r.history.Retain(ctx, topic, job.Cursor)
	if err != nil {
		return agenda.Step{}, err
	}
	job.Cursor = next
	return agenda.Step{Done: next == ""}, nil
}
