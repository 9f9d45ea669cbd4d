package translate

import (
	"time"

	"github.com/kurir-mq/kurir/pkg/cron"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const ticksShown = 5

// EditSchedule returns the change that in asks for.
func EditSchedule(in *wire.ScheduleSettings) (_ func(*model.ScheduleSettings), err error) {
	var draft model.Draft
	if in.Message != nil {
		draft, err = ReadDraft(in.Message, "")
	}
	if draft.Delay != nil || !draft.DeliverAt.IsZero() || draft.DeduplicationID != "" {
		err = model.Errorf(model.InvalidArgument, "a schedule's message is sent once at each tick: leave out delaySeconds, deliverAt and deduplicationId")
	}
	if in.Message != nil && len(in.Message.PropertyTypes) > 0 {
		err = model.Errorf(model.InvalidArgument, "a schedule's properties are text: leave out propertyTypes")
	}
	if len(draft.Body) == 0 {
		draft.Body = nil // as it is once stored
	}
	return func(s *model.ScheduleSettings) {
		edit(s, in)
		if in.Message != nil {
			s.Message = &draft.Content
		}
	}, err
}

// ScheduleSettings shows a schedule's settings.
func ScheduleSettings(s *model.ScheduleSettings) wire.ScheduleSettings {
	shown := show[wire.ScheduleSettings](s)
	shown.Message = &wire.Draft{}
	if s.Message != nil {
		m := Message(model.Delivery{Message: model.Message{Content: *s.Message}})
		shown.Message = &wire.Draft{
			BodyBase64: m.BodyBase64, Tag: m.Tag, Properties: m.Properties, SystemProperties: m.SystemProperties,
			Attributes: m.Attributes, Priority: m.Priority, OrderKey: m.OrderKey, LiteTopic: m.LiteTopic,
		}
		if m.Body != nil {
			shown.Message.Body = *m.Body
		}
	}
	return shown
}

// Schedule shows a schedule, with its status.
func Schedule(s *model.Schedule) wire.Schedule {
	shown := wire.Schedule{Meta: Meta(&s.Meta), ScheduleSettings: ScheduleSettings(&s.ScheduleSettings), Status: wire.ScheduleStatus{LastAt: s.LastAt}}
	if s.To.Kind == model.QueueKind {
		shown.Queue = s.To.Name
	} else {
		shown.Topic = s.To.Name
	}
	if timetable, err := cron.Parse(s.Cron, s.TimeZone); err == nil && !s.Paused {
		shown.Status.Upcoming = timetable.Upcoming(time.Now(), ticksShown)
	}
	if len(shown.Status.Upcoming) > 0 {
		shown.Status.NextAt = shown.Status.Upcoming[0]
	}
	return shown
}
