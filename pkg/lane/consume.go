package lane

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Result is what became of one receipt. After an Extend it holds the receipt that replaces it.
type Result struct {
	Receipt string
	Visible time.Time
	Err     error
}

// HandOver returns claimed entries with their receipts. A renewable receipt outlasts its lease, for
// as long as nobody else gets the message.
func (l *Lane) HandOver(ctx context.Context, entries []Entry, renewable bool) ([]model.Delivery, error) {
	signer, err := l.keeper.Signer(ctx)
	if err != nil {
		return nil, err
	}
	deliveries := make([]model.Delivery, len(entries))
	for i := range entries {
		receipt := Receipt{Ref: entries[i].Ref, State: entries[i].State, Deadline: entries[i].Due}
		if renewable {
			receipt.Deadline = l.keeper.now().Add(model.MaxVisibility)
		}
		deliveries[i] = entries[i].Delivery(time.Time{})
		deliveries[i].Receipt = signer.Sign(l.scope, &receipt)
	}
	l.keeper.metrics.Add(l.owner.Account, metric.Received, len(entries))
	return deliveries, nil
}

// Ack deletes the messages that the receipts are for.
func (l *Lane) Ack(ctx context.Context, receipts []string) ([]Result, error) {
	results, err := l.redeem(ctx, receipts, nil)
	deleted := 0
	for i := range results {
		if results[i].Err == nil {
			deleted++
		}
	}
	l.keeper.metrics.Add(l.owner.Account, metric.Acknowledged, deleted)
	return results, err
}

// Extension says how a lease goes on.
type Extension struct {
	// Visibility counts from now. Zero hands the message back at once.
	Visibility time.Duration
	// Failed says that the consumer has let go of the message. After its last attempt it is then a
	// dead letter at once, whatever Visibility is.
	Failed bool
	// Backoff is Failed, with a Visibility of at least model.ConsumerBackoff.
	Backoff bool
	// Rejected is Failed, as if this were the last attempt.
	Rejected bool
	// Refund takes back the attempt: the consumer did not try the message.
	Refund bool
	// KeepReceipt leaves the receipt valid. It is for a door that renews leases for its clients.
	KeepReceipt bool
}

// ends reports whether the extension hands a message back for good.
func (x *Extension) ends(attempts, limit int) bool {
	handedBack := x.Failed || x.Backoff || x.Visibility == 0
	return limit > 0 && (x.Rejected || handedBack && attempts >= limit)
}

// ending is a message that its consumer has handed back for good.
type ending struct {
	index    int
	ref      store.Ref
	token    uint64
	attempts int
}

// Extend sets when the messages that the receipts are for become visible.
func (l *Lane) Extend(ctx context.Context, receipts []string, x Extension) ([]Result, error) {
	if x.Rejected && l.MaxAttempts == 0 {
		return nil, model.Errorf(model.InvalidArgument, "there is no limit of attempts here, so no message becomes a dead letter")
	}
	now := l.keeper.now()
	var endings []ending
	results, err := l.redeem(ctx, receipts, func(i int, r *Receipt) {
		if x.Refund {
			r.State.Attempts--
		}
		visibility := x.Visibility
		if x.Backoff {
			visibility = max(visibility, model.ConsumerBackoff(r.State.Attempts))
		}
		ends := x.ends(r.State.Attempts, l.MaxAttempts)
		r.State.Due = now
		if visibility > 0 && !ends {
			r.State.Due = model.CeilMilli(now.Add(visibility))
		}
		if !x.KeepReceipt || ends {
			r.State.Token, r.Deadline = NewToken(), r.State.Due
		}
		if ends {
			endings = append(endings, ending{i, r.Ref, r.State.Token, r.State.Attempts})
			// From here on, whoever claims the message makes it a dead letter too.
			r.State.Attempts = max(r.State.Attempts, l.MaxAttempts)
		}
	})
	if err != nil {
		return nil, err
	}
	if err := l.end(context.WithoutCancel(ctx), endings, results, x.Rejected); err != nil {
		l.keeper.log.WarnContext(ctx, "dead letters were not moved, and wait for a later claim", l.logAttr(), "error", err)
	}
	return results, nil
}

// end makes dead letters of the messages that were handed back for good.
func (l *Lane) end(ctx context.Context, endings []ending, results []Result, rejected bool) error {
	reason := l.exhaustedReason
	if rejected {
		reason = func() string { return "its consumer gave up on it" }
	}
	found := make([]*Entry, len(endings))
	err := parallel.Each(len(endings), func(i int) (err error) {
		if results[endings[i].index].Err == nil {
			found[i], err = l.Get(ctx, endings[i].ref)
		}
		return err
	})
	if err != nil {
		return err
	}
	var letters []Letter
	for i, e := range found {
		if e != nil && e.Token == endings[i].token {
			e.Attempts = endings[i].attempts
			letters = append(letters, Letter{Entry: e, Reason: reason()})
		}
	}
	return l.DeadLetter(ctx, letters)
}

// redeem changes each receipt's entry as edit changes the receipt, or deletes it if edit is nil.
func (l *Lane) redeem(ctx context.Context, receipts []string, edit func(i int, r *Receipt)) ([]Result, error) {
	signer, err := l.keeper.Signer(ctx)
	if err != nil {
		return nil, err
	}
	now, results := l.keeper.now(), make([]Result, len(receipts))
	changes := make([]store.Change, 0, len(receipts))
	pending := make([]*Result, 0, len(receipts))
	var receipt Receipt // edit makes it escape, so one serves for all
	for i, text := range receipts {
		if receipt, results[i].Err = signer.Check(l.scope, text, now); results[i].Err != nil {
			continue
		}
		change := store.Change{Ref: receipt.Ref, Token: receipt.State.Token, Delete: edit == nil}
		if edit != nil {
			edit(i, &receipt)
			change.State = receipt.State
			results[i] = Result{Receipt: signer.Sign(l.scope, &receipt), Visible: receipt.State.Due}
		}
		changes, pending = append(changes, change), append(pending, &results[i])
	}
	applied, err := l.Apply(ctx, changes)
	if err != nil {
		return nil, err
	}
	for i, result := range pending {
		if !applied[i] {
			*result = Result{Err: ErrStale}
		}
	}
	return results, nil
}
