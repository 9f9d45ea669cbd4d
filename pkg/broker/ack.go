package broker

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Result is what became of one receipt. Err is model.InvalidReceipt or model.StaleReceipt.
type Result = lane.Result

// Extension says how a lease goes on.
type Extension = lane.Extension

// Ack deletes the messages that the receipts are for, and returns a result for each.
func (b *Broker) Ack(ctx context.Context, who model.Caller, ref model.Ref, receipts []string) ([]Result, error) {
	from, err := b.leasedFrom(ctx, who, ref, receipts)
	if err != nil {
		return nil, err
	}
	return from.Ack(ctx, receipts)
}

// Extend sets when messages become visible again, and returns for each the receipt that replaces its own.
func (b *Broker) Extend(ctx context.Context, who model.Caller, ref model.Ref, receipts []string, extension Extension) ([]Result, error) {
	from, err := b.leasedFrom(ctx, who, ref, receipts)
	if err = cmp.Or(err, model.SecondsInRange("visibility", extension.Visibility, 0, model.MaxVisibility)); err != nil {
		return nil, err
	}
	return from.Extend(ctx, receipts, extension)
}

// Reject makes a received message a dead letter, for a consumer that has given up on it.
func (b *Broker) Reject(ctx context.Context, who model.Caller, ref model.Ref, receipt string) error {
	results, err := b.Extend(ctx, who, ref, []string{receipt}, Extension{Rejected: true})
	if err != nil {
		return err
	}
	return results[0].Err
}

func (b *Broker) leasedFrom(ctx context.Context, who model.Caller, ref model.Ref, receipts []string) (*lane.Lane, error) {
	src, err := b.openToConsume(ctx, who, ref)
	if err = cmp.Or(err, checkReceiptCount(receipts)); err != nil {
		return nil, err
	}
	return src.Lane(), nil
}

func checkReceiptCount(receipts []string) error {
	return model.InRange("the number of receipts", len(receipts), 1, model.MaxBatch)
}
