package dynamo_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

func ownKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint("mine ", i)
	}
	return keys
}

// claimAmong claims one entry from a set of keys.
func (r *rig) claimAmong(keys []string) []store.Entry {
	r.t.Helper()
	claim := r.claimOf(1)
	claim.Keys = store.NewKeySet(keys)
	return r.claim(claim)
}

func TestCostOfALargeKeySetIsPaidOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	keys := ownKeys(200)
	set, receiver := store.NewKeySet(keys), r.another()
	receive := func() (entries []store.Entry, units float64) {
		receiver.now = r.now
		claim := r.claimOf(1)
		claim.Keys = set
		units = r.cost(func() { entries = receiver.claim(claim) }).Units()
		return entries, units
	}
	r.add(r.item(keys[0], 10))
	entries, alone := receive()
	r.delete(entries...)

	r.fill(*crowd, func(i int) store.Item { return r.item(fmt.Sprint("other ", i), 10) })
	old := r.add(r.item(keys[1], 10), r.item(keys[1], 10), r.item(keys[2], 10))
	r.now = r.now.Add(time.Minute)
	var got []model.ID
	for range old {
		entries, _ = receive()
		require.Len(t, entries, 1)
		got = append(got, entries[0].ID)
		r.delete(entries...)
	}
	assert.ElementsMatch(t, idsOf(old), got, "lines from before the bookmark")

	entries, idle := receive()
	assert.Empty(t, entries)
	assert.LessOrEqual(t, idle, 0.2)
	r.add(r.item(keys[3], 10))
	entries, crowded := receive()
	assert.Len(t, entries, 1)
	t.Logf("%.2f alone, %.2f in a crowd, %.2f for nothing", alone, crowded, idle)
	assert.LessOrEqual(t, crowded, 2*alone)
}

func TestANewProcessFindsEveryLineFromAStoredBookmark(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	keys := ownKeys(40)
	set := store.NewKeySet(keys)
	receive := func() (entries []store.Entry, used dynamotest.Usage) {
		receiver, claim := r.another(), r.claimOf(1)
		claim.Keys = set
		used = r.cost(func() { entries = receiver.claim(claim) })
		r.delete(entries...)
		return entries, used
	}
	r.addCrowd(r.item(otherKey(0), 10))
	r.now = r.now.Add(time.Second)
	want := idsOf(r.fill(20, func(i int) store.Item { return r.item(keys[2*i], 10) }))
	r.now = r.now.Add(time.Minute)
	var got []model.ID
	for range want {
		entries, _ := receive()
		require.Len(t, entries, 1)
		got = append(got, entries[0].ID)
	}
	assert.ElementsMatch(t, want, got)

	r.now = r.now.Add(time.Minute)
	receive()
	r.now = r.now.Add(time.Minute)
	receive()
	entries, used := receive()
	assert.Empty(t, entries)
	assert.LessOrEqual(t, used.Units(), 0.5)

	// A writer whose clock is far behind dates its row before the bookmark.
	behind := *r
	behind.now = r.now.Add(-2 * time.Minute)
	late := behind.add(behind.item(keys[1], 10))
	r.now = r.now.Add(5 * time.Minute)
	entries, _ = receive()
	require.Len(t, entries, 1)
	assert.Equal(t, late[0].ID, entries[0].ID)
}

func TestChangingSetsThatShareABookmarkMissNoLine(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addCrowd(r.item(otherKey(0), 10))
	random, all := rand.New(rand.NewPCG(1, 2)), ownKeys(66)
	waiting, receiver := map[string]bool{}, r.another()
	for range 40 {
		for _, n := range random.Perm(8)[:2] {
			if !waiting[all[n]] {
				waiting[all[n]] = true
				r.add(r.item(all[n], 10))
			}
		}
		r.now = r.now.Add([]time.Duration{time.Second, time.Minute, 6 * time.Minute}[random.IntN(3)])
		if random.IntN(2) == 0 {
			receiver = r.another()
		}
		receiver.now = r.now
		keys := slices.DeleteFunc(slices.Clone(all), func(key string) bool { return slices.Index(all, key) < 8 && random.IntN(2) == 0 })
		// Some receives stop at one message, and leave the bookmark lines that are waiting.
		for more := true; more; more = random.IntN(3) > 0 {
			entries := receiver.claimAmong(keys)
			require.Equal(t, slices.ContainsFunc(keys, func(key string) bool { return waiting[key] }), len(entries) > 0)
			if len(entries) == 0 {
				break
			}
			delete(waiting, entries[0].Key)
			r.delete(entries...)
		}
	}
}

func TestALineThatEveryRecheckMissesIsFoundInSixHours(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	keys, behind := ownKeys(40), *r
	r.addCrowd(r.item(otherKey(0), 10))
	r.now = r.now.Add(time.Hour)
	require.Empty(t, r.claimAmong(keys))
	late := behind.add(behind.item(keys[7], 10))
	require.Empty(t, r.claimAmong(keys), "its row is dated an hour before the bookmark")

	var entries []store.Entry
	for until := r.now.Add(6 * time.Hour); len(entries) == 0 && r.now.Before(until); {
		r.now = r.now.Add(2 * time.Minute)
		entries = r.another().claimAmong(keys)
	}
	require.Len(t, entries, 1)
	assert.Equal(t, late[0].ID, entries[0].ID)
}
