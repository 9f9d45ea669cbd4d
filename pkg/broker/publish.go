package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Publish stores messages in a topic's log and hands them to its subscriptions and groups. It
// returns a result for each.
func (b *Broker) Publish(ctx context.Context, who model.Caller, name string, drafts []model.Draft, mode BatchMode) ([]Sent, error) {
	topic, err := b.dir.Topic(ctx, who, model.Produce, name)
	if err != nil {
		return nil, err
	}
	return b.publish(ctx, topic, drafts, mode)
}

func (b *Broker) publishEvent(ctx context.Context, topic *model.Topic, draft model.Draft) error {
	_, err := b.publish(ctx, topic, []model.Draft{draft}, AllOrNone)
	return err
}

func (b *Broker) publish(ctx context.Context, topic *model.Topic, drafts []model.Draft, mode BatchMode) ([]Sent, error) {
	// The time comes before the recipients, so that a backfill reaches whatever a stale list misroutes.
	now := b.dir.Now()
	results, batch, err := admit(drafts, mode, now, topic.NewMessageID, topic.Admit)
	if err != nil || len(batch) == 0 {
		return results, err
	}
	if err := b.fanOut(ctx, topic, batch, now); err != nil {
		return nil, err
	}
	return results, nil
}

// fanOut stores a batch that a topic has admitted.
func (b *Broker) fanOut(ctx context.Context, topic *model.Topic, batch []outgoing, now time.Time) error {
	to, err := b.recipients(ctx, topic)
	if err != nil {
		return err
	}
	leave, err := b.rooms.FanOut(ctx, topic.Account, len(batch)*(1+len(to.groups)+len(to.subscriptions)))
	if err != nil {
		return err
	}
	defer leave()
	for i := range batch {
		if batch[i].lanes, err = to.route(&batch[i].message); err != nil {
			return err
		}
	}
	if err := b.deduplicate(ctx, topic.ID, b.dir.Lanes.LogOf(topic), batch, now); err != nil {
		return err
	}
	held, batch := b.hold(resource.Destination{Topic: topic}, batch)
	if topic.LiteIdle > 0 {
		if err := parallel.Each(len(batch), func(i int) error { return b.dir.Lite.Prolong(ctx, topic, &batch[i].message, now) }); err != nil {
			return err
		}
	}
	defer b.Events.Watch(ctx, topic.Account, topic.Retention, to.waiting(batch)...)()
	heldItems := slices.Concat(held.items, b.History.Holding(topic, held.publishes))
	items, err := b.storePublished(store.ForAccount(ctx, topic.Account), topic, to, batch, heldItems, now)
	if err != nil {
		return err
	}
	if err := cmp.Or(b.reportHeld(ctx, held), b.Groups.CatchUp(ctx, topic, to.groups, items)); err != nil {
		return err
	}
	return b.report(ctx, &topic.Meta, metric.Published, batch, items)
}

func (b *Broker) storePublished(
	ctx context.Context, topic *model.Topic, to recipients, batch []outgoing, held []store.Item, now time.Time,
) ([]store.Item, error) {
	log, dispatch := b.dir.Lanes.LogOf(topic), b.Pusher.NewDispatch(topic, now)
	items, publishes := make([]store.Item, 0, len(batch)), make([]history.Publish, 0, len(batch))
	for i := range batch {
		out := &batch[i]
		if out.twin != nil {
			continue
		}
		item := out.item()
		item.Log = log.Target(&out.message)
		for _, group := range to.groups {
			if slices.Contains(out.lanes, group.Lane) {
				item.Targets = append(item.Targets, b.dir.Lanes.OfGroup(topic, group).Target(&out.message))
				if out.message.Sent.Before(group.BackfillHorizon) {
					item.RepeatUntil = now.Add(lane.RepeatWindow)
				}
			}
		}
		subs := slices.DeleteFunc(slices.Clone(to.subscriptions), func(sub *model.Subscription) bool {
			return !slices.Contains(out.lanes, sub.Lane)
		})
		items = append(items, item)
		if err := dispatch.Add(ctx, &items[len(items)-1], &out.message, subs); err != nil {
			return nil, err
		}
		publishes = append(publishes, history.Publish{
			Item: &items[len(items)-1], Message: &out.message, DeduplicationID: out.draft.DeduplicationID, Lanes: out.lanes,
		})
	}
	published, recording := len(items), b.History.Publishing(topic, to.subscriptions, publishes, b.relayed)
	items = append(append(items, dispatch.Items()...), recording.Items...)
	items = append(items, held...)
	markOwed(batch, items)
	if topic.Name == model.EventsTopic {
		for i := range items {
			items[i].Drains = true // a disk that refuses sends must still be able to say so
		}
	}
	if err := b.dir.Lanes.Put(ctx, now, items); err != nil {
		return nil, err
	}
	recording.Stored(ctx, items)
	if err := b.keepCancelled(ctx, topic, batch, items[:published]); err != nil {
		return nil, err
	}
	// What is stored gets pushed even if the publisher has hung up.
	return items[:published], dispatch.Arm(context.WithoutCancel(ctx))
}

type recipients struct {
	subscriptions []*model.Subscription
	groups        []*model.Group
}

func (b *Broker) recipients(ctx context.Context, topic *model.Topic) (to recipients, err error) {
	scope := topic.ID.String()
	if to.subscriptions, err = b.dir.Catalog.Subscriptions.All(ctx, scope); err == nil {
		to.groups, err = b.dir.Catalog.Groups.All(ctx, scope)
	}
	return to, err
}

// waiting returns the recipients in which some of the batch may lie for long without a push failing.
func (r recipients) waiting(batch []outgoing) (refs []model.Ref) {
	gets := func(id model.ID) bool {
		for i := range batch {
			if slices.Contains(batch[i].lanes, id) {
				return true
			}
		}
		return false
	}
	for _, group := range r.groups {
		if gets(group.Lane) {
			refs = append(refs, group.Ref())
		}
	}
	for _, sub := range r.subscriptions {
		if (sub.Paused || sub.MaxRate > 0) && gets(sub.Lane) {
			refs = append(refs, sub.Ref())
		}
	}
	return refs
}

// route returns the lanes of the recipients that want the message.
func (r recipients) route(message *model.Message) ([]model.ID, error) {
	lanes := make([]model.ID, 0, len(r.subscriptions)+len(r.groups))
	add := func(id model.ID, f model.Filter) error {
		wanted, err := filter.Passes(f, &message.Content)
		if wanted {
			lanes = append(lanes, id)
		}
		return err
	}
	for _, sub := range r.subscriptions {
		if err := add(sub.Lane, sub.Filter); err != nil {
			return nil, err
		}
	}
	for _, group := range r.groups {
		if message.Sent.Before(group.Start) {
			continue
		}
		if err := add(group.Lane, group.Filter); err != nil {
			return nil, err
		}
	}
	return lanes, nil
}
