package dynamo_test

import (
	"context"
	"fmt"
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

// ledger checks what claimers report against the promises.
type ledger struct {
	mu      sync.Mutex
	claimed map[model.ID]bool
	holding map[string]bool
	offsets map[string]int64
	deleted int
}

func (l *ledger) take(entries []store.Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, e := range entries {
		if l.claimed[e.ID] {
			return fmt.Errorf("%s was claimed twice", e.ID)
		}
		l.claimed[e.ID] = true
		if e.Key == "" {
			continue
		}
		if l.holding[e.Key] && (i == 0 || entries[i-1].Key != e.Key) {
			return fmt.Errorf("the line %s has two holders", e.Key)
		}
		if last, seen := l.offsets[e.Key]; seen && e.Offset <= last {
			return fmt.Errorf("the line %s gave offset %d after %d", e.Key, e.Offset, last)
		}
		l.holding[e.Key], l.offsets[e.Key] = true, e.Offset
	}
	return nil
}

func (l *ledger) release(entries []store.Entry) (deleted int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		delete(l.holding, e.Key)
	}
	l.deleted += len(entries)
	return l.deleted
}

// consume claims and deletes until total entries have been deleted by anyone.
func (r *rig) consume(ctx context.Context, book *ledger, total int) error {
	for idle := time.Now(); book.release(nil) < total; {
		entries, err := r.Claim(ctx, r.now, r.claimOf(3))
		if err != nil {
			return err
		}
		if len(entries) == 0 {
			if _, err := r.Wait(ctx, r.now, r.selection(), time.Second, time.Since(idle)); err != nil {
				return err
			}
			continue
		}
		if err := book.take(entries); err != nil {
			return err
		}
		// Hold the entries for the length of a request, in which a second holder would be noticed.
		if _, err := r.Get(ctx, r.now, r.lane, entries[0].Ref); err != nil {
			return err
		}
		book.release(entries)
		applied, err := r.Swap(ctx, r.now, r.lane, deleting(entries...))
		if err != nil {
			return err
		}
		for i, ok := range applied {
			if !ok {
				return fmt.Errorf("the holder of %s could not delete it", entries[i].ID)
			}
		}
		idle = time.Now()
	}
	return nil
}

func TestManyInstancesUnderEveryFault(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		const senders, batches, batchSize = 8, 10, 3
		instances := []*rig{r, r.another(), r.another(), r.another()}
		r.db.SetFaults(dynamotest.Faults{
			Seed: 1, Throttle: 0.05, Unprocessed: 0.2, EmptyPage: 0.1, LostReply: 0.1,
			IndexLag: 500 * time.Millisecond, IndexJitter: time.Second, BareConditionFailures: true,
		})
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		book := &ledger{claimed: map[model.ID]bool{}, holding: map[string]bool{}, offsets: map[string]int64{}}
		group, ctx := errgroup.WithContext(ctx)
		for sender := range senders {
			group.Go(func() error {
				for batch := range batches {
					items := make([]store.Item, batchSize)
					for i := range items {
						if items[i] = r.item(key, 500*i); key != "" {
							items[i].Key = fmt.Sprint(key, sender, batch%3)
						}
					}
					if err := instances[(sender+batch)%4].Append(ctx, r.now, items); err != nil {
						return err
					}
				}
				return nil
			})
		}
		for claimer := range 32 {
			group.Go(func() error { return instances[claimer%4].consume(ctx, book, senders*batches*batchSize) })
		}
		require.NoError(t, group.Wait())
		assert.Positive(t, r.db.Usage().Injected)

		r.db.SetFaults(dynamotest.Faults{})
		r.now = r.now.Add(2 * time.Hour)
		assert.Empty(t, r.another().drain(), "deleted entries came back after their leases")
		assert.Zero(t, r.count().Total())
	})
}

func TestOneBusyLineLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const senders, each = 6, 25
	var sending errgroup.Group
	var sent atomic.Int64
	for range senders {
		sender := r.another()
		sending.Go(func() error {
			for range each {
				err := sender.Append(t.Context(), r.now, []store.Item{r.item("key", 10)})
				if sent.Add(1); err != nil {
					sent.Add(senders * each)
					return err
				}
			}
			return nil
		})
	}
	var got []model.ID
	for sent.Load() < senders*each {
		got = append(got, r.drain()...)
	}
	require.NoError(t, sending.Wait())
	got = append(got, r.drain()...)
	assert.Len(t, got, senders*each)
	assert.Zero(t, r.count().Total())
}

