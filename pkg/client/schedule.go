package client

import "github.com/kurir-mq/kurir/pkg/wire"

// Schedule returns a handle on one of the schedules of the queue or topic.
func (s Sender) Schedule(name string) Resource[wire.ScheduleSettings, wire.Schedule] {
	return Resource[wire.ScheduleSettings, wire.Schedule]{s.to.at("/schedules").named(name), repeatable}
}

// Schedules lists the schedules of the queue or topic, each with its status.
func (s Sender) Schedules(options ListOptions) List[wire.Schedule] {
	return newList[wire.Schedule](s.to.at("/schedules"), options.PageSize, "prefix", options.Prefix)
}
