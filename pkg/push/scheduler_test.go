package push_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// hangers makes topics that are full of subscriptions to an endpoint that never answers, and
// publishes one message to each.
func (w *world) hangers(topics int, open *gauge) *receiver {
	hanging := w.host("hanging", func(_ http.ResponseWriter, r request) {
		time.Sleep(time.Millisecond) // so that a request which timed out at this instant is counted out first
		open.add(1)
		<-r.Context().Done()
		open.add(-1)
	})
	for i := range topics {
		name := fmt.Sprint("t", i)
		w.topicOf(root, name, model.MaxSubscriptions, "http://hanging.test")
		_, err := w.Publish(w.ctx, root, name, make([]model.Draft, 1), broker.AllOrNone)
		require.NoError(w.t, err)
	}
	return hanging
}

func (w *world) topicOf(who model.Caller, name string, subscriptions int, endpoint string) {
	_, _, err := w.PutTopic(w.ctx, who, name, broker.Upsert, func(*model.TopicSettings) {})
	require.NoError(w.t, err)
	for i := range subscriptions {
		_, _, err := w.PutSubscription(w.ctx, who, broker.SubscriptionPut{
			Topic: name, Name: fmt.Sprint("s", i), Defaults: model.WebhookSubscriptionDefaults(), Edit: to(endpoint),
		})
		require.NoError(w.t, err)
	}
}

func TestHangingEndpointsDelayNeitherAnotherAccountNorAKnownGoodEndpoint(t *testing.T) {
	const requests = 100
	simulate(t, func(t *testing.T, w *world) {
		stranger := model.Caller{Account: "other", Role: model.Admin}
		others, good := w.host("other", status(200)), w.receiver("good", status(200))
		w.topicOf(stranger, topic, 1, "http://other.test")
		w.publish(text("proof"))
		pass(time.Hour)
		w.stopWork()
		w.start() // what is known of an endpoint outlives the process

		var open gauge
		hanging := w.hangers(4, &open)
		for i := range 30 {
			w.publish(text("a"))
			_, err := w.Publish(w.ctx, stranger, topic, make([]model.Draft, 1), broker.AllOrNone)
			require.NoError(t, err)
			pass(0)
			require.Len(t, others.seen(), i+1)
			require.Len(t, good.seen(), i+2)
			pass(7 * time.Second)
		}
		assert.LessOrEqual(t, open.add(0), requests*3/5)
		tried := map[string]bool{}
		for _, r := range hanging.seen() {
			tried[r.Header.Get("X-Mns-Topic-Name")+r.Header.Get("X-Mns-Subscription-Name")] = true
		}
		assert.Len(t, tried, 4*model.MaxSubscriptions, "each gets its request")

		newcomer := w.receiver("new", status(200))
		w.publish(text("a"))
		pass(0)
		assert.Len(t, newcomer.seen(), 1, "those that are known to be slow leave room for an unknown one")
	}, func(c *broker.Config) { c.Push.MaxRequests = requests })
}

// counted is a store that counts its calls on lanes.
type counted struct {
	store.Store
	calls atomic.Int64
}

func (s *counted) Claim(ctx context.Context, now time.Time, claim store.Claim) ([]store.Entry, error) {
	s.calls.Add(1)
	return s.Store.Claim(ctx, now, claim)
}

func (s *counted) Swap(ctx context.Context, now time.Time, id model.ID, changes []store.Change) ([]bool, error) {
	s.calls.Add(1)
	return s.Store.Swap(ctx, now, id, changes)
}

func (s *counted) Wait(ctx context.Context, now time.Time, from store.Selection, timeout, idle time.Duration) (bool, error) {
	s.calls.Add(1)
	return s.Store.Wait(ctx, now, from, timeout, idle)
}

func TestWaitingForAnAnswerCostsTheStoreNothing(t *testing.T) {
	var s counted
	simulate(t, func(t *testing.T, w *world) {
		var open gauge
		w.hangers(2, &open)
		pass(2 * time.Second)
		before := s.calls.Load()
		pass(model.DefaultPushTimeout - 3*time.Second)
		assert.Equal(t, 2*model.MaxSubscriptions, open.add(0))
		assert.Equal(t, before, s.calls.Load())
	}, func(c *broker.Config) { s.Store, c.Store = c.Store, &s })
}

