package group

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// owe records that the group lacks what its filter passes, and its former filters did not, from FilterSince on.
func owe(group *model.Group, now time.Time) {
	group.BackfillHorizon = now.Add(lane.StaleMargin).UTC()
	var except []model.Coverage
	for i, former := range group.Former {
		if i == len(group.Former)-1 {
			// What both the last filter and this one pass is routed by whichever a publisher sees.
			former.To = group.BackfillHorizon
		} else if !former.To.After(group.FilterSince) {
			continue
		}
		except = append(except, former)
	}
	group.Backfills = append(group.Backfills, model.Backfill{
		ID: model.NewID(now), From: group.FilterSince, To: group.BackfillHorizon, Filter: group.Filter, Except: except,
	})
}

// startLatestBackfill is for whoever recorded the backfill, once every instance sees it.
func (gs *Groups) startLatestBackfill(ctx context.Context, who model.Caller, topic *model.Topic, group *model.Group) error {
	if len(group.Backfills) == 0 {
		return nil
	}
	src := gs.dir.OfGroup(topic, group)
	_, err := gs.dir.Jobs.Start(ctx, gs.backfillJob(who, &src, group.Backfills[len(group.Backfills)-1]))
	return err
}

// scheduleBackfills makes sure that a group's backfills go on, even if whoever recorded them has died.
func (gs *Groups) scheduleBackfills(ctx context.Context, who model.Caller, src *resource.Source) error {
	for _, owed := range src.Group.Backfills {
		// By then every instance sees it, and a small one has been done by whoever recorded it.
		due := model.Later(gs.dir.Now(), owed.ID.Time().Add(2*agenda.InlineBudget))
		if err := gs.dir.Jobs.Schedule(ctx, gs.backfillJob(who, src, owed), due); err != nil {
			return err
		}
	}
	return nil
}

func (gs *Groups) backfillJob(who model.Caller, src *resource.Source, owed model.Backfill) *agenda.Job {
	job := gs.dir.NewFeedingJob(who, src, &backfill{Backfill: owed, dir: gs.dir})
	job.ID = owed.ID
	return job
}

// backfill is the work of a job that copies a stretch of the log to a group.
type backfill struct {
	model.Backfill
	dir *resource.Directory
}

func (*backfill) Kind() string  { return "fill" }
func (*backfill) Title() string { return "backfill" }

func (b *backfill) is(owed model.Backfill) bool { return owed.ID == b.ID }

func (b *backfill) Step(ctx context.Context, job *agenda.Job) (agenda.Step, error) {
	src, err := b.dir.OpenFor(ctx, job)
	if err != nil || !slices.ContainsFunc(src.Group.Backfills, b.is) {
		return agenda.Step{Done: true}, err
	}
	b.dir.Watch(ctx, &src)
	logged, next, err := b.dir.Lanes.LogOf(src.Topic).Read(ctx, store.LogRead{From: b.From, To: b.To, Page: backlog.StepPage(job.Cursor)})
	if err != nil {
		return agenda.Step{}, err
	}
	messages, err := copyOwed(ctx, b.dir, &src, &b.Backfill, logged)
	if err == nil && next == "" {
		err = b.Stop(ctx, job)
	}
	if err != nil {
		return agenda.Step{}, err
	}
	job.Cursor = next
	return agenda.Step{Messages: messages, Done: next == ""}, nil
}

// Stop records that the group is no longer owed this backfill, which lets it serve again.
func (b *backfill) Stop(ctx context.Context, job *agenda.Job) error {
	src, err := b.dir.OpenFor(ctx, job)
	if err != nil {
		return err
	}
	_, err = resource.Change(ctx, b.dir, b.dir.Catalog.Groups, src.Topic.ID.String(), src.Ref, func(group *model.Group) error {
		group.Backfills = slices.DeleteFunc(group.Backfills, b.is)
		return nil
	})
	return err
}

// copyOwed gives a group the logged messages that a backfill wants, and returns how many they were.
func copyOwed(ctx context.Context, dir *resource.Directory, src *resource.Source, owed *model.Backfill, logged []lane.Entry) (int, error) {
	wanted, err := backlog.Deliverable(ctx, dir, src.Topic, logged, owed.Filter, owed.Except)
	if err != nil {
		return 0, err
	}
	return len(wanted), dir.Lanes.LogOf(src.Topic).CopyTo(ctx, src.Backlog, wanted)
}

// CatchUp is called after a publish has stored items, having routed them to the groups in before. It
// serves a group that began a backfill meanwhile, which may have read the log too early to find them.
func (gs *Groups) CatchUp(ctx context.Context, topic *model.Topic, before []*model.Group, items []store.Item) error {
	groups, err := gs.dir.Catalog.Groups.All(ctx, topic.ID.String())
	if err != nil {
		return err
	}
	for _, group := range groups {
		known := slices.ContainsFunc(before, func(old *model.Group) bool {
			return old.ID == group.ID && old.BackfillHorizon.Equal(group.BackfillHorizon)
		})
		if known || group.BackfillHorizon.IsZero() {
			continue
		}
		var missed []lane.Entry
		for _, item := range items {
			routed := slices.ContainsFunc(item.Targets, func(target store.Target) bool { return target.Lane == group.Lane })
			if !routed && !item.ID.Time().Before(group.Start) {
				missed = append(missed, lane.Open(store.Entry{Ref: store.Ref{ID: item.ID, Key: item.Key, Offset: item.Offset}, Payload: item.Payload}))
			}
		}
		src := gs.dir.OfGroup(topic, group)
		if _, err := copyOwed(ctx, gs.dir, &src, &model.Backfill{Filter: group.Filter}, missed); err != nil {
			return err
		}
	}
	return nil
}
