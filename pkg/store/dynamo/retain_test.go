package dynamo_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

func (r *rig) retention(log bool, expires time.Time) store.Retain {
	return store.Retain{ID: r.lane, Log: log, Page: store.Page{Limit: 1000}, Expiry: func(store.Entry) time.Time { return expires }}
}

// retain gives one expiry to a lane or log that fits on a page.
func (r *rig) retain(log bool, expires time.Time) {
	r.t.Helper()
	next, err := r.Retain(r.t.Context(), r.now, r.retention(log, expires))
	require.NoError(r.t, err)
	require.Empty(r.t, next)
}

// pass moves the time on, and lets TTL remove what it may.
func (r *rig) pass(d time.Duration) {
	r.now = r.now.Add(d)
	r.db.RemoveExpired(r.now)
}

func TestARaiseOutlastsTimeToLive(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		items := r.fill(3, func(int) store.Item { return r.item(key, 2000) })
		held := r.claimOne()
		later := r.now.Add(40 * model.Day)
		r.retain(false, later)
		assert.Zero(t, r.cost(func() { r.retain(false, later) }).WriteUnits, "nothing changed")

		r.pass(39 * model.Day)
		r.delete(held)
		last := r.add(r.item(key, 10))[0]
		entry := r.claimOne()
		assert.Equal(t, items[1].Payload, entry.Payload)
		r.delete(entry)
		assert.Equal(t, []model.ID{items[2].ID, last.ID}, r.drain())
	})
}

func TestARaiseBetweenAReadAndAWriteIsKept(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		other := r.another()
		for n := 0; ; n++ {
			r.lane = model.NewID(r.now)
			other.lane, other.now = r.lane, r.now
			items := r.add(r.item(key, 10))
			happened := r.afterWrites(n, dynamotest.Throttle, func() { other.retain(false, r.now.Add(9*model.Day)) })
			entry := r.claimOne()
			assert.Equal(t, []bool{true}, r.swap(store.Change{Ref: entry.Ref, Token: entry.Token, State: items[0].Targets[0].State}))
			if !happened.Load() {
				require.Greater(t, n, 1)
				return
			}
			r.pass(8 * model.Day)
			assert.Equal(t, int64(1), r.count().Active, "after %d writes", n)
			assert.Equal(t, idsOf(items), r.drain(), "after %d writes", n)
		}
	})
}

func TestARaisedLogIsNotRelayedAgain(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		kept, removed := r.logItem(key, 20_000), r.logItem(key, 10)
		kept.Log.Relay, removed.Log.Relay = []byte("relay"), []byte("relay")
		r.add(kept, removed)
		changes := r.db.Record()
		_, err := r.RemoveFromLog(t.Context(), r.now, r.lane, store.Ref{ID: removed.ID})
		require.NoError(t, err)
		r.retain(true, r.now.Add(9*model.Day))
		assert.Empty(t, selected(t, changes(), r.db.Prefix+"-logs", dynamo.RelayFilter))

		r.pass(8 * model.Day)
		logged, _, err := r.ReadLog(t.Context(), r.now, store.LogRead{Log: r.lane, Key: key, To: store.Never, Page: store.Page{Limit: 10}})
		require.NoError(t, err)
		require.Len(t, logged, 1)
		assert.Equal(t, kept.Payload, logged[0].Payload)
		if key != "" {
			assert.Equal(t, int64(2), r.add(r.logItem(key, 10))[0].Offset)
		}
	})
}

func TestKeptCountersOutlastTimeToLive(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.add(r.item("used", 10), r.item("other", 10))
	require.NoError(t, r.KeepCounters(t.Context(), r.now, r.lane, []string{"used", "new"}, r.now.Add(30*model.Day)))
	r.add(r.item("new", 10))
	r.pass(30 * model.Day)
	items := r.add(r.item("used", 10), r.item("new", 10), r.item("other", 10))
	assert.Equal(t, []int64{1, 1, 0}, []int64{items[0].Offset, items[1].Offset, items[2].Offset})
}

func TestALossShowsThoughNobodyLookedInTime(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		r.fill(5, func(int) store.Item { return r.item(key, 10) })
		r.pass(10 * model.Day)
		lost := r.another().count().Expired
		assert.Positive(t, lost)
		r.pass(100 * model.Day)
		assert.Equal(t, lost, r.another().count().Expired)
	})
}

// losePayloads empties every chunk of the payloads that are kept apart.
func (r *rig) losePayloads() {
	table := r.db.Prefix + "-data"
	var emptied []dynamotest.Item
	for _, it := range r.db.Items(table) {
		if it["p"].B[0] == 'b' {
			emptied = append(emptied, dynamotest.Item{"p": it["p"], "s": it["s"]})
		}
	}
	r.db.Put(r.t, table, emptied)
}

func TestALostPayloadHoldsUpNoOther(t *testing.T) {
	eachKind(t, func(t *testing.T, r *rig, key string) {
		items := r.add(r.item(key, 2000), r.item(key, 10))
		r.losePayloads()
		scanned, _, err := r.Scan(t.Context(), r.now, store.Scan{Lane: r.lane, Page: store.Page{Limit: 10}})
		require.NoError(t, err)
		for _, entries := range [][]store.Entry{scanned, r.claim(r.claimOf(10))} {
			require.Len(t, entries, 2)
			assert.Empty(t, entries[0].Payload)
			assert.Equal(t, items[1].Payload, entries[1].Payload)
		}
	})
}
