package schedule

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

func (s *Scheduler) forgetSchedules(ctx context.Context, to resource.Destination) error {
	_, err := s.dir.Jobs.Start(ctx, s.dir.NewJob(model.Caller{Account: to.Meta().Account}, to.Ref(), to.Meta(), &forgetting{scheduler: s}))
	return err
}

// forgetting is the work of a job that deletes the schedules of a deleted queue or topic. Until it gets
// to one, that sends nothing, because its tick finds the queue or topic gone.
type forgetting struct{ scheduler *Scheduler }

func (*forgetting) Kind() string { return "forgetSchedules" }

// Title is empty: to the user the delete is over.
func (*forgetting) Title() string { return "" }

func (f *forgetting) Step(ctx context.Context, job *agenda.Job) (agenda.Step, error) {
	s, scope := f.scheduler, job.Resource.String()
	schedules, next, err := s.schedules.List(ctx, scope, catalog.Page{After: job.Cursor, Limit: parallel.Limit})
	err = cmp.Or(err, parallel.Each(len(schedules), func(i int) error {
		_, err := s.schedules.Delete(ctx, scope, schedules[i].Name)
		if err != nil || schedules[i].Task.IsZero() {
			return err
		}
		at := address{Account: job.Who.Account, Ref: job.Ref, Resource: job.Resource, Schedule: schedules[i].Name}
		return s.dir.Agenda.Dismiss(ctx, newTask(tickTask, schedules[i].Task, at))
	}))
	if err != nil {
		return agenda.Step{}, err
	}
	job.Cursor = next
	return agenda.Step{Done: next == ""}, nil
}
