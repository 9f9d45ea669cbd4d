package broker_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

// longBacklog is more than a search or a tally reads before it looks at the time.
const longBacklog = 12_000

// scansOf returns how many pages of lanes a call read.
func (w *world) scansOf(call func()) int64 {
	before := w.store.scans.Load()
	call()
	return w.store.scans.Load() - before
}

func TestAMessageIsFoundByItsIDWithoutReadingALongBacklog(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.group("team", nil)
		for range longBacklog / model.MaxBatch {
			w.publish(slices.Repeat([]model.Draft{text("filler")}, model.MaxBatch)...)
		}
		sent := w.publish(keyed("ordered", "k"), text("plain"), with(text("own"), func(d *model.Draft) { d.ID = "the-senders" }))
		ids, absent := []string{sent[0].ID, sent[1].ID, sent[2].ID}, model.NewID(time.Now()).String()
		w.store.logLimit.Store(10)
		w.store.readDelay.Store(int64(100 * time.Millisecond)) // a walk through the log would run out of time
		require.Equal(t, []model.Code{"", "", ""}, codes(w.Backlogs.ReplayMessages(w.ctx, root, team, ids)))
		require.Equal(t, []model.Code{model.NotFound}, codes(w.Backlogs.ReplayMessages(w.ctx, root, team, []string{absent})))

		for id, want := range map[string][]string{ids[0]: {"ordered", "ordered"}, ids[1]: {"plain", "plain"}, ids[2]: {"own", "own"}, absent: nil} {
			assert.Less(t, w.scansOf(func() {
				found, _, err := w.Inspector.Browse(w.ctx, root, team, inspect.MessagePage{MessageID: id})
				require.NoError(t, err)
				assert.Equal(t, want, bodies(found))
			}), int64(longBacklog/model.MaxPage), id)
		}
	})
}

func TestALongDeadLetterQueueIsTalliedAcrossCallsAndAnewAfterAChange(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("failed", nil)
		w.queue("jobs", intoFailed)
		for range longBacklog / model.MaxBatch {
			_, err := w.Send(w.ctx, root, "failed", slices.Repeat([]model.Draft{text("filler")}, model.MaxBatch), broker.AllOrNone)
			require.NoError(t, err)
		}
		time.Sleep(time.Second)
		sent := w.send(text("a"), text("b"))
		w.kill(jobs, 2)
		dead := jobs.DeadLetters()
		time.Sleep(40 * time.Second) // the event of their death takes a tally too, which must be forgotten

		w.store.afterScan.Store(new(func() { time.Sleep(time.Second) }))
		assert.True(t, w.count(dead).Capped)
		assert.Equal(t, int64(3), w.scansOf(func() {
			counts := w.count(dead)
			assert.Equal(t, int64(2), counts.Total())
			assert.False(t, counts.Capped)
		}))
		assert.Zero(t, w.scansOf(func() { assert.Equal(t, int64(2), w.count(dead).Total()) }))

		require.Equal(t, []model.Code{""}, codes(w.Backlogs.RedriveMessages(w.ctx, root, jobs, []string{sent[0].ID})))
		assert.Equal(t, int64(1), w.count(dead).Total())

		// One message takes the place of another, so the queue's own counts stay as they were.
		before := w.count(model.QueueRef("failed"))
		require.Equal(t, []model.Code{""}, codes(w.Backlogs.RedriveMessages(w.ctx, root, jobs, []string{sent[1].ID})))
		_, err := w.Send(w.ctx, root, "failed", []model.Draft{text("filler")}, broker.AllOrNone)
		require.NoError(t, err)
		require.Equal(t, before, w.count(model.QueueRef("failed")))
		assert.Zero(t, w.count(dead).Total())
	})
}

// slowLists takes a tenth of a second for each list of records.
type slowLists struct{ store.Store }

func (s slowLists) ListRecords(ctx context.Context, now time.Time, space, prefix, after string, limit int) ([]store.Record, error) {
	time.Sleep(100 * time.Millisecond)
	return s.Store.ListRecords(ctx, now, space, prefix, after, limit)
}

func withSlowLists(t *testing.T, test func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, &hookedStore{Store: slowLists{embeddedtest.New(t)}})) })
}

func TestALongListEndsItsPagesInTimeUnlessNobodyWaits(t *testing.T) {
	withSlowLists(t, func(t *testing.T, w *world) {
		var want []model.Ref
		for i := range 2500 {
			want = append(want, model.QueueRef(fmt.Sprintf("q%04d", i)))
			w.queue(want[i].Name, nil)
		}
		for unhurried, wantPages := range map[bool]int{false: 2, true: 1} {
			refs, pages := w.surveyAll(root, inspect.Query{Kinds: []model.Kind{model.QueueKind}, Unhurried: unhurried})
			assert.Equal(t, want, refs)
			assert.Equal(t, wantPages, pages)
		}
	})
}

