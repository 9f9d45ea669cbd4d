package push_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestFailingEndpointsGiveWayOnlyWhileTheProcessIsBusy(t *testing.T) {
	const topics, failing = 2, 2 * model.MaxSubscriptions
	simulate(t, func(t *testing.T, w *world) {
		healthy, refusing := w.receiver("healthy", status(200)), w.host("refusing", status(503))
		for i := range topics {
			w.topicOf(root, fmt.Sprint("t", i), model.MaxSubscriptions, "http://refusing.test")
			_, err := w.Publish(w.ctx, root, fmt.Sprint("t", i), make([]model.Draft, 1), broker.AllOrNone)
			require.NoError(t, err)
		}
		pass(1500 * time.Millisecond)
		require.Len(t, refusing.seen(), 2*failing, "on a quiet server every retry is on time")

		for range 25 { // their next retries are due after 1.5 s of this
			w.publish(numbered(0, model.MaxBatch)...)
			pass(80 * time.Millisecond)
		}
		assert.Len(t, healthy.seen(), 25*model.MaxBatch)
		assert.InDelta(t, 2*failing+75, len(refusing.seen()), 5)
		pass(3 * time.Second)
		assert.Len(t, refusing.seen(), 3*failing, "each has had its retry")
	})
}

func TestThoseThatGaveWayGoOnceTheProcessIsQuiet(t *testing.T) {
	const topics, failing = 10, 10 * model.MaxSubscriptions
	simulate(t, func(t *testing.T, w *world) {
		w.receiver("healthy", status(200))
		recovering := w.host("recovering", status(503))
		for i := range topics {
			w.topicOf(root, fmt.Sprint("t", i), model.MaxSubscriptions, "http://recovering.test")
			_, err := w.Publish(w.ctx, root, fmt.Sprint("t", i), make([]model.Draft, 1), broker.AllOrNone)
			require.NoError(t, err)
		}
		pass(1500 * time.Millisecond)
		require.Len(t, recovering.seen(), 2*failing)
		recovering.answers(status(200))
		for range 25 {
			w.publish(numbered(0, model.MaxBatch)...)
			pass(80 * time.Millisecond)
		}
		require.Less(t, len(recovering.seen()), 2*failing+failing/10)
		pass(4 * time.Second)
		assert.Len(t, recovering.seen(), 3*failing, "at 50 a second they would need 20 s")
	})
}

func TestNewEndpointThatHangsGetsOneRequestWhileTheProcessIsBusy(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.receiver("healthy", status(200))
		var open gauge
		hanging := w.host("hanging", func(http.ResponseWriter, request) { open.hold(time.Minute) })
		w.topicOf(root, "new", 1, "http://hanging.test")
		for i := range 70 {
			w.publish(numbered(0, model.MaxBatch)...)
			if i == 20 {
				_, err := w.Publish(w.ctx, root, "new", make([]model.Draft, 5), broker.AllOrNone)
				require.NoError(t, err)
			}
			pass(80 * time.Millisecond)
		}
		assert.Len(t, hanging.seen(), 1)
		pass(time.Minute)
		assert.GreaterOrEqual(t, len(hanging.seen()), 5)
	})
}