// afterWrites gives the write that follows the first n a fate, and runs then before the next
// request is served.
func (r *rig) afterWrites(n int, fate dynamotest.Fate, then func()) (happened *atomic.Bool) {
	var writes atomic.Int64
	happened = new(atomic.Bool)
	r.db.SetHook(func(call dynamotest.Call) dynamotest.Fate {
		if happened.Load() {
			r.db.SetHook(nil)
			then()
			return dynamotest.Serve
		}
		if call.Writes() && writes.Add(1) == int64(n+1) {
			happened.Store(true)
			return fate
		}
		return dynamotest.Serve
	})
	return happened
}

func TestEachWriteKnowsItsOwnSuccess(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		for n := 0; ; n++ {
			r.lane = model.NewID(r.now)
			happened := r.afterWrites(n, dynamotest.HangUp, func() {})
			sent := r.add(r.item(key, 2000))
			entry := r.claimOne()
			assert.Equal(t, sent[0].Payload, entry.Payload)
			assert.Zero(t, entry.Offset)
			assert.Equal(t, 1, entry.Attempts)
			extended := entry
			extended.Token++
			assert.Equal(t, []bool{true}, r.swap(store.Change{Ref: entry.Ref, Token: entry.Token, State: extended.State}))
			r.delete(extended)
			assert.Equal(t, []bool{false}, r.swap(deleting(extended)...))

			version, err := r.PutRecord(t.Context(), r.now, r.lane.String(), store.Record{Name: "name"})
			require.NoError(t, err)
			version, err = r.PutRecord(t.Context(), r.now, r.lane.String(), store.Record{Name: "name", Version: version})
			require.NoError(t, err)
			require.NoError(t, r.DeleteRecord(t.Context(), r.now, r.lane.String(), "name", version))
			if !happened.Load() {
				require.Greater(t, n, 7)
				return
			}
		}
	})
}

func TestALateRetryOfAnAppendDoesNotReviveTheEntry(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		first, it := r.item(key, 10), r.item(key, 10)
		it.KeepOffset, it.Offset = key != "", 1
		r.add(first)
		other := r.another()
		var taken []model.ID
		r.afterWrites(0, dynamotest.LoseReply, func() { taken = other.drain() })
		r.add(it)
		assert.Equal(t, []model.ID{first.ID, it.ID}, taken)
		assert.Empty(t, r.drain())
	})
}

func TestRacingDeletesWithLostRepliesHaveOneWinner(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		other := r.another()
		for fate, rivalWins := range map[dynamotest.Fate]bool{dynamotest.LoseReply: false, dynamotest.Fail: true} {
			r.add(r.item(key, 10))
			changes := deleting(r.claimOne())
			var rival []bool
			r.afterWrites(0, fate, func() { rival = other.swap(changes...) })
			assert.Equal(t, []bool{!rivalWins}, r.swap(changes...))
			assert.Equal(t, []bool{rivalWins}, rival)
		}
	})
}

func TestASwapThatKeepsTheTokenDefeatsAClaim(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		it := r.add(r.item(key, 10))[0]
		postponed := it.Targets[0].State
		postponed.Due = r.now.Add(time.Minute)
		other := r.another()
		r.afterWrites(0, dynamotest.Throttle, func() {
			assert.Equal(t, []bool{true}, other.swap(store.Change{Ref: store.Ref{ID: it.ID, Key: key}, State: postponed}))
		})
		assert.Empty(t, r.claim(r.claimOf(1)))
		r.now = postponed.Due
		assert.Equal(t, it.ID, r.claimOne().ID)
	})
}

// dieAfter runs do on a store of its own that stops for good after n writes.
func (r *rig) dieAfter(n int, do func(ctx context.Context, doomed *rig)) (died bool) {
	doomed := r.another()
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	var writes atomic.Int64
	r.db.SetHook(func(call dynamotest.Call) dynamotest.Fate {
		if call.Writes() && writes.Add(1) > int64(n) {
			cancel()
			return dynamotest.Fail
		}
		return dynamotest.Serve
	})
	defer r.db.SetHook(nil)
	do(ctx, doomed)
	return ctx.Err() != nil
}

func TestACrashInAppendIsRepairedByARepeat(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		for n, died := 0, true; died; n++ {
			r.lane = model.NewID(r.now)
			it := r.item(key, 2000)
			it.RepeatUntil = r.now.Add(time.Minute)
			it.Log = &store.LogTarget{Log: model.NewID(r.now), Expires: r.now.Add(time.Hour)}
			died = r.dieAfter(n, func(ctx context.Context, doomed *rig) { _ = doomed.Append(ctx, r.now, []store.Item{it}) })

			next := r.item(key, 10)
			next.Log = it.Log
			r.add(it, next)
			assert.Equal(t, []model.ID{it.ID, next.ID}, r.drain(), "after %d writes", n)
			logged, _, err := r.ReadLog(t.Context(), r.now, store.LogRead{Log: it.Log.Log, Key: key, To: store.Never, Page: store.Page{Limit: 10}})
			require.NoError(t, err)
			assert.Len(t, logged, 2)
		}
	})
}

