package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Prepare stores drafts as half messages of a topic, all or none. Each result's Receipt is for Commit,
// or for Cancel, which rolls the message back. After checkAfter, Scheduler.Orphans returns those that
// have had neither.
func (b *Broker) Prepare(ctx context.Context, who model.Caller, name string, drafts []model.Draft, checkAfter time.Duration) ([]Sent, error) {
	topic, err := b.dir.Topic(ctx, who, model.Produce, name)
	if err = cmp.Or(err, model.SecondsInRange("the wait for a transaction's first check", checkAfter, 0, model.MaxFirstCheck)); err != nil {
		return nil, err
	}
	results, batch, err := admit(drafts, AllOrNone, b.dir.Now(), topic.NewMessageID, func(d *model.Draft, id model.ID, now time.Time) (model.Message, error) {
		if d.Delay != nil || !d.DeliverAt.IsZero() {
			return model.Message{}, model.Errorf(model.TypeConflict, "a message in a transaction is published at its commit, and cannot have a time of delivery")
		}
		return topic.Admit(d, id, now)
	})
	if err != nil {
		return nil, err
	}
	halves, items := b.dir.Lanes.HalvesOf(topic), make([]store.Item, len(batch))
	for i, out := range batch {
		out.message.Due = out.message.Sent.Add(checkAfter)
		items[i] = halves.Item(out.id, &out.message, "")
		out.result.ID, out.result.Held = out.message.ID, true
		if out.result.Receipt, err = halves.Receipt(ctx, out.id, items[i].Targets[0].Expires); err != nil {
			return nil, err
		}
	}
	if err := b.Scheduler.Hold(ctx, topic, items); err != nil {
		return nil, err
	}
	return results, nil
}

// Commit publishes half messages by their receipts, and returns a result for each. One that has been
// committed before succeeds, and one that has been rolled back is model.StaleReceipt.
func (b *Broker) Commit(ctx context.Context, who model.Caller, name string, receipts []string) ([]Result, error) {
	topic, err := b.dir.Topic(ctx, who, model.Produce, name)
	if err = cmp.Or(err, checkReceiptCount(receipts)); err != nil {
		return nil, err
	}
	results := make([]Result, len(receipts))
	return results, parallel.Each(len(receipts), func(i int) error {
		err := b.Scheduler.Commit(ctx, topic, receipts[i])
		if code := model.CodeOf(err); code == model.StaleReceipt || code == model.InvalidReceipt {
			results[i].Err = err
			return nil
		}
		return err
	})
}
