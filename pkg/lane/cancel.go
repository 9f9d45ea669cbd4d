package lane

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// cancellation stops the copies of a cancelled publish that are on their way from the log to a lane.
// The JSON tags are the stored format.
type cancellation struct {
	Until time.Time `json:"until"`
}

// Expiry implements catalog.Expiring.
func (c *cancellation) Expiry() time.Time { return c.Until }

// CancelReceipt returns the receipt that cancels a delayed message, which was stored as ref in the
// queue or topic with the ID scope. On a queue it also works in Ack and Extend.
func (k *Keeper) CancelReceipt(ctx context.Context, scope model.ID, ref store.Ref, message *model.Message) (string, error) {
	signer, err := k.Signer(ctx)
	if err != nil {
		return "", err
	}
	return signer.Sign(scope, &Receipt{Ref: ref, State: store.State{Priority: uint8(message.Priority)}, Deadline: message.Due}), nil
}

// Cancel withdraws delayed messages from a queue.
func (l *Lane) Cancel(ctx context.Context, receipts []string) ([]Result, error) {
	return l.keeper.cancel(ctx, l.scope, receipts, func(r *Receipt) (bool, error) { return deleteFrom(ctx, r, []*Lane{l}) })
}

// Cancel withdraws delayed messages from the log, and from the backlogs that recipients returns.
// It asks for those only once no further copy can be made.
func (g *Log) Cancel(ctx context.Context, receipts []string, recipients func() ([]*Lane, error)) ([]Result, error) {
	k := g.keeper
	return k.cancel(ctx, g.ID, receipts, func(r *Receipt) (bool, error) {
		var first bool
		_, err := k.cancellations.Update(ctx, g.cancellationScope(r.ID), catalog.SoleRecord, func(old *cancellation) (*cancellation, error) {
			first = old == nil
			return &cancellation{Until: k.now().Add(RepeatWindow).UTC()}, nil
		})
		if err != nil {
			return false, err
		}
		logged, err := k.store.RemoveFromLog(ctx, k.now(), g.ID, r.Ref)
		if err != nil {
			return false, err
		}
		lanes, err := recipients()
		if err != nil {
			return false, err
		}
		waiting, err := deleteFrom(ctx, r, lanes)
		return first && logged || waiting, err
	})
}

func (k *Keeper) cancel(ctx context.Context, scope model.ID, receipts []string, withdraw func(*Receipt) (bool, error)) ([]Result, error) {
	signer, err := k.Signer(ctx)
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(receipts))
	return results, parallel.Each(len(receipts), func(i int) error {
		receipt, refusal := signer.Check(scope, receipts[i], k.now())
		if refusal == nil && !receipt.State.Received.IsZero() {
			refusal = model.Errorf(model.InvalidReceipt, "this receipt is from a receive; only that of a delayed send cancels")
		}
		if refusal != nil {
			results[i].Err = refusal
			return nil //nolint:nilerr // it is this receipt's result
		}
		withdrawn, err := withdraw(&receipt)
		if !withdrawn {
			results[i].Err = ErrStale
		}
		return err
	})
}

// deleteFrom removes the receipt's entry from each lane, and reports whether any had it.
func deleteFrom(ctx context.Context, r *Receipt, lanes []*Lane) (bool, error) {
	had := make([]bool, len(lanes))
	err := parallel.Each(len(lanes), func(i int) (err error) {
		had[i], err = lanes[i].withdraw(ctx, r)
		return err
	})
	return slices.Contains(had, true), err
}

func (l *Lane) withdraw(ctx context.Context, r *Receipt) (had bool, err error) {
	e := &Entry{}
	if l.Pushed {
		// Watchers are told which message it is, and the receipt does not say.
		if e, err = l.Get(ctx, r.Ref); e == nil {
			return false, err
		}
	}
	e.Ref, e.Token = r.Ref, r.State.Token
	deleted, err := l.Discard(ctx, []Entry{*e})
	return err == nil && deleted[0], err
}

// RemoveIfCancelled takes a publish out of the log if it has been cancelled.
func (g *Log) RemoveIfCancelled(ctx context.Context, ref store.Ref, message *model.Message) error {
	was, err := g.cancelled(ctx, ref.ID, message)
	if was {
		_, err = g.keeper.store.RemoveFromLog(ctx, g.keeper.now(), g.ID, ref)
	}
	return err
}

// cancelled reports whether a publish, which has the entry ID id, was cancelled within RepeatWindow.
// Format 1 left cancelled messages in the log, and for those it is true as long as they are there.
func (g *Log) cancelled(ctx context.Context, id model.ID, message *model.Message) (bool, error) {
	if !message.Due.After(message.Sent) {
		return false, nil
	}
	record, err := g.keeper.cancellations.Latest(ctx, g.cancellationScope(id), catalog.SoleRecord)
	return record != nil, err
}

func (g *Log) splitCancelled(ctx context.Context, entries []Entry) (cancelled, others []Entry, err error) {
	cancelled, others = Split(entries, func(e *Entry) (was bool) {
		if err == nil {
			was, err = g.cancelled(ctx, e.ID, &e.Message)
		}
		return was
	})
	if err != nil {
		return nil, nil, err
	}
	return cancelled, others, nil
}

func (g *Log) cancellationScope(id model.ID) string { return g.ID.String() + "/" + id.String() }
