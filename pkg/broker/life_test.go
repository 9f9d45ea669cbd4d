package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

func intoFailed(s *model.QueueSettings) { s.MaxReceiveCount, s.DeadLetterQueue = 1, "failed" }

func (w *world) redrive(ref model.Ref) int {
	w.t.Helper()
	progress, err := w.Backlogs.Redrive(w.ctx, root, ref)
	require.NoError(w.t, err)
	return progress.Messages
}

func (w *world) browse(ref model.Ref) []model.Delivery {
	w.t.Helper()
	found, _, err := w.Inspector.Browse(w.ctx, root, ref, inspect.MessagePage{})
	require.NoError(w.t, err)
	return found
}

func TestReplayBringsADelayedMessageOnceAtItsTime(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.topic(nil)
		sent := w.publish(delayed("later", time.Hour), delayed("withdrawn", time.Hour))
		w.pass(time.Second)
		w.group("team", nil)
		for _, added := range []int{2, 0} {
			progress, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: model.Earliest})
			require.NoError(t, err)
			assert.Equal(t, added, progress.Messages)
		}
		_, err := w.Cancel(w.ctx, root, model.TopicRef("news"), []string{sent[1].Receipt})
		require.NoError(t, err)
		assert.Empty(t, w.take(team))
		w.pass(time.Hour)
		assert.Equal(t, []string{"later"}, w.drain(team, broker.ReceiveOptions{}))
	})
}

func TestRedrivePassesOverADeadLetterThatAConsumerTakes(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.queue("failed", nil)
		w.queue("jobs", intoFailed)
		w.send(text("a"), text("b"))
		w.kill(jobs, 2)
		var taken []string
		w.store.afterScan.Store(new(func() {
			got := w.receive(model.QueueRef("failed"), broker.ReceiveOptions{Max: 1})
			require.NoError(t, w.ack(model.QueueRef("failed"), got[0].Receipt))
			taken = bodies(got)
		}))
		assert.Equal(t, 1, w.redrive(jobs))
		assert.ElementsMatch(t, []string{"a", "b"}, append(taken, bodies(w.take(jobs))...))
	})
}

func TestRedriveKeepsAKeysOrderWhateverThePriorities(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.queue("jobs", func(s *model.QueueSettings) { s.MaxReceiveCount, s.MaxBytes = 1, 1<<20 })
		drafts, want := numbered(10, func(i int, d *model.Draft) {
			// The bodies are large so that the dead letters fill several pages.
			d.OrderKey, d.Priority, d.Tag = "k", 1+i%2, string(d.Body)
			d.Body = make([]byte, 900<<10)
		})
		w.send(drafts...)
		w.kill(jobs, len(drafts))
		w.redrive(jobs)
		var got []string
		w.eventually("all return", func() bool {
			for _, d := range w.take(jobs) {
				got = append(got, d.Tag)
				require.NoError(t, w.ack(jobs, d.Receipt))
			}
			return len(got) == len(want)
		})
		assert.Equal(t, want, got)
	})
}

func TestRedriveKeepsAKeysOrderAcrossItsRetention(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", func(s *model.QueueSettings) { s.MaxReceiveCount, s.Retention = 1, time.Minute })
		w.retainTopic(time.Minute)
		w.group("team", func(s *model.GroupSettings) { s.MaxAttempts = 1 })
		for _, batch := range [][]model.Draft{{keyed("1", "k"), keyed("2", "k"), keyed("3", "k")}, {keyed("4", "k")}} {
			w.send(batch...)
			w.publish(batch...)
			w.kill(jobs, len(batch))
			w.kill(team, len(batch))
			// The store clears expired counters as it runs.
			for range 10 {
				time.Sleep(time.Minute)
				w.count(jobs)
			}
		}
		for _, ref := range []model.Ref{jobs, team} {
			w.redrive(ref)
			assert.Equal(t, []string{"1", "2", "3", "4"}, w.drain(ref, broker.ReceiveOptions{}), ref.Kind)
		}
	})
}

func TestAFilterChangeKeepsAKeysOrder(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.topic(nil)
		w.group("team", func(s *model.GroupSettings) { s.Filter.Expression = "A" })
		ofKey := func(body string) model.Draft { return with(keyed(body, "k"), func(d *model.Draft) { d.Tag = "B" }) }
		w.publish(append(slices.Repeat([]model.Draft{tagged("other", "C")}, 4), ofKey("1"))...)
		w.crawl()
		w.group("team", func(s *model.GroupSettings) { s.Filter.Expression = "A||B" })
		w.publish(ofKey("2"))
		assert.Equal(t, []string{"1", "2"}, w.collect(team, 2))
	})
}

