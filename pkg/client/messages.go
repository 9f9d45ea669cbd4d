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

// Receive leases messages. It returns none, and no error, if none came in time.
func (r Receiver) Receive(ctx context.Context, options wire.Receive) (wire.Received, error) {
	return post[wire.Received](ctx, r.from.at("/receive"), &options, repeatable)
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

// Backlog is the part of a queue, group or subscription that holds messages and dead letters.
type Backlog struct{ of place }

// Messages lists the backlog, in any state, without leasing it.
func (b Backlog) Messages(options BrowseOptions) List[wire.Message] {
	return browse[wire.Message](b.of.at("/messages"), options)
}

// DeadLetters lists the dead letters.
func (b Backlog) DeadLetters(options BrowseOptions) List[wire.Message] {
	return browse[wire.Message](b.of.at("/dead-letters"), options)
}

// Redrive moves dead letters back to the backlog: up to 100 by their ids or, if MessageIDs is nil, all.
func (b Backlog) Redrive(ctx context.Context, redrive wire.Redrive) (wire.Progress, error) {
	return post[wire.Progress](ctx, b.of.at("/redrive"), &redrive, onlyOnce)
}

// Purge deletes the backlog or the dead letters.
func (b Backlog) Purge(ctx context.Context, purge wire.Purge) error {
	return b.of.at("/purge").command(ctx, &purge, onlyOnce)
}

// Replayer is the part of a group or subscription that reads its topic's log.
type Replayer struct{ into place }

// Replay delivers again the logged messages that the filter of the group or subscription passes.
func (r Replayer) Replay(ctx context.Context, replay wire.Replay) (wire.Progress, error) {
	return post[wire.Progress](ctx, r.into.at("/replay"), &replay, onlyOnce)
}
