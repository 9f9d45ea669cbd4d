package broker

import (
	"cmp"
	"context"
	"slices"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

type redrive struct {
	MessageIDs []string `json:"messageIds,omitempty"`
	// Discard deletes the dead letters instead. It purges those that are in a dead-letter queue.
	Discard bool `json:"discard,omitempty"`
}

// Redrive moves dead letters back to the backlog of their queue, group or subscription, with their
// attempts reset: those with the given message ids or, given none, all.
func (b *Broker) Redrive(ctx context.Context, who model.Caller, ref model.Ref, messageIDs []string) (Progress, error) {
	src, err := b.openToFeed(ctx, who, ref.DeadLetters())
	if err = cmp.Or(err, model.InRange("the number of message ids", len(messageIDs), 0, model.MaxBatch)); err != nil {
		return Progress{}, err
	}
	for _, id := range messageIDs {
		if err := model.CheckLabel("a message id", id); err != nil {
			return Progress{}, err
		}
	}
	if src.queue != nil && src.queue.DeadLetterQueue != "" {
		if err := who.May(model.Manage, src.queue.DeadLetterQueue); err != nil {
			return Progress{}, err
		}
	}
	return b.startJob(ctx, who, &src, job{Redrive: &redrive{MessageIDs: messageIDs}})
}

// openToFeed opens a source whose backlog the caller wants to add to.
func (b *Broker) openToFeed(ctx context.Context, who model.Caller, ref model.Ref) (source, error) {
	src, err := b.open(ctx, who, model.Manage, ref)
	if err == nil && src.subscription != nil {
		err = mayFeed(who, src.subscription)
	}
	return src, err
}

func (b *Broker) redriveStep(ctx context.Context, v view, j *job) (messages int, next string, err error) {
	v.ids, v.dueOnly = j.Redrive.MessageIDs, !j.Redrive.Discard
	held, from, next, err := b.read(ctx, v, j.Cursor, jobPage)
	if err != nil {
		return 0, "", err
	}
	// What dies again while the job runs stays dead, or the job might never end.
	held = slices.DeleteFunc(held, func(h lane.Held) bool { return h.Message.Origin.At.After(j.ID.Time()) })
	if len(held) == 0 {
		return 0, next, nil
	}
	now := b.now()
	if j.Redrive.Discard {
		return len(held), next, b.discard(ctx, from, held)
	}
	slices.SortStableFunc(held, func(a, b lane.Held) int { return cmp.Compare(a.Message.Offset, b.Message.Offset) })
	moves := make([]lane.Move, len(held))
	for i := range held {
		moves[i] = lane.Move{From: &held[i], To: v.src.again(held[i].ID.Derive(v.src.lanes.Lane), held[i].Message, now)}
	}
	return len(held), next, lane.Carry(ctx, b.store, now, from, moves)
}

func (b *Broker) discard(ctx context.Context, from model.ID, held []lane.Held) error {
	if len(held) == 0 {
		return nil
	}
	changes := make([]store.Change, len(held))
	for i := range held {
		changes[i] = held[i].Settle()
	}
	_, err := b.store.Swap(ctx, b.now(), from, changes)
	return err
}
