package dynamo_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

// batch makes items that may be repeated for a day.
func (r *rig) batch(n, size int) []store.Item {
	items := make([]store.Item, n)
	for i := range items {
		items[i] = r.item("", size)
		items[i].RepeatUntil = r.now.Add(model.Day)
	}
	return items
}

// changing gives entries a new token and whatever else edit does.
func changing(entries []store.Entry, edit func(*store.State)) []store.Change {
	changes := make([]store.Change, len(entries))
	for i, entry := range entries {
		changes[i] = store.Change{Ref: entry.Ref, Token: entry.Token, State: entry.State}
		changes[i].State.Token = rand.Uint64() | 1
		edit(&changes[i].State)
	}
	return changes
}

func (r *rig) handBack(state *store.State) { state.Due = r.now }

func TestEachWriteOfAPackKnowsItsOwnSuccess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for n := 0; ; n++ {
		r.lane = model.NewID(r.now)
		happened := r.afterWrites(n, dynamotest.HangUp, func() {})
		items := r.add(r.batch(4, 100)...)
		entries := r.claim(r.claimOf(4))
		require.Len(t, entries, 4)
		assert.Equal(t, 1, entries[0].Attempts)
		assert.Equal(t, []bool{true}, r.swap(changing(entries[:1], r.handBack)...))
		r.delete(entries[1:]...)
		assert.Equal(t, []bool{false, false, false, false}, r.swap(deleting(entries...)...))
		assert.Equal(t, idsOf(items[:1]), r.drain(), "after %d writes", n)
		if !happened.Load() {
			require.Greater(t, n, 8)
			return
		}
	}
}

func TestAWriteKnowsItsSuccessThoughOthersHaveUsedThePack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	other := r.another()
	r.add(r.batch(10, 10)...)
	three := func() {
		for range 3 {
			other.delete(other.claimOne())
		}
	}
	r.afterWrites(0, dynamotest.LoseReply, three)
	entry := r.claimOne()
	assert.Equal(t, 1, entry.Attempts)
	r.afterWrites(0, dynamotest.LoseReply, three)
	r.delete(entry)
	assert.Len(t, r.drain(), 3)
}

func TestALateRetryOfAPackRevivesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	other := r.another()
	var taken []model.ID
	const bundleAndManifest = 2
	r.afterWrites(bundleAndManifest, dynamotest.LoseReply, func() { taken = other.drain() })
	items := r.fill(5, func(int) store.Item { return r.item("", 10) })
	assert.Equal(t, idsOf(items), taken)
	assert.Empty(t, r.drain())
}

func TestARepeatAtAnyPointOfAnAppendStoresEachEntryOnce(t *testing.T) {
	t.Parallel()
	for _, sizes := range [][2]int{{5, 5}, {5, 1}, {1, 5}} {
		t.Run(fmt.Sprint(sizes), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			other := r.another()
			for n := 0; ; n++ {
				r.lane = model.NewID(r.now)
				items := r.batch(5, 10)
				happened := r.afterWrites(n, dynamotest.Throttle, func() { other.add(slices.Clone(items[:sizes[1]])...) })
				r.add(slices.Clone(items[:sizes[0]])...)
				if !happened.Load() {
					require.Positive(t, n)
					return
				}
				assert.ElementsMatch(t, idsOf(items), r.drain(), "after %d writes", n)
			}
		})
	}
}

func TestACrashInAPackLosesAndRevivesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for n, died := 0, true; died; n++ {
		r.lane = model.NewID(r.now)
		items := r.batch(5, 100)
		items[1].Payload = make([]byte, 2000)
		died = r.dieAfter(n, func(ctx context.Context, doomed *rig) {
			_ = doomed.Append(ctx, r.now, items)
			entries, _ := doomed.Claim(ctx, r.now, r.claimOf(3))
			_, _ = doomed.Swap(ctx, r.now, r.lane, changing(entries, func(state *store.State) { state.Note = []byte("failed") }))
			_, _ = doomed.Retain(ctx, r.now, r.retention(false, r.now.Add(2*model.Day)))
		})
		r.add(items...)
		r.now = r.now.Add(time.Hour)
		var got []model.ID
		for range 2 {
			for entries := r.claim(r.claimOf(10)); len(entries) > 0; entries = r.claim(r.claimOf(10)) {
				for _, entry := range entries {
					got = append(got, entry.ID)
					assert.Equal(t, items[slices.Index(idsOf(items), entry.ID)].Payload, entry.Payload)
				}
				r.delete(entries...)
			}
			r.pass(2 * time.Hour)
		}
		assert.ElementsMatch(t, idsOf(items), got, "after %d writes", n)
		assert.Equal(t, model.Counts{}, r.count(), "after %d writes", n)
	}
}

func TestACrashWhileUnpackingDoesNotKeepADeletedEntryFromComingAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, repeated := range []int{1, 4} {
		for n, died := 0, true; died; n++ {
			r.lane = model.NewID(r.now)
			items := r.fill(4, func(int) store.Item { return r.item("", 10) })
			entries := r.claim(r.claimOf(4))
			r.delete(entries[1:]...)
			died = r.dieAfter(n, func(ctx context.Context, doomed *rig) {
				_, _ = doomed.Swap(ctx, r.now, r.lane, changing(entries[:1], r.handBack))
			})
			// A process that has not met the pack deletes the entry without a look at its seat.
			if len(r.another().drain()) == 0 {
				require.True(t, died, "a finished hand-back left nothing to claim")
				continue
			}
			r.pass(20 * time.Minute)
			for i := range items {
				items[i].RepeatUntil = r.now.Add(time.Hour)
			}
			r.add(items[:repeated]...)
			assert.ElementsMatch(t, idsOf(items[:repeated]), r.drain(), "%d again, after %d writes", repeated, n)
		}
	}
}

