package broker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
)

func (w *world) jobsOf(who model.Caller) []*agenda.Running {
	w.t.Helper()
	running, _, err := w.Jobs.List(w.ctx, who, broker.Page{})
	require.NoError(w.t, err)
	return running
}

func codes(results backlog.Results, err error) (all []model.Code) {
	if err != nil {
		return []model.Code{"the call failed: " + model.Code(err.Error())}
	}
	for _, err := range results.Errs {
		all = append(all, model.CodeOf(err))
	}
	return all
}

func TestAJobIsListedWithItsProgressUntilItIsStopped(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		outsider, reader := w.key("shop", model.Admin, "", "shop"), w.key("reader", model.Consumer, "", "")
		progress := w.startLongReplay()
		id := strings.ToLower(progress.Job.String())
		w.eventually("the job goes on", func() bool { return w.jobsOf(reader)[0].Messages > progress.Messages })
		job := w.jobsOf(root)[0]
		assert.Equal(t, []any{progress.Job, "replay", team}, []any{job.ID, job.Title, job.Ref})

		assert.Empty(t, w.jobsOf(outsider))
		requireCode(t, model.NotFound, w.Jobs.Stop(w.ctx, outsider, id))
		requireCode(t, model.Forbidden, w.Jobs.Stop(w.ctx, reader, id))
		requireCode(t, model.InvalidArgument, w.Jobs.Stop(w.ctx, root, "7"))
		require.NoError(t, w.Jobs.Stop(w.ctx, root, id))
		assert.Empty(t, w.jobsOf(root))
		requireCode(t, model.NotFound, w.Jobs.Stop(w.ctx, root, id))

		w.store.readDelay.Store(0)
		w.eventually("its record goes", func() bool {
			records, err := w.store.ListRecords(w.ctx, w.now(), "job/"+root.Account, "", "", 1)
			return err == nil && len(records) == 0
		})
		assert.Less(t, w.count(team).Total(), int64(50))
	})
}

func TestAGroupServesAgainOnceItsBackfillIsStopped(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.publish(make([]model.Draft, 50)...)
		w.crawl()
		w.group("team", func(s *model.GroupSettings) { s.Start = model.Earliest })
		require.Empty(t, w.take(team))
		job := w.jobsOf(root)[0]
		require.Equal(t, "backfill", job.Title)
		require.NoError(t, w.Jobs.Stop(w.ctx, root, job.ID.String()))
		time.Sleep(time.Minute)
		got := w.take(team)
		assert.NotEmpty(t, got)
		assert.Less(t, len(got), 50)
	})
}

func TestOneMessageIsPurgedReplayedAndRedrivenByItsID(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.topic(nil)
		w.group("team", func(s *model.GroupSettings) { s.MaxAttempts, s.Filter.Expression = 1, "A" })
		ofKey := with(tagged("ordered", "A"), func(d *model.Draft) { d.OrderKey = "k" })
		own := with(tagged("own", "A"), func(d *model.Draft) { d.ID = "order-7" })
		sent := w.publish(tagged("plain", "A"), ofKey, own, tagged("kept", "A"), tagged("filtered", "B"))
		ids := []string{strings.ToLower(sent[0].ID), sent[1].ID, "order-7", "unknown"}
		threeOfFour := []model.Code{"", "", "", model.NotFound}

		assert.Equal(t, threeOfFour, codes(w.Backlogs.PurgeMessages(w.ctx, root, team, ids)))
		assert.Equal(t, []string{"kept"}, bodies(w.browse(team)))

		assert.Equal(t, threeOfFour, codes(w.Backlogs.ReplayMessages(w.ctx, root, team, ids)))
		assert.Equal(t, []model.Code{model.InvalidArgument}, codes(w.Backlogs.ReplayMessages(w.ctx, root, team, []string{sent[4].ID})))
		w.kill(team, 4)

		assert.Equal(t, threeOfFour, codes(w.Backlogs.RedriveMessages(w.ctx, root, team, ids)))
		assert.ElementsMatch(t, []string{"plain", "ordered", "own"}, w.collect(team, 3))
		assert.Equal(t, []model.Code{""}, codes(w.Backlogs.PurgeMessages(w.ctx, root, team.DeadLetters(), []string{sent[3].ID})))
		assert.Empty(t, w.browse(team.DeadLetters()))
	})
}