func TestTheSchedulesOfADeletedQueueGoAfterTheAnswer(t *testing.T) {
	withSlowLists(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		for i := range 300 {
			w.schedule(jobs, fmt.Sprint("s", i), ticking("0 0 29 2 *"))
		}
		queue, err := w.Queue(w.ctx, root, "jobs")
		require.NoError(t, err)
		left := func() int {
			records, err := w.store.Store.(slowLists).Store.ListRecords(w.ctx, time.Now(), "schedule/"+queue.ID.String(), "", "", model.MaxPage)
			require.NoError(t, err)
			return len(records)
		}
		require.NoError(t, w.DeleteQueue(w.ctx, root, "jobs"))
		assert.Positive(t, left())
		time.Sleep(2 * time.Minute)
		assert.Zero(t, left())
		assert.Zero(t, w.tasksOf("tick"))
	})
}

func TestASmallJobIsDoneByItsAnswerAndALargeOneGoesOn(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.group("team", nil)
		w.store.readDelay.Store(int64(100 * time.Millisecond))
		w.store.logLimit.Store(model.MaxBatch)
		for _, want := range []agenda.Progress{{Messages: 200, Done: true}, {Messages: 300}} {
			for range 2 {
				w.publish(slices.Repeat([]model.Draft{text("m")}, model.MaxBatch)...)
			}
			progress, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: model.Earliest})
			require.NoError(t, err)
			want.Job = progress.Job
			assert.Equal(t, want, progress)
		}
	})
}

// slowRetains takes a tenth of a second for each page of a change of retention.
type slowRetains struct{ store.Store }

func (s slowRetains) Retain(ctx context.Context, now time.Time, retain store.Retain) (string, error) {
	time.Sleep(100 * time.Millisecond)
	return s.Store.Retain(ctx, now, retain)
}

func TestARaiseOfRetentionWorksOnlyOnWhatWouldSoonExpire(t *testing.T) {
	for retention, wantPages := range map[time.Duration]time.Duration{time.Minute: 3, time.Hour: 1} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, &hookedStore{Store: slowRetains{embeddedtest.New(t)}})
			w.queue("jobs", func(s *model.QueueSettings) { s.Retention = retention })
			for range 25 {
				w.send(slices.Repeat([]model.Draft{text("m")}, model.MaxBatch)...)
			}
			time.Sleep(55 * time.Second)
			started := time.Now()
			w.queue("jobs", func(s *model.QueueSettings) { s.Retention = model.Day })
			assert.Equal(t, wantPages, time.Since(started)/(100*time.Millisecond)) // simulated time
			time.Sleep(2 * retention)
			assert.Equal(t, int64(2500), w.count(jobs).Total())
		})
	}
}

// slowScans takes 20 ms for each page of a lane.
type slowScans struct{ store.Store }

func (s slowScans) Scan(ctx context.Context, now time.Time, scan store.Scan) ([]store.Entry, string, error) {
	time.Sleep(20 * time.Millisecond)
	return s.Store.Scan(ctx, now, scan)
}

func TestASearchForASendersIDThatHistoryLacksGoesOnFromPageToPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, &hookedStore{Store: slowScans{embeddedtest.New(t)}})
		w.topic(func(s *model.TopicSettings) { s.NoHistory = true })
		w.group("team", nil)
		for range longBacklog / model.MaxBatch {
			w.publish(slices.Repeat([]model.Draft{text("filler")}, model.MaxBatch)...)
		}
		time.Sleep(time.Second)
		w.publish(with(text("own"), func(d *model.Draft) { d.ID = "the-senders" }))
		for id, want := range map[string][]string{"the-senders": {"own"}, "nobodys": nil} {
			found, next, err := w.Inspector.Browse(w.ctx, root, team, inspect.MessagePage{MessageID: id})
			require.NoError(t, err)
			require.Empty(t, found)
			require.NotEmpty(t, next)
			found, next, err = w.Inspector.Browse(w.ctx, root, team, inspect.MessagePage{MessageID: id, Cursor: next})
			require.NoError(t, err)
			assert.Equal(t, want, bodies(found))
			assert.Empty(t, next)
		}
		_, _, err := w.Inspector.Browse(w.ctx, root, team, inspect.MessagePage{MessageID: "nobodys", Cursor: "nonsense"})
		require.ErrorIs(t, err, model.ErrBadCursor)
		assert.Equal(t, []model.Code{""}, codes(w.Backlogs.PurgeMessages(w.ctx, root, team, []string{"the-senders"})))
	})
}
