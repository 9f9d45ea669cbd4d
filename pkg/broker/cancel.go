package broker

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// cancellation keeps a cancelled publish, which stays in the log, out of fills and replays.
type cancellation struct {
	Until time.Time `json:"until"`
}

func (c *cancellation) Expiry() time.Time { return c.Until }

// Cancel withdraws delayed messages of a queue or topic, by the receipts that sending them returned.
func (b *Broker) Cancel(ctx context.Context, who model.Caller, ref model.Ref, receipts []string) ([]Result, error) {
	scope, withdraw, err := b.withdrawer(ctx, who, ref)
	if err = cmp.Or(err, checkReceiptCount(receipts)); err != nil {
		return nil, err
	}
	signer, err := b.receiptSigner(ctx)
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(receipts))
	return results, inParallel(len(receipts), func(i int) error {
		receipt, err := signer.Check(scope, receipts[i], b.now())
		if err == nil && !receipt.State.Received.IsZero() {
			err = model.Errorf(model.InvalidReceipt, "this receipt is from a receive; only that of a delayed send cancels")
		}
		if results[i].Err = err; err != nil {
			return nil //nolint:nilerr // it is this receipt's result
		}
		withdrawn, err := withdraw(&receipt)
		if !withdrawn {
			results[i].Err = lane.ErrStale
		}
		return err
	})
}

func (b *Broker) withdrawer(ctx context.Context, who model.Caller, ref model.Ref) (scope model.ID, withdraw func(*lane.Receipt) (bool, error), err error) {
	switch ref.Kind {
	case model.QueueKind:
		queue, err := b.queue(ctx, who, model.Produce, ref.Name)
		if err != nil {
			return scope, nil, err
		}
		return queue.ID, func(r *lane.Receipt) (bool, error) { return b.settleIn(ctx, r, queue.Lane) }, nil
	case model.TopicKind:
		topic, err := b.topic(ctx, who, model.Produce, ref.Name)
		if err != nil {
			return scope, nil, err
		}
		return topic.ID, func(r *lane.Receipt) (bool, error) { return b.withdrawPublish(ctx, topic, r) }, nil
	default:
		return scope, nil, unsuited(ref)
	}
}

func (b *Broker) withdrawPublish(ctx context.Context, topic *model.Topic, receipt *lane.Receipt) (first bool, err error) {
	_, err = b.cancelled.Update(ctx, cancellationScope(topic, receipt.ID), soleRecord, func(old *cancellation) (*cancellation, error) {
		first = old == nil
		return &cancellation{Until: receipt.Deadline.Add(model.MaxRetention).UTC()}, nil
	})
	if err != nil {
		return false, err
	}
	to, err := b.recipients(ctx, topic)
	if err != nil {
		return false, err
	}
	var lanes []model.ID
	for _, sub := range to.subscriptions {
		lanes = append(lanes, sub.Lane)
	}
	for _, group := range to.groups {
		lanes = append(lanes, group.Lane)
	}
	settled, err := b.settleIn(ctx, receipt, lanes...)
	return first || settled, err
}

// settleIn removes the receipt's entry from each lane, and reports whether any had it.
func (b *Broker) settleIn(ctx context.Context, receipt *lane.Receipt, lanes ...model.ID) (bool, error) {
	var settled atomic.Bool
	err := inParallel(len(lanes), func(i int) error {
		applied, err := b.store.Swap(ctx, b.now(), lanes[i], []store.Change{{Ref: receipt.Ref, Token: receipt.State.Token, Settle: true}})
		if err == nil && applied[0] {
			settled.Store(true)
		}
		return err
	})
	return settled.Load(), err
}

// settleCancelled removes the entries that were cancelled on their way from the log to a lane, where
// the cancel could not find them yet.
func (b *Broker) settleCancelled(ctx context.Context, topic *model.Topic, from model.ID, added []lane.Held) error {
	var cancelled []lane.Held
	for i := range added {
		was, err := b.wasCancelled(ctx, topic, added[i].ID, &added[i].Message)
		if err != nil {
			return err
		}
		if was {
			cancelled = append(cancelled, added[i])
		}
	}
	return b.discard(ctx, from, cancelled)
}

func (b *Broker) wasCancelled(ctx context.Context, topic *model.Topic, id model.ID, message *model.Message) (bool, error) {
	if !message.Due.After(message.Sent) {
		return false, nil
	}
	record, err := b.cancelled.Latest(ctx, cancellationScope(topic, id), soleRecord)
	return record != nil, err
}

func cancellationScope(topic *model.Topic, id model.ID) string {
	return topic.ID.String() + "/" + id.String()
}