func TestAMessageThatItsConsumerGivesUpIsADeadLetterAtOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.queue("jobs", func(s *model.QueueSettings) { s.MaxReceiveCount, s.Retention = 5, time.Minute })
		w.send(keyed("rejected", "k"))
		require.NoError(t, w.Reject(w.ctx, root, jobs, w.take(jobs)[0].Receipt))
		w.pass(time.Hour)
		dead := w.browse(jobs.DeadLetters())
		require.Equal(t, []string{"rejected"}, bodies(dead))
		assert.Equal(t, 1, dead[0].Origin.Attempts)
	})
}

func TestALastAttemptThatFailsWithADelayFreesItsKey(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.queue("jobs", oneAttempt)
		w.send(keyed("1", "k"), keyed("2", "k"))
		first := w.receive(jobs, broker.ReceiveOptions{OnePerKey: true})[0]
		renewed := w.extend(jobs, first.Receipt, broker.Extension{Visibility: time.Hour})
		require.Empty(t, w.take(jobs), "a consumer that only needs more time keeps the message")
		require.NoError(t, w.extend(jobs, renewed.Receipt, broker.Extension{Visibility: time.Hour, Failed: true}).Err)
		assert.Equal(t, []string{"1"}, bodies(w.browse(jobs.DeadLetters())))
		assert.Equal(t, []string{"2"}, w.collect(jobs, 1))
	})
}

func TestADamagedEntryBecomesADeadLetterAndWithholdsNoOther(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.queue("jobs", nil)
		w.store.onNextAppend(func(items []store.Item) error {
			items[1].Payload = protowire.AppendFixed64(protowire.AppendTag(items[1].Payload, 99, protowire.Fixed64Type), 7)
			items[2].Payload = []byte("\xff\xff")
			return nil
		})
		sent := w.send(text("whole"), text("from a later version"), text("damaged"))
		assert.Len(t, w.browse(jobs), 3)
		assert.ElementsMatch(t, []string{"whole", "from a later version"}, bodies(w.take(jobs)))
		dead := w.browse(jobs.DeadLetters())
		require.Equal(t, []string{"\xff\xff"}, bodies(dead))
		assert.Equal(t, sent[2].ID, dead[0].ID)
		assert.Contains(t, dead[0].Origin.Reason, "damaged")
	})
}

func TestDeadLettersAreCountedBehindAnotherQueues(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("failed", nil)
		for range 50 {
			_, err := w.Send(w.ctx, root, "failed", make([]model.Draft, model.MaxBatch), broker.AllOrNone)
			require.NoError(t, err)
		}
		time.Sleep(time.Second)
		w.queue("jobs", intoFailed)
		w.send(make([]model.Draft, 50)...)
		w.kill(jobs, 50)
		counts := w.count(jobs.DeadLetters())
		assert.Equal(t, []any{int64(50), false}, []any{counts.Total(), counts.Capped})
	})
}

func TestAListReadsASharedDeadLetterQueueOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.queue("failed", nil)
		for i := range 3 {
			w.queue(fmt.Sprint("q", i), intoFailed)
		}
		before := w.store.scans.Load()
		standings, _, err := w.Inspector.List(w.ctx, root, inspect.Query{Kinds: []model.Kind{model.QueueKind}})
		require.NoError(t, err)
		require.Len(t, standings, 4)
		assert.Equal(t, int64(1), w.store.scans.Load()-before)
	})
}

func TestAKeyCannotReplaceTheLiteSetOfAnotherKeysConsumer(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.topic(func(s *model.TopicSettings) { s.Type = model.LiteTopic })
		first, second := w.key("first", model.Consumer, "", ""), w.key("second", model.Consumer, "", "")
		receive := func(who model.Caller, names ...string) ([]model.Delivery, error) {
			return w.Receive(w.ctx, who, team, broker.ReceiveOptions{Consumer: "gateway", LiteTopics: names})
		}
		_, err := receive(first, "x")
		require.NoError(t, err)
		_, err = receive(second, "y")
		requireCode(t, model.AlreadyExists, err)
		w.publish(lite("hello", "x"))
		got, err := receive(first)
		require.NoError(t, err)
		assert.Equal(t, []string{"hello"}, bodies(got))

		require.NoError(t, w.Keys.Revoke(w.ctx, root, "first"))
		_, err = receive(second, "y")
		assert.NoError(t, err, "a revoked key leaves its names free")
	})
}

func TestAPurgeStopsAReplay(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.startLongReplay()
		require.NoError(t, w.Backlogs.Purge(w.ctx, root, team))
		w.store.readDelay.Store(0)
		assert.Empty(t, w.receive(team, broker.ReceiveOptions{Wait: 2 * time.Second}))
	})
}

// startLongReplay leaves a replay of 50 messages to the group team running.
func (w *clockedWorld) startLongReplay() (progress agenda.Progress) {
	w.topic(nil)
	w.publish(make([]model.Draft, 50)...)
	w.pass(time.Second)
	w.group("team", nil)
	w.crawl()
	progress, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: model.Earliest})
	require.NoError(w.t, err)
	require.False(w.t, progress.Done)
	return progress
}
