package inspect

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/store"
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
	Health model.Health
	// Failure is the latest failed push of a message that still waits, or nil.
	Failure *model.Attempt
	// FailingSince is when the first of those messages was first tried. A List may leave it zero.
	FailingSince time.Time
	// NewlyExpired counts the expired messages that no look for events has noticed yet, and LossNoticed
	// is when one last noticed any.
	NewlyExpired int64
	LossNoticed  time.Time
	// MissingQueue is the queue that a subscription delivers to, if that does not exist.
	MissingQueue string
	Filters      group.FilterStatus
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

// BacklogStanding is Standing for an open backlog, without the reads for dead letters and filters.
func (in *Inspector) BacklogStanding(ctx context.Context, src resource.Source) (s *Standing, err error) {
	s = &Standing{Ref: src.Ref, Queue: src.Queue, Topic: src.Topic, Group: src.Group}
	c := in.newCounter(model.Caller{Account: src.Meta.Account, Role: model.Admin})
	if s.Backlog, err = c.count(ctx, src); err != nil {
		return nil, err
	}
	return s, c.examine(ctx, s, &src, true)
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
	if src.Group != nil {
		if s.Filters, err = c.groups.FilterStatus(ctx, src.Group); err != nil {
			return s, err
		}
	}
	err = c.examine(ctx, &s, &src, thorough)
	return s, err
}

// examine finds the troubles of a resource that has been counted.
func (c *counter) examine(ctx context.Context, s *Standing, src *resource.Source, thorough bool) (err error) {
	if s.Backlog.Expired > 0 {
		loss, err := c.dir.Catalog.Losses.Latest(ctx, src.Meta.ID.String(), catalog.SoleRecord)
		if err != nil {
			return err
		}
		s.NewlyExpired = s.Backlog.Expired
		if loss != nil && loss.Lane == src.Backlog.ID {
			s.NewlyExpired, s.LossNoticed = max(s.Backlog.Expired-loss.Expired, 0), loss.At
		}
	}
	if src.Subscription != nil {
		err = c.examinePushes(ctx, s, src, thorough)
	}
	s.diagnose(c.dir.Now())
	return err
}

func (c *counter) examinePushes(ctx context.Context, s *Standing, src *resource.Source, thorough bool) (err error) {
	sub := src.Subscription
	s.Subscription = resource.Masked(c.who, sub)
	if name, isQueue := endpoint.QueueName(sub); isQueue && c.who.May(model.Inspect, name) == nil {
		queue, err := c.dir.Catalog.Queues.Get(ctx, sub.Account, name)
		if err != nil {
			return err
		}
		if queue == nil {
			s.MissingQueue = name
		}
	}
	// A push that failed is in one of the two lanes, so most subscriptions need no further read.
	if !thorough && s.Backlog.Total()+s.Dead.Total() == 0 {
		return nil
	}
	if s.Health, err = c.health(ctx, c.who, sub); err != nil || !s.waiting() {
		return err
	}
	last := s.Health.LastFailure
	if !thorough && last != nil && !s.Health.ProbeAt.IsZero() {
		s.Failure = last
		return nil
	}
	if err := s.findFailure(ctx, src); err != nil || s.Failure == nil {
		return err
	}
	// A backlog keeps a failure without its answer.
	if last == nil {
		s.Health.LastFailure = s.Failure
	} else if last.MessageID == s.Failure.MessageID {
		s.Failure = last
	}
	return nil
}

// retriesPage is the start of a subscription's backlog, where the retries are.
var retriesPage = store.Page{Limit: 10, MaxBytes: 1 << 20}

// findFailure asks the waiting messages themselves, since the latest push may have been another's.
func (s *Standing) findFailure(ctx context.Context, src *resource.Source) error {
	entries, next, err := src.Backlog.Scan(ctx, retriesPage, false)
	changed, failing := src.Subscription.EndpointChanged, 0
	for i := range entries {
		e := &entries[i]
		failure := e.PushNote().Last
		if failure == nil || failure.At.Before(changed) {
			continue
		}
		failing++
		failure.MessageID = e.Message.ID
		if s.Failure == nil || failure.At.After(s.Failure.At) {
			s.Failure = failure
		}
		s.FailingSince = model.Earlier(cmp.Or(s.FailingSince, failure.At), cmp.Or(e.Received, failure.At))
	}
	// Those that have failed longest wait longest, so they are on a later page.
	if failing > 0 && failing == len(entries) && next != "" {
		s.FailingSince = model.Earlier(s.FailingSince, cmp.Or(s.Backlog.Oldest, s.FailingSince))
	}
	if failing > 0 {
		s.FailingSince = model.Later(s.FailingSince, changed)
	}
	return err
}
