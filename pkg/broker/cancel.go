package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/broker/schedule"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Cancel withdraws delayed, held and half messages of a queue or topic, by the receipts that sending them returned.
func (b *Broker) Cancel(ctx context.Context, who model.Caller, ref model.Ref, receipts []string) ([]Result, error) {
	to, err := b.dir.Destination(ctx, who, model.Produce, ref)
	if err = cmp.Or(err, checkReceiptCount(receipts)); err != nil {
		return nil, err
	}
	results, err := b.cancelDelayed(ctx, to, receipts)
	if err != nil {
		return nil, err
	}
	withdrawn := make([]*lane.Entry, len(results))
	err = parallel.Each(len(results), func(i int) error {
		if model.CodeOf(results[i].Err) != model.InvalidReceipt {
			return nil
		}
		switch e, err := b.Scheduler.Cancel(ctx, to, receipts[i]); {
		case err == nil:
			results[i].Err, withdrawn[i] = nil, e
		case model.CodeOf(err) == model.StaleReceipt:
			results[i].Err = err
		case !errors.Is(err, schedule.ErrNotHeld):
			return err
		}
		return nil
	})
	if to.Topic != nil {
		b.History.Cancelled(ctx, to.Topic, slices.DeleteFunc(withdrawn, func(e *lane.Entry) bool { return e == nil }))
	}
	return results, err
}

func (b *Broker) cancelDelayed(ctx context.Context, to resource.Destination, receipts []string) ([]Result, error) {
	if to.Queue != nil {
		return b.dir.Lanes.OfQueue(to.Queue).Cancel(ctx, receipts)
	}
	return b.dir.Lanes.LogOf(to.Topic).Cancel(ctx, receipts, func() (backlogs []*lane.Lane, err error) {
		recipients, err := b.dir.Recipients(ctx, to.Topic)
		for _, src := range recipients {
			backlogs = append(backlogs, src.Backlog)
		}
		return backlogs, err
	})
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
