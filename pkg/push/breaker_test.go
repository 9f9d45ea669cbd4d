package push_test

import (
	"flag"
	"net/http"
	"slices"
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
	for _, code := range []int{503, 404} {
		for _, policy := range []model.RetryPolicy{model.BackoffRetry, model.ExponentialRetry} {
			simulate(t, func(t *testing.T, w *world) {
				messages := *outageMessages
				receiver := w.receiver("hook", status(code), func(s *model.SubscriptionSettings) { s.Retry = policy })
				for first := 0; first < messages; first += 5 {
					w.publish(numbered(first, 5)...)
					time.Sleep(5 * time.Hour / time.Duration(messages))
				}
				during := len(receiver.seen())
				t.Logf("%d, %s: %d requests during the outage", code, policy, during)
				assert.Less(t, during, 100)

				receiver.answers(status(200))
				pass(time.Minute + 25*time.Second)
				assert.Len(t, receiver.seen(), during+messages)
				assert.Zero(t, w.backlog("hook"))
				assert.Equal(t, model.BreakerClosed, w.health("hook").Breaker)
			})
		}
	}
}

func TestOutageOfAnHourCostsFewRequestsIfTheBacklogAlreadyWaits(t *testing.T) {
	const waiting, later = 500, 120
	for _, code := range []int{503, 404} {
		for _, latency := range []time.Duration{0, 200 * time.Millisecond} {
			simulate(t, func(t *testing.T, w *world) {
				receiver := w.receiver("hook", status(200))
				w.publish(text("before"))
				pass(2 * time.Second)
				receiver.answers(func(w http.ResponseWriter, r request) {
					time.Sleep(latency + time.Duration(number(r)%20)*time.Millisecond)
					w.WriteHeader(code)
				})
				w.publish(numbered(0, waiting)...)
				for i := range later {
					pass(time.Hour / later)
					w.publish(numbered(i, 1)...)
				}
				during := len(receiver.seen()) - 1
				t.Logf("%d after %v: %d requests during the outage", code, latency, during)
				assert.Less(t, during, 100)

				receiver.answers(status(200))
				pass(10 * time.Minute)
				assert.Len(t, receiver.seen(), 1+during+waiting+later)
			})
		}
	}
}

func TestOutageOfAnHourCostsFewRequestsIfItMeetsFullConcurrency(t *testing.T) {
	const waiting = 1000
	for _, code := range []int{503, 404} {
		for _, gap := range []time.Duration{30 * time.Second, 10 * time.Minute, time.Hour} {
			simulate(t, func(t *testing.T, w *world) {
				var down atomic.Bool
				var failed atomic.Int32
				receiver := w.receiver("hook", func(w http.ResponseWriter, r request) {
					time.Sleep(100*time.Millisecond + time.Duration(number(r)%20)*5*time.Millisecond)
					if down.Load() {
						failed.Add(1)
						w.WriteHeader(code)
					}
				})
				w.publish(numbered(0, waiting)...)
				pass(time.Second)
				down.Store(true)
				pass(time.Second)
				require.GreaterOrEqual(t, failed.Load(), int32(64))
				for i := range int(time.Hour / gap) {
					pass(gap)
					w.publish(numbered(i, 1)...)
				}
				t.Logf("%d, a message every %v: %d requests during the outage", code, gap, failed.Load())
				assert.Less(t, failed.Load(), int32(100))

				down.Store(false)
				pass(4 * time.Minute)
				assert.Equal(t, model.BreakerClosed, w.health("hook").Breaker)
				pass(10 * time.Minute)
				assert.Len(t, receiver.seen(), int(failed.Load())+waiting+int(time.Hour/gap))
			})
		}
	}
}

func TestEndpointThatWorksSoonGetsItsWholeConcurrency(t *testing.T) {
	for _, latency := range []time.Duration{100 * time.Millisecond, 10 * time.Second} {
		simulate(t, func(t *testing.T, w *world) {
			var open atomic.Int32
			w.receiver("hook", func(http.ResponseWriter, request) {
				open.Add(1)
				time.Sleep(latency)
				open.Add(-1)
			})
			w.publish(numbered(0, 200)...)
			pass(min(latency, time.Second) + 10*time.Millisecond)
			assert.EqualValues(t, 64, open.Load(), latency)
		})
	}
}

func TestMessagesThatComeFarApartAddFewProbes(t *testing.T) {
	for _, gap := range []time.Duration{61 * time.Second, 181 * time.Second, 241 * time.Second, 301 * time.Second} {
		simulate(t, func(t *testing.T, w *world) {
			receiver := w.receiver("hook", status(404))
			w.publish(numbered(0, 200)...)
			for left := time.Hour; left > 0; left -= gap {
				pass(min(gap, left))
				w.publish(text("later"))
			}
			t.Logf("every %v: %d requests", gap, len(receiver.seen()))
			assert.Less(t, len(receiver.seen()), 100, gap)
		})
	}
}

func TestNewMessageDoesNotCutShortAWaitThatTheEndpointAskedFor(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", func(w http.ResponseWriter, _ request) {
			w.Header().Set("Retry-After", "120")
			w.WriteHeader(http.StatusTooManyRequests)
		})
		w.publish(numbered(0, 100)...)
		pass(20*time.Minute + 10*time.Second)
		before := len(receiver.seen())
		w.publish(text("later"))
		pass(time.Minute)
		assert.Len(t, receiver.seen(), before)
	})
}

