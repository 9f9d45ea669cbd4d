package push_test

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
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
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store"
)

func concurrency(n int) edit { return func(s *model.SubscriptionSettings) { s.MaxConcurrency = n } }

func timeout(d time.Duration) edit { return func(s *model.SubscriptionSettings) { s.Timeout = d } }

func gaps(attempts int, all ...time.Duration) edit {
	return func(s *model.SubscriptionSettings) { s.RetryGaps, s.MaxAttempts = all, attempts }
}

// mortal is one instance's view of a store. Once it is dead it can write nothing, while the endpoint
// goes on with the requests that it made.
type mortal struct {
	store.Store
	dead atomic.Bool
}

func (s *mortal) Claim(ctx context.Context, now time.Time, claim store.Claim) ([]store.Entry, error) {
	if s.dead.Load() {
		return nil, errStoreDown
	}
	return s.Store.Claim(ctx, now, claim)
}

func (s *mortal) Swap(ctx context.Context, now time.Time, id model.ID, changes []store.Change) ([]bool, error) {
	if s.dead.Load() {
		return nil, errStoreDown
	}
	return s.Store.Swap(ctx, now, id, changes)
}

func (s *mortal) PutRecord(ctx context.Context, now time.Time, space string, record store.Record) (uint64, error) {
	if s.dead.Load() {
		return 0, errStoreDown
	}
	return s.Store.PutRecord(ctx, now, space, record)
}

func (s *mortal) DeleteRecord(ctx context.Context, now time.Time, space, name string, version uint64) error {
	if s.dead.Load() {
		return errStoreDown
	}
	return s.Store.DeleteRecord(ctx, now, space, name, version)
}

// replaceInstances keeps two instances working for a time, and kills or stops the older at random moments.
func (w *world) replaceInstances(seed uint64, longest, total time.Duration) {
	w.stopWork()
	random := rand.New(rand.NewPCG(seed, 0))
	var all sync.WaitGroup
	var ends []func(kill bool)
	for started := time.Now(); time.Since(started) < total; time.Sleep(time.Duration(random.Int64N(int64(longest)))) {
		config, own := w.config, &mortal{Store: w.store}
		config.Store = own
		b := broker.New(config)
		ctx, stop := context.WithCancel(w.ctx)
		all.Go(func() {
			b.Work(ctx, 8, 0)
			b.Pusher.Close()
		})
		ends = append(ends, func(kill bool) {
			own.dead.Store(kill)
			stop()
		})
		if len(ends) > 2 {
			ends[0](random.IntN(2) == 0)
			ends = ends[1:]
		}
	}
	w.start()
	for _, end := range ends {
		end(false)
	}
	all.Wait()
}

func TestConcurrencyCapIsExactAcrossInstancesStopsAndKills(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			const most, messages = 3, 60
			w := newWorld(t, true)
			var open gauge
			var running sync.Map
			w.receiver("hook", func(_ http.ResponseWriter, r request) {
				_, twice := running.LoadOrStore(r.body, true)
				assert.False(t, twice, "a job runs on top of itself")
				open.hold(time.Duration(number(r)*7%12)*10*time.Second + time.Second)
				running.Delete(r.body)
			}, concurrency(most), timeout(3*time.Minute))
			w.publish(numbered(0, messages)...)
			w.replaceInstances(seed, 3*time.Minute, 30*time.Minute)
			pass(time.Hour)
			assert.Equal(t, most, open.add(0))
			assert.Zero(t, w.backlog("hook"))
			assert.Empty(t, w.deadLetters("hook"))
		})
	}
}

func TestRateHoldsAcrossInstancesStopsAndKills(t *testing.T) {
	for _, gap := range []time.Duration{time.Second / 2, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, true)
			receiver := w.receiver("hook", status(200), func(s *model.SubscriptionSettings) { s.MaxRate, s.RatePeriod = 2, 2*gap })
			w.publish(numbered(0, 100)...)
			w.replaceInstances(1, 10*gap, 100*gap)
			pass(100*gap + time.Minute)
			assert.GreaterOrEqual(t, slices.Min(receiver.gaps()), gap-time.Millisecond)
			assert.Zero(t, w.backlog("hook"))
		})
	}
}

