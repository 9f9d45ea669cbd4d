package push

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

const (
	// relayTime is how long the relay goes on beginning a batch's requests, however busy it is itself.
	relayTime = 10 * time.Second
	// creationTime bounds how much younger than its subscription a lane is, unless a purge made it.
	creationTime = 100 * time.Millisecond
)

// parcel is one subscription's part of a stream batch. Its attempts count as postponed until they are made.
type parcel struct {
	sub      *model.Subscription
	attempts []*attempt
	// records holds the index of each attempt's record.
	records []int
	// backlog is nil if the topic is gone, and via unless the relay tries the pushes.
	backlog *lane.Lane
	via     endpoint.Sender
	// rateLent is status.RateLent, and counted is when the pushes were counted against that rate.
	rateLent, counted time.Time
	// troubled says that the endpoint failed, was slow or was sent too much.
	troubled atomic.Bool
	// stored counts the messages that are left to the backlog.
	stored int
	err    error
}

// relayable reports whether the relay may try the subscription's pushes. Those that cost money go
// by the backlog, because a stream repeats whole batches, and so do those that one worker must count.
// A subscription with a rate must also have lent it.
func relayable(sub *model.Subscription) bool {
	return sub.Type == model.HTTPEndpoint && !sub.Paused && longGap(sub) == 0 && sub.MaxConcurrency == 0 &&
		sub.Timeout <= model.DefaultPushTimeout
}

// prepare opens a parcel's backlog, and gives it a sender if the relay is to try it.
func (p *Pusher) prepare(ctx context.Context, part *parcel) (err error) {
	part.backlog, err = p.backlogOf(ctx, part.sub)
	if part.backlog == nil {
		return err
	}
	part.discardPurged(ctx)
	for _, a := range part.attempts {
		a.State = part.backlog.Target(&a.Message).State
	}
	if !relayable(part.sub) {
		return nil
	}
	current, err := p.statuses.cached(ctx, part.sub)
	part.rateLent = current.RateLent
	withinRate := part.sub.MaxRate == 0 || !part.rateLent.IsZero() && len(part.attempts) <= newLimiter(limitOf(part.sub)).Burst()
	if err == nil && current.well() && withinRate {
		// An error here needs no report: the backlog's turn meets it too, and logs it.
		if via, err := p.NewSender(ctx, part.sub); err == nil {
			part.via = via
		}
	}
	return err
}

// discardPurged drops the messages that were still in the stream when their backlog was purged.
func (part *parcel) discardPurged(ctx context.Context) {
	purgedAt := part.sub.Lane.Time()
	if purgedAt.Sub(part.sub.ID.Time()) < creationTime {
		return
	}
	var purged []lane.Entry
	kept := 0
	for n, a := range part.attempts {
		if a.ID.Time().Before(purgedAt) {
			purged = append(purged, a.Entry)
		} else {
			part.attempts[kept], part.records[kept] = a, part.records[n]
			kept++
		}
	}
	part.attempts, part.records = part.attempts[:kept], part.records[:kept]
	part.backlog.ReportDiscarded(ctx, purged, purgedAt)
}

// tryAtOnce makes up to most requests at once, until the endpoint is troubled or has held up the
// stream for slowPush. It cuts no request short, which would have it made twice.
func (p *Pusher) tryAtOnce(ctx context.Context, part *parcel, most int) {
	beginning, cancel := context.WithTimeout(ctx, relayTime)
	defer cancel()
	sub, f, watch := part.sub, p.flows.of(part.sub, p.now()), p.startStopwatch()
	// crowded says that the parcel has waited for memory, which is not its endpoint's doing.
	var crowded atomic.Bool
	var requests errgroup.Group
	requests.SetLimit(most)
	for _, a := range part.attempts {
		requests.Go(func() error {
			if part.troubled.Load() || a.Damaged || !a.Message.Expires.After(p.now()) || beginning.Err() != nil {
				return nil
			}
			late := watch.waited() >= slowPush
			if late && crowded.Load() {
				return nil
			}
			if late || sub.MaxRate == 0 && !f.limiter.Load().Allow() {
				part.troubled.Store(true)
				return nil
			}
			c, cost := class{sub.Account, prompt}, p.scheduler.cost(endpoint.Memory(sub, &a.Message, 0))
			places := p.scheduler.tryTake(c, &f.places, cost)
			if places.places == 0 {
				crowded.Store(true)
				waiting, cancel := context.WithTimeout(beginning, slowPush)
				places, _ = p.scheduler.wait(waiting, c, &f.places, cost) // without places it stays postponed
				cancel()
			}
			if places.places == 0 {
				return nil
			}
			defer p.scheduler.give(places)
			if p.stillWithinRate(ctx, part) {
				p.try(ctx, part, a)
			}
			return nil
		})
	}
	_ = requests.Wait() // none returns an error
}

func (p *Pusher) try(ctx context.Context, part *parcel, a *attempt) {
	a.push.Postponed = false
	p.send(ctx, part.sub, part.via, a)
	if a.push.Failure != nil && ctx.Err() != nil {
		a.push.Failure, a.push.Postponed = nil, true // the function's own time ran out
	}
	if a.push.Failure != nil || a.slow {
		part.troubled.Store(true)
	}
	p.conclude(part.sub, a)
}

// finishParcel is told whether the parcel's undelivered messages were stored.
func (p *Pusher) finishParcel(ctx context.Context, part *parcel, storeErr error) {
	sub := part.sub
	var dead []lane.Letter
	for _, a := range part.attempts {
		if a.dead() {
			dead = append(dead, a.letter())
		}
	}
	part.err = storeErr
	if part.err == nil {
		part.err = part.backlog.DeadLetter(ctx, dead)
	}
	p.recordOutcomes(ctx, sub, outcomesOf(part.attempts, part.err == nil))
	if err := p.pauseIfDue(ctx, sub, part.attempts); err != nil {
		p.log.WarnContext(ctx, "cannot tell whether to pause a subscription", endpoint.LogAttr(sub), "error", err)
	}
	if part.err != nil || !part.troubled.Load() {
		return
	}
	if err := p.statuses.update(ctx, sub, func(s *status) { s.Diverted = p.now() }); err != nil {
		p.log.WarnContext(ctx, "cannot divert a troubled subscription to its backlog", endpoint.LogAttr(sub), "error", err)
	}
}

// returnToRelay ends the diversion of an endpoint that has been well for a while.
func (d *drainer) returnToRelay(ctx context.Context) error {
	if d.status.Diverted.IsZero() {
		return nil
	}
	f := d.flow
	f.mu.Lock()
	troubled := model.Later(model.Later(f.failed, f.slowed), d.status.Diverted)
	// Only the default rate diverts a subscription. Its own is kept by lending it.
	if d.sub.MaxRate == 0 {
		troubled = model.Later(troubled, f.limited)
	}
	well := f.succeeded.Sub(troubled) >= wellFor
	f.mu.Unlock()
	if !well {
		return nil
	}
	d.status.Diverted = time.Time{}
	return d.statuses.update(ctx, d.sub, func(s *status) { s.Diverted = time.Time{} })
}
