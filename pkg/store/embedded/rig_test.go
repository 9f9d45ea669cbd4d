package embedded_test

import (
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
)

const (
	lease = time.Minute
	day   = 24 * time.Hour
)

// rig is a store and one lane of it. Its clock is the real one, or a bubble's, plus skew.
type rig struct {
	testing.TB
	*embedded.Store
	lane model.ID
	skew time.Duration
}

func options(fs vfs.FS) embedded.Options {
	return embedded.Options{FS: fs, Logger: slog.New(slog.DiscardHandler)}
}

func open(tb testing.TB, fs vfs.FS, dir string) *rig {
	tb.Helper()
	s, err := embedded.Open(dir, options(fs))
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = s.Close() }) // some tests leave the disk failing
	return &rig{TB: tb, Store: s, lane: model.ID{15: 1}}
}

func inMemory(tb testing.TB) *rig {
	tb.Helper()
	return open(tb, vfs.NewMem(), "data")
}

func (r *rig) now() time.Time { return time.Now().Add(r.skew) }

func (r *rig) all() store.Selection { return store.Selection{Lane: r.lane} }

// items makes items that are due now and last a day.
func (r *rig) items(n int, key string, size int) []store.Item {
	items, now := make([]store.Item, n), r.now()
	for i := range items {
		items[i] = store.Item{ID: model.NewID(now), Key: key, Payload: make([]byte, size), Targets: []store.Target{
			{Lane: r.lane, Expires: now.Add(day), State: store.State{Due: now, Priority: 8}},
		}}
		for j := 0; j < size; j += 2 {
			items[i].Payload[j] = byte(rand.Uint32())
		}
	}
	return items
}

func (r *rig) add(items []store.Item) []store.Item {
	if err := r.Append(r.Context(), r.now(), items); err != nil {
		r.Fatal(err)
	}
	return items
}

func (r *rig) tryClaim(from store.Selection, n int) ([]store.Entry, error) {
	now := r.now()
	return r.Claim(r.Context(), now, store.Claim{Selection: from, Max: n, Lease: func(s store.State) store.State {
		s.Due, s.Received, s.Token, s.Attempts = now.Add(lease), now, s.Token+1, s.Attempts+1
		return s
	}})
}

func (r *rig) claim(n int) []store.Entry {
	entries, err := r.tryClaim(r.all(), n)
	if err != nil {
		r.Fatal(err)
	}
	return entries
}

func (r *rig) tryDelete(entries []store.Entry) ([]bool, error) {
	changes := make([]store.Change, len(entries))
	for i, e := range entries {
		changes[i] = store.Change{Ref: e.Ref, Token: e.Token, Delete: true}
	}
	return r.Swap(r.Context(), r.now(), r.lane, changes)
}

func (r *rig) delete(entries []store.Entry) {
	applied, err := r.tryDelete(entries)
	require.NoError(r, err)
	require.NotContains(r, applied, false)
}

// drain claims and deletes all that it can, and returns the IDs in that order.
func (r *rig) drain() (ids []model.ID) {
	for entries := r.claim(100); len(entries) > 0; entries = r.claim(100) {
		r.delete(entries)
		for _, e := range entries {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

func (r *rig) count() model.Counts {
	r.Helper()
	counts, err := r.Count(r.Context(), r.now(), r.lane)
	require.NoError(r, err)
	counts.Oldest = time.Time{}
	return counts
}

func idsOf(items []store.Item) (ids []model.ID) {
	for _, item := range items {
		ids = append(ids, item.ID)
	}
	return ids
}
