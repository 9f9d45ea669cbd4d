package inspect

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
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
	// OldBacklogAge is how long a message may be due before its backlog is trouble.
	OldBacklogAge = 15 * time.Minute
	// retryGrace is how long after its retry was due a failure still speaks for the endpoint.
	retryGrace = time.Minute
)

// Standing is how a resource is doing. Topic is set for all but a queue.
type Standing struct {
	Ref   model.Ref
	Queue *model.Queue
	Topic *model.Topic
	// Subscription is masked, as by resource.Masked.
	Subscription *model.Subscription
	Group        *model.Group

	// Backlog is, for a topic, its log.
	Backlog, Dead model.Counts
	// Health is zero in a List for a subscription that holds nothing.
	Health  model.Health
	Filters group.FilterStatus
	// Troubles has the most urgent first.
	Troubles []Trouble
}

// Standing returns how a queue, topic, subscription or group is doing.
func (in *Inspector) Standing(ctx context.Context, who model.Caller, ref model.Ref) (Standing, error) {
	standings, err := in.Standings(ctx, who, []model.Ref{ref})
	if err != nil {
		return Standing{}, err
	}
	if standings[0] == nil {
		_, err = in.open(ctx, who, ref)
		return Standing{}, cmp.Or(err, model.Missing(ref.Kind, ref.Name))
	}
	return *standings[0], nil
}

// Standings is Standing for many, and cheaper than a call for each. An element is nil if its
// resource does not exist.
func (in *Inspector) Standings(ctx context.Context, who model.Caller, refs []model.Ref) ([]*Standing, error) {
	c, standings := in.newCounter(who), make([]*Standing, len(refs))
	return standings, parallel.Each(len(refs), func(i int) error {
		src, err := in.open(ctx, who, refs[i])
		if model.IsMissing(err) {
			return nil
		} else if err != nil {
			return err
		}
		standing, err := c.standing(ctx, src, true)
		standings[i] = &standing
		return err
	})
}

// open returns a Source that, for a topic, has only Ref and Topic.
func (in *Inspector) open(ctx context.Context, who model.Caller, ref model.Ref) (resource.Source, error) {
	if ref.Kind == model.TopicKind {
		topic, err := in.dir.Topic(ctx, who, model.Inspect, ref.Name)
		return resource.Source{Ref: ref, Topic: topic}, err
	}
	ref.Dead = false
	return in.dir.Open(ctx, who, model.Inspect, ref)
}

func (c *counter) standing(ctx context.Context, src resource.Source, thorough bool) (s Standing, err error) {
	s = Standing{Ref: src.Ref, Queue: src.Queue, Topic: src.Topic, Group: src.Group}
	if s.Backlog, err = c.count(ctx, src); err != nil || src.Ref.Kind == model.TopicKind {
		return s, err
	}
	dead := src
	dead.Ref.Dead = true
	if s.Dead, err = c.count(ctx, dead); err != nil {
		return s, err
	}
	switch {
	case src.Group != nil:
		s.Filters, err = c.groups.FilterStatus(ctx, src.Group)
	case src.Subscription != nil:
		s.Subscription = resource.Masked(c.who, src.Subscription)
		// A push that failed is in one of the two lanes, so most subscriptions need no further read.
		if thorough || s.Backlog.Total()+s.Dead.Total() > 0 {
			s.Health, err = c.health(ctx, c.who, src.Subscription)
		}
	}
	s.diagnose(c.dir.Now())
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
		OldBacklog:     waiting && !s.Backlog.Oldest.IsZero() && now.Sub(s.Backlog.Oldest) >= OldBacklogAge,
		Paused:         paused,
	} {
		if present {
			s.Troubles = append(s.Troubles, Trouble(trouble))
		}
	}
}
