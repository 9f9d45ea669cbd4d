package lane

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	tailBytes = 1 << 20
	// maxTailReads bounds the entries that one search asks the backlog for.
	maxTailReads = 20
)

// LastUntried returns a due push that has had no attempt, and that is among the last to be published
// from one time until another, or nil. It finds them in the topic's log, since a lane can be read
// only from its oldest entry. Wanted passes over those that the backlog was not given.
func (l *Lane) LastUntried(ctx context.Context, from, to time.Time, wanted func(*model.Message) bool) (*Entry, error) {
	tail, err := l.logTail(ctx, from, to)
	if err != nil {
		return nil, err
	}
	reads := 0
	for _, logged := range slices.Backward(tail) {
		opened := Open(store.Entry{Ref: logged.Ref, Payload: logged.Payload})
		if opened.Damaged || !wanted(&opened.Message) {
			continue
		}
		e, err := l.Get(ctx, logged.Ref)
		if err != nil {
			return nil, err
		}
		now := l.keeper.now()
		if e != nil && e.Attempts == 0 && !e.Due.After(now) && !e.expired(now) && !e.Damaged {
			return e, nil
		}
		reads++
		if reads == maxTailReads {
			break
		}
	}
	return nil, nil
}

// logTail returns the last entries of a stretch of the topic's log. It halves the stretch until one
// page holds all the rest.
func (l *Lane) logTail(ctx context.Context, from, to time.Time) ([]store.LogEntry, error) {
	// Some entry is at or after low, and none is at or after high.
	low, high := from, to
	for start := from; high.Sub(low) > time.Millisecond; start = low.Add(high.Sub(low) / 2) {
		page, next, err := l.logPage(ctx, start, to, "")
		switch {
		case err != nil:
			return nil, err
		case len(page) == 0:
			high = start
		case next == "":
			return page, nil
		default:
			low = model.Later(start, page[len(page)-1].ID.Time())
		}
	}
	var tail []store.LogEntry
	for cursor := ""; ; {
		page, next, err := l.logPage(ctx, low, to, cursor)
		if len(page) > 0 {
			tail = page
		}
		if err != nil || next == "" {
			return tail, err
		}
		cursor = next
	}
}

// logPage returns an empty page only at the end.
func (l *Lane) logPage(ctx context.Context, from, to time.Time, cursor string) ([]store.LogEntry, string, error) {
	for {
		page, next, err := l.keeper.store.ReadLog(ctx, l.keeper.now(), store.LogRead{
			Log: l.topic, From: from, To: to, Page: store.Page{Cursor: cursor, Limit: model.MaxBatch, MaxBytes: tailBytes},
		})
		if err != nil || len(page) > 0 || next == "" {
			return page, next, err
		}
		cursor = next
	}
}

// ClaimFound is Claim for an entry that LastUntried returned. Of a line it claims the first entry,
// which keeps the order.
func (l *Lane) ClaimFound(ctx context.Context, e *Entry, lease time.Duration) (entries []Entry, claimed int, err error) {
	if e.Key != "" {
		return l.Claim(ctx, Want{Selection: Selection{Keys: store.NewKeySet([]string{e.Key})}, Max: 1, Lease: lease})
	}
	leased := *e
	leased.State = Leased(e.State, l.keeper.now(), lease)
	applied, err := l.Apply(ctx, []store.Change{{Ref: e.Ref, Token: e.Token, State: leased.State}})
	if err != nil || !applied[0] {
		return nil, 0, err
	}
	return []Entry{leased}, 1, nil
}
