package event_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
)

func TestAQueueThatNobodyReadsIsToldOfOnceAtEachStage(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		w.queue("jobs", func(s *model.QueueSettings) { s.Retention = 2 * time.Hour })
		w.send("jobs", many(3)...)
		w.restart()
		w.expect(14 * time.Minute)
		w.expect(3*time.Minute, "backlog.old jobs")
		w.restart()
		w.expect(72 * time.Minute)
		w.expect(6*time.Minute, "backlog.expiring jobs")
		assert.Equal(t, []inspect.Trouble{inspect.BacklogExpiring, inspect.OldBacklog}, w.standing(jobs).Troubles)
		w.restart()
		w.expect(45*time.Minute, "backlog.expired jobs")
		assert.Equal(t, []inspect.Trouble{inspect.MessagesExpired}, w.standing(jobs).Troubles)
		assert.EqualValues(t, 3, w.recent(root)[0].Count)

		w.restart()
		w.send("jobs", "read at once")
		w.drain(jobs, true)
		w.expect(time.Hour)
		assert.Equal(t, []int{3, 3, 3}, []int{w.metric(metric.Expired), w.metric(metric.Events), strings.Count(w.logs.String(), "msg=event ")})
	})
}

func TestLossesThatGoOnAreOneIncidentAndAllCounted(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", func(s *model.QueueSettings) { s.Retention = time.Minute })
		for range 60 {
			w.send("jobs", "m")
			time.Sleep(2 * time.Minute)
		}
		w.expect(time.Hour, "backlog.expired jobs")
		assert.Equal(t, 60, w.metric(metric.Expired))
		time.Sleep(model.Day)
		assert.Empty(t, w.standing(jobs).Troubles, "an old loss is no longer trouble")
		w.send("jobs", "m")
		w.expect(6*time.Minute, "backlog.expired jobs")
	})
}

func TestEveryWayIntoABacklogIsWatched(t *testing.T) {
	team := model.GroupRef("shop", "team")
	group := func(w *world, start time.Time) {
		_, _, err := w.Groups.Put(w.ctx, root, "shop", "team", broker.Create, func(s *model.GroupSettings) { s.Start = start })
		require.NoError(w.t, err)
	}
	for name, c := range map[string]struct {
		fill func(w *world)
		old  string
	}{
		"a group": {func(w *world) {
			group(w, time.Time{})
			w.publish("shop", "m")
		}, "shop/team"},
		"a backfill": {func(w *world) {
			w.publish("shop", "m")
			time.Sleep(time.Second)
			group(w, model.Earliest)
		}, "shop/team"},
		"a replay": {func(w *world) {
			w.publish("shop", "m")
			time.Sleep(time.Second)
			group(w, time.Time{})
			_, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: model.Earliest})
			require.NoError(w.t, err)
		}, "shop/team"},
		"a subscribed queue": {func(w *world) {
			w.queue("jobs", func(s *model.QueueSettings) { s.MaxBytes = model.MaxBodyLimit })
			w.subscribe(hook, func(s *model.SubscriptionSettings) { s.Endpoint = "acs:mns:::queues/jobs" })
			w.publish("shop", "m")
		}, "jobs"},
		"a slow rate": {func(w *world) {
			w.subscribe(hook, func(s *model.SubscriptionSettings) { s.MaxRate = 1 })
			for range 15 {
				w.publish("shop", many(100)...)
			}
		}, "shop/hook"},
		"a delayed send": {func(w *world) {
			w.queue("jobs", func(s *model.QueueSettings) { s.Delay = 3 * time.Hour })
			w.send("jobs", "m")
			w.expect(3 * time.Hour)
		}, "jobs"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				_, err := w.EnsureTopic(w.ctx, root, "shop", model.NormalTopic)
				require.NoError(t, err)
				c.fill(w)
				w.expect(21*time.Minute, "backlog.old "+c.old)
			})
		})
	}
}

func TestASendJustBeforeAWatchEndsIsNotMissed(t *testing.T) {
	for _, at := range []time.Duration{time.Second, 13*time.Minute + 59*time.Second, 14*time.Minute + 59*time.Second, 15 * time.Minute, 16 * time.Minute} {
		t.Run(at.String(), func(t *testing.T) {
			simulate(t, func(_ *testing.T, w *world) {
				w.queue("jobs", nil)
				w.send("jobs", "read")
				w.drain(jobs, true)
				time.Sleep(at)
				w.send("jobs", "unread")
				w.expect(21*time.Minute, "backlog.old jobs")
			})
		})
	}
}

func TestWatchingCostsLittleWhenBusyAndNothingWhenIdle(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		w.started()
		w.queue("jobs", nil)
		w.subscribe(hook, nil)
		for range 60 {
			w.publish("shop", "m")
			time.Sleep(time.Second)
		}
		assert.Zero(t, w.store.watchCalls.Load(), "a subscription that delivers is not watched")

		const sends = 360
		for range sends {
			w.send("jobs", "m")
			w.drain(jobs, true)
			time.Sleep(9997 * time.Millisecond) // so that no send races a look at the same instant
		}
		t.Logf("an hour of %d sends: %d counts, %d calls to the catalog", sends, w.store.counts.Load(), w.store.watchCalls.Load())
		assert.LessOrEqual(t, w.store.counts.Load(), int64(4))
		assert.LessOrEqual(t, w.store.watchCalls.Load(), int64(40))

		w.expect(31 * time.Minute)
		w.store.counts.Store(0)
		w.store.watchCalls.Store(0)
		w.expect(3 * time.Hour)
		assert.Zero(t, w.store.counts.Load()+w.store.watchCalls.Load())
		due, err := w.Agenda.Due(w.ctx, time.Hour)
		require.NoError(t, err)
		assert.False(t, due)
	})
}

