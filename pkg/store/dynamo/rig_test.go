package dynamo_test

import (
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

// envelope is about what the core adds to a message's body.
const envelope = 70

// rig is a set of tables, a store on them and one lane. Its time stands still unless a test moves it.
type rig struct {
	*dynamo.Store
	t    *testing.T
	db   *dynamotest.DB
	now  time.Time
	lane model.ID
}

func newRig(t *testing.T) *rig {
	t.Helper()
	now := time.Now().Truncate(time.Millisecond)
	r := rig{t: t, db: dynamotest.New(t), now: now, lane: model.NewID(now)}
	return r.another()
}

func config(db *dynamotest.DB) dynamo.Config {
	return dynamo.Config{Client: db.Client, TablePrefix: db.Prefix, CreateTables: true, Logger: slog.New(slog.DiscardHandler)}
}

// another returns the same rig with a store of its own, as in another process.
func (r *rig) another() *rig {
	r.t.Helper()
	other := *r
	var err error
	other.Store, err = dynamo.Open(r.t.Context(), config(r.db))
	require.NoError(r.t, err)
	return &other
}

func (r *rig) item(key string, size int) store.Item {
	payload := make([]byte, size)
	for i := range payload {
		payload[i] = byte(i % 251)
	}
	return store.Item{ID: model.NewID(r.now), Key: key, Payload: payload, Targets: []store.Target{{
		Lane: r.lane, Expires: r.now.Add(model.Day), State: store.State{Due: r.now, Priority: model.DefaultPriority},
	}}}
}

func (r *rig) logItem(key string, size int) store.Item {
	it := r.item(key, size)
	it.Targets, it.Log = nil, &store.LogTarget{Log: r.lane, Expires: r.now.Add(model.Day)}
	return it
}

func (r *rig) add(items ...store.Item) []store.Item {
	r.t.Helper()
	require.NoError(r.t, r.Append(r.t.Context(), r.now, items))
	return items
}

func (r *rig) fill(n int, item func(i int) store.Item) []store.Item {
	r.t.Helper()
	items := make([]store.Item, n)
	for i := range items {
		items[i] = item(i)
	}
	return r.add(items...)
}

// fillAlone is fill with each entry in an item of its own.
func (r *rig) fillAlone(n int, item func(i int) store.Item) {
	r.t.Helper()
	var appends errgroup.Group
	appends.SetLimit(16)
	for i := range n {
		items := []store.Item{item(i)}
		appends.Go(func() error { return r.Append(r.t.Context(), r.now, items) })
	}
	require.NoError(r.t, appends.Wait())
}

func (r *rig) selection() store.Selection { return store.Selection{Lane: r.lane} }

// claimOf asks for leases of an hour.
func (r *rig) claimOf(most int) store.Claim {
	now := r.now
	return store.Claim{Selection: r.selection(), Max: most, Lease: func(state store.State) store.State {
		state.Token, state.Due, state.Received = rand.Uint64()|1, now.Add(time.Hour), now
		state.Attempts++
		return state
	}}
}

func (r *rig) claim(claim store.Claim) []store.Entry {
	r.t.Helper()
	entries, err := r.Claim(r.t.Context(), r.now, claim)
	require.NoError(r.t, err)
	return entries
}

func (r *rig) claimOne() store.Entry {
	r.t.Helper()
	entries := r.claim(r.claimOf(1))
	require.Len(r.t, entries, 1)
	return entries[0]
}

func (r *rig) swap(changes ...store.Change) []bool {
	r.t.Helper()
	applied, err := r.Swap(r.t.Context(), r.now, r.lane, changes)
	require.NoError(r.t, err)
	return applied
}

func deleting(entries ...store.Entry) []store.Change {
	changes := make([]store.Change, len(entries))
	for i, entry := range entries {
		changes[i] = store.Change{Ref: entry.Ref, Token: entry.Token, Delete: true}
	}
	return changes
}

func (r *rig) delete(entries ...store.Entry) {
	r.t.Helper()
	require.NotContains(r.t, r.swap(deleting(entries...)...), false)
}

// drain claims and deletes until nothing is claimable.
func (r *rig) drain() (ids []model.ID) {
	r.t.Helper()
	for {
		entries := r.claim(r.claimOf(10))
		if len(entries) == 0 {
			return ids
		}
		r.delete(entries...)
		for _, entry := range entries {
			ids = append(ids, entry.ID)
		}
	}
}

func (r *rig) count() model.Counts {
	r.t.Helper()
	counts, err := r.Count(r.t.Context(), r.now, r.lane)
	require.NoError(r.t, err)
	return counts
}

// cost returns what do was billed.
func (r *rig) cost(do func()) dynamotest.Usage {
	r.db.ResetUsage()
	do()
	return r.db.ResetUsage()
}

func idsOf(items []store.Item) (ids []model.ID) {
	for _, it := range items {
		ids = append(ids, it.ID)
	}
	return ids
}

// eachKind runs a test on entries without a key and on entries with one.
func eachKind(t *testing.T, test func(t *testing.T, r *rig, key string)) {
	t.Helper()
	t.Parallel()
	for name, key := range map[string]string{"plain": "", "keyed": "key"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t), key)
		})
	}
}
