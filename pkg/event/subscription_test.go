package event_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestAnOutageIsOneFailingAndOneRecoveredEvent(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		w.started()
		w.subscribe(hook, nil)
		w.answers(http.StatusServiceUnavailable)
		w.publish("shop", many(40)...)
		mails := w.mailAfter(30 * time.Second)
		require.Len(t, mails, 1)
		assert.Equal(t, "[kurir] subscription.failing shop/hook", mails[0].Title)
		assert.Contains(t, mails[0].Text, "The subscription shop/hook is failing: the endpoint answered 503 Service Unavailable.\n\n"+
			"https://kurir.test/console/topics/shop/subscriptions/hook\n")
		for range 3 {
			w.restart()
			w.publish("shop", many(20)...)
			w.expect(10 * time.Minute)
		}
		assert.LessOrEqual(t, w.store.counts.Load(), int64(6))
		w.answers(http.StatusOK)
		w.expect(15*time.Minute, "subscription.recovered shop/hook")
		w.restart()
		w.publish("shop", "m")
		w.expect(time.Hour)
	})
}

func TestOneMessageThatKeepsFailingIsTroubleWhileOthersSucceed(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		w.subscribe(hook, nil)
		refusals := map[string]int{"poison": 1000, "hiccup": 1}
		w.answersWith(func(out http.ResponseWriter, _, body string) {
			if refusals[body]--; refusals[body] >= 0 {
				out.WriteHeader(http.StatusUnprocessableEntity)
			}
		})
		w.publish("shop", "poison")
		w.expect(4 * time.Minute)
		w.publish("shop", "good")
		w.expect(3*time.Minute, "subscription.failing shop/hook")
		time.Sleep(3 * time.Minute)
		w.publish("shop", "hiccup")
		time.Sleep(3 * time.Minute)
		s := w.standing(hook)
		assert.Equal(t, []inspect.Trouble{inspect.PushesFailing}, s.Troubles)
		assert.Contains(t, s.Cause(inspect.PushesFailing), "422")
		w.expect(20 * time.Minute)
	})
}

func TestABriefFailureIsNoEvent(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		w.subscribe(hook, nil)
		w.answers(http.StatusInternalServerError)
		w.publish("shop", "m")
		time.Sleep(time.Minute)
		w.answers(http.StatusOK)
		w.expect(time.Hour)
	})
}

func TestAnEndpointThatAsksForALongWaitIsTrouble(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe(hook, nil)
		w.answersWith(func(out http.ResponseWriter, _, _ string) {
			out.Header().Set("Retry-After", "600")
			out.WriteHeader(http.StatusTooManyRequests)
		})
		w.publish("shop", "m")
		w.expect(7*time.Minute, "subscription.failing shop/hook")
		assert.True(t, w.standing(hook).Has(inspect.PushesFailing))
	})
}

func TestANewEndpointIsNotBlamedForTheOldOne(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe(hook, nil)
		w.answersWith(func(out http.ResponseWriter, host, _ string) {
			if host == "hook.test" {
				out.WriteHeader(http.StatusNotFound)
			}
		})
		w.publish("shop", "m")
		w.expect(10*time.Minute, "subscription.failing shop/hook")
		w.subscribe(hook, func(s *model.SubscriptionSettings) { s.Endpoint = "http://mended.test/" })
		s := w.standing(hook)
		assert.Empty(t, s.Troubles)
		assert.Nil(t, s.Health.LastFailure)
		w.expect(15*time.Minute, "subscription.recovered shop/hook")
	})
}

func TestGivingUpOnMessagesIsNotARecovery(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe(hook, nil)
		w.answers(http.StatusInternalServerError)
		w.publish("shop", "m")
		w.expect(7*time.Minute, "subscription.failing shop/hook")
		require.NoError(t, w.Backlogs.Purge(w.ctx, root, hook))
		w.expect(time.Hour)
		w.store.watchCalls.Store(0)
		w.expect(model.Day)
		assert.Zero(t, w.store.watchCalls.Load(), "an open incident costs nothing while nothing waits")
		w.publish("shop", "m")
		w.expect(time.Hour)
		w.answers(http.StatusOK)
		w.expect(15*time.Minute, "subscription.recovered shop/hook")
	})
}

func TestAnOwnersPauseIsToldOnlyWhenItIsAboutToLoseMessages(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe(hook, nil)
		require.NoError(t, w.Pause(w.ctx, root, "shop", "hook", true))
		time.Sleep(time.Hour)
		w.publish("shop", "m")
		w.expect(17 * time.Hour)
		w.expect(70*time.Minute, "backlog.expiring shop/hook")
	})
}

func TestAlertsThatFailCauseNoEvents(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("unread", nil)
		w.subscribe(model.SubscriptionRef(model.EventsTopic, "chat"), nil)
		w.subscribe(model.SubscriptionRef(model.EventsTopic, "queue"), func(s *model.SubscriptionSettings) { s.Endpoint = "acs:mns:::queues/unread" })
		w.answers(http.StatusInternalServerError)
		_, err := w.Events.Test(w.ctx, root)
		require.NoError(t, err)
		w.expect(5*model.Day, "test")
	})
}

func TestAPauseByKurirIsToldWithItsReason(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		w.subscribe(hook, nil)
		w.answers(http.StatusGone)
		w.publish("shop", many(5)...)
		w.expect(10*time.Second, "subscription.paused shop/hook")
		assert.Contains(t, w.recent(root)[0].Cause, "410")
		w.restart()
		w.expect(time.Hour)
		w.answers(http.StatusOK)
		require.NoError(t, w.Pause(w.ctx, root, "shop", "hook", false))
		w.expect(7*time.Minute, "subscription.recovered shop/hook")
	})
}
