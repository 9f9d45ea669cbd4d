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

func TestWhatIsKeptLongerOutlastsTheJanitor(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		log, later := model.ID{15: 2}, r.now().Add(9*day)
		logged := r.items(1, "logged", 2000)
		logged[0].Targets, logged[0].Log = nil, &store.LogTarget{Log: log, Expires: r.now().Add(day)}
		raised := r.add(r.items(1, "raised", 2000))
		r.add(slices.Concat(logged, r.items(1, "kept", 1), r.items(1, "other", 1)))
		for _, id := range []model.ID{r.lane, log} {
			retain := store.Retain{ID: id, Log: id == log, Page: store.Page{Limit: 10}, Expiry: func(e store.Entry) time.Time {
				if e.Key == "raised" || e.Key == "logged" {
					return later
				}
				return e.Expires
			}}
			require.NoError(t, errOf(r.Retain(t.Context(), r.now(), retain)))
		}
		require.NoError(t, r.KeepCounters(t.Context(), r.now(), r.lane, []string{"kept"}, later))

		r.idle(8 * day)
		require.Equal(t, raised[0].Payload, r.claim(1)[0].Payload)
		next, err := r.NextOffset(t.Context(), r.now(), log, "logged")
		require.NoError(t, err)
		items := r.add(slices.Concat(r.items(1, "raised", 1), r.items(1, "kept", 1), r.items(1, "other", 1)))
		require.Equal(t, []int64{1, 1, 1, 0}, []int64{next, items[0].Offset, items[1].Offset, items[2].Offset})
	})
}

func TestExpiredIsExactThroughCleanUpAndRestart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		r := open(t, fs, "data")
		r.add(r.items(12_000, "", 1))
		r.delete(r.claim(10))
		r.skew = day
		require.Equal(t, model.Counts{Expired: 11_990}, r.count())
		r.idle(time.Hour)
		require.Len(t, r.keys(), 1, "only the totals stay")
		require.NoError(t, r.Close())
		require.Equal(t, model.Counts{Expired: 11_990}, open(t, fs, "data").count())
	})
}

func TestALargeLaneIsDatedPastItsDelayedEntries(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		r := open(t, fs, "data")
		requireOldest := func(want time.Time) {
			t.Helper()
			counts, err := r.Count(t.Context(), r.now(), r.lane)
			require.NoError(t, err)
			require.Equal(t, want.UTC(), counts.Oldest.UTC())
		}
		delayed := r.items(11_000, "", 1)
		for i := range delayed {
			delayed[i].Targets[0].State.Due = r.now().Add(time.Hour)
		}
		r.add(delayed)
		requireOldest(time.Time{})
		var sent []time.Time
		for _, key := range []string{"", "k", ""} {
			time.Sleep(time.Second)
			sent = append(sent, r.now())
			r.add(r.items(1, key, 1))
		}
		for _, want := range sent {
			requireOldest(want)
			held := r.claim(1)
			requireOldest(want)
			require.NoError(t, r.Close())
			r = open(t, fs, "data")
			requireOldest(want)
			r.delete(held)
		}
		requireOldest(time.Time{})
		time.Sleep(time.Hour)
		r.claim(100)
		requireOldest(delayed[0].Targets[0].State.Due)
	})
}

func TestALostPayloadHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := inMemory(t)
	items := r.add(slices.Concat(r.items(1, "", 2000), r.items(1, "", 10)))
	require.NoError(t, r.LosePayloads())
	scanned, _, err := r.Scan(t.Context(), r.now(), store.Scan{Lane: r.lane, Page: store.Page{Limit: 10}})
	require.NoError(t, err)
	for _, entries := range [][]store.Entry{scanned, r.claim(10)} {
		require.Len(t, entries, 2)
		require.Empty(t, entries[0].Payload)
		require.Equal(t, items[1].Payload, entries[1].Payload)
	}
}
