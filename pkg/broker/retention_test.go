package broker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

func (w *world) retainQueue(d time.Duration) {
	w.queue("jobs", func(s *model.QueueSettings) { s.Retention = d })
}

func (w *world) retainTopic(d time.Duration) {
	w.topic(func(s *model.TopicSettings) { s.Retention = d })
}

func TestRaisingRetentionSavesAQueuesBacklog(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.retainQueue(time.Minute)
		w.send(text("leased"))
		require.Len(t, w.take(jobs), 1)
		w.send(text("plain"), keyed("first", "k"), keyed("second", "k"), delayed("late", 50*time.Second))
		w.retainQueue(14 * model.Day)

		w.pass(13 * model.Day)
		got := w.take(jobs)
		assert.ElementsMatch(t, []string{"leased", "plain", "first", "second", "late"}, bodies(got))
		for _, d := range got {
			assert.Equal(t, d.Sent.Add(14*model.Day), d.Expires, "%s", d.Body)
		}
		assert.Equal(t, int64(2), w.send(keyed("third", "k"))[0].Offset, "the key's counter lasts too")
		w.pass(model.Day + time.Minute)
		assert.Equal(t, []string{"third"}, w.collect(jobs, 1))
	})
}

func TestRaisingRetentionSavesATopicsLogGroupsAndPushes(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.retainTopic(time.Minute)
		w.queue("jobs", nil)
		w.group("team", nil)
		w.subscribe("copy", queueEndpoint("jobs"))
		require.NoError(t, w.Pause(w.ctx, root, "news", "copy", true))
		w.publish(text("a"), keyed("b", "k"))
		w.retainTopic(time.Hour)

		w.pass(30 * time.Minute)
		assert.ElementsMatch(t, []string{"a", "b"}, w.drain(team, broker.ReceiveOptions{}))
		w.group("late", func(s *model.GroupSettings) { s.Start = model.Earliest })
		assert.ElementsMatch(t, []string{"a", "b"}, w.drain(model.GroupRef("news", "late"), broker.ReceiveOptions{}))
		require.NoError(t, w.Pause(w.ctx, root, "news", "copy", false))
		assert.ElementsMatch(t, []string{"a", "b"}, w.collect(jobs, 2))
	})
}

func TestLoweringRetentionHidesWhatIsTooOldAndCountsIt(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.queue("jobs", nil)
		w.topic(nil)
		w.group("team", nil)
		w.send(text("old"), text("old"))
		w.publish(text("old"))
		w.pass(time.Hour)
		w.send(text("new"))
		w.publish(text("new"))
		w.retainQueue(10 * time.Minute)
		w.retainTopic(10 * time.Minute)

		assert.Equal(t, [2]int64{1, 2}, [2]int64{w.count(jobs).Total(), w.count(jobs).Expired})
		assert.Equal(t, int64(1), w.count(model.TopicRef("news")).Total())
		assert.Equal(t, []string{"new"}, w.drain(jobs, broker.ReceiveOptions{}))
		assert.Equal(t, []string{"new"}, w.drain(team, broker.ReceiveOptions{}))
		progress, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: model.Earliest})
		require.NoError(t, err)
		assert.Equal(t, 1, progress.Messages)
	})
}

func TestLoweringRetentionMakesDeadLettersOfPausedPushes(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.queue("jobs", nil)
		w.subscribe("copy", queueEndpoint("jobs"))
		require.NoError(t, w.Pause(w.ctx, root, "news", "copy", true))
		w.publish(text("old"))
		time.Sleep(time.Hour)
		w.retainTopic(10 * time.Minute)
		time.Sleep(time.Minute)
		sub := model.SubscriptionRef("news", "copy")
		assert.Equal(t, [2]int64{0, 1}, [2]int64{w.count(sub).Total(), w.count(sub.DeadLetters()).Total()})
	})
}

func TestRaisingRetentionReachesASendThatWasUnderWay(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.retainQueue(time.Minute)
		w.store.onNextAppend(func([]store.Item) error {
			w.retainQueue(time.Hour)
			return nil
		})
		w.send(text("slow"))
		time.Sleep(30 * time.Minute)
		assert.Equal(t, []string{"slow"}, bodies(w.take(jobs)))
	})
}

func TestABacklogsAgeLeavesOutWhatIsNotDue(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.queue("jobs", nil)
		w.send(delayed("reminder", time.Hour))
		w.pass(59 * time.Minute)
		w.send(text("fresh"))
		for range 2 {
			standing, err := w.Inspector.Standing(w.ctx, root, jobs)
			require.NoError(t, err)
			assert.Empty(t, standing.Troubles)
			assert.WithinDuration(t, w.now(), standing.Backlog.Oldest, 5*time.Minute)
			w.pass(2 * time.Minute)
		}
	})
}

func TestACancelLeavesNothingBehindAndStaysInForce(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.topic(nil)
		draft := with(delayed("never", time.Hour), func(d *model.Draft) { d.DeduplicationID = "once" })
		sent, news := w.publish(draft)[0], model.TopicRef("news")
		results, err := w.Cancel(w.ctx, root, news, []string{sent.Receipt})
		require.NoError(t, err)
		require.NoError(t, results[0].Err)
		require.True(t, w.publish(draft)[0].Duplicate)

		w.pass(2 * time.Hour)
		topic, err := w.Topic(w.ctx, root, "news")
		require.NoError(t, err)
		records, err := w.store.ListRecords(w.ctx, w.now(), "cancelled/"+topic.ID.String()+"/"+sent.ID, "", "", 1)
		require.NoError(t, err)
		assert.Empty(t, records)
		w.group("team", func(s *model.GroupSettings) { s.Start = model.Earliest })
		assert.Zero(t, w.count(team).Total())
	})
}
