package push_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
)

func (w *world) retain(retention time.Duration) {
	w.t.Helper()
	w.topic(func(s *model.TopicSettings) { s.Retention = retention })
}

// expectExpiryUnderALowerRetention is for messages that were just published, and are held back.
func (w *world) expectExpiryUnderALowerRetention(messages int) {
	w.t.Helper()
	pass(10 * time.Minute)
	w.retain(20 * time.Minute)
	pass(9 * time.Minute)
	assert.Empty(w.t, w.deadLetters("hook"))
	pass(time.Minute + time.Second)
	assert.Len(w.t, w.deadLetters("hook"), messages)
}

func TestLoweredRetentionHoldsBehindTheBreaker(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		w.receiver("hook", status(503))
		w.publish(numbered(0, 300)...)
		w.expectExpiryUnderALowerRetention(300)
	})
}

func TestLoweredRetentionHoldsDuringAPause(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.receiver("hook", status(200))
		require.NoError(t, w.Pause(w.ctx, root, topic, "hook", true))
		w.publish(text("held"))
		w.expectExpiryUnderALowerRetention(1)
	})
}

func TestRetryThatALoweredRetentionOvertakesBecomesADeadLetter(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.retain(30 * model.Day)
		receiver := w.receiver("hook", status(503), gaps(0, 10*model.Day))
		w.publish(model.Content{Body: []byte("overtaken"), OrderKey: "k"})
		pass(10 * time.Minute)
		receiver.answers(status(200))
		w.publish(model.Content{Body: []byte("behind it"), OrderKey: "k"})
		w.retain(20 * time.Minute)
		pass(10*time.Minute + time.Second)
		assert.Len(t, w.deadLetters("hook"), 1, "it does not wait for its retry")
		assert.Equal(t, []string{"overtaken", "behind it"}, receiver.bodies())
	})
}

// A subscription that always has a request open is never searched, so only the retry's own claim finds it.
func TestStoreKeepsAnOvertakenRetryUntilItIsDue(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.retain(30 * model.Day)
		w.receiver("hook", status(503), gaps(0, 10*model.Day))
		w.publish(text("overtaken"))
		due := time.Now().Add(10 * model.Day)
		pass(time.Minute)
		w.retain(time.Hour)
		pass(time.Minute)
		counts, err := w.config.Store.Count(w.ctx, due.Add(model.Day), w.subscribe("hook").Lane)
		require.NoError(t, err)
		assert.EqualValues(t, 1, counts.Active)
	})
}
