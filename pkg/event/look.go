package event

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

const (
	// stepTimeout bounds a step that goes on although its turn has been asked to end.
	stepTimeout = 30 * time.Second
	// failurePause is the wait after a step has failed.
	failurePause = time.Minute
	// smallBacklog is how many due messages are worth reading at each look at a backlog that is behind.
	smallBacklog = 100
)

// Work is the Handler of TaskKind. It attends to the watches that are due, and tells what is untold.
func (e *Events) Work(ctx context.Context, turn *agenda.Turn) (agenda.Outcome, error) {
	progress, next := e.watchExisting(ctx, turn.Progress())
	watches, err := e.watches.Every(ctx, "")
	if err != nil {
		return agenda.Outcome{}, err
	}
	_ = parallel.Each(len(watches), func(i int) error {
		if ctx.Err() == nil && !watches[i].due().After(e.dir.Now()) {
			watches[i] = e.attend(ctx, watches[i])
		}
		return nil
	})
	// An event that is still pending may be raised again, so it is not told yet.
	pending := map[model.ID]bool{}
	for _, w := range watches {
		if w == nil {
			continue
		}
		next = model.Earlier(next, model.Later(w.due(), w.retryAt))
		for _, event := range w.Pending {
			pending[event.ID] = true
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	due, err := e.tellAll(ctx, pending)
	if err != nil {
		due = e.postpone(ctx, err)
	}
	return agenda.Outcome{Next: model.Earlier(next, due), Unhurried: true, Progress: progress}, nil
}

// postpone returns when a step that has failed is tried again. It does not hold up the others.
func (e *Events) postpone(ctx context.Context, err error) time.Time {
	e.dir.Log.ErrorContext(ctx, "events are late, and will be tried again", "error", err)
	return e.dir.Now().Add(failurePause)
}

// attend decides on a watch's events, unless some are pending already, and raises them. It returns
// what is left of the watch, or nil.
func (e *Events) attend(ctx context.Context, w *watch) *watch {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	for _, step := range []func(context.Context, *watch) (*watch, error){e.decide, e.raisePending} {
		after, err := step(ctx, w)
		if err != nil {
			w.retryAt = e.postpone(ctx, err)
			return w
		}
		if after == nil {
			return nil
		}
		w = after
	}
	return w
}

// finding is what was read about a watch's resource.
type finding struct {
	// src is nil if the resource does not exist, and standing also if it was not looked at.
	src      *resource.Source
	standing *inspect.Standing
	// looked says that a look was due.
	looked bool
	now    time.Time
}

func (e *Events) decide(ctx context.Context, read *watch) (*watch, error) {
	if len(read.Pending) > 0 {
		return read, nil
	}
	f := finding{now: e.dir.Now()}
	f.looked = read.lookDue(f.now)
	src, err := e.open(ctx, read)
	if err == nil {
		f.src = &src
	}
	if err == nil && f.looked {
		f.standing, err = e.look(ctx, read, &src)
	}
	if err != nil && !model.IsMissing(err) {
		return nil, err
	}
	var decided bool
	w, err := e.watches.Update(ctx, "", watchName(read.Account, read.Ref), func(w *watch) (*watch, error) {
		// A worker that has lost its turn may have got here too.
		decided = w != nil && w.Looked.Equal(read.Looked) && len(w.Pending) == 0
		if !decided {
			return w, nil
		}
		f.apply(w, func(kind model.EventType, cause string, count int64) {
			event := e.newEvent(ctx, w.Account, kind, w.Ref, cause)
			event.Count = count
			w.Pending = append(w.Pending, event)
		})
		return w.orNil(), nil
	})
	if err == nil && decided && f.standing != nil && f.standing.NewlyExpired > 0 {
		e.config.Metrics.Add(read.Account, metric.Expired, int(f.standing.NewlyExpired))
		loss := &model.Loss{Lane: src.Backlog.ID, Expired: f.standing.Backlog.Expired, At: f.now.UTC()}
		err = put(ctx, e.dir.Catalog.Losses, src.Meta.ID.String(), catalog.SoleRecord, loss)
	}
	return w, err
}

// look counts a backlog. If that is behind, its consumers may be gone, and have left messages on their
// last attempt. Finding those means reading the backlog, so a large one is read only as it begins to expire.
func (e *Events) look(ctx context.Context, w *watch, src *resource.Source) (*inspect.Standing, error) {
	s, err := e.config.Inspector.BacklogStanding(ctx, *src)
	if err != nil || src.Backlog.MaxAttempts == 0 || s.Backlog.Active == 0 {
		return s, err
	}
	expiring := s.Has(inspect.BacklogExpiring)
	smallAndBehind := s.Backlog.Active <= smallBacklog && (expiring || s.Has(inspect.OldBacklog))
	if beginsToExpire := expiring && !w.in(model.BacklogExpiring); !smallAndBehind && !beginsToExpire {
		return s, nil
	}
	progress, err := e.config.Backlogs.DeadLetterExhausted(ctx, src)
	if err != nil {
		e.dir.Log.WarnContext(ctx, "dead letters were not moved, and wait for a later claim", "account", w.Account, "resource", w.Ref.Path(), "error", err)
	}
	if progress.Messages == 0 {
		return s, nil
	}
	return e.config.Inspector.BacklogStanding(ctx, *src)
}

// open returns what a watch is on. A topic has one only for the dead letters among its held messages.
func (e *Events) open(ctx context.Context, w *watch) (resource.Source, error) {
	if w.Ref.Kind != model.TopicKind {
		return e.dir.Open(ctx, adminOf(w.Account), model.Inspect, w.Ref)
	}
	topic, err := e.dir.Topic(ctx, adminOf(w.Account), model.Inspect, w.Ref.Name)
	return resource.Source{Ref: w.Ref, Topic: topic}, err
}

func adminOf(account string) model.Caller { return model.Caller{Account: account, Role: model.Admin} }

type raiser func(kind model.EventType, cause string, count int64)

// apply brings a watch up to date, and calls raise for each incident that has begun.
func (f *finding) apply(w *watch, raise raiser) {
	if f.src != nil && f.src.Subscription != nil {
		f.judgePushes(w, raise)
	}
	w.BreakerCause, w.PauseCause = "", ""
	if !w.deadDue().After(f.now) {
		w.DeadTold = time.Time{}
		if w.Dead > 0 && f.src != nil {
			raise(model.DeadLettersAdded, fmt.Sprintf("%s could not be delivered (%s)", inspect.Messages(w.Dead), w.DeadCause), w.Dead)
			w.DeadTold = f.now.UTC()
		}
		w.Dead, w.DeadCause = 0, ""
	}
	if !f.looked {
		return
	}
	w.Looked, w.Next = f.now.Truncate(time.Minute).UTC(), time.Time{}
	if f.standing == nil {
		w.Open = nil
	} else {
		f.judgeBacklog(w, raise)
	}
	if f.now.Before(w.Until) {
		w.lookBy(w.Until)
	}
}

func (f *finding) judgePushes(w *watch, raise raiser) {
	sub, s := f.src.Subscription, f.standing
	failing := w.BreakerCause
	if s != nil && (s.Has(inspect.BreakerOpen) || s.Has(inspect.PushesFailing) && f.now.Sub(s.FailingSince) >= FailingAge) {
		failing = s.Cause(inspect.PushesFailing)
	}
	switch {
	case w.PauseCause != "" || sub.Paused && sub.PauseReason != "" && sub.Alerted != model.SubscriptionPaused:
		raise(model.SubscriptionPaused, cmp.Or(w.PauseCause, sub.PauseReason), 0)
	case failing != "" && sub.Alerted != model.SubscriptionFailing:
		raise(model.SubscriptionFailing, failing, 0)
	case failing == "" && sub.Alerted != "" && !sub.Paused && s != nil && recovered(w, s):
		raise(model.SubscriptionRecovered, "its endpoint takes pushes again", 0)
	default:
		return
	}
	w.Delivered = time.Time{}
	if !sub.Paused && failing == "" {
		return
	}
	w.lookBy(f.now.Add(mostGap)) // the backlog may go on to expire
}

// recovered needs a push that worked. A backlog also stops failing when its messages are given up.
func recovered(w *watch, s *inspect.Standing) bool {
	last := s.Health.LastFailure
	return !w.Delivered.IsZero() && (last == nil || last.At.Before(w.Delivered.Add(deliveredGap)))
}

func (f *finding) judgeBacklog(w *watch, raise raiser) {
	s := f.standing
	if w.Lane != f.src.Backlog.ID {
		w.Lane, w.Open = f.src.Backlog.ID, nil
	}
	failing := s.Has(inspect.BreakerOpen) || s.Has(inspect.PushesFailing)
	// A backlog that is old because its subscription fails or is paused is part of that incident.
	explained := s.Subscription != nil && (s.Subscription.Paused || s.Subscription.Alerted != "" || len(w.Pending) > 0)
	expiring, lost := s.Has(inspect.BacklogExpiring), s.NewlyExpired > 0
	if w.set(model.BacklogOld, s.Has(inspect.OldBacklog)) && !explained && !expiring && !lost {
		raise(model.BacklogOld, s.Cause(inspect.OldBacklog), 0)
	}
	// Losses that go on are one incident, which lasts until the backlog has caught up.
	losing := lost || w.in(model.BacklogExpired) && (expiring || s.Has(inspect.OldBacklog))
	if w.set(model.BacklogExpiring, expiring) && !losing {
		raise(model.BacklogExpiring, s.Cause(inspect.BacklogExpiring), 0)
	}
	if w.set(model.BacklogExpired, losing) {
		raise(model.BacklogExpired, s.Cause(inspect.MessagesExpired), s.NewlyExpired)
	}

	if s.Backlog.Total() == 0 && len(w.Open) == 0 {
		return
	}
	w.lookBy(w.Looked.Add(gapFor(s.ExpiringAge())))
	if failing && (s.Subscription.Alerted == "" || !w.Delivered.IsZero()) {
		w.lookBy(f.now)
	}
	for _, age := range []time.Duration{inspect.OldBacklogAge, s.ExpiringAge()} {
		if at := s.Backlog.Oldest.Add(age); at.After(f.now) {
			w.lookBy(at)
		}
	}
}

func (e *Events) raisePending(ctx context.Context, w *watch) (*watch, error) {
	if len(w.Pending) == 0 {
		return w, nil
	}
	for i := range w.Pending {
		if err := e.noteAlert(ctx, &w.Pending[i]); err != nil {
			return nil, err
		}
		if err := e.raise(ctx, &w.Pending[i]); err != nil {
			return nil, err
		}
	}
	last := w.Pending[len(w.Pending)-1].ID
	return e.watches.Update(ctx, "", watchName(w.Account, w.Ref), func(w *watch) (*watch, error) {
		if w == nil {
			return nil, nil
		}
		w.Pending = w.Pending[slices.IndexFunc(w.Pending, func(event model.Event) bool { return event.ID == last })+1:]
		return w.orNil(), nil
	})
}

// noteAlert keeps a subscription's incident with the subscription, which every push has at hand. The
// incident then outlasts its watch, and a push that works can end it without a read.
func (e *Events) noteAlert(ctx context.Context, event *model.Event) error {
	alerted := event.Type
	switch event.Type {
	case model.SubscriptionFailing, model.SubscriptionPaused:
	case model.SubscriptionRecovered:
		alerted = ""
	default:
		return nil
	}
	topic, err := e.dir.Catalog.Topics.Get(ctx, event.Account, event.Resource.Topic)
	if topic == nil {
		return err
	}
	_, err = e.dir.Catalog.Subscriptions.Update(ctx, topic.ID.String(), event.Resource.Name, func(sub *model.Subscription) (*model.Subscription, error) {
		if sub != nil {
			sub.Alerted = alerted
		}
		return sub, nil
	})
	return err
}
