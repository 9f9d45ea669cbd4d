package broker

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Result is what became of one receipt. Err is model.InvalidReceipt or model.StaleReceipt.
type Result = lane.Result

// Extension says how a lease goes on.
type Extension = lane.Extension

// Ack deletes the messages that the receipts are for, and returns a result for each.
func (b *Broker) Ack(ctx context.Context, who model.Caller, ref model.Ref, receipts []string) ([]Result, error) {
	_, from, err := b.leased(ctx, who, ref, receipts)
	if err != nil {
		return nil, err
	}
	results, err := from.Ack(ctx, b.now(), receipts)
	deleted := 0
	for i := range results {
		if results[i].Err == nil {
			deleted++
		}
	}
	b.metrics.Add(who.Account, metric.Acknowledged, deleted)
	return results, err
}

// Extend sets when messages become visible again, and returns for each the receipt that replaces its own.
func (b *Broker) Extend(ctx context.Context, who model.Caller, ref model.Ref, receipts []string, extension Extension) ([]Result, error) {
	src, from, err := b.leased(ctx, who, ref, receipts)
	if err = cmp.Or(err, model.SecondsInRange("visibility", extension.Visibility, 0, model.MaxVisibility)); err != nil {
		return nil, err
	}
	extension.LastAttempt = src.attemptLimit()
	return from.Extend(ctx, b.now(), receipts, extension)
}

func (b *Broker) leased(ctx context.Context, who model.Caller, ref model.Ref, receipts []string) (source, *lane.Lane, error) {
	src, err := b.open(ctx, who, model.Consume, ref)
	if err = cmp.Or(err, checkReceiptCount(receipts)); err != nil {
		return src, nil, err
	}
	from, err := b.leasable(ctx, &src)
	return src, from, err
}

func checkReceiptCount(receipts []string) error {
	return model.InRange("the number of receipts", len(receipts), 1, model.MaxBatch)
}
