package schedule

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/cron"
	"github.com/kurir-mq/kurir/pkg/model"
)

// pageBytes ends a page of schedules, so that it fits in Lambda's answer however JSON escapes it.
const pageBytes = 700 << 10

// Put creates or changes a schedule of the queue or topic that ref names. Edit may be called more than once.
func (s *Scheduler) Put(
	ctx context.Context, who model.Caller, ref model.Ref, name string, mode resource.PutMode, edit func(*model.ScheduleSettings),
) (schedule *model.Schedule, created bool, err error) {
	to, err := s.dir.Destination(ctx, who, model.Manage, ref)
	if err = cmp.Or(err, who.May(model.Produce, ref.Name)); err != nil {
		return nil, false, err
	}
	var replaced model.ID
	var first time.Time
	schedule, created, err = resource.Put[model.Schedule, model.ScheduleSettings]{
		Kind: model.ScheduleKind, Table: s.schedules, Scope: to.Meta().ID.String(), Name: name, Mode: mode, Edit: edit,
		Parts: func(sc *model.Schedule) (*model.Meta, *model.ScheduleSettings) { return &sc.Meta, &sc.ScheduleSettings },
		Blank: func() (*model.Schedule, error) {
			return &model.Schedule{Meta: model.NewMeta(who.Account, name, s.dir.Now()), To: to.Ref()}, nil
		},
		Check: func(sc *model.Schedule, old *model.ScheduleSettings) (err error) {
			replaced = sc.Task
			first, err = s.prepare(ctx, to, sc, old)
			return err
		},
	}.Apply(ctx, s.dir)
	if err != nil || schedule.Task == replaced {
		return schedule, created, err
	}
	ctx = context.WithoutCancel(ctx)
	// A task that came before the schedule was stored has put itself off.
	if !schedule.Paused && !first.After(s.dir.Now().Add(sharedLead)) {
		err = s.dir.Agenda.Wake(ctx, tickTaskOf(to, name, schedule.Task))
	}
	return schedule, created, cmp.Or(err, s.dismiss(ctx, to, name, replaced))
}

// prepare checks an edited schedule. If its ticks have changed, it arms a new task for the first of
// them. That comes before the schedule is stored, so that no crash leaves one which never fires.
func (s *Scheduler) prepare(ctx context.Context, to resource.Destination, sc *model.Schedule, old *model.ScheduleSettings) (first time.Time, err error) {
	if err := sc.Complete(to.Admit); err != nil {
		return first, err
	}
	now := s.dir.Now()
	timetable, err := cron.Check(sc.Cron, sc.TimeZone, now)
	if err != nil {
		return first, err
	}
	switch sc.TimeZone = timetable.Zone(); {
	case sc.Paused:
		sc.Task = model.ID{}
	case old == nil || old.Paused || old.Cron != sc.Cron || old.TimeZone != sc.TimeZone:
		sc.Task, first = model.NewID(now), timetable.Next(now)
		err = s.dir.Agenda.Arm(ctx, s.early(first), tickTaskOf(to, sc.Name, sc.Task))
	}
	return first, err
}

// Get returns a schedule. It holds a message, so reading one needs the right to manage it.
func (s *Scheduler) Get(ctx context.Context, who model.Caller, ref model.Ref, name string) (*model.Schedule, error) {
	to, err := s.dir.Destination(ctx, who, model.Manage, ref)
	if err != nil {
		return nil, err
	}
	return resource.Find(ctx, s.schedules, model.ScheduleKind, to.Meta().ID.String(), name)
}

// List returns a page of the schedules of a queue or topic, and the After of the next.
func (s *Scheduler) List(ctx context.Context, who model.Caller, ref model.Ref, page catalog.Page) ([]*model.Schedule, string, error) {
	to, err := s.dir.Destination(ctx, who, model.Manage, ref)
	if err != nil {
		return nil, "", err
	}
	if page.Limit == 0 || page.Limit > model.MaxBatch && page.Limit <= model.MaxPage {
		page.Limit = model.MaxBatch
	}
	schedules, next, err := s.schedules.List(ctx, to.Meta().ID.String(), page)
	size := 0
	for i, schedule := range schedules {
		size += schedule.Message.Size()
		if size > pageBytes {
			return schedules[:i], schedules[i-1].Name, nil
		}
	}
	return schedules, next, err
}

// Delete deletes a schedule.
func (s *Scheduler) Delete(ctx context.Context, who model.Caller, ref model.Ref, name string) error {
	to, err := s.dir.Destination(ctx, who, model.Manage, ref)
	if err != nil {
		return err
	}
	return resource.Remove(ctx, s.dir, s.schedules, model.ScheduleKind, to.Meta().ID.String(), name,
		func(ctx context.Context, sc *model.Schedule) error { return s.dismiss(ctx, to, name, sc.Task) })
}

func (s *Scheduler) dismiss(ctx context.Context, to resource.Destination, name string, task model.ID) error {
	if task.IsZero() {
		return nil
	}
	return s.dir.Agenda.Dismiss(ctx, tickTaskOf(to, name, task))
}
