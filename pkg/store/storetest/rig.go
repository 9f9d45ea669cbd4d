package storetest

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	lease    = time.Minute
	lifetime = 24 * time.Hour
	tick     = time.Millisecond
	normal   = 8 // the usual priority

	// patience is how long a shared store may miss a write, and how long any wait may take.
	patience = 30 * time.Second
)

// rig is one case's store, clock, lane and log.
type rig struct {
	*testing.T
	store store.Store
	now   time.Time
	lane  model.ID
	log   model.ID
}

func newRig(t *testing.T, s store.Store) *rig {
	now := time.UnixMilli(time.Now().UnixMilli())
	return &rig{T: t, store: s, now: now, lane: model.NewID(now), log: model.NewID(now)}
}

func (r *rig) pass(d time.Duration) { r.now = r.now.Add(d) }

// on returns the rig as it is now, for another lane.
func (r *rig) on(lane model.ID) *rig {
	other := *r
	other.lane = lane
	return &other
}

func (r *rig) newID() model.ID { return model.NewID(r.now) }

// option adjusts an item that has one target.
type option func(*rig, *store.Item)

func keyed(key string) option { return func(_ *rig, i *store.Item) { i.Key = key } }

func atOffset(offset int64) option {
	return func(_ *rig, i *store.Item) { i.Offset, i.KeepOffset = offset, true }
}

func dueIn(d time.Duration) option {
	return func(r *rig, i *store.Item) { i.Targets[0].State.Due = r.now.Add(d) }
}

func expiringIn(d time.Duration) option {
	return func(r *rig, i *store.Item) { i.Targets[0].Expires = r.now.Add(d) }
}

func priority(p uint8) option {
	return func(_ *rig, i *store.Item) { i.Targets[0].State.Priority = p }
}

func sized(size int) option {
	return func(_ *rig, i *store.Item) {
		i.Payload = make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte(slices.Concat(i.ID[:], i.ID[:]))).Read(i.Payload) // cannot fail
	}
}

func repeatableFor(d time.Duration) option {
	return func(r *rig, i *store.Item) { i.RepeatUntil = r.now.Add(d) }
}

// alsoTo copies the first target to other lanes.
func alsoTo(lanes ...model.ID) option {
	return func(_ *rig, i *store.Item) {
		for _, lane := range lanes {
			target := i.Targets[0]
			target.Lane = lane
			i.Targets = append(i.Targets, target)
		}
	}
}

func loggedFor(d time.Duration) option {
	return func(r *rig, i *store.Item) { i.Log = &store.LogTarget{Log: r.log, Expires: r.now.Add(d)} }
}

func logOnly(r *rig, i *store.Item) {
	loggedFor(lifetime)(r, i)
	i.Targets = nil
}

// item makes an item for the rig's lane, due now, whose payload is its ID.
func (r *rig) item(options ...option) store.Item {
	id := r.newID()
	item := store.Item{ID: id, Payload: []byte(id.String()), Targets: []store.Target{
		{Lane: r.lane, Expires: r.now.Add(lifetime), State: store.State{Due: r.now, Priority: normal, Token: 1}},
	}}
	for _, apply := range options {
		apply(r, &item)
	}
	return item
}

// append stores items and returns them with their offsets.
func (r *rig) append(items ...store.Item) []store.Item {
	r.Helper()
	items = slices.Clone(items)
	require.NoError(r, r.store.Append(r.Context(), r.now, items))
	return items
}

func (r *rig) add(options ...option) store.Item {
	r.Helper()
	return r.append(r.item(options...))[0]
}

func (r *rig) addMany(n int, options ...option) []store.Item {
	r.Helper()
	items := make([]store.Item, n)
	for i := range items {
		items[i] = r.item(options...)
	}
	return r.append(items...)
}

// leaseFrom returns the Lease function of a claim made at now.
func leaseFrom(now time.Time) func(store.State) store.State {
	return func(s store.State) store.State {
		s.Due, s.Token, s.Attempts = now.Add(lease), rand.Uint64()|2, s.Attempts+1
		if s.Received.IsZero() {
			s.Received = now
		}
		return s
	}
}

// tryClaim claims once. It fills in what the claim leaves out, and may be called from any goroutine.
func (r *rig) tryClaim(claim store.Claim) ([]store.Entry, error) {
	claim.Lane = r.lane
	if claim.Max == 0 {
		claim.Max = 100
	}
	if claim.Lease == nil {
		claim.Lease = leaseFrom(r.now)
	}
	return r.store.Claim(r.Context(), r.now, claim)
}

// eventually tries until done. Only a shared store, which may miss a recent write, gets more tries.
func (r *rig) eventually(done func() bool) {
	deadline := time.Now().Add(patience)
	for pause := tick; !done() && r.store.Shared() && time.Now().Before(deadline); pause = min(2*pause, time.Second) {
		time.Sleep(pause)
	}
}