func TestWhatACrashInAppendLeavesIsClaimableOnceItIsCounted(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		for _, used := range []bool{false, true} {
			for n, died := 0, true; died; n++ {
				r.lane = model.NewID(r.now)
				if used {
					r.add(r.item(key, 10))
					require.Len(t, r.drain(), 1)
				}
				it := r.item(key, 10)
				died = r.dieAfter(n, func(ctx context.Context, doomed *rig) { _ = doomed.Append(ctx, r.now, []store.Item{it}) })
				r.now = r.now.Add(time.Minute)
				counted := r.count().Total()
				assert.Len(t, r.drain(), int(counted), "after %d writes", n)
				assert.Zero(t, r.count().Total())
			}
		}
	})
}

func TestACrashInDeleteNeitherStallsNorRevives(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		for n, died := 0, true; died; n++ {
			r.lane = model.NewID(r.now)
			items := r.fill(2, func(int) store.Item {
				it := r.item(key, 10)
				it.RepeatUntil = r.now.Add(3 * time.Hour)
				return it
			})
			changes := deleting(r.claimOne())
			var applied []bool
			died = r.dieAfter(n, func(ctx context.Context, doomed *rig) { applied, _ = doomed.Swap(ctx, r.now, r.lane, changes) })

			r.now = r.now.Add(2 * time.Hour)
			r.add(items[0])
			want := idsOf(items)
			if len(applied) > 0 && applied[0] {
				want = want[1:]
			}
			assert.ElementsMatch(t, want, r.drain(), "after %d writes", n)
		}
	})
}

func TestExpiredEntriesDoNotHideLiveOnes(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		r.fill(120, func(int) store.Item {
			it := r.item(key, 10)
			it.Targets[0].Expires = r.now.Add(time.Minute)
			return it
		})
		r.now = r.now.Add(time.Minute)
		live := r.add(r.item(key, 10))
		assert.Equal(t, int64(1), r.count().Total())
		assert.Equal(t, idsOf(live), r.drain())

		next, err := r.NextDue(t.Context(), r.now, r.selection())
		require.NoError(t, err)
		assert.Equal(t, store.Never, next, "the sweep function would go on finding work")
	})
}

func TestTimeToLiveRemovesNothingEarlyAndEverythingInTheEnd(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		deleted, kept := r.item(key, 2000), r.item(key, 2000)
		deleted.RepeatUntil = r.now.Add(time.Hour)
		kept.Targets[0].Expires = r.now.Add(30 * model.Day)
		r.add(deleted)
		r.delete(r.claimOne())
		r.add(kept)

		r.now = deleted.RepeatUntil.Add(-time.Millisecond)
		r.db.RemoveExpired(r.now)
		r.add(deleted)
		assert.Equal(t, int64(1), r.count().Total())

		r.now = kept.Targets[0].Expires.Add(-time.Millisecond)
		r.db.RemoveExpired(r.now)
		last := r.add(r.item(key, 10))[0]
		assert.Equal(t, kept.Payload, r.claimOne().Payload)
		if key != "" {
			assert.Equal(t, int64(2), last.Offset)
		}

		r.db.RemoveExpired(r.now.Add(20 * model.Day))
		assert.Empty(t, r.db.Items(r.db.Prefix+"-lanes"))
		assert.Len(t, r.db.Items(r.db.Prefix+"-data"), 1, "only the format record stays")
	})
}

func TestEndlessThrottlingIsBusy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.db.SetFaults(dynamotest.Faults{Throttle: 1})
	err := r.Append(t.Context(), r.now, []store.Item{r.item("", 10)})
	assert.Equal(t, model.Busy, model.CodeOf(err))
}

func TestALoneClaimerGetsAShortQueueInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	items := r.fill(60, func(int) store.Item { return r.item("", 10) })
	// Each instance sees the rows of entries that the others have taken.
	instances := []*rig{r, r.another(), r.another()}
	r.db.SetFaults(dynamotest.Faults{IndexLag: time.Minute})
	for i, it := range items {
		require.Equal(t, it.ID, instances[i%3].claimOne().ID, "entry %d", i)
	}
}
