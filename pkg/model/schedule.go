package model

import (
	"cmp"
	"strings"
	"time"
)

// A schedule is one catalog record, which bounds its message.
const (
	MaxScheduledBody     = 64 << 10
	MaxScheduledMetadata = 16 << 10
)

// Schedule sends a message to its queue or topic at each tick of a cron expression.
type Schedule struct {
	Meta
	// To is the queue or topic.
	To Ref `json:"to"`
	ScheduleSettings
	// Task is what sends the ticks. Each change of when they come makes a new one, and only ticks after
	// the time in its ID count. It is zero while the schedule is paused.
	Task ID `json:"task,omitzero"`
	// LastAt is the latest tick that was sent, or zero.
	LastAt time.Time `json:"lastAt,omitzero"`
}

// ScheduleSettings are what a schedule's owner may change.
type ScheduleSettings struct {
	Cron     string   `json:"cron"`
	TimeZone string   `json:"timeZone"`
	Message  *Content `json:"message"`
	Paused   bool     `json:"paused,omitempty"`
}

// Complete tidies the expression and the zone, and reports what is wrong with the message. Admit is
// that of the queue or topic. Package cron checks the rest.
func (s *ScheduleSettings) Complete(admit func(*Draft, ID, time.Time) (Message, error)) error {
	s.Cron, s.TimeZone = strings.Join(strings.Fields(s.Cron), " "), cmp.Or(strings.TrimSpace(s.TimeZone), "UTC")
	switch {
	case s.Cron == "":
		return Errorf(InvalidArgument, "a schedule needs a cron expression, such as 0 9 * * MON-FRI")
	case s.Message == nil:
		return Errorf(InvalidArgument, "a schedule needs a message")
	case len(s.Message.Body) > MaxScheduledBody:
		return Errorf(TooLarge, "the message body has %d bytes; a schedule's limit is %d", len(s.Message.Body), MaxScheduledBody)
	case s.Message.metadataSize() > MaxScheduledMetadata:
		return Errorf(TooLarge, "the message's properties have %d bytes; a schedule's limit is %d", s.Message.metadataSize(), MaxScheduledMetadata)
	}
	_, err := admit(&Draft{Content: *s.Message}, ID{}, time.Unix(0, 0))
	return err
}
