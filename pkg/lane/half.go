package lane

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// halfSalt derives the ID of a topic's half messages from its own. It is the stored format.
var halfSalt = model.ID{15: 't'}

// rolledBackToken is the token of a half message that was rolled back. Its entry stays, out of sight,
// so that one which is gone is known to have been committed.
const rolledBackToken = 4

// commitTime is how long the call that commits a message has to publish it, before others do.
const commitTime = 5 * time.Second

var (
	errRolledBack = model.Errorf(model.StaleReceipt, "the transaction has been rolled back")
	errCommitted  = model.Errorf(model.StaleReceipt, "the transaction has been committed")
)

// Halves holds a topic's half messages, which wait for their transactions to end. One is due when a
// producer is to be asked about it.
type Halves struct{ Held }

// HalvesOf opens a topic's half messages.
func (k *Keeper) HalvesOf(t *model.Topic) Halves {
	return Halves{k.held(t.Ref(), &t.Meta, halfSalt, model.MaxTransaction+model.DeadLetterRetention)}
}

// Commit takes the message that a receipt is for, and returns it with the time of its first commit as
// Received. It returns nil if the message has been published already.
func (h Halves) Commit(ctx context.Context, receipt string) (*Entry, error) {
	return h.change(ctx, receipt, func(e *Entry) (*store.Change, error) {
		switch {
		case e == nil || e.Taken():
			return nil, nil
		case e.Token == rolledBackToken:
			return nil, errRolledBack
		case e.Damaged:
			return nil, model.Errorf(model.StaleReceipt, "the stored message is damaged, and cannot be committed")
		}
		now, token := time.UnixMilli(h.keeper.now().UnixMilli()), e.Token
		e.State, e.Message.Origin = store.State{Due: now.Add(commitTime), Priority: pendingPriority, Token: movingToken, Received: now}, nil
		return &store.Change{Ref: e.Ref, Token: token, State: e.State}, nil
	})
}

// RollBack makes sure that the message which a receipt is for is never published.
func (h Halves) RollBack(ctx context.Context, receipt string) error {
	_, err := h.change(ctx, receipt, func(e *Entry) (*store.Change, error) {
		switch {
		case e == nil || e.Taken():
			return nil, errCommitted
		case e.Token == rolledBackToken:
			return nil, nil
		}
		return &store.Change{Ref: e.Ref, Token: e.Token, State: store.State{Due: e.Expires, Priority: asidePriority, Token: rolledBackToken}}, nil
	})
	return err
}

// Check counts a check of each entry, and makes it due again after the pause that its age calls for.
// It returns those that nobody else has checked or ended meanwhile.
func (h Halves) Check(ctx context.Context, entries []Entry, pause func(age time.Duration) time.Duration) ([]Entry, error) {
	now := h.keeper.now()
	return h.restate(ctx, entries, func(e *Entry) {
		e.Token, e.Attempts, e.Due = NewToken(), e.Attempts+1, now.Add(pause(now.Sub(e.Message.Sent)))
	})
}
