package wire

import "time"

// ScheduleSettings are what a schedule's owner may change.
type ScheduleSettings struct {
	Cron     *string `json:"cron,omitzero" label:"Cron expression" form:"required" doc:"Minute, hour, day of the month, month and day of the week, such as 0 9 * * MON-FRI; or @hourly, @daily, @weekly, @monthly or @yearly. Needed on creation."`
	TimeZone *string `json:"timeZone,omitzero" label:"Time zone" form:"main" doc:"An IANA name, such as Asia/Jakarta. Default UTC."`
	Message  *Draft  `json:"message,omitzero" flag:"-" model:"-" doc:"What each tick sends, without a delay, deliverAt or deduplicationId. It is replaced as a whole. Needed on creation."`
	Paused   *bool   `json:"paused,omitzero" label:"Paused" form:"main" doc:"Sends nothing. Ticks that pass meanwhile are not made up for."`
}

// Schedule sends a message to a queue or topic at each tick of a cron expression.
type Schedule struct {
	Meta
	Queue string `json:"queue,omitzero"`
	Topic string `json:"topic,omitzero"`
	ScheduleSettings
	Status ScheduleStatus `json:"status"`
}

// ScheduleStatus says when a schedule ticks. The times to come are in its zone.
type ScheduleStatus struct {
	LastAt   time.Time   `json:"lastAt,omitzero" doc:"The latest tick that was sent."`
	NextAt   time.Time   `json:"nextAt,omitzero" doc:"Absent while it is paused."`
	Upcoming []time.Time `json:"upcoming,omitempty" doc:"The next five ticks."`
}
