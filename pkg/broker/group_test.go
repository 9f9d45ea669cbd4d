package broker_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

func tags(expression string) broker.ReceiveOptions {
	return broker.ReceiveOptions{Filter: &model.Filter{Type: model.TagFilter, Expression: expression}}
}

func fromEarliest(s *model.GroupSettings) { s.Start = model.Earliest }

func TestGroupStarts(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.publish(text("1"))
		time.Sleep(time.Minute)
		middle := time.Now()
		w.publish(text("2"))
		starts := map[string]time.Time{"latest": {}, "earliest": model.Earliest, "middle": middle, "future": middle.Add(time.Minute)}
		for name, start := range starts {
			w.group(name, func(s *model.GroupSettings) { s.Start = start })
		}
		require.Empty(t, w.take(team), "a first receive registers at the end")
		w.publish(text("3"))
		time.Sleep(time.Minute)
		w.publish(text("4"))
		for name, want := range map[string][]string{
			"latest": {"3", "4"}, "team": {"3", "4"}, "earliest": {"1", "2", "3", "4"}, "middle": {"2", "3", "4"}, "future": {"4"},
		} {
			assert.Equal(t, want, w.drain(model.GroupRef("news", name), broker.ReceiveOptions{}), name)
		}
	})
}

// publishMany publishes n numbered messages with one order key, and makes reading them back slow.
func (w *world) publishMany(n int) (want []string) {
	for len(want) < n {
		drafts := make([]model.Draft, model.MaxBatch)
		for i := range drafts {
			want = append(want, strconv.Itoa(len(want)))
			drafts[i] = keyed(want[len(want)-1], "k")
		}
		w.publish(drafts...)
	}
	w.store.readDelay.Store(int64(time.Second))
	return want
}

func TestLongFirstFillEndsBeforeOrderedMessagesAreServed(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, b *world) {
		a.topic(nil)
		want := a.publishMany(1000)
		a.group("team", fromEarliest)
		b.publish(keyed("live", "k"))
		require.Empty(t, b.take(team))
		require.Equal(t, append(want, "live"), b.drain(team, patiently))
	})
}

// A step that is repeated would copy again what a consumer had deleted.
func TestAGroupServesNotEvenUnorderedMessagesDuringItsBackfill(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, b *world) {
		a.topic(nil)
		for range 10 {
			a.publish(slices.Repeat([]model.Draft{text("m")}, model.MaxBatch)...)
		}
		time.Sleep(time.Minute)
		a.store.readDelay.Store(int64(time.Second))
		a.group("team", fromEarliest)
		time.Sleep(indexLag)
		require.NotZero(t, b.count(team).Total())
		require.Empty(t, b.take(team))
		require.Len(t, b.drain(team, patiently), 10*model.MaxBatch)
	})
}

func TestLongReplayGoesOnInTheBackground(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		want := w.publishMany(1000)
		w.group("team", nil)
		progress, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: model.Earliest})
		require.NoError(t, err)
		require.False(t, progress.Done)
		w.store.onNextAppend(func([]store.Item) error { return errStoreDown })
		require.Equal(t, want, w.drain(team, patiently))
	})
}

func TestPublishThatRacesAFillIsNotLost(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.store.onNextAppend(func([]store.Item) error {
			w.group("team", fromEarliest)
			return nil
		})
		w.publish(keyed("slow", "k"))
		require.Equal(t, []string{"slow"}, w.drain(team, patiently))
	})
}

func TestRollingDeployOfANewFilterLosesNothing(t *testing.T) {
	simulatePair(t, func(t *testing.T, old, fresh *world) {
		old.topic(nil)
		require.Empty(t, old.receive(team, tags("A||B")))
		old.publish(tagged("c before the conflict", "C"))
		time.Sleep(10 * time.Second)
		require.Empty(t, fresh.receive(team, tags("B || A")))

		_, err := fresh.Receive(fresh.ctx, root, team, tags("A||C"))
		requireCode(t, model.FilterConflict, err)
		require.ErrorContains(t, err, `"A||B"`)
		require.ErrorContains(t, err, `"A||C"`)
		status, err := old.filterStatus()
		require.NoError(t, err)
		require.Len(t, status.Rivals, 1)

		old.publish(tagged("a1", "A"), tagged("c1", "C"))
		time.Sleep(20 * time.Second)
		require.Equal(t, []string{"a1"}, old.drain(team, tags("A||B")))
		old.publish(tagged("a2", "A"), tagged("b2", "B"), tagged("c2", "C"))

		time.Sleep(group.FilterHold - time.Second)
		_, err = fresh.Receive(fresh.ctx, root, team, tags("A||C"))
		requireCode(t, model.FilterConflict, err)
		time.Sleep(time.Second)
		require.ElementsMatch(t, []string{"c1", "a2", "b2", "c2"}, fresh.drain(team, tags("A||C")))

		old.publish(tagged("b3", "B"), tagged("c3", "C"))
		require.Equal(t, []string{"c3"}, old.drain(team, patiently))
	})
}