// claimSome returns the first claim that finds anything, which one must.
func (r *rig) claimSome(claim store.Claim) (entries []store.Entry) {
	r.Helper()
	r.eventually(func() bool {
		var err error
		entries, err = r.tryClaim(claim)
		require.NoError(r, err)
		return len(entries) > 0
	})
	require.NotEmpty(r, entries, "nothing was claimed")
	return entries
}

func (r *rig) claimNone(claim store.Claim) {
	r.Helper()
	entries, err := r.tryClaim(claim)
	require.NoError(r, err)
	require.Empty(r, entryIDs(entries), "nothing should be claimable")
}

// drainBy claims until it has the wanted items, and checks that there are no others.
func (r *rig) drainBy(claim store.Claim, want ...store.Item) (entries []store.Entry) {
	r.Helper()
	for len(entries) < len(want) {
		entries = append(entries, r.claimSome(claim)...)
	}
	require.ElementsMatch(r, itemIDs(want), entryIDs(entries))
	r.claimNone(claim)
	return entries
}

func (r *rig) drain(want ...store.Item) []store.Entry {
	r.Helper()
	return r.drainBy(store.Claim{}, want...)
}

func (r *rig) swap(changes ...store.Change) []bool {
	r.Helper()
	applied, err := r.store.Swap(r.Context(), r.now, r.lane, changes)
	require.NoError(r, err)
	require.Len(r, applied, len(changes))
	return applied
}

func deleting(e store.Entry) store.Change {
	return store.Change{Ref: e.Ref, Token: e.Token, Delete: true}
}

// cancelling deletes an item that was never claimed.
func cancelling(i store.Item) store.Change {
	return store.Change{Ref: refOf(i), Token: i.Targets[0].State.Token, Delete: true}
}

// moving gives an entry another due time and token.
func moving(e store.Entry, due time.Time) store.Change {
	change := store.Change{Ref: e.Ref, Token: e.Token, State: e.State}
	change.State.Due, change.State.Token = due, e.Token+1
	return change
}

func (r *rig) apply(changes ...store.Change) {
	r.Helper()
	require.NotContains(r, r.swap(changes...), false)
}

func (r *rig) delete(entries ...store.Entry) {
	r.Helper()
	r.apply(mapped(entries, deleting)...)
}

// get returns an entry without a key.
func (r *rig) get(id model.ID) *store.Entry {
	r.Helper()
	return r.find(store.Ref{ID: id})
}

func (r *rig) find(ref store.Ref) *store.Entry {
	r.Helper()
	entry, err := r.store.Get(r.Context(), r.now, r.lane, ref)
	require.NoError(r, err)
	return entry
}

func (r *rig) holds(refs ...store.Ref) []bool {
	r.Helper()
	held, err := r.store.Holds(r.Context(), r.now, r.lane, refs)
	require.NoError(r, err)
	return held
}

// race runs n functions at once, and fails if any does.
func (r *rig) race(n int, run func(i int) error) {
	r.Helper()
	var wg sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		wg.Go(func() { errs[i] = run(i) })
	}
	wg.Wait()
	for _, err := range errs {
		require.NoError(r, err)
	}
}

func mapped[T, U any](from []T, f func(T) U) []U {
	to := make([]U, len(from))
	for i, v := range from {
		to[i] = f(v)
	}
	return to
}

func refOf(i store.Item) store.Ref { return store.Ref{ID: i.ID, Key: i.Key, Offset: i.Offset} }

func itemIDs(items []store.Item) []string {
	return mapped(items, func(i store.Item) string { return i.ID.String() })
}

func entryIDs(entries []store.Entry) []string {
	return mapped(entries, func(e store.Entry) string { return e.ID.String() })
}

func offsets(items []store.Item) []int64 {
	return mapped(items, func(i store.Item) int64 { return i.Offset })
}

// plainState makes equal states compare equal, whatever their time zones and empty notes.
func plainState(s store.State) store.State {
	s.Due, s.Received = s.Due.UTC(), s.Received.UTC()
	if len(s.Note) == 0 {
		s.Note = nil
	}
	return s
}

func (r *rig) requireState(want, got store.State) {
	r.Helper()
	require.Equal(r, plainState(want), plainState(got))
}

func (r *rig) requireTime(want, got time.Time) {
	r.Helper()
	require.Equal(r, want.UTC(), got.UTC())
}

// requirePayload does not print the payloads, which may be megabytes.
func (r *rig) requirePayload(want, got []byte) {
	r.Helper()
	require.True(r, slices.Equal(want, got), "the payload of %d bytes came back as another of %d", len(want), len(got))
}
