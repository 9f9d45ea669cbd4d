package push

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/store"
)

// directBytes is how much more than its own size a publish may append to queues directly. The rest
// goes by the subscriptions' backlogs, which share one payload and are drained within the memory for pushes.
const directBytes = 2 << 20

// usualTwins is the room that an item has from the start for further queues.
const usualTwins = 9

// Dispatch plans the pushes of one publish. It is not safe for concurrent use.
type Dispatch struct {
	pusher *Pusher
	topic  *model.Topic
	now    time.Time

	routes map[model.ID]*route
	items  []store.Item
	// bare says of each item that it has no envelope. Its bytes then depend only on its message,
	// due time and expiry.
	bare []bool
	// spareBytes is how much more the items may hold.
	spareBytes int
	tasks      []agenda.Task
	due        time.Time
}

// route is what a Dispatch has learnt about one subscription.
type route struct {
	sub *model.Subscription
	// queue is set if messages may be appended to it directly.
	queue *model.Queue
	flow  *flow
	armed bool
	// delivered are the direct appends, which succeed with the publish.
	delivered []Outcome
}

// NewDispatch starts the plan of a publish made at now.
func (p *Pusher) NewDispatch(topic *model.Topic, now time.Time) *Dispatch {
	return &Dispatch{pusher: p, topic: topic, now: now, due: store.Never, spareBytes: directBytes}
}

// Add plans the delivery of a message to each of subs: as a target of item, in its Log.Relay, or
// among Items.
func (d *Dispatch) Add(ctx context.Context, item *store.Item, message *model.Message, subs []*model.Subscription) error {
	plain := item.RepeatUntil.IsZero() && message.Key() == "" && !message.Due.After(d.now)
	first := len(d.items)
	d.spareBytes += len(item.Payload)
	for _, sub := range subs {
		r, err := d.route(ctx, sub)
		switch {
		case err != nil:
			return err
		case plain && r.queue != nil && d.enqueue(item.ID, message, sub, r, first):
			r.delivered = append(r.delivered, d.delivery(item.ID, message, sub))
		case plain && d.pusher.options.Relayed:
			item.Log.Relay = appendRecipient(item.Log.Relay, sub)
		default:
			item.Targets = append(item.Targets, d.pusher.lanes.OfSubscription(d.topic, sub).Target(message))
			if !r.armed {
				r.armed, d.tasks = true, append(d.tasks, Task(sub))
			}
			if message.Due.Before(d.due) {
				d.due = message.Due
			}
		}
	}
	return nil
}

func (d *Dispatch) route(ctx context.Context, sub *model.Subscription) (*route, error) {
	if r := d.routes[sub.ID]; r != nil {
		return r, nil
	}
	r := &route{sub: sub}
	if name, ok := endpoint.QueueName(sub); ok && !sub.Paused && sub.MaxRate == 0 {
		var err error
		if r.queue, err = d.pusher.catalog.Queues.Get(ctx, sub.Account, name); err != nil {
			return nil, err
		}
		r.flow = d.pusher.flows.of(sub, d.now)
	}
	if d.routes == nil {
		d.routes = map[model.ID]*route{}
	}
	d.routes[sub.ID] = r
	return r, nil
}

// enqueue plans a direct append, unless the queue, the rate or the memory refuses. The items of this
// message start at first.
func (d *Dispatch) enqueue(id model.ID, message *model.Message, sub *model.Subscription, r *route, first int) bool {
	// An envelope names its subscription, so it can share no item.
	bare := sub.Format == model.SimplifiedFormat
	if d.spareBytes <= 0 && !bare {
		return false
	}
	queued, err := endpoint.Enqueued(r.queue, sub, message, d.now)
	if err != nil || !r.flow.limiter.Load().Allow() {
		return false
	}
	target := d.pusher.lanes.OfQueue(r.queue).Target(&queued)
	// Queues that take the same bytes share an item, so that a large body is stored once.
	for i := first; i < len(d.items) && bare; i++ {
		twin, known := &d.items[i], d.items[i].Targets[0]
		if d.bare[i] && known.Expires.Equal(target.Expires) && known.State.Due.Equal(target.State.Due) &&
			!slices.ContainsFunc(twin.Targets, func(t store.Target) bool { return t.Lane == target.Lane }) {
			twin.Targets = append(twin.Targets, target)
			return true
		}
	}
	if d.spareBytes <= 0 {
		return false
	}
	item := lane.NewItem(id.Derive(sub.ID), &queued, target)
	if bare {
		item.Targets = slices.Grow(item.Targets, usualTwins)
	}
	d.spareBytes -= len(item.Payload)
	d.items, d.bare = append(d.items, item), append(d.bare, bare)
	return true
}

func (d *Dispatch) delivery(id model.ID, message *model.Message, sub *model.Subscription) Outcome {
	return Outcome{
		Entry: id, Message: message, Endpoint: sub.Endpoint, Result: Delivered,
		Attempt: model.Attempt{At: d.now, MessageID: message.ID, Number: 1},
	}
}

// Items returns what must be appended together with the published items.
func (d *Dispatch) Items() []store.Item { return d.items }

// Arm starts the pushes. Call it after the Append, and before answering.
func (d *Dispatch) Arm(ctx context.Context) error {
	for _, r := range d.routes {
		if len(r.delivered) > 0 {
			d.pusher.recordOutcomes(ctx, r.sub, r.delivered)
		}
	}
	if len(d.tasks) == 0 {
		return nil
	}
	return d.pusher.agenda.Arm(ctx, d.due, d.tasks...)
}
