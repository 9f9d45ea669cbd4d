// Package status is the part of translate that shows how resources are doing. It is apart because it
// needs the broker, which topology files must do without.
package status

import (
	"cmp"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Queue shows a queue with its status.
func Queue(s *inspect.Standing) wire.Queue {
	shown := translate.Queue(s.Queue)
	shown.Status = new(backlogs(s))
	return shown
}

// Topic shows a topic with its status.
func Topic(s *inspect.Standing) wire.Topic {
	shown := translate.Topic(s.Topic)
	shown.Status = &wire.TopicStatus{Retained: counts(s.Backlog)}
	return shown
}

// Group shows a group with its status.
func Group(s *inspect.Standing) wire.Group {
	shown := translate.Group(s.Group)
	shown.Status = &wire.GroupStatus{
		Status: backlogs(s), Filling: len(s.Group.Backfills) > 0, BadFilter: s.Filters.BadFilter, BadFilterAt: s.Filters.BadFilterAt,
		FilterConflicts: make([]wire.FilterConflict, len(s.Filters.Rivals)),
	}
	for i, rival := range s.Filters.Rivals {
		shown.Status.FilterConflicts[i] = wire.FilterConflict{Filter: *translate.Filter(rival.Filter), Since: rival.Since, Last: rival.Last}
	}
	return shown
}

// Subscription shows a subscription with its status.
func Subscription(s *inspect.Standing) wire.Subscription {
	shown := translate.Subscription(s.Subscription)
	shown.Status = &wire.SubscriptionStatus{
		Status: backlogs(s), Breaker: string(cmp.Or(s.Health.Breaker, model.BreakerClosed)), ProbeAt: s.Health.ProbeAt.UTC(),
		PauseReason: s.Subscription.PauseReason,
	}
	if s.Health.LastFailure != nil {
		shown.Status.LastError = new(Attempt(*s.Health.LastFailure))
	}
	return shown
}

// Attempt shows one push request.
func Attempt(a model.Attempt) wire.Attempt {
	return wire.Attempt{
		At: a.At.UTC(), MessageID: a.MessageID, Attempt: a.Number, Status: a.Status, Error: a.Error,
		LatencyMillis: a.Latency.Milliseconds(), Response: a.Response, NextTry: a.NextTry.UTC(), Endpoint: a.Endpoint,
	}
}

func backlogs(s *inspect.Standing) wire.Status {
	return wire.Status{Backlog: counts(s.Backlog), DeadLetters: counts(s.Dead)}
}

func counts(c model.Counts) wire.Counts {
	shown := wire.Counts{Total: c.Total(), Active: c.Active, Inactive: c.Inactive, Delayed: c.Delayed, Expired: c.Expired, Capped: c.Capped}
	if !c.Oldest.IsZero() {
		shown.OldestAgeSeconds = max(int64(time.Since(c.Oldest)/time.Second), 0)
	}
	return shown
}
