package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/store"
)

// A relay list is stored as relayVersion, then the last recipientSize bytes of each subscription's ID.
const (
	relayVersion  = 1
	recipientSize = 8
)

// Record is a log entry as a store's change stream reports it.
type Record struct {
	Log   model.ID
	Entry store.LogEntry
}

// relayable reports whether the relay may try the subscription's pushes. Those that cost money go
// by the lane, because a stream repeats whole batches.
func relayable(sub *model.Subscription) bool {
	return sub.Type == model.HTTPEndpoint && !sub.Paused && sub.MaxRate == 0 && sub.MaxConcurrency == 0 &&
		sub.Timeout <= model.DefaultPushTimeout
}

func recipient(sub *model.Subscription) []byte { return sub.ID[len(sub.ID)-recipientSize:] }

func appendRecipient(list []byte, sub *model.Subscription) []byte {
	if len(list) == 0 {
		list = []byte{relayVersion}
	}
	return append(list, recipient(sub)...)
}

// parcel is one subscription's part of a stream batch.
type parcel struct {
	sub      *model.Subscription
	attempts []*attempt
	records  []int
	err      error
}

// Relay tries the pushes that the records list, and leaves to its lane whatever does not arrive at
// once. The result has an element for each record: nil, or the store's failure, after which the
// record must be relayed again.
func (p *Pusher) Relay(ctx context.Context, records []Record) []error {
	failures := make([]error, len(records))
	parcels := map[model.ID]*parcel{}
	for i := range records {
		failures[i] = p.sort(ctx, &records[i], i, parcels)
	}
	// Equal parts, so that the endpoints that hang leave the others theirs.
	each := min(max(p.scheduler.limits[prompt]/max(len(parcels), 1), 1), defaultConcurrency)
	var relaying sync.WaitGroup
	for _, part := range parcels {
		relaying.Go(func() { part.err = p.relayParcel(ctx, part.sub, part.attempts, each) })
	}
	relaying.Wait()
	for _, part := range parcels {
		for n, i := range part.records {
			if part.err != nil && !part.attempts[n].delivered() {
				failures[i] = errors.Join(failures[i], part.err)
			}
		}
	}
	return failures
}

// sort adds the record to the parcel of each of its recipients that still exists.
func (p *Pusher) sort(ctx context.Context, record *Record, index int, parcels map[model.ID]*parcel) error {
	list := p.history.Relayed(ctx, record.Log, &record.Entry)
	if len(list) == 0 {
		return nil
	}
	if list[0] != relayVersion || len(list)%recipientSize != 1 {
		return fmt.Errorf("the recipients of the log entry %s are in a format that this version does not know", record.Entry.ID)
	}
	logged := lane.Open(store.Entry{Ref: record.Entry.Ref, Payload: record.Entry.Payload})
	logged.Message.Expires = cmp.Or(record.Entry.Expires, logged.Message.Expires)
	subs, err := p.catalog.Subscriptions.All(ctx, record.Log.String())
	if err != nil {
		return err
	}
	for wanted := range slices.Chunk(list[1:], recipientSize) {
		i := slices.IndexFunc(subs, func(sub *model.Subscription) bool { return slices.Equal(recipient(sub), wanted) })
		if i < 0 {
			continue
		}
		part := parcels[subs[i].ID]
		if part == nil {
			part = &parcel{sub: subs[i]}
			parcels[part.sub.ID] = part
		}
		a := newAttempt(logged)
		a.push.Postponed = true
		part.attempts = append(part.attempts, a)
		part.records = append(part.records, index)
	}
	return nil
}

