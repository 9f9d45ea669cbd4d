package push_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

func maxRate(rate int) edit { return func(s *model.SubscriptionSettings) { s.MaxRate = rate } }

// relayStores reports whether the relay stores a message instead of pushing it.
func (w *world) relayStores(body string) bool {
	w.t.Helper()
	stored, failures := w.Pusher.Relay(w.ctx, w.stream(text(body)))
	require.NoError(w.t, failures[0])
	return stored > 0
}

func TestRelayPushesATrickleWithinItsRate(t *testing.T) {
	for _, rate := range []int{1, 100} {
		simulateRelay(t, func(t *testing.T, w *world) {
			receiver := w.receiver("hook", status(200), maxRate(rate))
			require.True(t, w.relayStores("first"))
			for range 100 {
				pass(3 * time.Second)
				require.False(t, w.relayStores("later"), "rechecks leave the rate with the relay")
			}

			receiver.answers(status(500))
			pass(3 * time.Second)
			require.True(t, w.relayStores("refused"))
			receiver.answers(status(200))
			for range 10 {
				pass(3 * time.Second)
				w.relayStores("recovering")
			}
			pass(3 * time.Second)
			assert.False(t, w.relayStores("last"))
			assert.Len(t, receiver.bodies(), 114)
		})
	}
}

func TestRateHoldsWhileRelaysAndTheBacklogTakeTurns(t *testing.T) {
	for _, rate := range []int{1, 4, 50} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			simulateRelay(t, func(t *testing.T, w *world) {
				receiver := w.receiver("hook", status(200), maxRate(rate))
				relays := []*broker.Broker{broker.New(w.config), broker.New(w.config)}
				random, burst := rand.New(rand.NewPCG(1, uint64(rate))), max(rate/5, 1)
				var sent int
				var direct [2]int
				for range 150 {
					var relaying sync.WaitGroup
					for i, relay := range relays[:1+random.IntN(2)] {
						records := w.stream(numbered(sent, 1+random.IntN(burst))...)
						sent += len(records)
						relaying.Go(func() {
							if stored, _ := relay.Pusher.Relay(w.ctx, records); stored == 0 {
								direct[i]++
							}
						})
					}
					relaying.Wait()
					if random.IntN(8) == 0 {
						w.publish(model.Content{Body: []byte("ordered"), OrderKey: "key"})
						sent++
					}
					pass(time.Duration([]int{10, 100, 300, 1200, 20_000}[random.IntN(5)]) * time.Millisecond)
				}
				pass(5 * time.Minute)
				for _, relay := range relays {
					relay.Pusher.Close()
				}

				seen := receiver.seen()
				require.Len(t, seen, sent)
				assert.Greater(t, direct[0]+direct[1], 10)
				for first := range seen {
					for last := first + burst; last < min(len(seen), first+10*burst); last++ {
						allowed := float64(burst) + seen[last].at.Sub(seen[first].at).Seconds()*float64(rate)
						require.LessOrEqual(t, float64(last-first+1), allowed+0.1, "pushes %d to %d", first, last)
					}
				}
			})
		})
	}
}

// stallingStore holds up the next write of one kind of record, as throttling or a lost reply does.
type stallingStore struct {
	store.Store
	kind          string
	before, after time.Duration
	armed         atomic.Bool
}

func (s *stallingStore) PutRecord(ctx context.Context, now time.Time, space string, record store.Record) (uint64, error) {
	if strings.HasPrefix(space, s.kind+"/") && s.armed.Swap(false) {
		time.Sleep(s.before)
		defer time.Sleep(s.after)
	}
	return s.Store.PutRecord(ctx, now, space, record)
}

func TestRateHoldsWhenTheStoreStalls(t *testing.T) {
	const stall = 2900 * time.Millisecond
	ordered := func(w *world, n int) {
		for i := range n {
			w.publish(model.Content{Body: []byte("ordered"), OrderKey: fmt.Sprint(i)})
		}
	}
	for name, test := range map[string]struct {
		store  *stallingStore
		pushes int
		work   func(w *world)
	}{
		"the relay counts a push while the task takes over": {&stallingStore{kind: "push-rate", before: stall}, 6, func(w *world) {
			ordered(w, 5)
			w.relayStores("stalled")
		}},
		"one relay's reply comes as the next pushes": {&stallingStore{kind: "push-rate", after: stall}, 2, func(w *world) {
			go w.Pusher.Relay(w.ctx, w.stream(text("stalled")))
			pass(stall - 100*time.Millisecond)
			w.relayStores("prompt")
		}},
		"the task takes the rate back": {&stallingStore{kind: "push-status", before: stall}, 2, func(w *world) {
			ordered(w, 1)
			pass(stall - 100*time.Millisecond)
			w.relayStores("prompt")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, true, func(c *broker.Config) {
					test.store.Store = c.Store
					c.Store, c.Push.Relayed = test.store, true
				})
				receiver := w.receiver("hook", status(200), maxRate(1))
				w.relayStores("first")
				pass(3 * time.Second)
				require.False(t, w.relayStores("lent"))
				pass(3 * time.Second)

				test.store.armed.Store(true)
				test.work(w)
				pass(time.Minute)
				require.False(t, test.store.armed.Load())
				require.Len(t, receiver.seen(), 2+test.pushes)
				assert.GreaterOrEqual(t, slices.Min(receiver.gaps()), time.Second)
			})
		})
	}
}

func TestLongGapCountsFromThePushWhenTheStoreStalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalling := &stallingStore{kind: "push-status", after: 3 * time.Second}
		w := newWorld(t, true, func(c *broker.Config) { stalling.Store, c.Store = c.Store, stalling })
		receiver := w.receiver("hook", status(200), maxRate(1), func(s *model.SubscriptionSettings) { s.RatePeriod = time.Minute })
		stalling.armed.Store(true)
		w.publish(numbered(0, 2)...)
		pass(3 * time.Minute)
		require.False(t, stalling.armed.Load())
		require.Len(t, receiver.seen(), 2)
		assert.GreaterOrEqual(t, receiver.gaps()[0], time.Minute)
	})
}
