package broker

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	jobKind = "job"
	// inlineBudget is how long a request works on its job before leaving the rest to the agenda.
	inlineBudget = time.Second
	jobPage      = 250
)

// Progress says how far a replay or redrive got before the call returned.
type Progress struct {
	Messages int
	// Done is false if the rest goes on in the background. That survives a restart.
	Done bool
}

// job copies or moves messages, a page at a time. Each page is safe to repeat. Exactly one of
// Fill, Replay and Redrive is set.
type job struct {
	ID  model.ID     `json:"id"`
	Who model.Caller `json:"who"`
	Ref model.Ref    `json:"ref"`
	// Resource is the ID that Ref had when the job began.
	Resource model.ID `json:"resource"`
	Cursor   string   `json:"cursor,omitempty"`

	Fill    *model.Fill `json:"fill,omitempty"`
	Replay  *Replay     `json:"replay,omitempty"`
	Redrive *redrive    `json:"redrive,omitempty"`
}

// bind returns the job as one on src, which may reach whatever who's prefix does.
func (j job) bind(who model.Caller, src *source, now time.Time) job {
	j.ID, j.Ref, j.Resource = model.NewID(now), src.Ref, src.meta.ID
	j.Who = model.Caller{Account: who.Account, Role: model.Admin, Prefix: who.Prefix}
	if j.Fill != nil {
		j.ID = j.Fill.ID
	}
	return j
}

func (j *job) task() agenda.Task { return agenda.Task{ID: j.ID, Kind: jobKind, Spec: j} }

// startJob works on a job for a moment, so that a small one is done when its caller gets the answer.
func (b *Broker) startJob(ctx context.Context, who model.Caller, src *source, j job) (Progress, error) {
	return b.runJob(ctx, new(j.bind(who, src, b.now())))
}

func (b *Broker) runJob(ctx context.Context, j *job) (progress Progress, err error) {
	for started := time.Now(); time.Since(started) < inlineBudget; {
		messages, err := b.step(ctx, j)
		if err != nil {
			return progress, err
		}
		progress.Messages += messages
		if progress.Done = j.Cursor == ""; progress.Done {
			return progress, nil
		}
	}
	return progress, b.Agenda.Arm(ctx, b.now(), j.task())
}

func (b *Broker) resumeJob(ctx context.Context, turn *agenda.Turn) (agenda.Outcome, error) {
	var j job
	if err := turn.Spec(&j); err != nil {
		return agenda.Outcome{}, err
	}
	if saved := turn.Progress(); len(saved) > 0 {
		j.Cursor = string(saved)
	}
	for ctx.Err() == nil {
		_, err := b.step(ctx, &j)
		if gone(err) || err == nil && j.Cursor == "" {
			return agenda.Outcome{Finished: true}, nil
		}
		if err == nil {
			err = turn.Save(ctx, []byte(j.Cursor))
		}
		if err != nil {
			return agenda.Outcome{}, err
		}
	}
	return agenda.Outcome{Next: b.now()}, nil
}

func gone(err error) bool {
	code := model.CodeOf(err)
	return code == model.QueueNotFound || code == model.TopicNotFound || code == model.SubscriptionNotFound || code == model.GroupNotFound
}

// step does one page of a job and advances its cursor, which is empty after the last.
func (b *Broker) step(ctx context.Context, j *job) (messages int, err error) {
	v, err := b.view(ctx, j.Who, model.Manage, j.Ref)
	if err != nil {
		return 0, err
	}
	if v.src.meta.ID != j.Resource {
		return 0, notFound(j.Ref.Kind, j.Ref.Name)
	}
	// Arming first as well means that a crash during the step strands nothing in the lane.
	if err := b.armPushes(ctx, v.src); err != nil {
		return 0, err
	}
	var next string
	switch {
	case j.Fill != nil:
		messages, next, err = b.fillStep(ctx, v.src, j)
	case j.Replay != nil:
		messages, next, err = b.replayStep(ctx, v.src, j)
	default:
		messages, next, err = b.redriveStep(ctx, v, j)
	}
	if err != nil {
		return 0, err
	}
	j.Cursor = next
	return messages, b.armPushes(context.WithoutCancel(ctx), v.src)
}

func (b *Broker) armPushes(ctx context.Context, src *source) error {
	if src.subscription == nil {
		return nil
	}
	return b.Agenda.Arm(ctx, b.now(), push.Task(src.subscription))
}

// again returns the item that gives a message a new life in the backlog of src.
func (s *source) again(id model.ID, message model.Message, now time.Time) store.Item {
	origin := message.Origin
	message.Origin, message.Due, message.LiteEpoch = nil, now, 0
	if s.queue != nil {
		message.Expires = now.Add(s.queue.Retention)
		return lane.NewItem(id, &message, lane.NewTarget(s.lanes.Lane, &message))
	}
	message.Expires = now.Add(s.topic.Retention)
	target := lane.NewTarget(s.lanes.Lane, &message)
	if s.subscription != nil {
		if target = push.Target(s.subscription, &message); origin != nil {
			target.State.Note = origin.Note
		}
	}
	item := lane.NewItem(id, &message, target)
	item.Offset, item.KeepOffset = message.Offset, true
	return item
}