var (
	badMessages    = flag.Int("bad-messages", 2000, "the longest run of bad messages to put before good ones")
	outageMessages = flag.Int("outage-messages", 10000, "the messages published during the outage of an hour")
)

// picky takes only the body "good", and counts those.
func picky(code int, good *atomic.Int32) func(http.ResponseWriter, request) {
	return func(w http.ResponseWriter, r request) {
		if r.body == "good" {
			good.Add(1)
		} else {
			w.WriteHeader(code)
		}
	}
}

func tenGood() []model.Content { return slices.Repeat([]model.Content{text("good")}, 10) }

func TestGoodMessagesBehindBadOnesArriveWithinAMinute(t *testing.T) {
	for _, bad := range []int{300, *badMessages} {
		// The longest gap that no early probe cuts short begins at 37.5 s, and the first usual one at 77.5 s.
		for wait, within := range map[time.Duration]time.Duration{
			0: 30 * time.Second, 38 * time.Second: time.Minute, 78 * time.Second: 30 * time.Second, 10*time.Minute + 16*time.Second: 30 * time.Second,
		} {
			simulate(t, func(t *testing.T, w *world) {
				var good atomic.Int32
				w.receiver("hook", picky(500, &good))
				w.publish(numbered(0, bad)...)
				pass(wait)
				w.publish(tenGood()...)
				published := time.Now()
				for good.Load() < 10 && time.Since(published) < time.Minute {
					pass(time.Second)
				}
				t.Logf("%v after %d bad messages, the good ones took %v", wait, bad, time.Since(published))
				assert.EqualValues(t, 10, good.Load())
				assert.Less(t, time.Since(published), within, "they wait for no probe that is a minute away")
				assert.Equal(t, model.BreakerClosed, w.health("hook").Breaker)
			})
		}
	}
}

func TestMessageAfterAQuietTimeIsTriedAtOnceOnASharedStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, true)
		var good atomic.Int32
		w.receiver("hook", picky(500, &good))
		w.publish(numbered(0, 100)...)
		pass(6 * time.Minute)
		pass(time.Until(w.health("hook").ProbeAt) + 5*time.Second)
		w.publish(tenGood()...)
		pass(5 * time.Second)
		assert.EqualValues(t, 10, good.Load())
	})
}

func TestGoodMessagesAreFoundWhileBadOnesKeepComing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var good atomic.Int32
		w.receiver("hook", picky(400, &good))
		w.publishSlowly(20)
		for range 30 {
			w.publish(tenGood()...)
			pass(100 * time.Millisecond)
		}
		for i := 0; i < 600 && good.Load() < 300; i++ {
			w.publish(text("bad"))
			pass(time.Second)
		}
		assert.EqualValues(t, 300, good.Load())
	})
}

func TestProbeKeepsTheOrderOfAKey(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(500))
		w.publishSlowly(20)
		w.publish(model.Content{Body: []byte("first"), OrderKey: "k"}, model.Content{Body: []byte("second"), OrderKey: "k"})
		pass(5 * time.Second)
		assert.Equal(t, []string{"first"}, receiver.bodies()[20:])
	})
}

func TestTrialEndsIfTheEndpointIsUnavailableAgain(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var good atomic.Int32
		receiver := w.receiver("hook", picky(503, &good))
		w.publish(append(numbered(0, 1000), text("good"))...)
		pass(8 * time.Second)
		assert.EqualValues(t, 1, good.Load())
		assert.Equal(t, model.BreakerOpen, w.health("hook").Breaker)
		assert.Less(t, len(receiver.seen()), 400)
	})
}

func TestProbesUseUntriedMessagesAtDoublingGaps(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(500))
		w.publishSlowly(19)
		assert.Equal(t, model.BreakerClosed, w.health("hook").Breaker)
		w.publishSlowly(1)
		assert.Equal(t, model.BreakerOpen, w.health("hook").Breaker)
		assert.WithinDuration(t, time.Now().Add(2500*time.Millisecond), w.health("hook").ProbeAt, time.Millisecond)

		w.publish(numbered(100, 10)...)
		pass(200 * time.Second)
		const s = time.Second
		assert.Equal(t, []time.Duration{5 * s / 2, 5 * s, 10 * s, 20 * s, 40 * s, 60 * s, 60 * s}, receiver.gaps()[19:])
		assert.Equal(t, "109", receiver.bodies()[20], "the newest comes first")
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(receiver.bodies()[19:]))), 8, "none is tried twice")
	})
}

func TestSustainedFailureOfAnyKindOpensTheBreaker(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		want := map[string]model.BreakerState{"unknown": model.BreakerOpen, "hanging": model.BreakerOpen}
		w.subscribe("unknown", to("http://unknown.test"))
		w.receiver("hanging", hang, func(s *model.SubscriptionSettings) { s.Timeout = time.Second })
		for name, code := range map[string]int{"timeout": 408, "busy": 429, "broken": 502, "moved": 302, "bad": 400, "lost": 404} {
			w.receiver(name, status(code))
			want[name] = model.BreakerOpen
		}
		for name, code := range map[string]int{"picky": 500, "overloaded": 503} {
			w.receiver(name, func(w http.ResponseWriter, r request) {
				if number(r)%3 != 0 {
					w.WriteHeader(code)
				}
			})
		}
		want["picky"], want["overloaded"] = model.BreakerClosed, model.BreakerOpen
		w.publishSlowly(60)
		pass(3 * time.Second)
		assert.Contains(t, w.logs.String(), `reason="the endpoint answered 404 Not Found"`)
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