func TestOnePushAMinuteIsOnTimeAndAResumeDoesNotHurryIt(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(200), func(s *model.SubscriptionSettings) { s.MaxRate, s.RatePeriod = 1, time.Minute })
		w.publish(numbered(0, 4)...)
		pass(90 * time.Second)
		require.NoError(t, w.Pause(w.ctx, root, topic, "hook", false))
		pass(time.Hour)
		assert.Equal(t, []time.Duration{time.Minute, time.Minute, time.Minute}, receiver.gaps())
	})
}

func TestRetriesDoNotKeepTheOnlyPlaceFromUntriedMessages(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", func(w http.ResponseWriter, _ request) {
			time.Sleep(10 * time.Second)
			w.WriteHeader(http.StatusInternalServerError)
		}, concurrency(1), gaps(100, time.Second))
		w.publish(numbered(0, 5)...)
		pass(95 * time.Second)
		assert.Contains(t, receiver.bodies(), "4")
	})
}

func TestThousandLongJobsRunAtOnceAndOnlyOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var open gauge
		receiver := w.receiver("hook", func(http.ResponseWriter, request) { open.hold(13 * time.Minute) },
			concurrency(model.MaxPushConcurrency), timeout(model.MaxPushTimeout))
		w.publish(numbered(0, 1100)...)
		pass(time.Second)
		assert.Equal(t, model.MaxPushConcurrency, w.Pusher.LongRequests())
		pass(time.Hour)
		assert.Equal(t, model.MaxPushConcurrency, open.add(0))
		assert.Len(t, receiver.seen(), 1100)
	})
}

func TestHostWithADeadlineBeginsNoRequestThatItCouldNotFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const life, messages = 15 * time.Minute, 8
		w := newWorld(t, true)
		var open gauge
		receiver := w.receiver("hook", func(_ http.ResponseWriter, r request) {
			open.hold(time.Duration(1+number(r)%2*12) * time.Minute)
		}, concurrency(2), timeout(model.MaxPushTimeout))
		w.stopWork()
		w.publish(numbered(0, messages)...)

		var hosts sync.WaitGroup
		var invoke func()
		invoke = func() {
			b, deadline := broker.New(w.config), time.Now().Add(life)
			ctx, retire := context.WithDeadline(w.ctx, deadline.Add(-time.Minute))
			defer retire()
			successor := context.AfterFunc(ctx, func() { hosts.Go(invoke) })
			b.Work(push.WithDeadline(ctx, deadline, retire), 8, 70*time.Second)
			successor()
			b.Pusher.Close()
			assert.True(t, time.Now().Before(deadline))
		}
		hosts.Go(invoke)
		pass(31 * time.Minute)
		assert.Len(t, receiver.seen(), messages, "the places are kept filled while older hosts finish")
		hosts.Wait()
		assert.Len(t, receiver.seen(), messages)
		assert.Equal(t, 2, open.add(0))
		assert.Zero(t, w.backlog("hook"))
	})
}

func TestOwnSchedule(t *testing.T) {
	const s = time.Second
	for name, test := range map[string]struct {
		edit edit
		want []time.Duration
	}{
		"each gap once":         {gaps(0, 5*s, 60*s), []time.Duration{5 * s, 60 * s}},
		"the last gap repeats":  {gaps(5, 5*s, 60*s), []time.Duration{5 * s, 60 * s, 60 * s, 60 * s}},
		"fewer than the gaps":   {gaps(2, 5*s, 60*s), []time.Duration{5 * s}},
		"one attempt":           {gaps(1), nil},
		"a policy is cut short": {gaps(4), []time.Duration{s, 2 * s, 4 * s}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				receiver := w.receiver("hook", status(500), test.edit)
				w.publish(text("a"))
				pass(time.Hour)
				assert.Equal(t, test.want, receiver.gaps())
				assert.Len(t, w.deadLetters("hook"), 1)
				for i, r := range receiver.seen() {
					assert.Equal(t, strconv.Itoa(i+1), r.Header.Get("Kurir-Attempt"))
				}
			})
		})
	}
}

