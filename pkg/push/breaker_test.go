package push_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
)

// publishSlowly publishes n messages, each once the one before has been tried.
func (w *world) publishSlowly(n int) {
	for _, content := range numbered(0, n) {
		w.publish(content)
		pass(time.Millisecond)
	}
}

func TestOutageOfAnHourCostsFewRequestsAndNoMessage(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const messages, plainRetrying = 10000, 4 * 10000
		receiver := w.receiver("hook", status(503), backoff)
		for first := 0; first < messages; first += 5 {
			w.publish(numbered(first, 5)...)
			time.Sleep(5 * time.Hour / messages)
		}
		during := len(receiver.seen())
		assert.Less(t, during, plainRetrying*2/100)

		receiver.answers(status(200))
		pass(time.Minute + 10*time.Second)
		delivered := map[string]bool{}
		for _, body := range receiver.bodies()[during:] {
			delivered[body] = true
		}
		dead := len(w.deadLetters("hook"))
		t.Logf("%d requests during the outage, %d delivered, %d dead", during, len(delivered), dead)
		assert.Equal(t, messages, len(delivered)+dead)
		assert.GreaterOrEqual(t, len(delivered), messages*99/100)
		assert.Equal(t, model.BreakerClosed, w.health("hook").Breaker)
	})
}

func TestProbesUseUntriedMessagesAtDoublingGaps(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(500))
		w.publishSlowly(19)
		assert.Equal(t, model.BreakerClosed, w.health("hook").Breaker)
		w.publishSlowly(1)
		assert.Equal(t, model.BreakerOpen, w.health("hook").Breaker)
		assert.WithinDuration(t, time.Now().Add(5*time.Second), w.health("hook").ProbeAt, time.Millisecond)

		w.publish(numbered(100, 10)...)
		pass(200 * time.Second)
		const s = time.Second
		assert.Equal(t, []time.Duration{5 * s, 10 * s, 20 * s, 40 * s, 60 * s, 60 * s}, receiver.gaps()[19:])
		assert.Equal(t, []string{"100", "101", "102", "103", "104", "105"}, receiver.bodies()[20:])
	})
}

func TestOnlyAnUnavailableEndpointOpensTheBreaker(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		want := map[string]model.BreakerState{"unknown": model.BreakerOpen, "hanging": model.BreakerOpen}
		w.subscribe("unknown", to("http://unknown.test"))
		w.receiver("hanging", hang, func(s *model.SubscriptionSettings) { s.Timeout = time.Second })
		for name, code := range map[string]int{"timeout": 408, "busy": 429, "broken": 502} {
			w.receiver(name, status(code))
			want[name] = model.BreakerOpen
		}
		for name, code := range map[string]int{"moved": 302, "bad": 400, "gone": 410} {
			w.receiver(name, status(code))
			want[name] = model.BreakerClosed
		}
		w.publish(numbered(0, 30)...)
		pass(3 * time.Second)
		for name, state := range want {
			assert.Equal(t, state, w.health(name).Breaker, name)
		}
		assert.Equal(t, "cannot look up unknown.test: no such host", w.health("unknown").LastFailure.Error)
		assert.Equal(t, "timed out waiting for an answer", w.health("hanging").LastFailure.Error)
		assert.Equal(t, time.Second, w.health("hanging").LastFailure.Latency)
	})
}

func TestBusyEndpointThatGoesDownIsSparedSoon(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(200))
		for second := range 66 {
			if second == 60 {
				receiver.answers(status(500))
			}
			w.publish(numbered(0, 10)...)
			pass(time.Second)
		}
		assert.Equal(t, model.BreakerOpen, w.health("hook").Breaker)
	})
}

func TestPoisonMessagesDelayNoOthers(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const work = 10 * time.Millisecond
		receiver := w.receiver("hook", func(w http.ResponseWriter, r request) {
			if number(r)%5 == 0 {
				w.WriteHeader(http.StatusInternalServerError)
			} else {
				time.Sleep(work)
			}
		})
		started := time.Now()
		for second := range 20 {
			w.publish(numbered(100*second, 100)...)
			pass(time.Second)
		}
		good := 0
		for _, r := range receiver.seen() {
			if n := number(r); n%5 != 0 {
				good++
				require.WithinDuration(t, started.Add(time.Duration(n/100)*time.Second), r.at, 5*work)
			}
		}
		assert.Equal(t, 1600, good)
		assert.NotContains(t, w.logs.String(), "breaker")
	})
}

func TestChangedEndpointGetsTheBacklogAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.receiver("hook", status(500))
		w.publish(numbered(0, 200)...)
		pass(80 * time.Second)
		require.Equal(t, model.BreakerOpen, w.health("hook").Breaker)

		mended := w.host("mended", status(200))
		w.subscribe("hook", to("http://mended.test"))
		pass(time.Second)
		assert.Len(t, mended.seen(), 200)
		assert.Zero(t, w.backlog("hook"))
	})
}

func TestMessagesThatExpireBehindTheBreakerCanBeRedriven(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(func(s *model.TopicSettings) { s.Retention = 10 * time.Minute })
		var up atomic.Bool
		var delivered atomic.Int32
		w.receiver("hook", func(w http.ResponseWriter, _ request) {
			if up.Load() {
				delivered.Add(1)
			} else {
				w.WriteHeader(http.StatusBadGateway)
			}
		})
		w.publish(numbered(0, 300)...)
		pass(11 * time.Minute)
		assert.Len(t, w.deadLetters("hook"), 300)
		assert.Equal(t, model.BreakerHalfOpen, w.health("hook").Breaker)

		up.Store(true)
		_, err := w.Backlogs.Redrive(w.ctx, root, model.SubscriptionRef(topic, "hook"))
		require.NoError(t, err)
		pass(time.Second)
		assert.EqualValues(t, 300, delivered.Load())
	})
}

func TestRecoveryHoldsOnAnInstanceThatOnlySawTheOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, true)
		receiver := w.receiver("hook", status(500), backoff)
		first := w.Broker
		w.publishSlowly(19)
		pass(time.Second)
		w.stopWork()

		w.start()
		w.publish(numbered(100, 30)...)
		pass(time.Second)
		require.Equal(t, model.BreakerOpen, w.health("hook").Breaker)
		receiver.answers(func(w http.ResponseWriter, r request) {
			if r.body == "poison" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		pass(30 * time.Second)
		require.Zero(t, w.backlog("hook"))
		w.stopWork()

		w.work(first)
		w.publish(text("poison"))
		pass(time.Second)
		assert.Equal(t, model.BreakerClosed, w.health("hook").Breaker)
		w.publish(numbered(200, 500)...)
		pass(time.Second)
		assert.Equal(t, 1, w.backlog("hook"))

		pass(10 * time.Minute)
		kept, err := w.store.ListRecords(w.ctx, time.Now(), "push-status/"+w.subscribe("hook").TopicID.String(), "", "", 1)
		require.NoError(t, err)
		assert.Empty(t, kept)
	})
}

func TestFailuresThatOutlastTheirTurnOpenTheBreaker(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.receiver("hook", hang)
		w.publish(numbered(0, 200)...)
		pass(time.Second)
		w.stopWork()
		assert.Equal(t, model.BreakerOpen, w.health("hook").Breaker)
	})
}
