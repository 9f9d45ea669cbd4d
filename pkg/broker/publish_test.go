package broker_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

var patiently = broker.ReceiveOptions{Wait: 20 * time.Second}

func TestSubscriptionGetsExactlyWhatFollowsSubscribe(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, b *world) {
		a.topic(nil)
		a.queue("jobs", nil)
		b.publish(text("before"))
		a.subscribe("copy", queueEndpoint("jobs"))
		b.publish(text("during"))
		require.Equal(t, []string{"during"}, a.drain(jobs, patiently))
		require.NoError(t, a.DeleteSubscription(a.ctx, root, "news", "copy"))
		b.publish(text("after"))
		require.Empty(t, a.drain(jobs, patiently))
	})
}

func TestTopicMadeAgainHasNothingOfTheOld(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.group("team", nil)
		w.subscribe("hook", "https://example.com/")
		require.NoError(t, w.Pause(w.ctx, root, "news", "hook", true))
		w.publish(text("old"))
		require.NoError(t, w.DeleteTopic(w.ctx, root, "news"))
		w.topic(nil)
		_, err := w.Subscription(w.ctx, root, "news", "hook")
		requireCode(t, model.SubscriptionNotFound, err)
		w.group("team", func(s *model.GroupSettings) { s.Start = model.Earliest })
		require.Empty(t, w.take(team))
	})
}

func TestDeduplication(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		first := w.send(once("a", "x"), once("twin", "x"), once("b", "y"))
		assert.Equal(t, []any{first[0].ID, false, true}, []any{first[1].ID, first[0].Duplicate, first[1].Duplicate})
		require.Equal(t, []string{"a", "b"}, w.drain(jobs, broker.ReceiveOptions{}))

		time.Sleep(model.DeduplicationWindow - time.Millisecond)
		repeat := w.send(once("a", "x"))[0]
		assert.Equal(t, broker.Sent{ID: first[0].ID, Duplicate: true}, repeat)
		require.Empty(t, w.take(jobs), "a deleted message does not return")

		time.Sleep(time.Millisecond)
		assert.NotEqual(t, first[0].ID, w.send(once("a", "x"))[0].ID)
		require.Len(t, w.take(jobs), 1)
	})
}

func TestRepeatCompletesAPublishThatFailedHalfWay(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.group("team", nil)
		w.group("second", nil)
		w.store.onNextAppend(func(items []store.Item) error {
			items[0].Targets = items[0].Targets[:1]
			require.NoError(t, w.store.Store.Append(w.ctx, time.Now(), items))
			return errStoreDown
		})
		_, err := w.Publish(w.ctx, root, "news", []model.Draft{once("a", "x")}, broker.AllOrNone)
		require.ErrorIs(t, err, errStoreDown)

		w.group("late", nil)
		w.publish(once("a", "x"))
		for name, want := range map[string][]string{"team": {"a"}, "second": {"a"}, "late": nil} {
			assert.Equal(t, want, bodies(w.take(model.GroupRef("news", name))), name)
		}
		assert.Equal(t, active, w.states(model.TopicRef("news")))
	})
}

func TestRepeatOfAPublishThatStoredNothingGoesToThoseWhoWantItNow(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		wanting := func(tag string) func(*model.GroupSettings) {
			return func(s *model.GroupSettings) { s.Filter = model.Filter{Type: model.TagFilter, Expression: tag} }
		}
		w.topic(nil)
		w.group("team", wanting("other"))
		w.group("former", wanting("paid"))
		draft := with(once("a", "x"), func(d *model.Draft) { d.Tag = "paid" })
		fail := func(hook func([]store.Item) error) {
			w.store.onNextAppend(hook)
			_, err := w.Publish(w.ctx, root, "news", []model.Draft{draft}, broker.AllOrNone)
			require.ErrorIs(t, err, errStoreDown)
		}
		fail(func([]store.Item) error { return errStoreDown })
		w.group("team", wanting("paid"))
		w.group("former", wanting("other"))
		w.group("late", nil)
		time.Sleep(time.Minute)
		fail(func(items []store.Item) error {
			items[0].Targets = nil
			require.NoError(t, w.store.Store.Append(w.ctx, time.Now(), items))
			return errStoreDown
		})
		w.publish(draft)
		for name, want := range map[string][]string{"team": {"a"}, "late": {"a"}, "former": nil} {
			assert.Equal(t, want, bodies(w.take(model.GroupRef("news", name))), name)
		}
	})
}

