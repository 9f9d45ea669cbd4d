package dynamo_test

import (
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/rig/figures"
)

var (
	crowd     = flag.Int("crowd", 300, "entries that a claim has to ignore; the stated costs are for 100000")
	backlog   = flag.Int("backlog", 1500, "entries that 32 claimers share; the stated losses are for 10000")
	instances = flag.Int("instances", 4, "stores that those claimers use; on Lambda each has its own")
)

func TestCostOfAMessage(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		key           string
		body          int
		writes, total float64
	}{
		{"", 256, 7, 7.5},
		{"", 4 << 10, 12, 15},
		{"", 64 << 10, 72, 80},
		{"key", 256, 13, 15},
	} {
		t.Run(fmt.Sprint(test.key, test.body), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			const messages = 10
			used := r.cost(func() {
				for range messages {
					sent := r.add(r.item(test.key, test.body+envelope))
					entry := r.claimOne()
					require.Equal(t, sent[0].Payload, entry.Payload)
					r.delete(entry)
				}
			})
			t.Logf("%.2f write units, %.2f in all", used.WriteUnits/messages, used.Units()/messages)
			assert.LessOrEqual(t, used.WriteUnits/messages, test.writes)
			assert.LessOrEqual(t, used.Units()/messages, test.total)
		})
	}
}

func TestCostOfAPublishIsOneWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	it := r.logItem("", 256+envelope)
	it.Log.Relay = make([]byte, 100)
	assert.Equal(t, dynamotest.Usage{WriteUnits: 1, Requests: 1}, r.cost(func() { r.add(it) }))
}

func TestCostOfLookingIsOneSmallRead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	check := func() {
		r := r.another()
		oneRead := dynamotest.Usage{ReadUnits: 0.5, Requests: 1}
		assert.Equal(t, oneRead, r.cost(func() { assert.Empty(t, r.claim(r.claimOf(10))) }))
		assert.Equal(t, oneRead, r.cost(func() {
			next, err := r.NextDue(t.Context(), r.now, r.selection())
			require.NoError(t, err)
			assert.True(t, next.After(r.now))
		}))
	}
	check()
	r.fillAlone(*crowd, r.delayed)
	check()
}

func TestCostOfPollingForALargeBatchIsOneSmallRead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fillAlone(150, r.delayed)
	poll := func() { assert.Empty(t, r.claim(r.claimOf(model.MaxBatch))) }
	poll()
	assert.Equal(t, dynamotest.Usage{ReadUnits: 0.5, Requests: 1}, r.cost(poll))
	r.now = r.now.Add(time.Hour)
	assert.Len(t, r.claim(r.claimOf(model.MaxBatch)), model.MaxBatch)
}

func (r *rig) delayed(int) store.Item {
	it := r.item("", 10)
	it.Targets[0].State.Due = r.now.Add(time.Hour)
	return it
}

// costOfReceiving sends a message, and returns the units that receiver takes to claim it from a set
// of keys, or from the whole lane if there are none.
func (r *rig) costOfReceiving(receiver *rig, keys []string) float64 {
	r.t.Helper()
	receiver.now = r.now
	claim, key := r.claimOf(1), ""
	if keys != nil {
		claim.Keys, key = store.NewKeySet(keys), keys[0]
	}
	sent := r.add(r.item(key, 256+envelope))
	var entries []store.Entry
	used := r.cost(func() { entries = receiver.claim(claim) })
	require.Len(r.t, entries, 1)
	require.Equal(r.t, sent[0].ID, entries[0].ID)
	r.delete(entries...)
	return used.Units()
}

// reportCrowd logs the cost of a receive in a crowd, and returns its ratio to the cost without.
func reportCrowd(t *testing.T, what string, alone, crowded float64) float64 {
	t.Helper()
	figures.DynamoDB(t, figures.Row{
		Work:  fmt.Sprintf("receive, %d %s", *crowd, what),
		Value: crowded, Unit: "units", Against: "small lane", Base: alone, Target: figures.AtMostTimes(2),
	})
	return crowded / alone
}

func TestCostOfAClaimIgnoresWhatIsNotDue(t *testing.T) {
	t.Parallel()
	for name, other := range map[string]func(r *rig, i int) store.Item{
		"delayed": (*rig).delayed,
		"in flight": func(r *rig, _ int) store.Item {
			it := r.item("", 10)
			it.Targets[0].State = r.claimOf(1).Lease(it.Targets[0].State)
			return it
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			measure := func() (cold, warm float64) {
				receiver := r.another()
				return r.costOfReceiving(receiver, nil), r.costOfReceiving(receiver, nil)
			}
			coldAlone, warmAlone := measure()
			r.addCrowd(other(r, 0))
			cold, warm := measure()
			assert.LessOrEqual(t, reportCrowd(t, name+", cold", coldAlone, cold), 2.0)
			assert.LessOrEqual(t, reportCrowd(t, name+", warm", warmAlone, warm), 2.0)
		})
	}
}

func TestCostOfAClaimIgnoresOtherKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	mine := make([]string, 2000)
	for i := range mine {
		mine[i] = fmt.Sprint("mine ", i)
	}
	sizes := []int{1, 16, len(mine)}
	// A set's first use comes while the others are in the index's last 30 s. A cold receiver is a new process.
	type costs struct{ first, warm, cold float64 }
	measure := func() []costs {
		all, receivers := make([]costs, len(sizes)), make([]*rig, len(sizes))
		for i, size := range sizes {
			receivers[i] = r.another()
			all[i].first = r.costOfReceiving(receivers[i], mine[:size])
		}
		r.now = r.now.Add(time.Minute)
		for i, size := range sizes {
			r.costOfReceiving(receivers[i], mine[:size])
			all[i].warm = r.costOfReceiving(receivers[i], mine[:size])
		}
		r.now = r.now.Add(time.Minute)
		for i, size := range sizes {
			all[i].cold = r.costOfReceiving(r.another(), mine[:size])
		}
		return all
	}
	alone := measure()
	r.addCrowd(r.item(otherKey(0), 10))
	for i, crowded := range measure() {
		what := fmt.Sprintf("in others' Lite topics, set of %d, ", sizes[i])
		first := reportCrowd(t, what+"first use", alone[i].first, crowded.first)
		assert.LessOrEqual(t, reportCrowd(t, what+"warm", alone[i].warm, crowded.warm), 2.0)
		assert.LessOrEqual(t, reportCrowd(t, what+"cold", alone[i].cold, crowded.cold), 2.0)
		// Until a bookmark is past the others, a large set pays for each of its heads.
		if sizes[i] < len(mine) {
			assert.LessOrEqual(t, first, 2.0)
		}
	}
	last := r.claimOf(1)
	last.Keys = store.NewKeySet([]string{otherKey(*crowd - 1)})
	assert.Len(t, r.claim(last), 1, "the crowd is there for its own consumers")
}

func TestClaimersRarelyCollide(t *testing.T) {
	r := newRig(t)
	r.fillAlone(*backlog, func(int) store.Item { return r.item("", 256+envelope) })
	stores := make([]*rig, *instances)
	for i := range stores {
		stores[i] = r.another()
	}
	// Stop while there is still a backlog: the last few entries are bound to be fought over.
	goal := int64(*backlog - 500)
	var claimed atomic.Int64
	used := r.cost(func() {
		var claimers errgroup.Group
		for i := range 32 {
			claimers.Go(func() error {
				for claimed.Load() < goal {
					entries, err := stores[i%len(stores)].Claim(t.Context(), r.now, r.claimOf(1))
					if err != nil {
						return err
					}
					claimed.Add(int64(len(entries)))
				}
				return nil
			})
		}
		require.NoError(t, claimers.Wait())
	})
	lost := float64(used.FailedConditions) / float64(int64(used.FailedConditions)+claimed.Load())
	t.Logf("%.2f units a claim", used.Units()/float64(claimed.Load()))
	figures.DynamoDB(t, figures.Row{
		Work:  fmt.Sprintf("claims lost to a race, 32 receivers on a backlog of %d", *backlog),
		Value: 100 * lost, Unit: "%", Target: figures.Under(10),
	})
	assert.Less(t, lost, 0.1)
}

func TestCostOfALargeKeySetIsPaidOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	keys := make([]string, 200)
	for i := range keys {
		keys[i] = fmt.Sprint("mine ", i)
	}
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

func TestCostOfPassingExpiredEntriesIsPaidOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fillAlone(900, func(int) store.Item {
		it := r.item("", 0)
		it.Targets[0].Expires = r.now.Add(time.Minute)
		return it
	})
	r.now = r.now.Add(time.Minute)
	assert.Empty(t, r.claim(r.claimOf(1)))
	live := r.add(r.item("", 0))
	used := r.cost(func() { assert.Equal(t, live[0].ID, r.claimOne().ID) })
	assert.LessOrEqual(t, used.ReadUnits, 3.0)
}

func TestANewProcessFindsEveryLineFromAStoredBookmark(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	keys := make([]string, 40)
	for i := range keys {
		keys[i] = fmt.Sprint("mine ", i)
	}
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
