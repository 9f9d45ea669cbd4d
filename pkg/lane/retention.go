package lane

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// StaleMargin is how long after a change of settings a message may still arrive under the old ones,
// through a stale cache or a clock that is ahead.
const StaleMargin = 5 * time.Second

// Retention says how long messages are kept.
type Retention struct {
	Length time.Duration
	// Lowered is when Length was last shortened, or zero.
	Lowered time.Time
}

// limit gives a message its stored expiry, or an earlier one if the retention has been lowered since.
func (r Retention) limit(m *model.Message, stored time.Time) {
	m.Expires = stored
	if r.loweredSince(m) {
		m.Expires = model.Earlier(stored, r.end(m))
	}
}

func (r Retention) loweredSince(m *model.Message) bool {
	return !r.Lowered.IsZero() && arrival(m).Before(r.Lowered.Add(StaleMargin))
}

func (r Retention) end(m *model.Message) time.Time {
	if m.RetainedFrom.IsZero() {
		return m.Due.Add(r.Length)
	}
	return m.RetainedFrom.Add(r.Length)
}

// arrival is no later than when the message entered its lane.
func arrival(m *model.Message) time.Time {
	if m.Origin != nil {
		return m.Origin.At
	}
	return m.Sent
}

// Retained describes one page of a change of retention.
type Retained struct {
	// Next is empty after the last page.
	Next string
	// Changed counts the entries whose expiry changed.
	Changed int
	// FirstExpiry is the earliest expiry that the page's messages had before, or store.Never.
	FirstExpiry time.Time
}

// Retain applies the lane's retention to one page of the messages that arrived before a given time.
// Pages go roughly from the oldest to the newest.
func (l *Lane) Retain(ctx context.Context, before time.Time, cursor string) (Retained, error) {
	return l.keeper.retain(ctx, store.Retain{ID: l.ID}, l.Retention, l.grace(), before, cursor)
}

// Retain is as Lane.Retain.
func (g *Log) Retain(ctx context.Context, before time.Time, cursor string) (Retained, error) {
	return g.keeper.retain(ctx, store.Retain{ID: g.ID, Log: true}, g.retention, 0, before, cursor)
}

func (k *Keeper) retain(ctx context.Context, walk store.Retain, r Retention, grace time.Duration, before time.Time, cursor string) (Retained, error) {
	page := Retained{FirstExpiry: store.Never}
	walk.Page = store.Page{Cursor: cursor, Limit: model.MaxPage, MaxBytes: model.MaxBytesBack}
	walk.Expiry = func(stored store.Entry) time.Time {
		e := Open(stored)
		page.FirstExpiry = model.Earlier(page.FirstExpiry, stored.Expires.Add(-grace))
		expires := r.end(&e.Message).Add(grace)
		// Only a lowering shortens: a dead letter may have brought a longer life from its source.
		applies := expires.After(stored.Expires) || r.loweredSince(&e.Message)
		// A push that is due after its new end must outlast that wait, to become a dead letter.
		overtaken := grace > 0 && expires.Before(stored.Expires) && stored.Due.After(r.end(&e.Message))
		if !applies || overtaken || e.Damaged || expires.Equal(stored.Expires) || !arrival(&e.Message).Before(before) {
			return stored.Expires
		}
		page.Changed++
		return expires
	}
	next, err := k.store.Retain(ctx, k.now(), walk)
	page.Next = next
	return page, err
}

// DeadLetterExpired makes dead letters of the pushes that have expired, for a backlog that nobody
// claims from. It returns when the next one expires, and how many are left.
func (l *Lane) DeadLetterExpired(ctx context.Context) (next time.Time, left int, err error) {
	// What is published from now on expires no sooner than this.
	next = l.keeper.now().Add(l.Retention.Length)
	page := store.Page{Limit: model.MaxBatch, MaxBytes: model.MaxBytesBack}
	for more := true; more; more = page.Cursor != "" {
		var entries []Entry
		if entries, page.Cursor, err = l.Scan(ctx, page, false); err != nil {
			return next, left, err
		}
		now := l.keeper.now()
		var letters []Letter
		for i := range entries {
			if e := &entries[i]; e.expired(now) {
				letters = append(letters, Letter{Entry: e, Reason: expiryReason(e)})
			} else {
				next, left = model.Earlier(next, e.Message.Expires), left+1
			}
		}
		if err := l.DeadLetter(ctx, letters); err != nil {
			return next, left, err
		}
	}
	return next, left, nil
}