// holders checks that no entry has two at once, and that each is deleted once.
type holders struct {
	mu            sync.Mutex
	held, deleted map[model.ID]bool
}

func (h *holders) take(entries []store.Entry) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, e := range entries {
		if h.held[e.ID] || h.deleted[e.ID] || len(e.Payload) == 0 {
			return fmt.Errorf("%s was claimed while held or deleted, or without its payload", e.ID)
		}
		h.held[e.ID] = true
	}
	return nil
}

func (h *holders) give(changes []store.Change) (deleted int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, change := range changes {
		delete(h.held, change.ID)
		if change.Delete {
			h.deleted[change.ID] = true
		}
	}
	return len(h.deleted)
}

// work claims entries, extends their leases, and then deletes most and hands the rest back.
func (r *rig) work(ctx context.Context, book *holders, total int, random *rand.Rand) error {
	swap := func(changes []store.Change) error {
		applied, err := r.Swap(ctx, r.now, r.lane, changes)
		// A change that hands an entry back may be overtaken before its lost reply is looked into.
		for i := range applied {
			if !applied[i] && (changes[i].Delete || changes[i].State.Due.After(r.now)) {
				return errors.New("a holder could not change its entry")
			}
		}
		return err
	}
	for book.give(nil) < total {
		entries, err := r.Claim(ctx, r.now, r.claimOf(1+random.IntN(4)))
		if err == nil && len(entries) == 0 {
			_, err = r.Wait(ctx, r.now, r.selection(), time.Second, 400*time.Millisecond)
		}
		if err := errors.Join(err, book.take(entries)); err != nil {
			return err
		}
		extensions := changing(entries, func(state *store.State) { state.Due = state.Due.Add(time.Minute) })
		if err := swap(extensions); err != nil {
			return err
		}
		for i := range entries {
			entries[i].State = extensions[i].State
		}
		changes := changing(entries, r.handBack)
		for i := range changes {
			changes[i].Delete = random.IntN(5) > 0
		}
		book.give(changes)
		if err := swap(changes); err != nil {
			return err
		}
	}
	return nil
}

func TestManyReceiversOnFewPacksUnderEveryFault(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	instances := []*rig{r, r.another(), r.another(), r.another()}
	r.db.SetFaults(dynamotest.Faults{
		Seed: 2, Throttle: 0.05, Unprocessed: 0.2, EmptyPage: 0.1, LostReply: 0.1,
		IndexLag: 100 * time.Millisecond, IndexJitter: 300 * time.Millisecond,
	})
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	const batches, size = 3, 40
	book := &holders{held: map[model.ID]bool{}, deleted: map[model.ID]bool{}}
	group, ctx := errgroup.WithContext(ctx)
	for range batches {
		items := r.batch(size, 100)
		for i, part := range [][]store.Item{items, items[:size/2], items[size/4:]} {
			group.Go(func() error { return instances[i].Append(ctx, r.now, slices.Clone(part)) })
		}
	}
	for i := range 24 {
		group.Go(func() error { return instances[i%4].work(ctx, book, batches*size, rand.New(rand.NewPCG(2, uint64(i)))) })
	}
	require.NoError(t, group.Wait())

	r.db.SetFaults(dynamotest.Faults{})
	r.now = r.now.Add(2 * time.Hour)
	assert.Empty(t, r.another().drain(), "deleted entries came back after their leases")
	assert.Equal(t, model.Counts{}, r.count())
	r.pass(20 * model.Day)
	assert.Empty(t, r.db.Items(r.db.Prefix+"-lanes"))
	assert.Len(t, r.db.Items(r.db.Prefix+"-data"), 1, "only the format record stays")
}

func TestConcurrentClaimsInOneProcessShareAPack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.add(r.batch(20, 10)...)
	var claimers errgroup.Group
	var claimed atomic.Int64
	used := r.cost(func() {
		for range 20 {
			claimers.Go(func() error {
				entries, err := r.Claim(t.Context(), r.now, r.claimOf(1))
				claimed.Add(int64(len(entries)))
				return err
			})
		}
		require.NoError(t, claimers.Wait())
	})
	assert.Equal(t, int64(20), claimed.Load())
	assert.LessOrEqual(t, used.FailedConditions, 1)
}

func TestAPackOutlastsTimeToLiveAfterARaise(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	items := r.batch(4, 100)
	items[2].Payload = make([]byte, 2000)
	r.add(items...)
	held := r.claimOne()
	r.retain(false, r.now.Add(40*model.Day))
	r.pass(39 * model.Day)
	r.delete(held)
	entries := r.claim(r.claimOf(10))
	require.Len(t, entries, 3)
	for i, entry := range entries {
		assert.Equal(t, items[i+1].Payload, entry.Payload)
	}
}

func TestALostBundleHoldsUpNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.add(r.batch(4, 100)...)
	r.losePayloads()
	entries := r.claim(r.claimOf(10))
	require.Len(t, entries, 4)
	assert.Empty(t, entries[0].Payload)
	assert.NotContains(t, r.swap(changing(entries, r.handBack)...), false)
	assert.Len(t, r.drain(), 4)
}

func TestCountStopsReadingPacks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for range 260 {
		r.fill(3, func(int) store.Item { return r.item("", 0) })
	}
	r.delete(r.claimOne())
	r.claimOne()
	assert.Equal(t, model.Counts{Active: 778, Inactive: 1, Capped: true, Oldest: r.now}, r.count())
}
