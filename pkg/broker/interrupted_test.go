package broker_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

// awkwardStore does what the port allows and the embedded store rarely does.
type awkwardStore struct {
	store.Store
	failRetain, loseDeleteReply atomic.Bool
}

// Drop leaves the entries to expire, as DynamoDB does.
func (*awkwardStore) Drop(context.Context, model.ID) error { return nil }

func (s *awkwardStore) Retain(ctx context.Context, now time.Time, retain store.Retain) (string, error) {
	if s.failRetain.Swap(false) {
		return "", errStoreDown
	}
	return s.Store.Retain(ctx, now, retain)
}

func (s *awkwardStore) DeleteRecord(ctx context.Context, now time.Time, space, name string, version uint64) error {
	err := s.Store.DeleteRecord(ctx, now, space, name, version)
	if s.loseDeleteReply.Swap(false) {
		return errStoreDown
	}
	return err
}

func simulateAwkward(t *testing.T, test func(t *testing.T, w *world, s *awkwardStore)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &awkwardStore{Store: embeddedtest.New(t)}
		test(t, newWorld(t, &hookedStore{Store: s}), s)
	})
}

// sendToDie sends drafts to a queue that allows one attempt, and uses that up.
func (w *world) sendToDie(drafts ...model.Draft) {
	w.t.Helper()
	w.send(drafts...)
	var receipts []string
	for _, delivery := range w.take(jobs) {
		receipts = append(receipts, delivery.Receipt)
	}
	require.Len(w.t, receipts, len(drafts))
	_, err := w.Extend(w.ctx, root, jobs, receipts, broker.Extension{})
	require.NoError(w.t, err)
}

func fullBatch(key string) (drafts []model.Draft) {
	for i := range model.MaxBatch {
		drafts = append(drafts, keyed(strconv.Itoa(i), key))
	}
	return drafts
}

func TestRedriveKeepsAKeysOrderWhenItsQueueNumbersItAgain(t *testing.T) {
	for name, between := range map[string]func(*world){
		"an empty line": func(*world) {},
		"a purge":       func(w *world) { require.NoError(w.t, w.Backlogs.Purge(w.ctx, root, jobs)) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				w.queue("jobs", func(s *model.QueueSettings) { s.MaxReceiveCount = 1 })
				w.sendToDie(keyed("1", "k"), keyed("2", "k"), keyed("3", "k"))
				between(w)
				time.Sleep(time.Second)
				w.sendToDie(keyed("4", "k"))
				_, err := w.Backlogs.Redrive(w.ctx, root, jobs)
				require.NoError(t, err)
				require.Equal(t, []string{"1", "2", "3", "4"}, w.drain(jobs, broker.ReceiveOptions{}))
			})
		})
	}
}

func TestARunningRedriveDoesNotBringBackPurgedDeadLetters(t *testing.T) {
	for name, c := range map[string]struct {
		deadLetterQueue string
		purged          model.Ref
	}{
		"its own":                 {purged: jobs.DeadLetters()},
		"its dead-letter queue's": {deadLetterQueue: "failed", purged: model.QueueRef("failed")},
	} {
		t.Run(name, func(t *testing.T) {
			simulateAwkward(t, func(t *testing.T, w *world, _ *awkwardStore) {
				w.queue("failed", nil)
				w.queue("jobs", func(s *model.QueueSettings) { s.MaxReceiveCount, s.DeadLetterQueue = 1, c.deadLetterQueue })
				for range 6 {
					w.sendToDie(fullBatch("k")...)
				}
				// The purge comes while the first step stores its messages.
				w.store.onNextAppend(func([]store.Item) error { return w.Backlogs.Purge(w.ctx, root, c.purged) })
				_, err := w.Backlogs.Redrive(w.ctx, root, jobs)
				require.NoError(t, err)
				time.Sleep(time.Minute)
				require.Equal(t, [3]int64{int64(backlog.StepPage("").Limit), 0, 0}, w.states(jobs))
			})
		})
	}
}

func TestARaiseOfRetentionThatIsRepeatedAfterAFailureSavesTheBacklog(t *testing.T) {
	simulateAwkward(t, func(t *testing.T, w *world, s *awkwardStore) {
		w.queue("jobs", func(s *model.QueueSettings) { s.Retention = time.Minute })
		w.send(text("saved"))
		time.Sleep(55 * time.Second)
		raise := func(s *model.QueueSettings) { s.Retention = time.Hour }
		s.failRetain.Store(true)
		_, _, err := w.PutQueue(w.ctx, root, "jobs", broker.Upsert, raise)
		require.ErrorIs(t, err, errStoreDown)
		w.queue("jobs", raise)
		time.Sleep(time.Minute)
		require.Equal(t, []string{"saved"}, bodies(w.take(jobs)))
	})
}

func TestAStoppedJobStaysStoppedIfItsWorkerFails(t *testing.T) {
	simulateAwkward(t, func(t *testing.T, w *world, s *awkwardStore) {
		w.topic(nil)
		for range 10 {
			w.publish(fullBatch("")...)
		}
		w.group("team", nil)
		w.store.readDelay.Store(int64(2 * time.Second))
		progress, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: model.Earliest})
		require.NoError(t, err)
		synctest.Wait()
		s.loseDeleteReply.Store(true)
		require.NoError(t, w.Jobs.Stop(w.ctx, root, progress.Job.String()))
		time.Sleep(time.Minute)
		// One step was the call's own, and one was under way.
		require.LessOrEqual(t, w.states(team)[0], int64(2*backlog.StepPage("").Limit))
	})
}

func TestAPurgeDuringAReplaysCallDoesNotMakeItsGroupSeemMissing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		for range 3 {
			w.publish(fullBatch("")...)
		}
		w.group("team", nil)
		w.store.onNextAppend(func([]store.Item) error { return w.Backlogs.Purge(w.ctx, root, team) })
		progress, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: model.Earliest})
		require.NoError(t, err)
		require.True(t, progress.Done)
		require.Empty(t, w.take(team))
	})
}

func TestReplayKeepsADelayedMessageInItsKeysOrder(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.publish(keyed("1", "k"), with(delayed("2", time.Second), func(d *model.Draft) { d.OrderKey = "k" }), keyed("3", "k"))
		w.group("team", nil)
		w.store.appendDelay.Store(int64(2 * time.Second))
		var replaying sync.WaitGroup
		defer replaying.Wait()
		replaying.Go(func() {
			_, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: model.Earliest})
			assert.NoError(t, err)
		})
		require.Equal(t, []string{"1", "2", "3"}, w.drain(team, broker.ReceiveOptions{Wait: 10 * time.Second}))
	})
}