func TestDeadLettersAreToldAtOnceAndThenEveryQuarterHourWithTheirCount(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		w.queue("jobs", func(s *model.QueueSettings) { s.MaxReceiveCount = 1 })
		kill := func(n int) {
			w.send("jobs", many(n)...)
			w.drain(jobs, false)
		}
		kill(2)
		w.expect(2*time.Second, "dead-letters.added jobs")
		for range 7 {
			kill(3)
			w.restart()
			w.expect(2 * time.Minute)
		}
		w.expect(2*time.Minute, "dead-letters.added jobs")
		w.expect(time.Hour)
		events := w.recent(root)
		require.Len(t, events, 2)
		assert.Equal(t, []int64{21, 2}, []int64{events[0].Count, events[1].Count})
		kill(1)
		w.expect(2*time.Second, "dead-letters.added jobs")
	})
}

func TestALastAttemptThatLapsesIsADeadLetterWithoutAnotherReceive(t *testing.T) {
	for name, c := range map[string]struct {
		others int
		wait   time.Duration
		told   []string
	}{
		"alone":              {0, 17 * time.Minute, []string{"dead-letters.added jobs"}},
		"in a large backlog": {600, 100 * time.Minute, []string{"backlog.old jobs", "backlog.expiring jobs", "dead-letters.added jobs"}},
	} {
		t.Run(name, func(t *testing.T) {
			onEachStore(t, func(t *testing.T, w *world) {
				w.queue("jobs", func(s *model.QueueSettings) { s.MaxReceiveCount, s.Retention = 2, 2*time.Hour })
				receive := func(n int, lease time.Duration) {
					got, err := w.Receive(w.ctx, root, jobs, broker.ReceiveOptions{Max: n, Visibility: lease})
					require.NoError(t, err)
					require.Len(t, got, n)
				}
				w.send("jobs", "abandoned")
				receive(1, time.Second)
				time.Sleep(2 * time.Second)
				receive(1, time.Minute)
				for range c.others / model.MaxBatch {
					w.send("jobs", many(model.MaxBatch)...)
				}
				if c.others > 0 {
					receive(1, time.Minute) // it has an attempt left
				}
				w.restart()
				assert.ElementsMatch(t, c.told, w.toldAfter(c.wait))
				s := w.standing(jobs)
				assert.Equal(t, []int64{int64(c.others), 1}, []int64{s.Backlog.Total(), s.Dead.Total()})
			})
		})
	}
}

func TestDeadLettersAreToldOfBeforeTheyLeaveTheirBacklog(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		w.queue("jobs", func(s *model.QueueSettings) { s.MaxReceiveCount = 1 })
		w.send("jobs", "m")
		w.store.dieAtDelete.Store(true)
		w.drain(jobs, false)
		w.restart()
		w.expect(time.Hour, "dead-letters.added jobs")
	})
}

func TestBacklogsThatNoWatchCoversAreFoundOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, w *world) {
		other := model.Caller{KeyID: "other", Account: "42", Role: model.Admin}
		_, err := w.Keys.Put(w.ctx, root, other)
		require.NoError(t, err)
		for _, who := range []model.Caller{root, other} {
			for i := range 250 {
				_, _, err := w.PutQueue(w.ctx, who, numbered("q", i), broker.Create, nil)
				require.NoError(t, err)
			}
			w.store.failAt.Store(1) // as in a release that kept no watches
			_, err = w.Send(w.ctx, who, numbered("q", 249), drafts(many(1)), broker.AllOrNone)
			require.NoError(t, err)
		}
		w.restart()
		w.expect(time.Hour)
		w.Events.Start(w.ctx)
		w.expect(7*time.Minute, "backlog.old q0249")
		assert.Len(t, w.recent(other), 1)
		w.restart()
		counts := w.store.counts.Load()
		w.Events.Start(w.ctx)
		w.expect(time.Second)
		assert.Equal(t, counts, w.store.counts.Load())
	})
}

func TestALowDiskIsToldBeforeSendsAreRefusedAndOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := vfs.NewMem()
		free := func(mib uint64) { disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 20 << 30, AvailBytes: mib << 20}) }
		free(10_000)
		s, err := embedded.Open("data", embedded.Options{FS: disk})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		w := newWorld(t, s, 1, func(c *broker.Config) { c.Disk = s.Disk })
		w.queue("jobs", nil)
		w.expect(time.Minute)
		free(2000)
		w.expect(11*time.Second, "disk.low")
		w.send("jobs", "still taken")
		w.drain(jobs, true)
		_, low := w.Inspector.DiskLow(root)
		assert.True(t, low)
		for _, mib := range []uint64{2100, 1900, 2100, 1900} {
			free(mib)
			w.restart()
			w.expect(time.Minute)
		}
		free(5000)
		w.expect(time.Minute)
		free(200)
		w.expect(11*time.Second, "disk.low")
		_, err = w.Send(w.ctx, root, "jobs", drafts(many(1)), broker.AllOrNone)
		assert.Equal(t, model.Busy, model.CodeOf(err), "the event got past a disk that refuses sends")
	})
}
