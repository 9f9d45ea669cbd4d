package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/broker/schedule"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// holding is the part of a batch that waits for its DeliverAt.
type holding struct {
	to    resource.Destination
	batch []outgoing
	// items must be stored together with the rest of the batch. There is one for each draft without a twin.
	items []store.Item
	// publishes describes those drafts to a topic's history.
	publishes []history.Publish
}

func isHeld(out outgoing) bool { return cmp.Or(out.twin, &out).held }

// hold splits a batch that has been deduplicated into what is held and what is not.
func (b *Broker) hold(to resource.Destination, batch []outgoing) (h holding, rest []outgoing) {
	if !slices.ContainsFunc(batch, isHeld) {
		return h, batch
	}
	h.to = to
	held := b.dir.HeldOf(to)
	for _, out := range batch {
		if !isHeld(out) {
			rest = append(rest, out)
			continue
		}
		h.batch = append(h.batch, out)
		if out.twin == nil {
			item := held.Item(out.id, &out.message, out.draft.DeduplicationID)
			item.RepeatUntil = out.repeatUntil
			h.items = append(h.items, item)
			h.publishes = append(h.publishes, history.Publish{Item: &item, Message: &out.message, DeduplicationID: out.draft.DeduplicationID})
		}
	}
	return h, rest
}

// reportHeld follows the storing of h's items. It arms their task, and fills in their results.
func (b *Broker) reportHeld(ctx context.Context, h holding) (err error) {
	if len(h.items) == 0 {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // what is stored gets sent even if the sender has hung up
	held, items, first := b.dir.HeldOf(h.to), h.items, store.Never
	for _, out := range h.batch {
		if out.twin != nil {
			out.copyTwin()
			continue
		}
		out.result.ID, out.result.Held, first = out.message.ID, true, model.Earlier(first, out.message.Due)
		if out.result.Receipt, err = held.Receipt(ctx, out.id, items[0].Targets[0].Expires); err != nil {
			break
		}
		items = items[1:]
	}
	return cmp.Or(b.Scheduler.Arm(ctx, h.to, first), err)
}

// sendDue is the Scheduler's schedule.Send. The messages were admitted when they were handed over, so
// a limit that has been lowered since does not lose them.
func (b *Broker) sendDue(ctx context.Context, to resource.Destination, messages []schedule.Due) error {
	now, batch := b.dir.Now(), make([]outgoing, len(messages))
	for i, due := range messages {
		m := due.Message
		m.Sent, m.Due = due.ID.Time(), due.ID.Time()
		// After an outage, a message still gets its whole retention.
		m.RetainedFrom = model.Later(model.CeilMilli(now), m.Sent)
		m.Expires = m.RetainedFrom.Add(to.Retention())
		batch[i] = outgoing{
			result: new(Sent), draft: &model.Draft{DeduplicationID: due.DeduplicationID},
			id: due.ID, message: m, repeatUntil: now.Add(lane.RepeatWindow), owed: true,
		}
	}
	if to.Queue != nil {
		return b.enqueue(ctx, to.Queue, batch, now)
	}
	return b.fanOut(ctx, to.Topic, batch, now)
}

// markOwed lets a store that is short of room take messages that were accepted earlier.
func markOwed(batch []outgoing, items []store.Item) {
	if len(batch) > 0 && batch[0].owed {
		for i := range items {
			items[i].Drains = true
		}
	}
}
