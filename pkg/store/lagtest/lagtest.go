// Package lagtest makes a store behave as a shared one whose index is behind.
package lagtest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Store is a shared store whose Claim, NextDue, Scan and Count miss an entry for a while after each
// write to it. Get and Swap do not lag. It works in real time and inside a synctest bubble.
type Store struct {
	store.Store

	// lock is a channel, since a bubble's clock stands still while a goroutine waits for a mutex.
	lock chan struct{}
	lag  func(lane model.ID) time.Duration
	// shows holds, by lane and entry, when a write begins to show.
	shows map[model.ID]map[model.ID]time.Time
}

// New wraps a store, with the same lag in every lane.
func New(inner store.Store, lag time.Duration) *Store {
	return &Store{
		Store: inner, lock: make(chan struct{}, 1), shows: map[model.ID]map[model.ID]time.Time{},
		lag: func(model.ID) time.Duration { return lag },
	}
}

// SetLag gives each lane a lag of its own, for the writes that follow.
func (s *Store) SetLag(lag func(lane model.ID) time.Duration) {
	defer s.hold()()
	s.lag = lag
}

// Shared implements store.Store.
func (s *Store) Shared() bool { return true }

func (s *Store) hold() (release func()) {
	s.lock <- struct{}{}
	return func() { <-s.lock }
}

func (s *Store) wrote(lane, entry model.ID) {
	if s.shows[lane] == nil {
		s.shows[lane] = map[model.ID]time.Time{}
	}
	s.shows[lane][entry] = time.Now().Add(s.lag(lane))
}

// hidden returns the lane's entries that do not show yet.
func (s *Store) hidden(lane model.ID) map[model.ID]time.Time {
	now := time.Now()
	maps.DeleteFunc(s.shows[lane], func(_ model.ID, at time.Time) bool { return !at.After(now) })
	return s.shows[lane]
}

// Append implements store.Lanes.
func (s *Store) Append(ctx context.Context, now time.Time, items []store.Item) error {
	defer s.hold()()
	for _, item := range items {
		for _, target := range item.Targets {
			s.wrote(target.Lane, item.ID)
		}
	}
	return s.Store.Append(ctx, now, items)
}

// Swap implements store.Lanes.
func (s *Store) Swap(ctx context.Context, now time.Time, lane model.ID, changes []store.Change) ([]bool, error) {
	defer s.hold()()
	applied, err := s.Store.Swap(ctx, now, lane, changes)
	for i, made := range applied {
		if made && !changes[i].Delete {
			s.wrote(lane, changes[i].ID)
		}
	}
	return applied, err
}

// Get implements store.Lanes. It must not see what Claim is about to put back.
func (s *Store) Get(ctx context.Context, now time.Time, lane model.ID, ref store.Ref) (*store.Entry, error) {
	defer s.hold()()
	return s.Store.Get(ctx, now, lane, ref)
}

// Holds implements store.Lanes, as Get does.
func (s *Store) Holds(ctx context.Context, now time.Time, lane model.ID, refs []store.Ref) ([]bool, error) {
	defer s.hold()()
	return s.Store.Holds(ctx, now, lane, refs)
}

// Claim implements store.Lanes. It claims from the inner store, and puts back what is hidden.
func (s *Store) Claim(ctx context.Context, now time.Time, claim store.Claim) (shown []store.Entry, err error) {
	defer s.hold()()
	hidden, lease, before := s.hidden(claim.Lane), claim.Lease, map[uint64]store.State{}
	claim.Lease = func(state store.State) store.State {
		leased := lease(state)
		before[leased.Token] = state
		return leased
	}
	var undo []store.Change
	for more := true; more && len(shown) == 0; {
		var entries []store.Entry
		entries, err = s.Store.Claim(ctx, now, claim)
		blocked := map[string]bool{}
		for _, e := range entries {
			if _, isHidden := hidden[e.ID]; isHidden || blocked[e.Key] {
				blocked[e.Key] = e.Key != ""
				undo = append(undo, store.Change{Ref: e.Ref, Token: e.Token, State: before[e.Token]})
			} else {
				shown = append(shown, e)
				s.wrote(claim.Lane, e.ID)
			}
		}
		more = len(entries) > 0
	}
	if len(undo) > 0 {
		_, undoErr := s.Store.Swap(context.WithoutCancel(ctx), now, claim.Lane, undo)
		err = errors.Join(err, undoErr)
	}
	return shown, err
}