func TestWaitingConsumerKeepsItsFilterInUse(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		options := tags("A")
		options.Wait = 30 * time.Second
		w.receive(team, options)
		time.Sleep(20 * time.Second)
		_, err := w.Receive(w.ctx, root, team, tags("B"))
		requireCode(t, model.FilterConflict, err)
	})
}

func TestOwnerChangesTheFilterAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.receive(team, tags("A"))
		w.publish(tagged("b", "B"))
		w.group("team", func(s *model.GroupSettings) { s.Filter = model.Filter{Expression: "B"} })
		require.Equal(t, []string{"b"}, bodies(w.take(team)))
		_, err := w.Receive(w.ctx, root, team, tags("A"))
		requireCode(t, model.FilterConflict, err)
	})
}

func TestBadFilter(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		bad := &model.Filter{Type: model.SQLFilter, Expression: "a = = 1"}
		_, err := w.Receive(w.ctx, root, team, broker.ReceiveOptions{Filter: bad})
		requireCode(t, model.InvalidFilter, err)
		_, err = w.Groups.Get(w.ctx, root, "news", "team")
		requireCode(t, model.GroupNotFound, err)

		_, joinErr := w.Groups.Join(w.ctx, root, "news", "team", bad, nil)
		requireCode(t, model.InvalidFilter, joinErr)
		status, err := w.filterStatus()
		require.NoError(t, err)
		assert.Equal(t, joinErr.Error(), status.BadFilter)

		w.publish(tagged("a", "A"), tagged("b", "B"))
		require.Equal(t, []string{"a"}, w.drain(team, tags("A")), "the mended filter gets what it missed")
	})
}

func TestTimesWithinAMillisecondLeaveNoMessageOut(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		time.Sleep(300 * time.Microsecond)
		mark := time.Now()
		w.group("ahead", func(s *model.GroupSettings) { s.Start = mark.Add(100 * time.Microsecond) })
		time.Sleep(300 * time.Microsecond)
		w.publish(text("after the mark"))
		time.Sleep(time.Second)
		assert.Len(t, w.take(model.GroupRef("news", "ahead")), 1)

		w.group("team", nil)
		for _, replay := range []backlog.Range{{From: model.Earliest, To: mark}, {From: mark}} {
			_, err := w.Backlogs.Replay(w.ctx, root, team, replay)
			require.NoError(t, err)
		}
		assert.Len(t, w.take(team), 1, "ranges that meet hold each message once")
	})
}

func TestReplayFromTheFutureIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.group("team", nil)
		_, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: time.Now().Add(7 * time.Hour)})
		requireCode(t, model.InvalidArgument, err)
		progress, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{From: time.Now().Add(time.Second)})
		require.NoError(t, err, "the caller's clock may be a little ahead")
		assert.Equal(t, agenda.Progress{Job: progress.Job, Done: true}, progress)
	})
}

func TestFilterThatWaitedBehindTwoOthersLosesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.receive(team, tags("A"))
		refused := func(expression string) {
			_, err := w.Receive(w.ctx, root, team, tags(expression))
			requireCode(t, model.FilterConflict, err)
		}
		refused("A||B")
		refused("A||B||C")
		w.publish(tagged("a", "A"), tagged("b", "B"), tagged("c1", "C"))
		time.Sleep(group.FilterHold)
		require.ElementsMatch(t, []string{"a", "b"}, w.drain(team, tags("A||B")))
		refused("A||B||C")
		w.publish(tagged("c2", "C"))
		time.Sleep(group.FilterHold)
		require.ElementsMatch(t, []string{"c1", "c2"}, w.drain(team, tags("A||B||C")))
	})
}

func TestCancelThatRacesAFillHolds(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		sent := w.publish(delayed("cancelled", time.Minute), delayed("kept", time.Minute))
		w.store.onNextAppend(func([]store.Item) error {
			results, err := w.Cancel(w.ctx, root, model.TopicRef("news"), []string{sent[0].Receipt})
			require.NoError(t, err)
			return results[0].Err
		})
		w.group("team", fromEarliest)
		time.Sleep(time.Minute)
		require.Equal(t, []string{"kept"}, bodies(w.take(team)))
	})
}
