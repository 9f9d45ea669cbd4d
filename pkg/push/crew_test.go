package push_test

import (
	"fmt"
	"net/http"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
)

// quickReceivers subscribes endpoints that could together take twice a crew's requests, and has each answer once.
func (w *world) quickReceivers(answer func(http.ResponseWriter, request)) (receivers []*receiver, crew int) {
	crew = 32 * runtime.GOMAXPROCS(0)
	for i := range crew / 32 {
		receivers = append(receivers, w.receiver(fmt.Sprint("quick", i), status(200)))
	}
	w.publish(text("first"))
	pass(time.Second)
	for _, r := range receivers {
		r.answers(answer)
	}
	return receivers, crew
}

func seenSinceFirst(receivers []*receiver) (requests int) {
	for _, r := range receivers {
		requests += len(r.seen()) - 1
	}
	return requests
}

func roomy(c *broker.Config) { c.Push.MaxRequests = 1 << 16 }

func TestQuickEndpointsShareFewConnections(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var open gauge
		receivers, crew := w.quickReceivers(func(http.ResponseWriter, request) { open.hold(time.Millisecond) })
		w.publish(numbered(0, 200)...)
		pass(time.Second)
		for _, r := range receivers {
			assert.Len(t, r.seen(), 201)
		}
		assert.InDelta(t, crew, open.add(0), float64(len(receivers)), "a lone request of each may come on top")
	}, roomy)
}

func TestQuickEndpointsThatSlowDownGetAllTheirRequestsAndHoldUpNoLoneOne(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var open gauge
		receivers, _ := w.quickReceivers(func(http.ResponseWriter, request) { open.hold(5 * time.Second) })
		w.publish(numbered(0, 100)...)
		pass(0)
		late := w.receiver("late", status(200))
		for i := range 2 {
			w.publish(text("lone"))
			pass(0)
			assert.Len(t, late.seen(), i+1)
		}
		pass(50 * time.Millisecond)
		assert.Equal(t, 64*len(receivers), open.add(0))
	}, roomy)
}

func TestRequestsThatWaitForTheCrewDoNotGoAfterAPause(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receivers, crew := w.quickReceivers(func(http.ResponseWriter, request) { time.Sleep(time.Millisecond) })
		pause := func(paused bool) {
			for i := range receivers {
				require.NoError(t, w.Pause(w.ctx, root, topic, fmt.Sprint("quick", i), paused))
			}
		}
		w.publish(numbered(0, 64)...)
		pass(0)
		begun := seenSinceFirst(receivers)
		require.InDelta(t, crew, begun, float64(len(receivers)))
		pause(true)
		pass(time.Minute)
		assert.Equal(t, begun, seenSinceFirst(receivers))
		pause(false)
		pass(time.Second)
		assert.Equal(t, 64*len(receivers), seenSinceFirst(receivers))
	}, roomy)
}

func TestRequestsThatWaitForTheCrewGoToANewEndpoint(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receivers, _ := w.quickReceivers(func(http.ResponseWriter, request) { time.Sleep(time.Millisecond) })
		moved := w.host("moved", status(200))
		w.publish(numbered(0, 64)...)
		pass(0)
		begun := seenSinceFirst(receivers)
		require.Less(t, begun, 64*len(receivers))
		for i := range receivers {
			w.subscribe(fmt.Sprint("quick", i), to("http://moved.test"))
		}
		pass(time.Minute)
		assert.Equal(t, begun, seenSinceFirst(receivers))
		assert.Len(t, moved.seen(), 64*len(receivers)-begun)
	}, roomy)
}
