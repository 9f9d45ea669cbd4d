package backlog

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Redrive moves all dead letters back to the backlog of their queue, group or subscription, with
// their attempts reset. It passes over those that a consumer holds.
func (b *Backlogs) Redrive(ctx context.Context, who model.Caller, ref model.Ref) (agenda.Progress, error) {
	src, err := b.openToRedrive(ctx, who, ref)
	if err != nil {
		return agenda.Progress{}, err
	}
	return b.dir.Jobs.Start(ctx, b.dir.NewFeedingJob(who, &src, &redrive{dir: b.dir}))
}

// RedriveMessages is Redrive for the dead letters with the given ids.
func (b *Backlogs) RedriveMessages(ctx context.Context, who model.Caller, ref model.Ref, ids []string) (Results, error) {
	src, err := b.openToRedrive(ctx, who, ref)
	if err != nil {
		return Results{}, err
	}
	search, err := b.find(ctx, who, src, ids)
	if err != nil {
		return Results{}, err
	}
	v, err := b.dir.ViewOf(ctx, who, model.Manage, src)
	if err != nil {
		return Results{}, err
	}
	var plan redrivePlan
	for _, part := range search.Parts {
		plan.add(part.Lane, part.Entries)
	}
	plan.sort()
	var moved []lane.Entry
	for len(plan) > 0 {
		some, err := plan.moveNext(ctx, b.dir, &v)
		if err != nil {
			return Results{}, err
		}
		moved = append(moved, some...)
	}
	return results(search, len(moved), func(e *lane.Entry) error {
		if contains(moved, e) {
			return nil
		}
		return errInUse
	}), nil
}

var errInUse = model.Errorf(model.Busy, "a consumer holds this message, or has just taken it")

func (b *Backlogs) openToRedrive(ctx context.Context, who model.Caller, ref model.Ref) (resource.Source, error) {
	src, err := b.openToFeed(ctx, who, ref.DeadLetters())
	if err == nil && src.Backlog.DeadLetterQueue != "" {
		err = who.May(model.Manage, src.Backlog.DeadLetterQueue)
	}
	return src, err
}

// redrive is the work of a redrive job. It reads all the dead letters, moving those without a key as
// it goes, and then moves the others in their order. It saves no cursor: after a restart it reads
// what is left from the start.
type redrive struct {
	// MessageIDs, which only jobs of format 1 have, leaves out all other messages.
	MessageIDs []string `json:"messageIds,omitempty"`
	// Discard deletes the dead letters instead. It purges those that are in a dead-letter queue.
	Discard bool `json:"discard,omitempty"`

	dir     *resource.Directory
	cursor  string
	readAll bool
	ordered redrivePlan
}

func (*redrive) Kind() string { return "redrive" }

func (r *redrive) Title() string {
	if r.Discard {
		return "purge"
	}
	return "redrive"
}

func (r *redrive) Step(ctx context.Context, job *agenda.Job) (step agenda.Step, err error) {
	src, err := r.dir.OpenFor(ctx, job)
	if err == nil && !r.Discard {
		err = bindFed(job, &src)
	}
	if err != nil {
		return step, err
	}
	v, err := r.dir.ViewOf(ctx, job.Who, model.Manage, src)
	if err != nil {
		return step, err
	}
	var handled []lane.Entry
	if r.readAll {
		handled, err = r.ordered.moveNext(ctx, r.dir, &v)
	} else {
		handled, err = r.readNext(ctx, job, &v)
	}
	return agenda.Step{Messages: len(handled), Done: r.readAll && len(r.ordered) == 0}, err
}

// readNext reads one page, and returns the dead letters that it dealt with at once.
func (r *redrive) readNext(ctx context.Context, job *agenda.Job, v *resource.View) (handled []lane.Entry, err error) {
	part, next, err := v.Read(ctx, StepPage(r.cursor))
	if err != nil {
		return nil, err
	}
	entries := slices.DeleteFunc(part.Entries, func(e lane.Entry) bool { return !r.covers(&e, job.ID.Time()) })
	if r.Discard {
		handled = entries
		_, err = part.Lane.Delete(ctx, entries)
	} else {
		keyed, unkeyed := lane.Split(entries, func(e *lane.Entry) bool { return e.Message.Key() != "" })
		r.ordered.add(part.Lane, keyed)
		handled, err = move(ctx, r.dir, v.Source, part.Lane, unkeyed)
	}
	if err != nil {
		return nil, err
	}
	r.cursor, r.readAll = next, next == ""
	if r.readAll {
		r.ordered.sort()
	}
	return handled, nil
}

func (r *redrive) covers(e *lane.Entry, started time.Time) bool {
	// What dies again while the job runs stays dead, or the job might never end.
	if origin := e.Message.Origin; origin != nil && origin.At.After(started) {
		return false
	}
	return len(r.MessageIDs) == 0 || slices.ContainsFunc(r.MessageIDs, func(id string) bool { return resource.Has(e, id) })
}

// move gives dead letters back to src, in order, and returns those that no consumer held.
func move(ctx context.Context, dir *resource.Directory, src *resource.Source, from *lane.Lane, entries []lane.Entry) (moved []lane.Entry, err error) {
	now := dir.Now()
	entries = slices.DeleteFunc(entries, func(e lane.Entry) bool { return !e.Movable(now) })
	if len(entries) == 0 {
		return nil, nil
	}
	err = dir.Feed(ctx, src, func() (err error) {
		moved, err = from.Move(ctx, entries, src.Backlog)
		return err
	})
	return moved, err
}