// relayParcel makes up to most requests at once. Its attempts count as postponed until they are made.
func (p *Pusher) relayParcel(ctx context.Context, sub *model.Subscription, attempts []*attempt, most int) error {
	backlog, err := p.backlogOf(ctx, sub)
	if backlog == nil {
		return err
	}
	for _, a := range attempts {
		a.State = backlog.Target(&a.Message).State
	}
	current, err := p.statuses.cached(ctx, sub)
	if err != nil {
		return err
	}
	troubled := false
	if current.well() && relayable(sub) {
		// An error here needs no report: the backlog's turn meets it too, and logs it.
		if via, err := p.NewSender(ctx, sub); err == nil {
			troubled = p.tryAtOnce(ctx, sub, via, attempts, most)
		}
	}
	err = p.leaveToLane(ctx, sub, backlog, attempts)
	p.recordOutcomes(ctx, sub, outcomesOf(attempts, err == nil))
	if err := p.pauseIfDue(ctx, sub, attempts); err != nil {
		p.log.WarnContext(ctx, "cannot tell whether to pause a subscription", endpoint.LogAttr(sub), "error", err)
	}
	if err != nil || !troubled {
		return err
	}
	if err := p.statuses.update(ctx, sub, func(s *status) { s.Diverted = p.now() }); err != nil {
		p.log.WarnContext(ctx, "cannot divert a troubled subscription to its backlog", endpoint.LogAttr(sub), "error", err)
	}
	return nil
}

// tryAtOnce sends until the endpoint fails, is slow or is sent too much, and reports whether it was.
// It cuts no request short, which would have it made twice.
func (p *Pusher) tryAtOnce(ctx context.Context, sub *model.Subscription, via endpoint.Sender, attempts []*attempt, most int) bool {
	beginning, cancel := context.WithTimeout(ctx, slowPush)
	defer cancel()
	var troubled atomic.Bool
	var requests errgroup.Group
	requests.SetLimit(most)
	f := p.flows.of(sub, p.now())
	for _, a := range attempts {
		requests.Go(func() error {
			if troubled.Load() || a.Damaged || !a.Message.Expires.After(p.now()) {
				return nil
			}
			if beginning.Err() != nil || !f.limiter.Load().Allow() {
				troubled.Store(true)
				return nil
			}
			cost := p.scheduler.cost(endpoint.Memory(sub, &a.Message, 0))
			places, err := p.scheduler.wait(beginning, class{sub.Account, prompt}, &f.places, cost)
			if err != nil {
				return nil // it stays postponed
			}
			defer p.scheduler.give(places)
			a.push.Postponed = false
			p.send(ctx, sub, via, a)
			if a.push.Failure != nil || a.push.Latency > slowPush {
				troubled.Store(true)
			}
			if a.push.Failure != nil && ctx.Err() != nil {
				a.push.Failure, a.push.Postponed = nil, true // the function's own time ran out
			}
			p.conclude(sub, a)
			return nil
		})
	}
	_ = requests.Wait() // none returns an error
	return troubled.Load()
}

// returnToRelay ends the diversion of an endpoint that has been well for a while.
func (d *drainer) returnToRelay(ctx context.Context) error {
	if d.status.Diverted.IsZero() {
		return nil
	}
	f := d.flow
	f.mu.Lock()
	troubled := model.Later(model.Later(f.failed, f.slowed), model.Later(f.limited, d.status.Diverted))
	well := f.succeeded.Sub(troubled) >= wellFor
	f.mu.Unlock()
	if !well {
		return nil
	}
	d.status.Diverted = time.Time{}
	return d.statuses.update(ctx, d.sub, func(s *status) { s.Diverted = time.Time{} })
}

// leaveToLane stores the attempts that were not delivered.
func (p *Pusher) leaveToLane(ctx context.Context, sub *model.Subscription, backlog *lane.Lane, attempts []*attempt) error {
	now := p.now()
	var items []store.Item
	var dead []lane.Letter
	for _, a := range attempts {
		if a.push.Failure != nil {
			a.Token, a.Received = lane.NewToken(), a.note.Last.At
		}
		if a.dead() {
			dead = append(dead, a.letter())
		} else if !a.delivered() {
			item := backlog.Copied(&a.Entry)
			item.Targets[0].State = a.State
			items = append(items, item)
		}
	}
	if len(items) > 0 {
		if err := p.lanes.PutOnce(ctx, items); err != nil {
			return err
		}
		if err := p.agenda.Arm(ctx, now, Task(sub)); err != nil {
			return err
		}
	}
	return backlog.DeadLetter(ctx, dead)
}
