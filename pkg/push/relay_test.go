package push_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store"
)

func simulateRelay(t *testing.T, test func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, true, func(c *broker.Config) { c.Push.Relayed = true })) })
}

// stream publishes, and returns the log entries as a change stream would.
func (w *world) stream(contents ...model.Content) []push.Record {
	w.t.Helper()
	ids := w.publish(contents...)
	published, err := w.Topic(w.ctx, root, topic)
	require.NoError(w.t, err)
	read := store.LogRead{Log: published.ID, From: time.Now(), To: store.Never, Page: store.Page{Limit: model.MaxPage}}
	entries, _, err := w.store.ReadLog(w.ctx, time.Now(), read)
	require.NoError(w.t, err)
	var records []push.Record
	for _, entry := range entries {
		if slices.Contains(ids, entry.ID.String()) {
			records = append(records, push.Record{Log: published.ID, Entry: entry})
		}
	}
	require.Len(w.t, records, len(contents))
	return records
}

// relay returns how long the batch took.
func (w *world) relay(records []push.Record) time.Duration {
	w.t.Helper()
	started := time.Now()
	_, failures := w.Pusher.Relay(w.ctx, records)
	require.Equal(w.t, make([]error, len(records)), failures)
	return time.Since(started)
}

func TestRelayedPushesThatSucceedNeedNoWrite(t *testing.T) {
	simulateRelay(t, func(t *testing.T, w *world) {
		var receivers []*receiver
		for i := range 10 {
			receivers = append(receivers, w.receiver(fmt.Sprint("hook", i), status(200)))
		}
		records := w.stream(model.Content{Body: make([]byte, 256)})
		assert.Less(t, len(records[0].Entry.Payload)+len(records[0].Entry.Relay), 450)
		late := w.receiver("late", status(200))
		require.NoError(t, w.DeleteSubscription(w.ctx, root, topic, "hook0"))

		w.store.failAppends.Store(true)
		w.relay(records)
		assert.Empty(t, late.seen())
		assert.Empty(t, receivers[0].seen())
		for _, receiver := range receivers[1:] {
			assert.Len(t, receiver.seen(), 1)
		}
	})
}

func TestRelayedFailureKeepsItsScheduleAndTheRelayGetsTheEndpointBack(t *testing.T) {
	simulateRelay(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(500))
		records := w.stream(text("a"))
		w.relay(records)
		w.relay(records)
		pass(5 * time.Second)
		receiver.answers(status(200))
		pass(time.Minute)
		assert.Equal(t, []time.Duration{time.Second, 2 * time.Second, 4 * time.Second}, receiver.gaps())
		assert.Len(t, w.attempts("hook", ""), 3)

		for _, appends := range []int64{2, 1} { // one is history's
			records = w.stream(text("b"))
			before := w.store.appends.Load()
			w.relay(records)
			pass(time.Minute)
			assert.Equal(t, before+appends, w.store.appends.Load())
		}
		assert.Equal(t, []string{"b", "b"}, receiver.bodies()[4:])
	})
}

func TestEndpointThatHangsOrDawdlesHoldsUpTheRelayOnce(t *testing.T) {
	simulateRelay(t, func(t *testing.T, w *world) {
		healthy := w.receiver("healthy", status(200))
		slow := w.receiver("slow", func(http.ResponseWriter, request) { time.Sleep(2 * time.Second) })
		w.receiver("hanging", hang)
		assert.Equal(t, model.DefaultPushTimeout, w.relay(w.stream(numbered(0, 100)...)))
		assert.Zero(t, w.relay(w.stream(numbered(100, 100)...)))
		assert.Len(t, healthy.seen(), 200)
		pass(10 * time.Second)
		assert.Len(t, slow.seen(), 200)
		assert.Equal(t, 200, w.backlog("hanging"))
	})
}

