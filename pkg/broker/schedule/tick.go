package schedule

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/cron"
	"github.com/kurir-mq/kurir/pkg/model"
)

// tickTask sends one schedule's ticks. It has the ID that the schedule names.
const tickTask = "tick"

// storingTime is how long a new task believes that its schedule may still be on its way to the store.
const storingTime = time.Minute

func tickTaskOf(to resource.Destination, name string, id model.ID) agenda.Task {
	at := addressOf(to)
	at.Schedule = name
	return newTask(tickTask, id, at)
}

// tick ends each turn firmly. It reads only the catalog, which does not lag, so it needs no rechecks.
func (s *Scheduler) tick(ctx context.Context, turn *agenda.Turn) (agenda.Outcome, error) {
	var at address
	if err := turn.Spec(&at); err != nil {
		return agenda.Outcome{}, err
	}
	for {
		next, err := s.sendTick(ctx, at, turn.ID)
		if err != nil {
			return agenda.Outcome{}, err
		}
		if next.IsZero() {
			stored := turn.ID.Time().Add(storingTime)
			return agenda.Outcome{Next: stored, Firm: true, Finished: !stored.After(s.dir.Now())}, nil
		}
		if !s.await(ctx, turn, next, sharedLead) {
			return agenda.Outcome{Next: s.early(next), Firm: true}, nil
		}
	}
}

// sendTick sends the latest tick that has come and was not sent. It returns the one after that, or
// zero if the task has no schedule.
func (s *Scheduler) sendTick(ctx context.Context, at address, task model.ID) (next time.Time, err error) {
	scope := at.Resource.String()
	schedule, err := s.schedules.Latest(ctx, scope, at.Schedule)
	if schedule == nil || schedule.Task != task {
		return next, err
	}
	to, err := s.open(ctx, at)
	if to == nil {
		if err == nil { // it was made while its queue or topic was being deleted
			_, err = s.schedules.Delete(ctx, scope, at.Schedule)
		}
		return next, err
	}
	timetable, err := cron.Parse(schedule.Cron, schedule.TimeZone)
	if err != nil {
		return next, err
	}
	done := model.Later(task.Time(), schedule.LastAt)
	tick := timetable.Latest(done, s.dir.Now())
	if tick.IsZero() {
		return timetable.Next(done), nil
	}
	id := to.IDAt(tick, schedule.ID)
	message := model.Message{Content: *schedule.Message, ID: id.String()}
	message.Priority = cmp.Or(message.Priority, model.DefaultPriority)
	ctx = context.WithoutCancel(ctx) // as in sendTaken
	if err := s.send(ctx, *to, []Due{{ID: id, Message: message}}); err != nil {
		return next, err
	}
	_, err = s.schedules.Update(ctx, scope, at.Schedule, func(now *model.Schedule) (*model.Schedule, error) {
		if now != nil && now.ID == schedule.ID {
			now.LastAt = model.Later(now.LastAt, tick).UTC()
		}
		return now, nil
	})
	return timetable.Next(tick), err
}