func TestRepeatOfAPublishThatHasExpiredGetsNoNewRecipients(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(func(s *model.TopicSettings) { s.Retention = time.Minute })
		w.publish(once("a", "x"))
		time.Sleep(2 * time.Minute)
		w.group("team", nil)
		w.publish(once("a", "x"))
		assert.Empty(t, w.take(team))
	})
}

func TestLateRepeatOfAFailedSendIsNotStoredExpired(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", func(s *model.QueueSettings) { s.Retention = time.Minute })
		w.store.onNextAppend(func([]store.Item) error { return errStoreDown })
		_, err := w.Send(w.ctx, root, "jobs", []model.Draft{once("a", "x")}, broker.AllOrNone)
		require.ErrorIs(t, err, errStoreDown)
		time.Sleep(2 * time.Minute)
		w.send(once("a", "x"))
		require.Equal(t, []string{"a"}, bodies(w.take(jobs)))
	})
}

func TestOnlyAnAdminSeesAnEndpointsPath(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const endpoint = "https://example.com/hooks/token?key=token"
		w.topic(nil)
		w.subscribe("hook", endpoint)
		for who, want := range map[model.Caller]string{root: endpoint, w.key("p", model.Producer, "", ""): "https://example.com/****"} {
			subs, _, err := w.Subscriptions(w.ctx, who, "news", broker.Page{})
			require.NoError(t, err)
			assert.Equal(t, want, subs[0].Endpoint)
		}
	})
}

func TestCancelledMessagesNeverCome(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		cancel := func(ref model.Ref, receipt string) error {
			results, err := w.Cancel(w.ctx, root, ref, []string{receipt})
			require.NoError(t, err)
			return results[0].Err
		}
		news := model.TopicRef("news")
		w.queue("jobs", nil)
		w.topic(nil)
		w.group("team", nil)
		w.subscribe("copy", queueEndpoint("jobs"))
		sent := w.send(delayed("sent", time.Hour))
		published := w.publish(with(delayed("cancelled", time.Hour), func(d *model.Draft) { d.OrderKey = "k" }), delayed("kept", time.Hour))

		requireCode(t, model.InvalidReceipt, cancel(jobs, published[0].Receipt))
		require.NoError(t, cancel(jobs, sent[0].Receipt))
		require.NoError(t, cancel(news, published[0].Receipt))
		requireCode(t, model.StaleReceipt, cancel(news, published[0].Receipt))
		w.group("late", func(s *model.GroupSettings) { s.Start = model.Earliest })

		time.Sleep(time.Hour - time.Millisecond)
		refs := []model.Ref{team, jobs, model.GroupRef("news", "late")}
		for _, ref := range refs {
			require.Empty(t, w.take(ref))
		}
		time.Sleep(time.Millisecond)
		requireCode(t, model.StaleReceipt, cancel(news, published[1].Receipt))
		for _, ref := range refs {
			assert.Equal(t, []string{"kept"}, w.drain(ref, patiently), ref.Name)
		}
	})
}

func TestRetentionOnATopicRunsFromWhenTheMessageIsDue(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(func(s *model.TopicSettings) { s.Retention = time.Minute })
		w.group("team", nil)
		w.publish(delayed("a", time.Hour))
		time.Sleep(time.Hour + time.Minute - time.Millisecond)
		require.Equal(t, active, w.states(team))
		time.Sleep(time.Millisecond)
		require.Equal(t, none, w.states(team))
	})
}

func TestPauseHoldsPushesAndReplayRepeatsThem(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.topic(nil)
		w.subscribe("copy", queueEndpoint("jobs"))
		require.NoError(t, w.Pause(w.ctx, root, "news", "copy", true))
		w.publish(text("early"))
		time.Sleep(time.Second)
		from := time.Now()
		w.publish(text("late"))
		require.Empty(t, w.receive(jobs, patiently))
		require.NoError(t, w.Pause(w.ctx, root, "news", "copy", false))
		require.ElementsMatch(t, []string{"early", "late"}, w.drain(jobs, patiently))

		progress, err := w.Backlogs.Replay(w.ctx, root, model.SubscriptionRef("news", "copy"), backlog.Range{From: from})
		require.NoError(t, err)
		require.Equal(t, agenda.Progress{Job: progress.Job, Messages: 1, Done: true}, progress)
		require.Equal(t, []string{"late"}, w.drain(jobs, patiently))
	})
}

