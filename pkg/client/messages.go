package client

import (
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/wire"
)

// Sender is the part of a queue or topic that takes messages.
type Sender struct{ to place }

// Send stores 1 to 100 messages, all or none, and returns a result for each. A Body may hold any
// bytes. After a failure that leaves the outcome unknown, it tries again only if each draft has a
// DeduplicationID.
func (s Sender) Send(ctx context.Context, drafts ...wire.Draft) ([]wire.Sent, error) {
	batch, repeat := wire.Batch{Messages: slices.Clone(drafts)}, repeatable
	for i := range batch.Messages {
		draft := &batch.Messages[i]
		if len(draft.BodyBase64) == 0 && !utf8.ValidString(draft.Body) {
			draft.Body, draft.BodyBase64 = "", []byte(draft.Body)
		}
		if draft.DeduplicationID == "" {
			repeat = onlyOnce
		}
	}
	sent, err := post[wire.SentBatch](ctx, s.to.at("/messages"), &batch, repeat)
	return oneEach(sent.Messages, len(drafts), err)
}

// Cancel withdraws delayed messages by the receipts that Send returned.
func (s Sender) Cancel(ctx context.Context, receipts ...string) ([]wire.Result, error) {
	answer, err := post[wire.Results](ctx, s.to.at("/cancel"), wire.Receipts{Receipts: receipts}, repeatable)
	return oneEach(answer.Results, len(receipts), err)
}

// Receiver is the part of a queue or group that leases messages.
type Receiver struct{ from place }

// Receive leases messages. It returns none, and no error, if none came in time. It first
// acknowledges the receipts in options.Ack, as Ack would, and returns their results too.
func (r Receiver) Receive(ctx context.Context, options wire.Receive) (wire.Received, error) {
	received, err := post[wire.Received](ctx, r.from.at("/receive"), &options, repeatable)
	received.AckResults, err = oneEach(received.AckResults, len(options.Ack), err)
	return received, err
}

// Ack deletes leased messages. Each result says whether its receipt worked. If a first try's answer
// was lost, the receipts that it used up come back as stale.
func (r Receiver) Ack(ctx context.Context, receipts ...string) ([]wire.Result, error) {
	answer, err := post[wire.Results](ctx, r.from.at("/ack"), wire.Receipts{Receipts: receipts}, repeatable)
	return oneEach(answer.Results, len(receipts), err)
}

// Extend lengthens or ends leases. Each result holds the receipt that replaces the old one.
func (r Receiver) Extend(ctx context.Context, extension wire.Extend) ([]wire.Result, error) {
	answer, err := post[wire.Results](ctx, r.from.at("/extend"), &extension, repeatable)
	return oneEach(answer.Results, len(extension.Receipts), err)
}

// oneEach checks that there is a result for each item, which a 200 from another server would lack.
func oneEach[T any](results []T, asked int, err error) ([]T, error) {
	if err == nil && len(results) != asked {
		return nil, fmt.Errorf("the answer is not kurir's: it has %d results, not %d", len(results), asked)
	}
	return results, err
}
