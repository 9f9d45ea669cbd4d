package dynamo_test

import (
	"flag"
	"fmt"
	"slices"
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
	mine := ownKeys(2000)
	type use struct {
		size int
		when string
	}
	// A set's first use comes while the others are in the index's last 30 s. A cold receiver is a new process.
	measure := func() map[use]float64 {
		costs, receivers := map[use]float64{}, map[int]*rig{1: r.another(), 16: r.another(), len(mine): r.another()}
		for size, receiver := range receivers {
			costs[use{size, "first use"}] = r.costOfReceiving(receiver, mine[:size])
		}
		r.now = r.now.Add(time.Minute)
		for size, receiver := range receivers {
			r.costOfReceiving(receiver, mine[:size])
			assert.Empty(t, receiver.claimAmong(mine[:size]))
			costs[use{size, "warm"}] = r.costOfReceiving(receiver, mine[:size])
		}
		r.now = r.now.Add(time.Minute)
		for size := range receivers {
			costs[use{size, "cold"}] = r.costOfReceiving(r.another(), mine[:size])
		}
		changed := slices.Concat(mine[:len(mine)-1], []string{"another"})
		costs[use{len(mine), "cold, one name replaced"}] = r.costOfReceiving(r.another(), changed)
		r.now = r.now.Add(7 * time.Hour)
		costs[use{len(mine), "cold, after 7 hours"}] = r.costOfReceiving(r.another(), mine)
		return costs
	}
	alone := measure()
	r.addCrowd(r.item(otherKey(0), 10))
	for u, crowded := range measure() {
		ratio := reportCrowd(t, fmt.Sprintf("in others' Lite topics, set of %d, %s", u.size, u.when), alone[u], crowded)
		// Until a bookmark is past the others, each of a set's heads may have to be read, once.
		if u == (use{len(mine), "first use"}) {
			assert.LessOrEqual(t, crowded, alone[u]+0.115*float64(u.size), u)
		} else {
			assert.LessOrEqual(t, ratio, 2.0, u)
		}
	}
	last := r.claimOf(1)
	last.Keys = store.NewKeySet([]string{otherKey(*crowd - 1)})
	assert.Len(t, r.claim(last), 1, "the crowd is there for its own consumers")
}

func TestCostOfANewKeySetThatFindsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.addCrowd(r.item(otherKey(0), 10))
	r.now = r.now.Add(time.Minute)
	keys := ownKeys(2000)
	look := func() float64 {
		receiver := r.another()
		return r.cost(func() { assert.Empty(t, receiver.claimAmong(keys)) }).Units()
	}
	first := look()
	figures.DynamoDB(t, figures.Row{
		Work: fmt.Sprintf("empty receive, %d in others' Lite topics, new set of 2000", *crowd), Value: first, Unit: "units",
	})
	assert.LessOrEqual(t, first, 0.115*float64(len(keys)))
	r.now = r.now.Add(6 * time.Minute)
	assert.LessOrEqual(t, look(), 3.5, "the first recheck does not read the others again")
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