func TestSubscriptionSecretsAreShownOnceAndSurviveEdits(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const endpoint, token = "https://user:password@example.com/hook", "Bearer 0123456789abcdefghij"
		w.topic(nil)
		request := subscriptionTo("hook", endpoint)
		request.Edit = func(s *model.SubscriptionSettings) {
			s.Endpoint, s.Headers = endpoint, map[string]string{"X-Api-Key": token}
		}
		made, _, err := w.PutSubscription(w.ctx, root, request)
		require.NoError(t, err)
		require.NotEmpty(t, made.Secret)

		shown, err := w.Subscription(w.ctx, root, "news", "hook")
		require.NoError(t, err)
		for _, secret := range []string{made.Secret, "password", "0123456789"} {
			assert.NotContains(t, fmt.Sprintf("%+v", shown), secret)
		}

		time.Sleep(time.Second)
		for _, mode := range []broker.PutMode{broker.Upsert, broker.Create} {
			request.Mode, request.Edit = mode, func(s *model.SubscriptionSettings) { *s = shown.SubscriptionSettings }
			same, _, err := w.PutSubscription(w.ctx, root, request)
			require.NoError(t, err)
			assert.Equal(t, shown, same, "writing back what was read changes nothing")
		}

		rotated, err := w.RotateSecret(w.ctx, root, "news", "hook", "", time.Hour)
		require.NoError(t, err)
		assert.NotEqual(t, made.Secret, rotated)
	})
}

func TestTokenInAnEndpointIsMaskedAndNoMaskIsStored(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		for _, endpoint := range []string{"https://token@example.com/hook", "https://token:@example.com/hook"} {
			shown := w.subscribe("hook", endpoint)
			require.NotContains(t, shown.Endpoint, "token")
			assert.Equal(t, shown.Modified, w.subscribe("hook", shown.Endpoint).Modified)
			_, _, err := w.PutSubscription(w.ctx, root, subscriptionTo("hook", shown.Endpoint+"/v2"))
			requireCode(t, model.InvalidEndpoint, err)
		}
		request := subscriptionTo("hook", "")
		request.Edit = func(s *model.SubscriptionSettings) {
			s.Endpoint, s.Headers = "https://example.com/", map[string]string{"X-Api-Key": "****ghij"}
		}
		_, _, err := w.PutSubscription(w.ctx, root, request)
		requireCode(t, model.InvalidArgument, err)
	})
}

func TestTopicTakesAHundredSubscriptions(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		for i := range model.MaxSubscriptions {
			w.subscribe(fmt.Sprint("s", i), "https://example.com/")
		}
		_, _, err := w.PutSubscription(w.ctx, root, subscriptionTo("more", "https://example.com/"))
		requireCode(t, model.LimitExceeded, err)
		w.subscribe("s0", "https://example.com/changed")
	})
}

func TestASubscriptionMadeAfterTheClockWentBackIsInNoEarlierStory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var behind atomic.Int64
		s := &hookedStore{Store: embeddedtest.New(t)}
		w := &world{t: t, ctx: t.Context(), store: s, Broker: brokertest.New(t, func(c *broker.Config) {
			c.Store, c.Now = s, func() time.Time { return time.Now().Add(-time.Duration(behind.Load())) }
		})}
		w.topic(nil)
		w.queue("jobs", nil)
		early := subscriptionTo("early", "")
		early.Edit = func(s *model.SubscriptionSettings) {
			s.Endpoint, s.Filter = queueEndpoint("jobs"), model.Filter{Type: model.TagFilter, Expression: "other"}
		}
		_, _, err := w.PutSubscription(w.ctx, root, early)
		require.NoError(t, err)
		id := w.publish(text("a"))[0].ID
		behind.Store(int64(3 * time.Second))
		w.subscribe("late", queueEndpoint("jobs"))
		story, err := w.Inspector.Story(w.ctx, root, "news", id)
		require.NoError(t, err)
		require.Len(t, story.Deliveries, 1)
		assert.Equal(t, "early", story.Deliveries[0].Subscription)

		story, err = w.Inspector.Story(w.ctx, root, "news", w.publish(text("b"))[0].ID)
		require.NoError(t, err)
		require.Len(t, story.Deliveries, 2)
		assert.Equal(t, []history.State{history.Filtered, history.Delivered}, []history.State{story.Deliveries[0].State, story.Deliveries[1].State})
	})
}
