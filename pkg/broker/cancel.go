package broker

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Cancel withdraws delayed messages of a queue or topic, by the receipts that sending them returned.
func (b *Broker) Cancel(ctx context.Context, who model.Caller, ref model.Ref, receipts []string) ([]Result, error) {
	switch ref.Kind {
	case model.QueueKind:
		queue, err := b.dir.Queue(ctx, who, model.Produce, ref.Name)
		if err = cmp.Or(err, checkReceiptCount(receipts)); err != nil {
			return nil, err
		}
		return b.dir.Lanes.OfQueue(queue).Cancel(ctx, receipts)
	case model.TopicKind:
		topic, err := b.dir.Topic(ctx, who, model.Produce, ref.Name)
		if err = cmp.Or(err, checkReceiptCount(receipts)); err != nil {
			return nil, err
		}
		return b.dir.Lanes.LogOf(topic).Cancel(ctx, receipts, func() (backlogs []*lane.Lane, err error) {
			recipients, err := b.dir.Recipients(ctx, topic)
			for _, src := range recipients {
				backlogs = append(backlogs, src.Backlog)
			}
			return backlogs, err
		})
	default:
		return nil, ref.Unsuited()
	}
}

// keepCancelled takes out of the log again what a repeated publish has put back after its cancel.
// Items holds one for each draft that has no twin.
func (b *Broker) keepCancelled(ctx context.Context, topic *model.Topic, batch []outgoing, items []store.Item) error {
	for i := range batch {
		out := &batch[i]
		if out.twin != nil {
			continue
		}
		ref := store.Ref{ID: out.id, Key: items[0].Key, Offset: items[0].Offset}
		items = items[1:]
		if out.result.Duplicate {
			if err := b.dir.Lanes.LogOf(topic).RemoveIfCancelled(ctx, ref, &out.message); err != nil {
				return err
			}
		}
	}
	return nil
}
