package lane

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Log is a topic's retained messages, as the topic was configured when the Log was opened.
type Log struct {
	ID model.ID

	keeper    *Keeper
	retention Retention
}

// LogOf opens a topic's log.
func (k *Keeper) LogOf(t *model.Topic) *Log {
	return &Log{ID: t.ID, keeper: k, retention: Retention{t.Retention, t.RetentionLowered}}
}

// Target returns a message's place in the log.
func (g *Log) Target(message *model.Message) *store.LogTarget {
	return &store.LogTarget{Log: g.ID, Expires: message.Expires}
}

// Read returns a page of the log, less what is damaged, cancelled or hidden by a lower retention.
// Only an empty next cursor ends the read.
func (g *Log) Read(ctx context.Context, read store.LogRead) (entries []Entry, next string, err error) {
	read.Log = g.ID
	now := g.keeper.now()
	logged, next, err := g.keeper.store.ReadLog(ctx, now, read)
	if err != nil {
		return nil, "", err
	}
	for _, stored := range logged {
		e := Open(store.Entry{Ref: stored.Ref, Payload: stored.Payload, Expires: stored.Expires})
		e.Relay = stored.Relay
		g.retention.limit(&e.Message, stored.Expires)
		if e.Damaged {
			g.keeper.log.WarnContext(ctx, "a damaged message in a topic's log is passed over", "log", g.ID, "entry", e.ID)
		} else if !e.expired(now) {
			entries = append(entries, e)
		}
	}
	_, entries, err = g.splitCancelled(ctx, entries)
	return entries, next, err
}

// Find returns the first entry of a millisecond for which wanted is true, or nil.
func (g *Log) Find(ctx context.Context, at time.Time, wanted func(*Entry) bool) (*Entry, error) {
	read := store.LogRead{From: at, To: at.Add(time.Millisecond), Page: store.Page{Limit: model.MaxPage, MaxBytes: model.MaxBytesBack}}
	for {
		entries, next, err := g.Read(ctx, read)
		for i := range entries {
			if wanted(&entries[i]) {
				return &entries[i], nil
			}
		}
		if err != nil || next == "" {
			return nil, err
		}
		read.Cursor = next
	}
}

// NeverHad reports whether a message with the given times is absent, though it has neither expired
// nor been cancelled.
func (g *Log) NeverHad(ctx context.Context, id model.ID, message model.Message) (bool, error) {
	e, err := g.Find(ctx, id.Time(), func(e *Entry) bool { return e.ID == id })
	if e != nil || err != nil || !model.Earlier(message.Expires, message.Due.Add(g.retention.Length)).After(g.keeper.now()) {
		return false, err
	}
	cancelled, err := g.cancelled(ctx, id, &message)
	return err == nil && !cancelled, err
}

// NextOffset returns the offset that the key's next message would get.
func (g *Log) NextOffset(ctx context.Context, key string) (int64, error) {
	return g.keeper.store.NextOffset(ctx, g.keeper.now(), g.ID, key)
}

// Count sizes the log, as Counts.Active.
func (g *Log) Count(ctx context.Context) (model.Counts, error) {
	return g.keeper.store.CountLog(ctx, g.keeper.now(), g.ID)
}

// CopyTo gives a backlog logged messages just as their publish would have. It is safe to repeat.
func (g *Log) CopyTo(ctx context.Context, to *Lane, logged []Entry) error {
	return g.Replay(ctx, to, logged, nil, model.ID{})
}

// Replay is CopyTo for copied, and gives renewed a new life in the backlog. Repeating it with the
// same salt makes no second copy.
func (g *Log) Replay(ctx context.Context, to *Lane, copied, renewed []Entry, salt model.ID) error {
	now, items := g.keeper.now(), make([]store.Item, 0, len(copied)+len(renewed))
	for i := range copied {
		items = append(items, to.Copied(&copied[i]))
	}
	for i := range renewed {
		items = append(items, to.Renewed(renewed[i].ID.Derive(salt), &renewed[i], now))
	}
	// Both kinds go in one write and in order, or a consumer could take a key's later messages first.
	slices.SortStableFunc(items, func(a, b store.Item) int { return cmp.Compare(a.Offset, b.Offset) })
	if err := to.keepOffsets(ctx, renewed, to.renewedUntil(now)); err != nil {
		return err
	}
	for i := range items {
		items[i].RepeatUntil = now.Add(RepeatWindow)
		// Nobody can have finished a delayed copy yet. A longer guard would undo a replay after its purge.
		if items[i].Targets[0].State.Due.After(now.Add(time.Minute)) {
			items[i].RepeatUntil = now
		}
	}
	if err := g.keeper.Put(ctx, now, items); err != nil {
		return err
	}
	to.report(ctx, Replayed, now, len(copied), func(i int) Move { return Move{Entry: copied[i].ID, Message: &copied[i].Message} })
	to.report(ctx, Replayed, now, len(renewed), func(i int) Move { return Move{Entry: renewed[i].ID.Derive(salt), Message: &renewed[i].Message} })
	// A cancel that came between the read and the put could not find these copies.
	cancelled, _, err := g.splitCancelled(ctx, copied)
	if err == nil {
		_, err = to.Discard(ctx, cancelled)
	}
	return err
}