func TestRelayLeavesThePausedTheHastyAndTheExpiredToTheLane(t *testing.T) {
	simulateRelay(t, func(t *testing.T, w *world) {
		paused, hasty := w.receiver("paused", status(200)), w.receiver("hasty", status(200))
		records := w.stream(numbered(0, 600)...)
		require.NoError(t, w.Pause(w.ctx, root, topic, "paused", true))
		w.relay(records)
		assert.Less(t, len(hasty.seen()), 600)
		pass(time.Minute)
		assert.Len(t, hasty.seen(), 600)
		assert.Empty(t, paused.seen())
		assert.Equal(t, 600, w.backlog("paused"))

		late := w.receiver("late", status(200))
		records = w.stream(text("a"))
		pass(model.Day)
		w.relay(records)
		pass(time.Second)
		assert.Empty(t, late.seen())
		assert.Len(t, w.deadLetters("late"), 1)
	})
}

func TestOnlyTheStoreFailsARecord(t *testing.T) {
	simulateRelay(t, func(t *testing.T, w *world) {
		w.receiver("hook", func(w http.ResponseWriter, r request) {
			if time.Sleep(time.Millisecond); r.body == "1" {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		records := w.stream(numbered(0, 2)...)
		w.store.failAppends.Store(true)
		_, failures := w.Pusher.Relay(w.ctx, records)
		require.NoError(t, failures[0])
		require.ErrorIs(t, failures[1], errStoreDown)

		w.store.failAppends.Store(false)
		w.relay(records[1:])
		pass(100 * time.Millisecond)
		assert.Equal(t, 1, w.backlog("hook"))
	})
}

func TestRelayStoresAllBacklogsOfABatchInOneAppend(t *testing.T) {
	simulateRelay(t, func(t *testing.T, w *world) {
		names := []string{"a", "b", "c"}
		var receivers []*receiver
		for _, name := range names {
			receivers = append(receivers, w.receiver(name, status(200)))
			require.NoError(t, w.Pause(w.ctx, root, topic, name, true))
		}
		pass(time.Minute)
		records := w.stream(numbered(0, 20)...)
		require.Zero(t, w.backlog("a"), "the publish itself writes only the log")
		before := w.store.appends.Load()
		w.relay(records)
		assert.Equal(t, before+1, w.store.appends.Load())

		w.relay(append(records[10:], records...))
		for i, name := range names {
			require.NoError(t, w.Pause(w.ctx, root, topic, name, false))
			pass(time.Second)
			assert.Len(t, receivers[i].seen(), 20, "a repeated batch stores no second copy")
		}
	})
}

func TestPurgeTakesWhatIsStillInTheStream(t *testing.T) {
	simulateRelay(t, func(t *testing.T, w *world) {
		purged, other := w.receiver("purged", status(200)), w.receiver("other", status(200))
		records := w.stream(text("before"))
		pass(time.Second)
		require.NoError(t, w.Backlogs.Purge(w.ctx, root, model.SubscriptionRef(topic, "purged")))
		w.relay(append(records, w.stream(text("after"))...))
		pass(time.Minute)
		assert.Equal(t, []string{"after"}, purged.bodies())
		assert.ElementsMatch(t, []string{"before", "after"}, other.bodies())
	})
}

func TestRelayDoesNotBlameAnEndpointForItsOwnLackOfCPU(t *testing.T) {
	for _, busy := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			w := newWorld(t, true, func(c *broker.Config) {
				c.Push.Relayed = true
				if busy {
					c.Push.BusyTime = func() time.Duration { return time.Since(began) * 9 / 10 }
				}
			})
			receiver := w.receiver("hook", func(http.ResponseWriter, request) { time.Sleep(2 * time.Second) })
			w.relay(w.stream(numbered(0, 100)...))
			assert.Equal(t, !busy, len(receiver.seen()) < 100)
			assert.Equal(t, !busy, w.relay(w.stream(text("next"))) == 0, "a diverted push is only stored")
		})
	}
}
