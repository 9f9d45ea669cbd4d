package push_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

func asIs(*model.QueueSettings) {}

func toQueue(name string) edit { return typed(model.QueueEndpoint, name) }

func TestQueuesGetAPublishInItsOwnAppend(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("plain", asIs)
		w.queue("twin", asIs)
		w.queue("wrapped", asIs)
		w.queue("slow", func(s *model.QueueSettings) { s.Delay = time.Minute })
		for name, queue := range map[string]string{"a": "plain", "b": "plain", "c": "twin", "d": "slow"} {
			w.subscribe(name, toQueue(queue))
		}
		w.subscribe("e", to("acs:mns:r:1:queues/wrapped"), mns(model.XMLFormat))
		body := strings.Repeat("<", model.DefaultBodyLimit)
		properties := []model.Property{{Name: "colour", Value: "red"}}
		before := w.store.appends.Load()
		id := w.publish(model.Content{Body: []byte(body), Tag: "t", Properties: properties})[0]
		assert.Equal(t, before+1, w.store.appends.Load())

		assert.Len(t, w.browse(model.QueueRef("plain")), 2)
		got := w.browse(model.QueueRef("twin"))[0]
		assert.Equal(t, []any{id, body, "t", properties}, []any{got.ID, string(got.Body), got.Tag, got.Properties})
		assert.Equal(t, model.Delayed, w.browse(model.QueueRef("slow"))[0].State)
		assert.Equal(t, body, envelope(t, model.XMLFormat, string(w.browse(model.QueueRef("wrapped"))[0].Body))["Message"])
	})
}

func TestMissingOrRefusingQueueIsRetriedAndExplained(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("s", toQueue("jobs"))
		w.publish(text(strings.Repeat("a", 2000)))
		pass(time.Second / 2)
		assert.Equal(t, "the queue jobs does not exist", w.health("s").LastFailure.Error)

		w.queue("jobs", func(s *model.QueueSettings) { s.MaxBytes = 1024 })
		pass(time.Second)
		assert.Contains(t, w.health("s").LastFailure.Error, "2000 bytes; the limit here is 1024")

		w.queue("jobs", func(s *model.QueueSettings) { s.MaxBytes = 2048 })
		pass(2 * time.Second)
		assert.Equal(t, 1, w.count(model.QueueRef("jobs")))
		assert.Zero(t, w.backlog("s"))
	})
}

func TestFailingStoreCostsAQueueDeliveryNoAttempt(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", asIs)
		w.subscribe("s", toQueue("jobs"), backoff)
		_, err := w.Publish(w.ctx, root, topic, []model.Draft{{Delay: new(time.Second)}}, broker.AllOrNone)
		require.NoError(t, err)
		w.store.failAppends.Store(true)
		pass(2 * time.Minute)
		w.store.failAppends.Store(false)
		pass(2 * time.Second)
		assert.Equal(t, 1, w.count(model.QueueRef("jobs")))
		assert.Empty(t, w.attempts("s", ""))
	})
}

func TestExcessOverAQueuesRateWaitsInTheLane(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", asIs)
		w.subscribe("s", toQueue("jobs"))
		w.publish(numbered(0, 8000)...)
		pass(100 * time.Millisecond)
		assert.InDelta(t, 5750, w.count(model.QueueRef("jobs")), 250)
		pass(time.Second)
		assert.Equal(t, 8000, w.count(model.QueueRef("jobs")))
	})
}

func TestOrderSurvivesTheWayIntoAQueue(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", asIs)
		w.subscribe("s", toQueue("jobs"))
		ordered := numbered(0, 30)
		for i := range ordered {
			ordered[i].OrderKey = "k"
		}
		w.publish(ordered...)
		pass(time.Second)
		got, err := w.Receive(w.ctx, root, model.QueueRef("jobs"), broker.ReceiveOptions{Max: 100})
		require.NoError(t, err)
		require.Len(t, got, len(ordered))
		for i := range got {
			assert.Equal(t, ordered[i].Body, got[i].Body)
		}
	})
}
