package push_test

import (
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestBackoffRetriesThreeTimesThenKeepsADeadLetterForAWeek(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(500), backoff)
		id := w.publish(text("a"))[0]
		pass(time.Hour)

		require.Len(t, receiver.gaps(), 3)
		for _, gap := range receiver.gaps() {
			assert.InDelta(t, 15, gap.Seconds(), 5)
		}
		for _, r := range receiver.seen() {
			assert.Equal(t, id, r.Header.Get("webhook-id"))
		}
		dead := w.deadLetters("hook")
		require.Len(t, dead, 1)
		assert.Equal(t, 4, dead[0].Origin.Attempts)
		assert.Equal(t, "the endpoint answered 500 Internal Server Error", dead[0].Origin.Reason)
		assert.Zero(t, w.backlog("hook"))

		pass(model.DeadLetterRetention - time.Hour)
		assert.Len(t, w.deadLetters("hook"), 1)
		pass(time.Hour)
		assert.Empty(t, w.deadLetters("hook"))
		assert.Empty(t, w.attempts("hook", ""))
	})
}

func TestExponentialScheduleIsExactToItsLastRetry(t *testing.T) {
	var want []time.Duration
	for _, seconds := range append([]int{1, 2, 4, 8, 16, 32, 64, 128, 256, 512}, slices.Repeat([]int{512}, 166)...) {
		want = append(want, time.Duration(seconds)*time.Second)
	}
	for name, shared := range map[string]bool{"sole": false, "shared": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, shared)
				receiver := w.receiver("hook", status(503))
				w.publish(text("a"))
				pass(2 * model.Day)

				// A lagging index may hold up the first retry, whose task was handed back just before it.
				require.Len(t, receiver.gaps(), len(want))
				assert.InDelta(t, want[0], receiver.gaps()[0], float64(indexLag))
				assert.Equal(t, want[1:], receiver.gaps()[1:])
				require.Len(t, w.deadLetters("hook"), 1)
				assert.Equal(t, 177, w.deadLetters("hook")[0].Origin.Attempts)
				assert.Equal(t, model.BreakerClosed, w.health("hook").Breaker)
			})
		})
	}
}

func TestRetryAfter(t *testing.T) {
	for name, test := range map[string]struct {
		status int
		header string
		want   time.Duration
	}{
		"seconds":           {429, "90", 90 * time.Second},
		"date":              {503, "Sat, 01 Jan 2000 00:10:00 GMT", 10 * time.Minute},
		"at most an hour":   {429, "99999999999999999999", time.Hour},
		"never sooner":      {429, "-5", time.Second},
		"nonsense":          {503, "soon", time.Second},
		"only 429 and 503 ": {500, "90", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				receiver := w.receiver("hook", func(w http.ResponseWriter, _ request) {
					w.Header().Set("Retry-After", test.header)
					w.WriteHeader(test.status)
				})
				w.publish(text("a"))
				pass(test.want)
				assert.Equal(t, []time.Duration{test.want}, receiver.gaps())
			})
		})
	}
}

func TestOrderedMessagesWaitForTheOneBefore(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var failures atomic.Int32
		receiver := w.receiver("hook", func(w http.ResponseWriter, r request) {
			if r.body == "1" && failures.Add(1) <= 2 {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		ordered := numbered(0, 4)
		for i := range ordered {
			ordered[i].OrderKey = "a"
		}
		w.publish(ordered...)
		pass(time.Second / 2)
		w.publish(model.Content{Body: []byte("other"), OrderKey: "b"})
		pass(3 * time.Second)
		assert.Equal(t, []string{"0", "1", "other", "1", "1", "2", "3"}, receiver.bodies())
	})
}

func TestDelayedMessageIsPushedOnTime(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(200))
		_, err := w.Publish(w.ctx, root, topic, []model.Draft{{Delay: new(time.Hour)}, {Delay: new(time.Minute)}, {}}, broker.AllOrNone)
		require.NoError(t, err)
		pass(2 * time.Hour)
		assert.Equal(t, []time.Duration{time.Minute, 59 * time.Minute}, receiver.gaps())
	})
}