func TestRetryBringsWaitingRetriesForward(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.subscribe("copy", queueEndpoint("jobs"))
		sub, sent := model.SubscriptionRef("news", "copy"), w.publish(text("a"), text("b"), delayed("c", model.Day))
		time.Sleep(520 * time.Second) // the next retries are minutes away
		w.queue("jobs", nil)

		assert.Equal(t, []model.Code{"", model.InvalidArgument}, codes(w.Backlogs.RetryMessages(w.ctx, root, sub, []string{sent[0].ID, sent[2].ID})))
		time.Sleep(time.Second)
		assert.Equal(t, []string{"a"}, w.drain(jobs, broker.ReceiveOptions{}))
		progress, err := w.Backlogs.Retry(w.ctx, root, sub)
		require.NoError(t, err)
		assert.Equal(t, 1, progress.Messages)
		time.Sleep(time.Second)
		assert.Equal(t, []string{"b"}, w.drain(jobs, broker.ReceiveOptions{}))
	})
}

func TestAPutWithAnOldVersionChangesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		put := func(mode broker.PutMode, visibility time.Duration) (*model.Queue, error) {
			queue, _, err := w.PutQueue(w.ctx, root, "jobs", mode, func(s *model.QueueSettings) { s.Visibility = visibility })
			return queue, err
		}
		first, err := put(broker.Create, time.Second)
		require.NoError(t, err)
		second, err := put(resource.IfVersion(first.Version()), time.Minute)
		require.NoError(t, err)
		_, err = put(resource.IfVersion(first.Version()), time.Hour)
		requireCode(t, model.VersionConflict, err)
		same, err := put(resource.IfVersion(second.Version()), time.Minute)
		require.NoError(t, err)
		assert.Equal(t, second.Version(), same.Version())
	})
}

func TestAReceiveAcknowledgesFirst(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.send(keyed("1", "k"), keyed("2", "k"))
		one := broker.ReceiveOptions{Max: 1}
		receipts := []string{w.receive(jobs, one)[0].Receipt, "forged"}
		_, _, err := w.AckAndReceive(w.ctx, root, jobs, receipts, broker.ReceiveOptions{Max: -1})
		requireCode(t, model.InvalidArgument, err)

		results, got, err := w.AckAndReceive(w.ctx, root, jobs, receipts, one)
		require.NoError(t, err)
		require.NoError(t, results[0].Err, "the refused call spent nothing")
		requireCode(t, model.InvalidReceipt, results[1].Err)
		assert.Equal(t, []string{"2"}, bodies(got))
	})
}

func TestADelayedMessageIsReplayedAgainAfterItsPurge(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.topic(nil)
		ids := []string{w.publish(delayed("later", time.Hour))[0].ID}
		w.group("team", nil)
		for range 2 {
			require.Equal(t, []model.Code{""}, codes(w.Backlogs.ReplayMessages(w.ctx, root, team, ids)))
			require.Equal(t, []model.Code{""}, codes(w.Backlogs.PurgeMessages(w.ctx, root, team, ids)))
		}
	})
}

func TestARedriveThatPausesDoesNotReadItsDeadLettersAgain(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", oneAttempt)
		drafts, want := numbered(100, func(_ int, d *model.Draft) { d.OrderKey = "k" })
		w.send(drafts...)
		w.kill(jobs, len(drafts))
		before := w.store.scans.Load()
		w.store.afterScan.Store(new(func() { time.Sleep(agenda.InlineBudget) }))
		require.Zero(t, w.redrive(jobs))
		assert.Equal(t, want, w.collect(jobs, len(want)))
		assert.Equal(t, int64(1), w.store.scans.Load()-before)
	})
}

func TestAPurgeStopsAJobOfFormat1BeforeItsFirstStep(t *testing.T) {
	for purged, want := range map[bool][]string{false: {"a"}, true: nil} {
		simulate(t, func(t *testing.T, w *world) {
			w.topic(nil)
			w.group("team", nil)
			sent := time.Now()
			w.publish(text("a"))
			w.drain(team, broker.ReceiveOptions{})
			time.Sleep(time.Second)
			group, err := w.Groups.Get(w.ctx, root, team.Topic, team.Name)
			require.NoError(t, err)
			id := model.NewID(time.Now())
			require.NoError(t, w.Agenda.Arm(w.ctx, time.Now().Add(time.Minute), agenda.Task{ID: id, Kind: agenda.JobTask, Spec: map[string]any{
				"id": id, "who": root, "ref": team, "resource": group.ID, "replay": backlog.Range{From: sent, To: time.Now()},
			}}))
			time.Sleep(time.Second)
			if purged {
				require.NoError(t, w.Backlogs.Purge(w.ctx, root, team))
			}
			time.Sleep(2 * time.Minute)
			assert.Equal(t, want, bodies(w.take(team)))
		})
	}
}
