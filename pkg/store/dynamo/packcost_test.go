package dynamo_test

import (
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
	"github.com/kurir-mq/kurir/test/rig/figures"
)

func (r *rig) message(int) store.Item { return r.item("", 256+envelope) }

func TestCostOfMessagesInTens(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const batches = 5
	// On Lambda, each call may find a process that knows nothing.
	var cold []*rig
	for range 3 * batches {
		cold = append(cold, r.another())
	}
	used := r.cost(func() {
		for three := range slices.Chunk(cold, 3) {
			three[0].fill(10, r.message)
			entries := three[1].claim(r.claimOf(10))
			require.Len(t, entries, 10)
			three[2].delete(entries...)
		}
	})
	t.Logf("%+v", used)
	assert.LessOrEqual(t, used.Units()/(10*batches), 1.35)
}

func TestCostOfAskingWhichPackedEntriesAreHeld(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var refs []store.Ref
	for _, item := range r.fill(250, r.message) {
		refs = append(refs, store.Ref{ID: item.ID})
	}
	cold := r.another()
	used := r.cost(func() {
		held, err := cold.Holds(t.Context(), r.now, r.lane, refs)
		require.NoError(t, err)
		assert.NotContains(t, held, false)
	})
	assert.LessOrEqual(t, used.ReadUnits, 15.0)
}

func TestCostOfTensReceivedSinglyBy32(t *testing.T) {
	const receivers = 32
	for _, test := range []struct {
		work string
		// atOnce is how many batches are sent before the receivers all start.
		batches, atOnce int64
		most            float64
	}{
		{"a backlog", int64(*backlog / 50), int64(*backlog / 50), 7.4},
		// The first batch, before any receiver knows of its rivals, takes about 11. Without packs, each takes 15.
		{"all at each batch at once", int64(*backlog / 250), 1, 9},
	} {
		t.Run(test.work, func(t *testing.T) {
			r := newRig(t)
			stores := make([]*rig, receivers)
			for i := range stores {
				stores[i] = r.another()
			}
			var deleted atomic.Int64
			receive := func(goal int64) {
				var group errgroup.Group
				for i := range stores {
					group.Go(func() error {
						for deleted.Load() < goal {
							entries, err := stores[i].Claim(t.Context(), r.now, r.claimOf(1))
							if err == nil && len(entries) == 0 {
								return nil
							}
							if err == nil {
								_, err = stores[(i+1)%receivers].Swap(t.Context(), r.now, r.lane, deleting(entries...))
							}
							if deleted.Add(1); err != nil {
								return err
							}
						}
						return nil
					})
				}
				require.NoError(t, group.Wait())
			}
			used := r.cost(func() {
				for batch := int64(1); batch <= test.batches; batch++ {
					// Manifests are found by their time, so batches must not all have the same.
					r.now = r.now.Add(time.Millisecond)
					r.fill(10, r.message)
					for deleted.Load() < 10*batch && batch%test.atOnce == 0 {
						receive(10 * batch)
					}
				}
			})
			t.Logf("%+v", used)
			units := used.Units() / float64(10*test.batches)
			figures.DynamoDB(t, figures.Row{
				Work: "send 256 B in tens, receive and delete singly by 32, " + test.work, Value: units, Unit: "units", Target: figures.AtMost(7.4),
			})
			assert.LessOrEqual(t, units, test.most)
		})
	}
}

func TestCostOfAFanOut(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		claim, remove int
		most          float64
	}{{64, 64, 0.4}, {64, 16, 0.5}, {64, 8, 0.6}, {8, 8, 0.65}, {4, 4, 1}} {
		t.Run(fmt.Sprintf("claims of %d, deletes of %d", test.claim, test.remove), func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			pusher := r.another()
			const size, lanes = 100, 10
			items := r.batch(size, 256+envelope)
			for range lanes - 1 {
				target := items[0].Targets[0]
				target.Lane = model.NewID(r.now)
				for i := range items {
					items[i].Targets = append(items[i].Targets, target)
				}
			}
			for i := range items {
				items[i].RepeatUntil = r.now.Add(time.Hour)
			}
			used := r.cost(func() {
				r.add(items...)
				for _, target := range items[0].Targets {
					pusher.lane = target.Lane
					for left := size; left > 0; {
						entries := pusher.claim(pusher.claimOf(test.claim))
						require.NotEmpty(t, entries)
						for some := range slices.Chunk(entries, test.remove) {
							pusher.delete(some...)
						}
						left -= len(entries)
					}
				}
			})
			t.Logf("%.3f units an entry: %+v", used.Units()/(size*lanes), used)
			assert.LessOrEqual(t, used.Units()/(size*lanes), test.most)
		})
	}
}
