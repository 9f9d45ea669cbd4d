package embedded_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// idle lets time pass with only a call now and then to tell the store so.
func (r *rig) idle(d time.Duration) {
	for range 4 {
		time.Sleep(d / 4)
		require.NoError(r, errOf(r.GetRecord(r.Context(), r.now(), "any", "any")))
		synctest.Wait()
	}
}

func (r *rig) keys() []string {
	keys, err := r.DataKeys(r.Context())
	require.NoError(r, err)
	return keys
}

// fill stores n items of each shape, in two lanes and a log, and deletes a few.
func (r *rig) fill(n int) (owners []model.ID) {
	owners = []model.ID{r.lane, {15: 2}, {15: 3}}
	items := slices.Concat(r.items(n, "", 10), r.items(n, "a", 10), r.items(n, "", 2000), r.items(n, "b", 2000))
	for i := range items {
		item := &items[i]
		item.Targets = append(item.Targets, item.Targets[0])
		item.Targets[1].Lane, item.RepeatUntil = owners[1], r.now().Add(time.Hour)
		item.Log = &store.LogTarget{Log: owners[2], Expires: r.now().Add(day)}
	}
	r.add(items)
	r.delete(r.claim(n + 1)[:2])
	return owners
}

func TestDeletingLeavesNothing(t *testing.T) {
	t.Parallel()
	r := inMemory(t)
	r.add(slices.Concat(r.items(5, "", 10), r.items(5, "", 5000)))
	require.Len(t, r.drain(), 10)
	require.Empty(t, r.keys())
}

func TestTheJanitorFreesWhatHasExpiredAndNoMore(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		r.fill(300)
		require.NoError(t, errOf(r.PutRecord(t.Context(), r.now(), "s", store.Record{Name: "n", Expires: r.now().Add(day)})))
		stored := len(r.keys())

		r.idle(day - time.Millisecond)
		require.Len(t, r.keys(), stored-2, "only the two guards have expired")
		later := r.add(r.items(1, "", 5000))
		r.idle(time.Hour)
		require.Equal(t, idsOf(later), r.drain())
		require.Len(t, r.keys(), 2, "only each lane's count of expired entries stays")
	})
}

func TestDropFreesEverything(t *testing.T) {
	t.Parallel()
	for _, n := range []int{3, 600} {
		synctest.Test(t, func(t *testing.T) {
			r := inMemory(t)
			for _, owner := range r.fill(n) {
				require.NoError(t, r.Drop(t.Context(), owner))
			}
			synctest.Wait()
			require.Empty(t, r.keys())
		})
	}
}

func TestFreedPayloadsLeaveTheDisk(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		for range 40 {
			r.add(r.items(1, "", 1<<20))
		}
		synctest.Wait()
		require.Greater(t, r.Metrics().Total().TablesSize, int64(10<<20))
		require.Len(t, r.drain(), 40)
		r.idle(time.Hour)
		require.Less(t, r.Metrics().Total().TablesSize, int64(1<<20))
	})
}

func TestAClockJumpDestroysNothing(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			fs := vfs.NewMem()
			r := open(t, fs, "data")
			plain, ordered := r.add(r.items(700, "", 10)), r.add(r.items(5, "k", 5000))
			r.idle(time.Hour)
			if restart {
				require.NoError(t, r.Close())
				r = open(t, fs, "data")
			}

			r.skew = 3650 * day
			require.Empty(t, r.claim(10))
			r.idle(10 * time.Minute)

			r.skew = 0
			r.idle(2 * time.Minute)
			require.Equal(t, idsOf(slices.Concat(plain, ordered)), r.drain())
		})
	}
}

func TestALastingJumpIsBelieved(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		r.fill(3)
		r.skew = 2 * day
		require.Empty(t, r.claim(10))
		r.idle(time.Hour)
		require.Len(t, r.keys(), 2, "only each lane's count of expired entries stays")
	})
}
