package push_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// gauge is an answer that takes a while, and remembers how many requests it held at once.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) hold(d time.Duration) {
	g.add(1)
	time.Sleep(d)
	g.add(-1)
}

func (g *gauge) add(n int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.peak = max(g.peak, g.now)
	return g.peak
}

func TestRateCapHoldsWhileFourInstancesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rate, messages, window = 200, 4000, 5 * time.Second
		w := newWorld(t, true)
		receiver := w.receiver("hook", status(200), func(s *model.SubscriptionSettings) { s.MaxRate = rate })

		// Each instance stops working every so often, which hands the subscription to another.
		w.stopWork()
		ctx, stop := context.WithTimeout(w.ctx, 25*time.Second)
		defer stop()
		var instances sync.WaitGroup
		for range 4 {
			instance := broker.New(w.config)
			instances.Go(func() {
				defer instance.Pusher.Close()
				for ctx.Err() == nil {
					shift, end := context.WithTimeout(ctx, 1900*time.Millisecond)
					instance.Work(shift, 8, 0)
					end()
					time.Sleep(100 * time.Millisecond)
				}
			})
			time.Sleep(500 * time.Millisecond)
		}
		w.publish(numbered(0, messages)...)
		instances.Wait()

		seen := receiver.seen()
		require.Len(t, seen, messages)
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(receiver.bodies()))), messages)
		for i, r := range seen {
			end, _ := slices.BinarySearchFunc(seen, r.at.Add(window), func(r request, at time.Time) int { return r.at.Compare(at) })
			if end < len(seen) && (i == 0 || seen[i-1].at.Before(r.at)) {
				require.InEpsilon(t, rate*window.Seconds(), end-i, 0.1, "%d from %v", end-i, r.at)
			}
		}
	})
}

func TestDefaultRateIsTwoThousand(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(200))
		w.publish(numbered(0, 3000)...)
		pass(time.Second)
		assert.InDelta(t, 2200, len(receiver.seen()), 200)
		pass(time.Second)
		assert.Len(t, receiver.seen(), 3000)
	})
}

func TestRetriesTakeAtMostHalfOfTheRequestsInFlight(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var firsts, retries gauge
		var tried sync.Map
		receiver := w.receiver("hook", func(w http.ResponseWriter, r request) {
			if _, again := tried.LoadOrStore(r.body, true); again {
				retries.hold(4 * time.Second)
			} else {
				firsts.hold(100 * time.Millisecond)
				if number(r)%2 == 0 {
					return
				}
			}
			w.WriteHeader(http.StatusBadRequest)
		})
		w.publish(numbered(0, 200)...)
		pass(3 * time.Second)
		w.publish(text("fresh"))
		pass(0)
		assert.Contains(t, receiver.bodies(), "fresh")
		assert.InDelta(t, 59, firsts.add(0), 5, "all 64, less those that have just failed")
		assert.Equal(t, 32, retries.add(0))
	})
}

func TestHangingEndpointsLeaveAHealthyOneItsShare(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var hanging gauge
		for i := range 20 {
			w.receiver(fmt.Sprint("hanging", i), func(http.ResponseWriter, request) { hanging.hold(4 * time.Second) })
		}
		healthy := w.receiver("healthy", status(200))
		w.publish(numbered(0, 300)...)
		pass(time.Second)
		assert.Len(t, healthy.seen(), 300)
		assert.LessOrEqual(t, hanging.add(0), 100)
	}, func(c *broker.Config) { c.Push.MaxRequests = 100 })
}

func TestLargeBodiesShareTheMemoryOfAllRequests(t *testing.T) {
	const requests, subscriptions, size, memory = 100, 10, 256 << 10, 4 << 20
	simulate(t, func(t *testing.T, w *world) {
		w.topic(func(s *model.TopicSettings) { s.MaxBytes = size })
		var held gauge
		receiver := w.host("hook", func(http.ResponseWriter, request) { held.hold(time.Second) })
		for i := range subscriptions {
			w.subscribe(fmt.Sprint("s", i), to("http://hook.test"))
		}
		// Every subscription has its turn by the time that the large bodies come.
		w.publish(text("small"))
		pass(1500 * time.Millisecond)
		w.publish(slices.Repeat([]model.Content{{Body: make([]byte, size)}}, 10)...)
		pass(time.Minute)
		assert.Len(t, receiver.seen(), 11*subscriptions)
		assert.LessOrEqual(t, held.add(0), memory/size)
	}, func(c *broker.Config) { c.Push.MaxRequests, c.Push.MaxBytes = requests, memory })
}

func TestManySubscriptionsShareFewWorkers(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const topics = 3000 / model.MaxSubscriptions
		receiver := w.host("hook", func(http.ResponseWriter, request) { time.Sleep(100 * time.Millisecond) })
		for i := range topics {
			_, _, err := w.PutTopic(w.ctx, root, fmt.Sprint("t", i), broker.Upsert, func(*model.TopicSettings) {})
			require.NoError(t, err)
			for j := range model.MaxSubscriptions {
				_, _, err := w.PutSubscription(w.ctx, root, broker.SubscriptionPut{
					Topic: fmt.Sprint("t", i), Name: fmt.Sprint("s", j), Defaults: model.WebhookSubscriptionDefaults(), Edit: to("http://hook.test"),
				})
				require.NoError(t, err)
			}
		}
		for i := range topics {
			_, err := w.Publish(w.ctx, root, fmt.Sprint("t", i), make([]model.Draft, 1), broker.AllOrNone)
			require.NoError(t, err)
		}
		pass(3 * time.Second)
		assert.Len(t, receiver.seen(), topics*model.MaxSubscriptions)
	})
}

func TestStoppingFinishesRequestsAndTheNextStartGoesOn(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", func(http.ResponseWriter, request) { time.Sleep(5 * time.Second) })
		w.publish(numbered(0, 100)...)
		pass(2 * time.Second)
		w.stopWork()
		assert.Equal(t, 100-64, w.backlog("hook"))

		w.start()
		pass(time.Minute)
		assert.Len(t, receiver.seen(), 100)
	})
}
