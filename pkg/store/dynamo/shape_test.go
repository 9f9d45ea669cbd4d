package dynamo_test

import (
	"context"
	"slices"
	"sync"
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

// partitionWrites is DynamoDB's limit of 1000, scaled down so that the stand-in can outrun it.
const partitionWrites = 10

// press runs step from many goroutines until they succeed at 8 times the rate that one partition
// allows. A slow machine makes it take longer, but nothing except more shards can make it end.
func (r *rig) press(what string, partitionRate float64, step func(ctx context.Context, r *rig) (done int, err error)) {
	r.t.Helper()
	instances := []*rig{r, r.another()}
	for _, instance := range instances {
		instance.ScalePartitions(partitionWrites)
	}
	r.db.SetFaults(dynamotest.Faults{PartitionWrites: partitionWrites, PartitionReads: 3 * partitionWrites})
	defer r.db.SetFaults(dynamotest.Faults{})
	const period, growth = 2 * time.Second, 8
	goal := int(growth * partitionRate * period.Seconds())
	var mu sync.Mutex
	var times []time.Time
	began, best := time.Now(), 0
	record := func(done int) (stop bool) {
		mu.Lock()
		defer mu.Unlock()
		for range done {
			times = append(times, time.Now())
		}
		first, _ := slices.BinarySearchFunc(times, time.Now().Add(-period), time.Time.Compare)
		best = max(best, len(times)-first)
		return best >= goal || time.Since(began) > 2*time.Minute
	}
	var group errgroup.Group
	for i := range 16 {
		group.Go(func() error {
			for {
				done, err := step(r.t.Context(), instances[i%2])
				if err != nil && model.CodeOf(err) != model.Busy {
					return err
				}
				if record(done) {
					return nil
				}
			}
		})
	}
	require.NoError(r.t, group.Wait())
	r.t.Logf("%d steps in %s: %+v", len(times), time.Since(began), r.db.Usage())
	figures.DynamoDB(r.t, figures.Row{
		Work:  "throttled partitions, " + what + ", stopped at the target",
		Value: float64(best) / period.Seconds(), Unit: "a second",
		Against: "one partition", Base: partitionRate, Target: figures.AtLeastTimes(growth),
	})
	require.GreaterOrEqual(r.t, best, goal)
}

// unpackable returns an item that gets a row of its own in any batch.
func (r *rig) unpackable(int) store.Item {
	it := r.item("", 10)
	it.Targets[0].State.Note = []byte("alone")
	return it
}

func TestALaneOutgrowsOnePartition(t *testing.T) {
	r := newRig(t)
	cold := r.another()
	const indexWrites = 4.0
	r.press("one queue", partitionWrites/indexWrites, func(ctx context.Context, r *rig) (int, error) {
		if err := r.Append(ctx, r.now, []store.Item{r.item("", 256+envelope)}); err != nil {
			return 0, err
		}
		entries, err := r.Claim(ctx, r.now, r.claimOf(1))
		if err != nil {
			return 0, err
		}
		applied, err := r.Swap(ctx, r.now, r.lane, deleting(entries...))
		return len(applied), err
	})

	r.drain()
	sent := r.fill(100, r.unpackable)
	assert.ElementsMatch(t, idsOf(sent), cold.drain(), "an instance that knew of one shard finds them all")

	// A few delayed entries stay behind in the shards, in lines too.
	waiting := r.fill(12, func(i int) store.Item {
		it := r.unpackable(i)
		it.Key, it.Targets[0].State.Due = []string{"", "a", "b"}[i%3], r.now.Add(3*time.Hour)
		return it
	})
	emptyReceive := func() int {
		cold = cold.another()
		return r.cost(func() { assert.Empty(t, cold.claim(cold.claimOf(1))) }).Requests
	}
	assert.GreaterOrEqual(t, emptyReceive(), 8)
	for range 12 {
		cold.now = cold.now.Add(5 * time.Minute)
		emptyReceive()
	}
	assert.Equal(t, 1, emptyReceive(), "an hour after the load has gone")

	// No time has passed for this writer, so it still uses the shards that nobody reads.
	late := r.fill(20, r.unpackable)
	cold.now = cold.now.Add(3 * time.Hour)
	assert.ElementsMatch(t, idsOf(slices.Concat(waiting, late)), slices.Concat(cold.drain(), cold.drain()))
}

func TestALogOutgrowsOnePartition(t *testing.T) {
	r := newRig(t)
	cold := r.another()
	early := r.fill(20, func(int) store.Item { return r.logItem("", 10) })
	var mu sync.Mutex
	sent := idsOf(early)
	r.press("one topic", partitionWrites, func(ctx context.Context, r *rig) (int, error) {
		it := r.logItem("", 256+envelope)
		if err := r.Append(ctx, r.now, []store.Item{it}); err != nil {
			return 0, err
		}
		mu.Lock()
		defer mu.Unlock()
		sent = append(sent, it.ID)
		return 1, nil
	})

	changes := r.db.Record()
	for i := range early {
		early[i].RepeatUntil = r.now.Add(time.Minute)
	}
	r.add(early...)
	assert.Empty(t, changes(), "a repeat was logged again in a new shard")

	var read []model.ID
	for page := (store.Page{Limit: 100}); len(read) == 0 || page.Cursor != ""; {
		entries, next, err := cold.ReadLog(t.Context(), r.now, store.LogRead{Log: r.lane, To: store.Never, Page: page})
		require.NoError(t, err)
		for _, entry := range entries {
			read = append(read, entry.ID)
		}
		page.Cursor = next
	}
	assert.ElementsMatch(t, sent, read)
	for i := range read[1:] {
		require.Negative(t, read[i].Compare(read[i+1]))
	}
}

func TestThrottlingOfTheAccountAddsNoShards(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.db.SetFaults(dynamotest.Faults{Seed: 1, Throttle: 0.3})
	r.fillAlone(30, r.delayed)
	r.db.SetFaults(dynamotest.Faults{})
	assert.Equal(t, 1, r.cost(func() { r.claim(r.claimOf(1)) }).Requests)
}

func TestABusyNeighbourAddsNoShards(t *testing.T) {
	t.Parallel()
	for name, faults := range map[string]dynamotest.Faults{
		"a shared partition": {PartitionWrites: partitionWrites, Partitions: 1},
		"back-pressure":      {PartitionWrites: partitionWrites, BackPressure: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			neighbour := model.NewID(r.now)
			r.db.SetFaults(faults)
			for refusals, tries := 0, 0; refusals < 8; tries++ {
				require.Less(t, tries, 50, "the neighbour's load should get in the way")
				r.db.Exhaust(r.db.Prefix+"-lanes", "due", string(neighbour[:])+"c\x00", 300*time.Millisecond)
				refusals += r.cost(func() { r.add(r.delayed(0)) }).Throttled
			}
			r.db.SetFaults(dynamotest.Faults{})
			assert.Equal(t, 1, r.cost(func() { r.claim(r.claimOf(1)) }).Requests)
		})
	}
}

func TestShardsThatFormat1GrewShrink(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.db.Put(t, r.db.Prefix+"-lanes", []dynamotest.Item{{
		"p": {B: append([]byte("s"), r.lane[:]...)}, "s": {B: []byte{0}}, "v": {B: []byte("version1")},
		"q": {B: append(r.lane[:], 'c', 0)}, "d": {B: []byte{0, 64, model.DefaultPriority}},
	}})
	for _, idle := range []time.Duration{0, time.Hour, 5 * time.Minute} {
		r.now = r.now.Add(idle)
		assert.Greater(t, r.cost(func() { r.claim(r.claimOf(1)) }).Requests, 1)
	}
	assert.Equal(t, 1, r.cost(func() { r.claim(r.claimOf(1)) }).Requests)
}

func TestALowPriorityIsFoundBehindDelayedEntries(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fillAlone(100, r.delayed)
	low := r.item("", 10)
	low.Targets[0].State.Priority = model.LowestPriority
	r.add(low)
	assert.Equal(t, low.ID, r.another().claimOne().ID)
}