func TestLackOfSocketsCountsAgainstNoEndpoint(t *testing.T) {
	var exhausted atomic.Bool
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(200), func(s *model.SubscriptionSettings) { s.MaxAttempts = 1 })
		exhausted.Store(true)
		w.publish(numbered(0, 30)...)
		pass(20 * time.Second)
		assert.Equal(t, model.Health{Breaker: model.BreakerClosed}, w.health("hook"))
		assert.Equal(t, 1, strings.Count(w.logs.String(), "lack of sockets"))

		exhausted.Store(false)
		pass(2 * time.Second)
		require.Len(t, receiver.seen(), 30)
		assert.Equal(t, "1", receiver.seen()[0].Header.Get("Kurir-Attempt"))
	}, func(c *broker.Config) {
		dial := c.Push.Dial
		c.Push.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if exhausted.Load() {
				return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", syscall.EMFILE)}
			}
			return dial(ctx, network, address)
		}
	})
}

// largest is a store that remembers the bytes of its largest append.
type largest struct {
	store.Store
	bytes gauge
}

func (s *largest) Append(ctx context.Context, now time.Time, items []store.Item) error {
	size := 0
	for i := range items {
		size += len(items[i].Payload)
	}
	s.bytes.add(size)
	defer s.bytes.add(-size)
	return s.Store.Append(ctx, now, items)
}

func TestPublishHoldsNoEnvelopeForEachQueueAtOnce(t *testing.T) {
	const queues, messages, size, memory = 20, 20, 60 << 10, 8 << 20
	var s largest
	simulate(t, func(t *testing.T, w *world) {
		for i := range queues {
			name := fmt.Sprint("q", i)
			w.queue(name, func(*model.QueueSettings) {})
			w.subscribe(name, to("acs:mns:::queues/"+name), func(s *model.SubscriptionSettings) { s.Format = model.JSONFormat })
		}
		w.publish(slices.Repeat([]model.Content{text(strings.Repeat("a", size))}, messages)...)
		pass(time.Minute)
		assert.Less(t, s.bytes.add(0), memory)
		for i := range queues {
			assert.Equal(t, messages, w.count(model.QueueRef(fmt.Sprint("q", i))))
		}
	}, func(c *broker.Config) { s.Store, c.Store, c.Push.MaxBytes = c.Store, &s, memory })
}

func TestNoPushIsStrandedBehindALaggingIndex(t *testing.T) {
	for _, lag := range []time.Duration{2 * time.Second, 30 * time.Second, 5 * time.Minute, 30 * time.Minute} {
		for name, agendaLag := range map[string]time.Duration{"backlog": 0, "everything": lag} {
			t.Run(fmt.Sprint(name, lag), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(t, true)
					w.topic(func(s *model.TopicSettings) { s.Retention = 7 * model.Day })
					w.index.SetLag(func(lane model.ID) time.Duration {
						if lane == agenda.Lane {
							return agendaLag
						}
						return lag
					})
					failsOnce := func(w http.ResponseWriter, r request) {
						if r.Header.Get("Kurir-Attempt") == "1" {
							w.WriteHeader(http.StatusInternalServerError)
						}
					}
					receivers := []*receiver{
						w.receiver("plain", failsOnce), w.receiver("capped", failsOnce, concurrency(1)), w.receiver("paused", failsOnce),
						w.receiver("rated", failsOnce, func(s *model.SubscriptionSettings) { s.MaxRate, s.RatePeriod = 1, time.Minute }),
					}
					require.NoError(t, w.Pause(w.ctx, root, topic, "paused", true))
					w.publish(text("a"), model.Content{OrderKey: "k"}, model.Content{OrderKey: "k"})
					pass(time.Second)
					require.NoError(t, w.Pause(w.ctx, root, topic, "paused", false))
					pass(2 * model.Day)
					for i, receiver := range receivers {
						assert.Len(t, receiver.bodies(), 6, "receiver %d", i)
					}
				})
			})
		}
	}
}
