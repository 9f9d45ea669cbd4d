// Package once lets an action happen a single time, however many instances are asked for it at the
// same moment, and gives every repeat the first result.
package once

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// patience is how long after its start an action is waited for. Lambda's fronts give up at 29 seconds.
	patience     = 25 * time.Second
	pollInterval = 100 * time.Millisecond
)

// ErrUnfinished says that the first try is slow, or that its instance died.
var ErrUnfinished = model.Errorf(model.Busy, "this was already begun and has not reported back: check whether it took effect before you ask again")

// action is a record. The JSON tags are the stored format.
type action struct {
	// Try is the call that acts. Its time is when it began.
	Try model.ID `json:"try"`
	// Result is nil until the action is done.
	Result []byte    `json:"result"`
	Until  time.Time `json:"until"`
}

func (a *action) Expiry() time.Time { return a.Until }

// Ledger remembers actions by key.
type Ledger struct {
	actions *catalog.Table[action]
	now     func() time.Time
}

// New returns the ledger of a catalog.
func New(c *catalog.Catalog, now func() time.Time) *Ledger {
	return &Ledger{actions: catalog.NewTable[action](c, "once"), now: now}
}

// Do calls act, unless a call with this key did so within life. Then it waits for that call, and
// returns its result as first. An act that changed nothing returns nil, which frees the key.
//
// Act runs to its end even if ctx is cancelled. An error after it ran means that its result was not stored.
func (l *Ledger) Do(ctx context.Context, key string, life time.Duration, act func(context.Context) []byte) (first []byte, err error) {
	// A browser drops its first request when it sends the second.
	steady := context.WithoutCancel(ctx)
	for {
		mine := &action{Try: model.NewID(l.now()), Until: l.now().Add(life).UTC()}
		known, err := l.actions.Update(steady, key, catalog.SoleRecord, func(known *action) (*action, error) { return cmp.Or(known, mine), nil })
		switch {
		case err != nil:
			return nil, err
		case known.Try == mine.Try:
			return nil, l.Put(steady, key, life, act(steady))
		case known.Result != nil:
			return known.Result, nil
		case l.now().Sub(known.Try.Time()) > patience:
			return nil, ErrUnfinished
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Put stores the result of a key for life, or frees the key if result is nil.
func (l *Ledger) Put(ctx context.Context, key string, life time.Duration, result []byte) error {
	_, err := l.actions.Update(ctx, key, catalog.SoleRecord, func(*action) (*action, error) {
		if result == nil {
			return nil, nil
		}
		return &action{Result: result, Until: l.now().Add(life).UTC()}, nil
	})
	return err
}

// Begun reports whether an action with this key is under way or done.
func (l *Ledger) Begun(ctx context.Context, key string) (bool, error) {
	known, err := l.actions.Latest(ctx, key, catalog.SoleRecord)
	return known != nil, err
}

// Result returns what is stored for a key, or nil.
func (l *Ledger) Result(ctx context.Context, key string) ([]byte, error) {
	known, err := l.actions.Latest(ctx, key, catalog.SoleRecord)
	if known == nil {
		return nil, err
	}
	return known.Result, nil
}
