package rest

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func scheduleRoutes(parent, kind string) []*route {
	path := parent + "/schedules/{schedule}"
	return []*route{
		get(parent+"/schedules", "list"+kind+"Schedules", "List schedules", listSchedules, listQuery...),
		put(path, "put"+kind+"Schedule", "Create or change a schedule", putSchedule),
		get(path, "get"+kind+"Schedule", "Show a schedule, with its last and next ticks", getSchedule),
		remove(path, "delete"+kind+"Schedule", "Delete a schedule", deleteSchedule),
	}
}

func putSchedule(c *call, mode broker.PutMode, in *wire.ScheduleSettings) (wire.Schedule, bool, error) {
	edit, err := translate.EditSchedule(in)
	if err != nil {
		return wire.Schedule{}, false, err
	}
	schedule, created, err := c.broker.Scheduler.Put(c.Context(), c.who, c.ref(), c.PathValue("schedule"), mode, edit)
	if err != nil {
		return wire.Schedule{}, false, err
	}
	return translate.Schedule(schedule), created, nil
}

func getSchedule(c *call) (*wire.Schedule, error) {
	schedule, err := c.broker.Scheduler.Get(c.Context(), c.who, c.ref(), c.PathValue("schedule"))
	if err != nil {
		return nil, err
	}
	return new(translate.Schedule(schedule)), nil
}

func listSchedules(c *call) (wire.Page[wire.Schedule], error) {
	return list(c, func(ctx context.Context, who model.Caller, page broker.Page) ([]*model.Schedule, string, error) {
		return c.broker.Scheduler.List(ctx, who, c.ref(), page)
	}, translate.Schedule)
}

func deleteSchedule(c *call) error {
	return c.broker.Scheduler.Delete(c.Context(), c.who, c.ref(), c.PathValue("schedule"))
}
