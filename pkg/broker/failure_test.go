package broker_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

func oneAttempt(s *model.QueueSettings) { s.MaxReceiveCount = 1 }

func TestFailedDeadLetteringCostsOtherMessagesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", oneAttempt)
		w.send(text("poison"))
		w.take(jobs)
		time.Sleep(model.DefaultVisibility)
		w.send(text("good"))
		w.store.onNextAppend(func([]store.Item) error { return errStoreDown })
		require.Equal(t, []string{"good"}, w.drain(jobs, broker.ReceiveOptions{}))

		time.Sleep(model.DefaultVisibility)
		require.Empty(t, w.take(jobs))
		dead, _, err := w.Inspector.Browse(w.ctx, root, jobs.DeadLetters(), inspect.MessagePage{})
		require.NoError(t, err)
		require.Equal(t, []string{"poison"}, bodies(dead))
	})
}

func TestReceiveThatFailsAfterItsClaimSpendsNoAttempt(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(func(s *model.TopicSettings) { s.Type, s.LiteIdle = model.LiteTopic, time.Hour })
		w.group("team", func(s *model.GroupSettings) { s.MaxAttempts = 1 })
		w.publish(lite("good", "x"))
		w.store.unreadable.Store(new("lite-life/"))
		_, err := w.Receive(w.ctx, root, team, naming("", "x"))
		require.ErrorIs(t, err, errStoreDown)

		w.store.unreadable.Store(nil)
		require.Equal(t, []string{"good"}, w.drain(team, naming("", "x")))
	})
}

func TestReceiveAnswersInTimeBehindManyExhaustedMessages(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", oneAttempt)
		for range 50 {
			w.send(text("poison"))
		}
		w.take(jobs)
		time.Sleep(model.DefaultVisibility + time.Second)
		w.send(text("good"))
		w.store.appendDelay.Store(int64(time.Second / 5))

		started := time.Now()
		w.receive(jobs, broker.ReceiveOptions{Max: 1})
		assert.Less(t, time.Since(started), 5*time.Second)
		require.Equal(t, []string{"good"}, bodies(w.receive(jobs, broker.ReceiveOptions{Max: 1, Wait: model.MaxWait})))
	})
}

// impatient returns the context of a caller who hangs up while its change settles.
func (w *world) impatient() context.Context {
	ctx, cancel := context.WithTimeout(w.ctx, catalog.SharedCacheLife/2)
	w.t.Cleanup(cancel)
	return ctx
}

func TestChangeIsCompletedThoughItsCallerHangsUp(t *testing.T) {
	simulatePair(t, func(t *testing.T, w, _ *world) {
		w.topic(nil)
		w.queue("jobs", nil)
		sub := w.subscribe("copy", queueEndpoint("jobs"))
		require.NoError(t, w.Pause(w.ctx, root, "news", "copy", true))
		w.publish(text("held"))
		time.Sleep(time.Hour)
		_ = w.Pause(w.impatient(), root, "news", "copy", false)
		assert.Equal(t, []string{"held"}, bodies(w.receive(jobs, patiently)))

		_ = w.DeleteTopic(w.impatient(), root, "news")
		left, err := catalog.New(w.store, time.Now).Subscriptions.Latest(w.ctx, sub.TopicID.String(), "copy")
		require.NoError(t, err)
		assert.Nil(t, left, "the subscription and its secret outlive their topic")
	})
}

func TestSeekThatFailsHalfWayLosesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(liteType)
		w.group("team", nil)
		w.publish(lite("0", "x"), lite("1", "x"))
		w.store.onNextAppend(func([]store.Item) error { return errStoreDown })
		_, _ = w.Groups.ChangeLiteTopics(w.ctx, root, "news", "team", "c", group.LiteChange{Names: []string{"x"}, Seek: &group.Seek{}})
		time.Sleep(time.Minute)
		require.Equal(t, []string{"0", "1"}, w.drain(team, naming("", "x")))
	})
}
