package broker_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

func (w *world) schedule(ref model.Ref, name string, edit func(*model.ScheduleSettings)) {
	w.t.Helper()
	_, _, err := w.Scheduler.Put(w.ctx, root, ref, name, broker.Upsert, edit)
	require.NoError(w.t, err)
}

func ticking(cron string) func(*model.ScheduleSettings) {
	return func(s *model.ScheduleSettings) { s.Cron, s.Message = cron, &model.Content{Body: []byte("tick")} }
}

// ticks takes what has come, and returns the time of day at which each was sent.
func (w *world) ticks(ref model.Ref) (times []string) {
	w.t.Helper()
	for _, d := range w.take(ref) {
		times = append(times, d.Sent.UTC().Format("15:04"))
		require.NoError(w.t, w.ack(ref, d.Receipt))
	}
	return times
}

func TestEachTickIsSentOnceAndOnTimeByTwoInstances(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, b *world) {
		a.topic(nil)
		a.group("team", nil)
		b.schedule(newsTopic, "s", ticking("*/5 * * * *"))
		for range 4 {
			tick := time.Now().Truncate(5 * time.Minute).Add(5 * time.Minute)
			time.Sleep(time.Until(tick) - time.Second)
			got := a.receive(team, broker.ReceiveOptions{Wait: 10 * time.Second})
			assert.WithinRange(t, time.Now(), tick, tick.Add(200*time.Millisecond))
			require.Len(t, got, 1)
			assert.True(t, got[0].Sent.Equal(tick))
			require.NoError(t, a.ack(team, got[0].Receipt))
		}
		time.Sleep(time.Minute)
		schedule, err := a.Scheduler.Get(a.ctx, root, newsTopic, "s")
		require.NoError(t, err)
		assert.Equal(t, "00:20", schedule.LastAt.Format("15:04"))
		assert.Empty(t, a.take(team))
	})
}

func TestChangesOfAScheduleCountFromThen(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.schedule(jobs, "s", ticking("*/10 * * * *"))
		time.Sleep(25 * time.Minute)
		w.schedule(jobs, "s", func(s *model.ScheduleSettings) { s.Paused = true })
		time.Sleep(20 * time.Minute)
		assert.Zero(t, w.tasksOf("tick"))
		w.schedule(jobs, "s", func(s *model.ScheduleSettings) { s.Paused = false })
		time.Sleep(10 * time.Minute)
		w.schedule(jobs, "s", ticking("3 * * * *"))
		time.Sleep(20 * time.Minute)
		require.NoError(t, w.Scheduler.Delete(w.ctx, root, jobs, "s"))
		time.Sleep(2 * time.Hour)
		assert.Equal(t, []string{"00:10", "00:20", "00:50", "01:03"}, w.ticks(jobs))
		assert.Zero(t, w.tasksOf("tick"))
	})
}

func TestAfterAnOutageOnlyTheLatestTickIsSent(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.schedule(jobs, "s", ticking("*/10 * * * *"))
		w.store.unreadable.Store(new("schedule"))
		time.Sleep(35 * time.Minute)
		w.store.unreadable.Store(nil)
		time.Sleep(6 * time.Minute)
		assert.Equal(t, []string{"00:30", "00:40"}, w.ticks(jobs))
	})
}

func TestATickWhoseSendSeemedToFailComesOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.schedule(jobs, "s", ticking("@hourly"))
		w.store.onNextAppend(func(items []store.Item) error {
			assert.NoError(t, w.store.Store.Append(w.ctx, time.Now(), items))
			return errStoreDown
		})
		time.Sleep(time.Hour + time.Second)
		assert.Equal(t, []string{"01:00"}, w.ticks(jobs))
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"02:00"}, w.ticks(jobs))
	})
}

func TestSchedulesGoWithTheirResource(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		for i := range 120 {
			w.schedule(jobs, strconv.Itoa(i), ticking("@hourly"))
		}
		time.Sleep(61 * time.Minute)
		assert.Len(t, w.drain(jobs, broker.ReceiveOptions{}), 120)
		require.NoError(t, w.DeleteQueue(w.ctx, root, "jobs"))
		w.queue("jobs", nil)
		time.Sleep(time.Second)
		assert.Zero(t, w.tasksOf("tick"))
	})
}

func TestAScheduleMustSuitItsTopic(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(func(s *model.TopicSettings) { s.Type = model.LiteTopic })
		_, _, err := w.Scheduler.Put(w.ctx, root, newsTopic, "s", broker.Upsert, ticking("@daily"))
		requireCode(t, model.TypeConflict, err)
		_, err = w.Scheduler.Get(w.ctx, root, newsTopic, "s")
		requireCode(t, model.NotFound, err)
	})
}
