package lane

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// heldSalt derives the ID of a resource's held messages from its own. It is the stored format.
var heldSalt = model.ID{15: 'h'}

// The priorities of a held entry.
const (
	pendingPriority = 1
	// An entry that is set aside is due only when it expires.
	asidePriority = 2
)

// heldGrace is the least time for which a held message that is due survives an outage.
const heldGrace = 30 * model.Day

// Held is a lane of messages that have yet to enter their queue or topic.
//
// No consumer leases from it. An entry is taken, which no cancel can undo, then sent in a way that is
// safe to repeat, then deleted. So after a crash the next worker goes on at once, and in order.
type Held struct {
	*Lane
	of model.Ref
}

// HeldOfQueue opens the messages that wait for their time to be sent to a queue.
func (k *Keeper) HeldOfQueue(q *model.Queue) Held {
	return k.held(q.Ref(), &q.Meta, heldSalt, max(q.Retention, heldGrace))
}

// HeldOfTopic opens the messages that wait for their time to be published to a topic.
func (k *Keeper) HeldOfTopic(t *model.Topic) Held {
	return k.held(t.Ref(), &t.Meta, heldSalt, max(t.Retention, heldGrace))
}

func (k *Keeper) held(of model.Ref, owner *model.Meta, salt model.ID, retention time.Duration) Held {
	id := owner.ID.Derive(salt)
	return Held{of: of, Lane: &Lane{keeper: k, ID: id, owner: owner, scope: id, Policy: Policy{
		Retention: Retention{Length: retention}, holds: true,
	}}}
}

// Item returns the item that holds a message until it is due.
func (h Held) Item(id model.ID, message *model.Message, deduplicationID string) store.Item {
	state := store.State{Due: message.Due, Priority: pendingPriority}
	// A store scans entries that it has packed as one, which could upset a key's order. It packs none with a note.
	if deduplicationID != "" || message.Key() != "" {
		state.Note = append([]byte{0}, deduplicationID...)
	}
	return store.Item{
		ID: id, Payload: Encode(message),
		Targets: []store.Target{{Lane: h.ID, Expires: message.Due.Add(h.Retention.Length), State: state}},
	}
}

// HeldDeduplicationID returns the one that Held.Item was given.
func (e *Entry) HeldDeduplicationID() string {
	if len(e.Note) == 0 || e.Priority != pendingPriority {
		return ""
	}
	return string(e.Note[1:])
}

// Taken reports whether a held entry is on its way to its queue or topic.
func (e *Entry) Taken() bool { return e.Token == movingToken }

// Receipt returns what cancels a held message, for as long as its entry lasts.
func (h Held) Receipt(ctx context.Context, id model.ID, expires time.Time) (string, error) {
	signer, err := h.keeper.Signer(ctx)
	if err != nil {
		return "", err
	}
	return signer.Sign(h.scope, &Receipt{Ref: store.Ref{ID: id}, Deadline: expires}), nil
}

// Issued reports whether a receipt is one of this lane's, stale or not.
func (h Held) Issued(ctx context.Context, receipt string) (bool, error) {
	signer, err := h.keeper.Signer(ctx)
	if err != nil {
		return false, err
	}
	_, refusal := signer.Check(h.scope, receipt, h.keeper.now())
	return model.CodeOf(refusal) != model.InvalidReceipt, nil
}

var errSent = model.Errorf(model.StaleReceipt, "the message has already been sent, or was cancelled before")

// Withdraw deletes the message that a receipt is for, and returns it. Its error is model.StaleReceipt
// if that comes too late.
func (h Held) Withdraw(ctx context.Context, receipt string) (*Entry, error) {
	return h.change(ctx, receipt, func(e *Entry) (*store.Change, error) {
		if e == nil || e.Taken() {
			return nil, errSent
		}
		return new(e.Deleted()), nil
	})
}

// change applies what decide returns for a receipt's entry, which is nil if it is gone. It asks again
// if the entry has changed meanwhile.
func (h Held) change(ctx context.Context, receipt string, decide func(*Entry) (*store.Change, error)) (*Entry, error) {
	signer, err := h.keeper.Signer(ctx)
	if err != nil {
		return nil, err
	}
	r, err := signer.Check(h.scope, receipt, h.keeper.now())
	if err != nil {
		return nil, err
	}
	for {
		stored, err := h.keeper.store.Get(ctx, h.keeper.now(), h.ID, r.Ref)
		if err != nil {
			return nil, err
		}
		var e *Entry
		if stored != nil {
			e = &h.open([]store.Entry{*stored})[0]
		}
		change, err := decide(e)
		if change == nil {
			return e, err
		}
		applied, err := h.Apply(ctx, []store.Change{*change})
		if err != nil || applied[0] {
			return e, err
		}
	}
}

// Take returns, in order of ID, those of the entries that have not been cancelled since they were read.
func (h Held) Take(ctx context.Context, entries []Entry) ([]Entry, error) {
	damaged, entries := Split(entries, func(e *Entry) bool { return e.Damaged })
	if err := h.GiveUp(ctx, damaged, damagedReason); err != nil {
		return nil, err
	}
	taken, err := h.restate(ctx, entries, func(e *Entry) { e.Token = movingToken })
	slices.SortFunc(taken, func(a, b Entry) int { return a.ID.Compare(b.ID) })
	return taken, err
}

// GiveUp makes dead letters of entries, which stay in this lane until they expire. It leases them
// while it tells of them, so a crash may have them told of twice but not never.
func (h Held) GiveUp(ctx context.Context, entries []Entry, reason string) error {
	now := h.keeper.now()
	leased, err := h.restate(ctx, entries, func(e *Entry) { e.State = Leased(e.State, now, moveLease) })
	if len(leased) == 0 {
		return err
	}
	h.keeper.tellOfDead(ctx, DeadLetters{Account: h.owner.Account, From: h.of, Count: len(leased), Reason: reason})
	dead, err := h.restate(ctx, leased, func(e *Entry) {
		e.State = store.State{Due: e.Expires, Priority: asidePriority, Token: NewToken(), Attempts: e.Attempts, Received: now, Note: []byte(reason)}
	})
	if len(dead) > 0 {
		h.keeper.metrics.Add(h.owner.Account, metric.DeadLettered, len(dead))
		h.keeper.log.WarnContext(ctx, "held messages became dead letters", h.logAttr(), "count", len(dead), "reason", reason)
	}
	return err
}

// NextPending returns when the first entry that is not set aside is due, or store.Never.
func (h Held) NextPending(ctx context.Context) (time.Time, error) {
	return h.NextDue(ctx, Selection{Priority: pendingPriority})
}

// describeHeld gives a dead letter among held messages its origin.
func (l *Lane) describeHeld(e *Entry) {
	if e.Priority == asidePriority {
		e.Message.Origin = &model.Origin{Source: l.owner.ID, Name: l.owner.Name, Reason: string(e.Note), Attempts: e.Attempts, At: e.Received}
	}
}