func TestBadSettingsAreRefusedWithTheirRangeAndChangeNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(func(s *model.TopicSettings) { s.Retention = time.Hour })
		w.subscribe("hook", to("http://hook.test"), gaps(0, 50*time.Minute))
		before := w.subscribe("hook")
		for want, bad := range map[string]edit{
			"concurrency must be between 0 and 1000, not 1001": concurrency(1001),
			"between 1 and 840 seconds, not 841":               timeout(841 * time.Second),
			"attempts must be between 0 and 1000, not -1":      gaps(-1),
			"a retry gap must be between 1 and":                gaps(0, time.Second, 0),
			"between 0 and 200, not 201":                       gaps(0, slices.Repeat([]time.Duration{time.Second}, 201)...),
			"3 attempts take 3600 seconds":                     gaps(3, 30*time.Minute),
			"the topic keeps a message for 3600":               gaps(100),
			"between 1 and 86400 seconds, not 0":               func(s *model.SubscriptionSettings) { s.RatePeriod = 0 },
			"before a pause must be between 0 and":             func(s *model.SubscriptionSettings) { s.PauseAfter = -time.Second },
			"between 0 and 1024, not 1025":                     func(s *model.SubscriptionSettings) { s.Description = strings.Repeat("é", 1025) },
			"set by the server":                                func(s *model.SubscriptionSettings) { s.Headers = map[string]string{"Kurir-Attempt": "1"} },
		} {
			_, err := w.put("hook", bad)
			require.ErrorContains(t, err, want)
			assert.Equal(t, model.InvalidArgument, model.CodeOf(err))
		}
		assert.Equal(t, before, w.subscribe("hook"))

		w.topic(func(s *model.TopicSettings) { s.Retention = 10 * time.Minute })
		assert.Equal(t, 5, w.subscribe("hook", concurrency(5)).MaxConcurrency)
	})
}

func TestAnswerCanAskForNoRetry(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", func(w http.ResponseWriter, r request) {
			w.Header().Set("Kurir-Retry", "Never")
			if r.body != "good" {
				w.WriteHeader(http.StatusUnprocessableEntity)
			}
		})
		w.publish(append(numbered(0, 100), text("good"))...)
		pass(time.Second)
		assert.Len(t, receiver.seen(), 101)
		require.Len(t, w.deadLetters("hook"), 100)
		assert.Equal(t, "the endpoint answered 422 Unprocessable Entity, and asked for no retry", w.deadLetters("hook")[0].Origin.Reason)
		assert.Equal(t, model.BreakerClosed, w.health("hook").Breaker)
	})
}

func TestGonePausesAWebhookAndKeepsItsBacklog(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(410), gaps(1))
		w.receiver("mns", status(410), mns(model.SimplifiedFormat))
		w.publish(text("a"))
		pass(time.Minute)
		w.publish(text("b"))
		pass(time.Hour)
		assert.Len(t, receiver.seen(), 1)
		assert.Equal(t, 2, w.backlog("hook"))
		assert.Equal(t, "the endpoint answered 410 Gone", w.subscribe("hook").PauseReason)
		assert.False(t, w.subscribe("mns").Paused)

		receiver.answers(status(200))
		require.NoError(t, w.Pause(w.ctx, root, topic, "hook", false))
		pass(0)
		assert.Zero(t, w.backlog("hook"))
		assert.Empty(t, w.subscribe("hook").PauseReason)
	})
}

func TestPauseComesOnlyOnceEveryPushHasFailedForLongEnough(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var good atomic.Int32
		w.receiver("hook", picky(404, &good), gaps(100, time.Minute), func(s *model.SubscriptionSettings) { s.PauseAfter = 10 * time.Minute })
		w.publish(text("bad"))
		pass(8*time.Minute + time.Second)
		w.publish(text("good"))
		pass(10 * time.Minute)
		assert.False(t, w.subscribe("hook").Paused)
		pass(time.Minute)
		assert.Equal(t, "every push has failed since 2000-01-01T00:09:00Z; the last error was: the endpoint answered 404 Not Found",
			w.subscribe("hook").PauseReason)
		assert.Equal(t, 1, w.backlog("hook"))

		require.NoError(t, w.Pause(w.ctx, root, topic, "hook", false))
		pass(5 * time.Minute)
		assert.False(t, w.subscribe("hook").Paused, "a resume starts the time again")
	})
}

func TestResumeOrANewEndpointMakesRetriesDueAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(404), gaps(5, time.Hour))
		w.publish(numbered(0, 3)...)
		pass(time.Minute)
		w.subscribe("hook", concurrency(2))
		pass(time.Second)
		require.Len(t, receiver.seen(), 3)
		require.NoError(t, w.Pause(w.ctx, root, topic, "hook", false))
		pass(time.Second)
		require.Len(t, receiver.seen(), 6)

		mended := w.host("mended", status(200))
		w.subscribe("hook", to("http://mended.test"))
		pass(0)
		assert.Len(t, mended.seen(), 3)
	})
}
