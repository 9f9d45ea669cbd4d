package lane

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Selection is a part of a lane. The zero value is all of it.
type Selection struct {
	// Priority, unless 0, selects only that priority.
	Priority uint8
	// Keys, unless nil, selects only the messages with those keys.
	Keys *store.KeySet
}

func (l *Lane) selection(s Selection) store.Selection {
	return store.Selection{Lane: l.ID, Priority: s.Priority, Keys: s.Keys}
}

// Want says which entries to claim, and for how long. The bounds are as in store.Claim.
type Want struct {
	Selection
	Max, MaxPerKey, MaxBytes int
	Lease                    time.Duration
}

// Claim leases entries and returns those that may be delivered. It disposes of the others: what is
// damaged, has expired or has used up its attempts. Claimed counts both, so 0 means that nothing is due.
func (l *Lane) Claim(ctx context.Context, want Want) (entries []Entry, claimed int, err error) {
	now := l.keeper.now()
	stored, err := l.keeper.store.Claim(ctx, now, store.Claim{
		Selection: l.selection(want.Selection), Max: want.Max, MaxPerKey: want.MaxPerKey, MaxBytes: want.MaxBytes,
		Lease: func(state store.State) store.State {
			state.Attempts += l.claimCost()
			return Leased(state, now, want.Lease)
		},
	})
	if err != nil || len(stored) == 0 {
		return nil, 0, err
	}
	l.revised()
	now = l.keeper.now()
	unfit, entries := Split(l.open(stored), func(e *Entry) bool { return e.expired(now) || l.deadReason(e, now) != "" })
	err = l.dispose(ctx, unfit, now)
	// Those that were not disposed of are met again when their leases lapse. The others must not
	// wait for that: on a full disk, only delivering them makes room.
	switch {
	case err == nil || model.CodeOf(err) == model.Busy:
	case len(entries) == 0:
		return nil, len(stored), err
	default:
		l.keeper.log.WarnContext(ctx, "dead letters were not moved, and wait for a later claim", l.logAttr(), "error", err)
	}
	return entries, len(stored), nil
}

// claimCost is the number of attempts that a claim counts.
func (p *Policy) claimCost() int {
	if p.Pushed {
		return 0
	}
	return 1
}

// dispose makes dead letters of claimed entries that have a reason to be one, and deletes the rest.
func (l *Lane) dispose(ctx context.Context, unfit []Entry, now time.Time) error {
	var letters []Letter
	unfit = slices.DeleteFunc(unfit, func(e Entry) bool {
		reason := l.deadReason(&e, now)
		if reason != "" {
			e.Attempts -= l.claimCost() // this claim reached no consumer
			letters = append(letters, Letter{Entry: &e, Reason: reason})
		}
		return reason != ""
	})
	if _, err := l.Delete(ctx, unfit); err != nil {
		return err
	}
	return l.DeadLetter(ctx, letters)
}

// Release undoes the Claim of entries that were not tried. They keep their attempts and their place.
func (l *Lane) Release(ctx context.Context, entries []Entry) error {
	now, changes := l.keeper.now(), make([]store.Change, len(entries))
	for i := range entries {
		changes[i] = entries[i].Restated()
		state := &changes[i].State
		state.Due = model.Earlier(entries[i].Message.Due, now)
		state.Attempts -= l.claimCost()
		if state.Attempts == 0 {
			state.Received = time.Time{}
		}
	}
	_, err := l.Apply(ctx, changes)
	return err
}

// Delete removes entries, and reports for each whether it had not changed hands since it was read.
func (l *Lane) Delete(ctx context.Context, entries []Entry) ([]bool, error) {
	changes := make([]store.Change, len(entries))
	for i := range entries {
		changes[i] = entries[i].Deleted()
	}
	return l.Apply(ctx, changes)
}

// Deleted returns the change that removes the entry, unless it has changed hands.
func (e *Entry) Deleted() store.Change {
	return store.Change{Ref: e.Ref, Token: e.Token, Delete: true}
}

// Restated returns the change that ends the lease and stores the entry's State as it now stands.
func (e *Entry) Restated() store.Change {
	change := store.Change{Ref: e.Ref, Token: e.Token, State: e.State}
	change.State.Token = NewToken()
	return change
}

// Apply makes changes from Entry.Deleted and Entry.Restated in one write, and reports which took effect.
func (l *Lane) Apply(ctx context.Context, changes []store.Change) ([]bool, error) {
	if len(changes) == 0 {
		return nil, nil
	}
	defer l.revised()
	return l.keeper.store.Swap(ctx, l.keeper.now(), l.ID, changes)
}

// restate edits the entries' states, and returns those that had not changed hands since they were read.
func (l *Lane) restate(ctx context.Context, entries []Entry, edit func(*Entry)) (changed []Entry, err error) {
	changes := make([]store.Change, len(entries))
	for i, e := range entries {
		edit(&e)
		changes[i] = store.Change{Ref: e.Ref, Token: entries[i].Token, State: e.State}
	}
	applied, err := l.Apply(ctx, changes)
	for i, ok := range applied {
		if ok && err == nil {
			changed = append(changed, entries[i])
			changed[len(changed)-1].State = changes[i].State
		}
	}
	return changed, err
}

// Wait is store.Lanes.Wait for a part of the lane.
func (l *Lane) Wait(ctx context.Context, from Selection, timeout, idle time.Duration) (bool, error) {
	return l.keeper.store.Wait(ctx, l.keeper.now(), l.selection(from), timeout, idle)
}

// NextDue is store.Lanes.NextDue for a part of the lane.
func (l *Lane) NextDue(ctx context.Context, from Selection) (time.Time, error) {
	return l.keeper.store.NextDue(ctx, l.keeper.now(), l.selection(from))
}
