package lane

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// movingToken is the token of an entry that a Move has leased. No receipt has it, so a move that
// follows a crashed one may take such an entry over at once, and so keep the order.
const movingToken = 2

const moveLease = 30 * time.Second

// Movable reports whether no consumer holds the entry.
func (e *Entry) Movable(now time.Time) bool { return !e.Due.After(now) || e.Token == movingToken }

// Move gives dead letters of l, in order, a new life in the backlog to, and returns those that it
// moved. It leases them first, so it passes over any that a consumer has taken since they were read.
func (l *Lane) Move(ctx context.Context, entries []Entry, to *Lane) ([]Entry, error) {
	now, leases := l.keeper.now(), make([]store.Change, len(entries))
	for i, e := range entries {
		leases[i] = store.Change{Ref: e.Ref, Token: e.Token, State: Leased(e.State, now, moveLease)}
		leases[i].State.Token = movingToken
	}
	leased, err := l.Apply(ctx, leases)
	if err != nil {
		return nil, err
	}
	var moved []Entry
	var items []store.Item
	for i, e := range entries {
		if leased[i] {
			e.Token = movingToken
			moved, items = append(moved, e), append(items, to.Renewed(to.RedrivenID(e.ID), &e, now))
		}
	}
	err = to.keepOffsets(ctx, moved, to.renewedUntil(now))
	if err == nil {
		err = l.keeper.putMoved(ctx, items)
	}
	if err == nil {
		_, err = l.Delete(ctx, moved)
	}
	if err != nil {
		return nil, errors.Join(err, l.restore(context.WithoutCancel(ctx), moved))
	}
	to.report(ctx, Redriven, now, len(moved), func(i int) Move { return Move{Entry: to.RedrivenID(moved[i].ID), Message: &moved[i].Message} })
	return moved, nil
}

// RedrivenID returns the ID that a dead letter has once it is back in the backlog.
func (l *Lane) RedrivenID(dead model.ID) model.ID { return dead.Derive(l.ID) }

// restore ends a move's leases, and gives the entries the states that they were read with.
func (l *Lane) restore(ctx context.Context, entries []Entry) error {
	changes := make([]store.Change, len(entries))
	for i := range entries {
		changes[i] = entries[i].Restated()
	}
	_, err := l.Apply(ctx, changes)
	return err
}

// Renewed returns the item that gives a message a new life in the backlog, from now: no attempts,
// and a whole retention. A topic's message keeps its offset, and a queue's joins the end of its line.
func (l *Lane) Renewed(id model.ID, e *Entry, now time.Time) store.Item {
	message := e.Message
	message.Origin, message.LiteEpoch = nil, 0
	message.Due, message.RetainedFrom, message.Expires = now, time.Time{}, now.Add(l.Retention.Length)
	target := l.Target(&message)
	if origin := e.Message.Origin; origin != nil && l.Pushed {
		target.State.Note = origin.Note
	}
	item := NewItem(id, &message, target)
	if !l.topic.IsZero() {
		item.Offset, item.KeepOffset = message.Offset, true
	}
	return item
}

func (l *Lane) renewedUntil(now time.Time) time.Time { return now.Add(l.Retention.Length + l.grace()) }

// Copied returns the item that gives the backlog a logged message just as its publish would have:
// with its own ID, due time and expiry.
func (l *Lane) Copied(e *Entry) store.Item {
	return store.Item{
		ID: e.ID, Payload: e.Payload, Key: e.Key, Offset: e.Offset, KeepOffset: true,
		Targets: []store.Target{l.Target(&e.Message)},
	}
}

// putMoved stores items that were made from entries, which are to be deleted next.
func (k *Keeper) putMoved(ctx context.Context, items []store.Item) error {
	for i := range items {
		items[i].Drains = true
	}
	return k.PutOnce(ctx, items)
}

// keepOffsets stops a topic from numbering the entries' keys from 0 again while copies with the old
// numbers exist. Those would otherwise sort among the newer messages.
func (l *Lane) keepOffsets(ctx context.Context, entries []Entry, until time.Time) error {
	if l.topic.IsZero() {
		return nil
	}
	var keys []string
	for i := range entries {
		if key := entries[i].Message.Key(); key != "" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	slices.Sort(keys)
	return l.keeper.store.KeepCounters(ctx, l.keeper.now(), l.topic, slices.Compact(keys), until)
}