func TestMessagesThatExpireDuringAPauseBecomeDeadLetters(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(func(s *model.TopicSettings) { s.Retention = time.Hour })
		receiver := w.receiver("hook", status(404))
		w.publish(text("tried"))
		pass(0)
		require.NoError(t, w.Pause(w.ctx, root, topic, "hook", true))
		w.publish(model.Content{Body: []byte("untried"), OrderKey: "k"}, model.Content{Body: []byte("untried"), OrderKey: "k"})
		pass(30 * time.Minute)
		w.publish(text("later"))
		pass(30*time.Minute + time.Second)

		reasons := map[string]string{}
		for _, dead := range w.deadLetters("hook") {
			reasons[string(dead.Body)] = dead.Origin.Reason
		}
		assert.Equal(t, map[string]string{
			"tried":   "the message expired while it waited for a retry; the last error was: the endpoint answered 404 Not Found",
			"untried": "the message expired before it could be tried",
		}, reasons)
		assert.Equal(t, 1, w.backlog("hook"))

		receiver.answers(status(200))
		require.NoError(t, w.Pause(w.ctx, root, topic, "hook", false))
		pass(0)
		assert.Equal(t, []string{"tried", "later"}, receiver.bodies())
	})
}

func TestNothingIsPushedAfterItsRetention(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(func(s *model.TopicSettings) { s.Retention = time.Minute })
		receiver := w.receiver("hook", status(200), func(s *model.SubscriptionSettings) { s.MaxRate = 1 })
		w.publish(numbered(0, 100)...)
		pass(2 * time.Minute)
		assert.Len(t, receiver.seen(), 60)
		assert.Len(t, w.deadLetters("hook"), 40)
	})
}

func TestAttemptsListEveryFailure(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.receiver("hook", func(w http.ResponseWriter, r request) {
			// Failures and successes come back in turn, which keeps the breaker closed.
			time.Sleep(20*time.Millisecond + time.Duration(number(r)%100)*time.Microsecond)
			if number(r)%2 == 0 {
				http.Error(w, "no order "+r.body+"\xff", http.StatusConflict)
			}
		}, backoff, func(s *model.SubscriptionSettings) { s.MaxRate = 800 })
		first, published := w.publish(text("first"))[0], time.Now()
		pass(time.Second)

		logged := w.attempts("hook", first)
		require.Len(t, logged, 1)
		assert.WithinDuration(t, published, logged[0].At, 0)
		assert.WithinDuration(t, published.Add(15*time.Second), logged[0].NextTry, 5100*time.Millisecond)
		assert.Equal(t, logged[0], *w.health("hook").LastFailure)
		logged[0].At, logged[0].NextTry = time.Time{}, time.Time{}
		assert.Equal(t, model.Attempt{
			MessageID: first, Number: 1, Status: 409, Error: "the endpoint answered 409 Conflict",
			Latency: 20 * time.Millisecond, Response: "no order first\uFFFD\n", Endpoint: "http://hook.test",
		}, logged[0])

		w.publish(numbered(0, 5000)...)
		pass(8 * time.Second)
		var all []model.Attempt
		for page := (inspect.MessagePage{Limit: 77}); ; {
			some, next, err := w.Inspector.Attempts(w.ctx, root, topic, "hook", page)
			require.NoError(t, err)
			if all, page.Cursor = append(all, some...), next; next == "" {
				break
			}
		}
		assert.Len(t, all, 2501)
		assert.True(t, slices.IsSortedFunc(all, func(a, b model.Attempt) int { return b.At.Compare(a.At) }))
		ids := map[string]bool{}
		for _, attempt := range all {
			ids[attempt.MessageID] = true
		}
		assert.Len(t, ids, len(all))
		assert.Contains(t, ids, first)
		require.Len(t, w.attempts("hook", first), 1)
		assert.Equal(t, 409, w.attempts("hook", first)[0].Status)

		_, _, err := w.Inspector.Attempts(w.ctx, root, topic, "hook", inspect.MessagePage{Cursor: "1.2x"})
		assert.Equal(t, model.InvalidArgument, model.CodeOf(err))
	})
}

func TestSubscriptionMadeAgainInheritsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.receiver("hook", status(500))
		w.publish(numbered(0, 50)...)
		pass(2 * time.Second)
		require.Equal(t, model.BreakerOpen, w.health("hook").Breaker)
		require.NoError(t, w.DeleteSubscription(w.ctx, root, topic, "hook"))

		receiver := w.receiver("hook", status(200))
		w.publish(text("new"))
		pass(time.Hour)
		assert.Equal(t, []string{"new"}, receiver.bodies())
		assert.Equal(t, model.Health{Breaker: model.BreakerClosed}, w.health("hook"))
		due, err := w.Agenda.Due(w.ctx, model.MaxRetention)
		require.NoError(t, err)
		assert.False(t, due)
	})
}

func number(r request) int {
	n, _ := strconv.Atoi(r.body)
	return n
}
