package broker

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Trouble is a reason for someone to look at a resource. A lower one is more urgent.
type Trouble int

// The kinds of trouble.
const (
	BreakerOpen Trouble = iota
	PushesFailing
	HasDeadLetters
	FilterRefused
	OldBacklog
	Paused
)

const (
	// OldBacklogAge is the age from which a backlog is trouble, unless all of it is delayed.
	OldBacklogAge = 15 * time.Minute
	// retryGrace is how long after its retry was due a failure still speaks for the endpoint.
	retryGrace = time.Minute
)

// Standing is how a resource is doing. Topic is set for all but a queue.
type Standing struct {
	Ref   model.Ref
	Queue *model.Queue
	Topic *model.Topic
	// Subscription is masked, as in Broker.Subscription.
	Subscription *model.Subscription
	Group        *model.Group

	// Backlog is, for a topic, its log.
	Backlog, Dead model.Counts
	// Health is zero in a Survey for a subscription that holds nothing.
	Health  model.Health
	Filters FilterStatus
	// Troubles has the most urgent first.
	Troubles []Trouble
}

// Standing returns how a queue, topic, subscription or group is doing.
func (b *Broker) Standing(ctx context.Context, who model.Caller, ref model.Ref) (_ Standing, err error) {
	src := source{Ref: ref}
	if ref.Kind == model.TopicKind {
		src.topic, err = b.Topic(ctx, who, ref.Name)
	} else {
		ref.Dead = false
		src, err = b.open(ctx, who, model.Inspect, ref)
	}
	if err != nil {
		return Standing{}, err
	}
	return b.standing(ctx, who, &src, true)
}

func (b *Broker) standing(ctx context.Context, who model.Caller, src *source, thorough bool) (s Standing, err error) {
	s = Standing{Ref: src.Ref, Queue: src.queue, Topic: src.topic, Group: src.group}
	if src.Kind == model.TopicKind {
		s.Backlog, err = b.store.CountLog(ctx, b.now(), src.topic.ID)
		return s, err
	}
	if s.Backlog, err = b.count(ctx, view{src: src, lanes: []model.ID{src.lanes.Lane}}); err != nil {
		return s, err
	}
	dead := *src
	dead.Dead = true
	v, err := b.viewOf(ctx, who, model.Inspect, &dead)
	if err != nil {
		return s, err
	}
	if s.Dead, err = b.count(ctx, v); err != nil {
		return s, err
	}
	switch {
	case src.group != nil:
		s.Filters, err = b.filterStatus(ctx, src.group)
	case src.subscription != nil:
		s.Subscription = masked(who, src.subscription)
		// A push that failed is in one of the two lanes, so most subscriptions need no further read.
		if thorough || s.Backlog.Total()+s.Dead.Total() > 0 {
			s.Health, err = b.health(ctx, who, src.subscription)
		}
	}
	s.diagnose(b.now())
	return s, err
}

func (s *Standing) diagnose(now time.Time) {
	waiting, failure := s.Backlog.Active+s.Backlog.Inactive > 0, s.Health.LastFailure
	paused := s.Subscription != nil && s.Subscription.Paused
	for trouble, present := range [...]bool{
		BreakerOpen:    waiting && !paused && !s.Health.ProbeAt.IsZero(),
		PushesFailing:  waiting && !paused && failure != nil && now.Before(model.Later(failure.At, failure.NextTry).Add(retryGrace)),
		HasDeadLetters: s.Dead.Total() > 0,
		FilterRefused:  len(s.Filters.Rivals) > 0 || s.Filters.BadFilter != "",
		OldBacklog:     waiting && now.Sub(s.Backlog.Oldest) >= OldBacklogAge,
		Paused:         paused,
	} {
		if present {
			s.Troubles = append(s.Troubles, Trouble(trouble))
		}
	}
}
