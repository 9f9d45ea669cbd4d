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
		w.store.readDelay.Store(int64(20 * time.Millisecond))
		for _, done := range []bool{true, false} {
			for range 15 {
				w.publish(slices.Repeat([]model.Draft{text("m")}, model.MaxBatch)...)
			}
			progress, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: model.Earliest})
			require.NoError(t, err)
			assert.Equal(t, done, progress.Done)
		}
	})
}