// Scan implements store.Lanes.
func (s *Store) Scan(ctx context.Context, now time.Time, scan store.Scan) ([]store.Entry, string, error) {
	defer s.hold()()
	hidden := s.hidden(scan.Lane)
	entries, next, err := s.Store.Scan(ctx, now, scan)
	return slices.DeleteFunc(entries, func(e store.Entry) bool { return !hidden[e.ID].IsZero() }), next, err
}

// each visits every entry of a lane that has hidden ones.
func (s *Store) each(ctx context.Context, now time.Time, lane model.ID, visit func(e *store.Entry, hidden bool)) error {
	hidden := s.hidden(lane)
	for page := (store.Page{Limit: model.MaxPage}); len(hidden) > 0; {
		entries, next, err := s.Store.Scan(ctx, now, store.Scan{Lane: lane, Page: page})
		for i := range entries {
			visit(&entries[i], !hidden[entries[i].ID].IsZero())
		}
		if err != nil || next == "" {
			return err
		}
		page.Cursor = next
	}
	return nil
}

// NextDue implements store.Lanes.
func (s *Store) NextDue(ctx context.Context, now time.Time, from store.Selection) (time.Time, error) {
	defer s.hold()()
	next, err := s.Store.NextDue(ctx, now, from)
	if err != nil || len(s.hidden(from.Lane)) == 0 {
		return next, err
	}
	shown, blocked := store.Never, map[string]bool{}
	err = s.each(ctx, now, from.Lane, func(e *store.Entry, hidden bool) { blocked[e.Key] = blocked[e.Key] || hidden && e.Key != "" })
	if err != nil {
		return next, err
	}
	err = s.each(ctx, now, from.Lane, func(e *store.Entry, hidden bool) {
		if !hidden && !blocked[e.Key] && (from.Priority == 0 || from.Priority == e.Priority) && (from.Keys == nil || from.Keys.Has(e.Key)) {
			shown = model.Earlier(shown, e.Due)
		}
	})
	return model.Later(next, shown), err
}

// Count implements store.Lanes.
func (s *Store) Count(ctx context.Context, now time.Time, lane model.ID) (model.Counts, error) {
	defer s.hold()()
	counts, err := s.Store.Count(ctx, now, lane)
	if err != nil {
		return counts, err
	}
	err = s.each(ctx, now, lane, func(e *store.Entry, hidden bool) {
		switch {
		case !hidden:
		case !e.Due.After(now):
			counts.Active--
		case e.Received.IsZero():
			counts.Delayed--
		default:
			counts.Inactive--
		}
	})
	return counts, err
}

// Wait implements store.Lanes. While the lane has hidden entries, it polls.
func (s *Store) Wait(ctx context.Context, now time.Time, from store.Selection, timeout, idle time.Duration) (bool, error) {
	started := time.Now()
	ready, err := s.Store.Wait(ctx, now, from, timeout, idle)
	if !ready || err != nil {
		return ready, err
	}
	left := timeout - time.Since(started)
	release := s.hold()
	hidden, pause := s.hidden(from.Lane), time.Second
	for _, at := range hidden {
		pause = min(pause, time.Until(at))
	}
	if len(hidden) == 0 {
		pause = 0
	}
	release()
	select {
	case <-time.After(min(pause, left)):
		return pause <= max(left, 0), nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}
