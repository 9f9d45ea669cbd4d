package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// BatchMode says what a bad draft means for the others in its batch.
type BatchMode bool

const (
	// EachAlone stores the good drafts, and reports the bad ones in their results.
	EachAlone BatchMode = false
	// AllOrNone fails the call, having stored nothing.
	AllOrNone BatchMode = true
)

// Sent is what became of one draft.
type Sent struct {
	ID string
	// Offset is the message's place among those with its order key or Lite topic.
	Offset int64
	// Receipt is set for a delayed message, and cancels it. On a queue it also works in Ack and Extend.
	Receipt string
	// Held says that the message waits for its DeliverAt. It has a Receipt for Cancel, and no Offset yet.
	Held bool
	// Duplicate says that the deduplication id was used before; the rest describes that message.
	Duplicate bool
	Err       error
}

// outgoing is a draft that was admitted and is on its way to the store.
type outgoing struct {
	result  *Sent
	draft   *model.Draft
	id      model.ID
	message model.Message
	// lanes are the recipients.
	lanes       []model.ID
	repeatUntil time.Time
	// twin is the earlier draft of this batch that has the same deduplication id.
	twin *outgoing
	// held says that the message is to wait until it is due, and owed that it has done so.
	held, owed bool
}

// Send stores messages in a queue, and returns a result for each.
func (b *Broker) Send(ctx context.Context, who model.Caller, name string, drafts []model.Draft, mode BatchMode) ([]Sent, error) {
	queue, err := b.dir.Queue(ctx, who, model.Produce, name)
	if err != nil {
		return nil, err
	}
	now := b.dir.Now()
	results, batch, err := admit(drafts, mode, now, model.NewID, queue.Admit)
	if err != nil {
		return nil, err
	}
	if err := b.enqueue(ctx, queue, batch, now); err != nil {
		return nil, err
	}
	return results, nil
}

// enqueue stores a batch that a queue has admitted.
func (b *Broker) enqueue(ctx context.Context, queue *model.Queue, batch []outgoing, now time.Time) error {
	lanes := []model.ID{queue.Lane}
	for i := range batch {
		batch[i].lanes = lanes
	}
	if err := b.deduplicate(ctx, queue.ID, nil, batch, now); err != nil {
		return err
	}
	held, batch := b.hold(resource.Destination{Queue: queue}, batch)
	backlog, items := b.dir.Lanes.OfQueue(queue), make([]store.Item, 0, len(batch))
	for i := range batch {
		if out := &batch[i]; out.twin == nil {
			target := backlog.Target(&out.message)
			target.Lane = out.lanes[0] // a repeat must not bring back what was purged since its first try
			items = append(items, out.item(target))
		}
	}
	items = append(items, held.items...)
	markOwed(batch, items)
	if len(items) == 0 {
		return nil
	}
	defer b.Events.Watch(ctx, queue.Account, queue.Retention, queue.Ref())()
	if err := b.dir.Lanes.Put(store.ForAccount(ctx, queue.Account), now, items); err != nil {
		return err
	}
	return cmp.Or(b.reportHeld(ctx, held), b.report(ctx, &queue.Meta, metric.Sent, batch, items))
}

func admit(
	drafts []model.Draft, mode BatchMode, now time.Time,
	newID func(time.Time) model.ID, accept func(*model.Draft, model.ID, time.Time) (model.Message, error),
) ([]Sent, []outgoing, error) {
	if err := model.InRange("the number of messages", len(drafts), 1, model.MaxBatch); err != nil {
		return nil, nil, err
	}
	results, batch := make([]Sent, len(drafts)), make([]outgoing, 0, len(drafts))
	for i := range drafts {
		until, tooFar := drafts[i].HeldUntil(now)
		id := newID(model.Later(now, until))
		message, err := accept(&drafts[i], id, now)
		message.Due, err = model.Later(message.Due, until), cmp.Or(err, tooFar)
		switch {
		case err == nil:
			batch = append(batch, outgoing{result: &results[i], draft: &drafts[i], id: id, message: message, held: !until.IsZero()})
		case mode == EachAlone:
			results[i].Err = err
		case len(drafts) == 1:
			return nil, nil, err
		default:
			return nil, nil, model.Errorf(model.CodeOf(err), "message %d of %d: %v; none was stored", i+1, len(drafts), err)
		}
	}
	return results, batch, nil
}

func (o *outgoing) item(targets ...store.Target) store.Item {
	item := lane.NewItem(o.id, &o.message, targets...)
	item.RepeatUntil = o.repeatUntil
	return item
}

func (o *outgoing) copyTwin() {
	*o.result = *o.twin.result
	o.result.Duplicate = true
}

// report fills in the results of a stored batch. Items holds one for each draft that has no twin.
func (b *Broker) report(ctx context.Context, to *model.Meta, counter metric.Counter, batch []outgoing, items []store.Item) error {
	fresh := 0
	for i := range batch {
		out := &batch[i]
		if out.twin != nil {
			out.copyTwin()
			continue
		}
		ref := store.Ref{ID: out.id, Key: items[0].Key, Offset: items[0].Offset}
		items = items[1:]
		out.result.ID, out.result.Offset = out.message.ID, ref.Offset
		if !out.result.Duplicate {
			fresh++
		}
		if out.message.Due.After(out.message.Sent) {
			var err error
			if out.result.Receipt, err = b.dir.Lanes.CancelReceipt(ctx, to.ID, ref, &out.message); err != nil {
				return err
			}
		}
	}
	b.metrics.Add(to.Account, counter, fresh)
	return nil
}
