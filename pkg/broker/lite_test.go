package broker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/model"
)

func liteType(s *model.TopicSettings) { s.Type = model.LiteTopic }

func naming(consumer string, names ...string) broker.ReceiveOptions {
	return broker.ReceiveOptions{Consumer: consumer, LiteTopics: names}
}

func (w *world) changeSet(consumer string, change group.LiteChange) group.LiteSet {
	w.t.Helper()
	set, err := w.Groups.ChangeLiteTopics(w.ctx, root, "news", "team", consumer, change)
	require.NoError(w.t, err)
	return set
}

func TestLiteTopicsAreOrderedAndKeepTheGroupsProgress(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(liteType)
		w.group("team", nil)
		w.publish(lite("x0", "x"), lite("y0", "y"), lite("x1", "x"), lite("y1", "y"))
		got := w.receive(team, naming("", "x"))
		require.Equal(t, []string{"x0", "x1"}, bodies(got))
		assert.Equal(t, []int64{0, 1}, []int64{got[0].Offset, got[1].Offset})
		require.NoError(t, w.ack(team, got[0].Receipt))
		require.Equal(t, []string{"y0", "y1"}, w.drain(team, naming("c", "x", "y")))
		time.Sleep(model.DefaultVisibility)
		require.Equal(t, []string{"x1"}, w.drain(team, naming("c")), "the set is remembered")

		_, err := w.Backlogs.Replay(w.ctx, root, team, backlog.Range{LiteTopic: "y", FromOffset: 1})
		require.NoError(t, err)
		require.Equal(t, []string{"y1"}, w.drain(team, naming("c")))
	})
}

func TestWrongKindForTheTopicIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		_, err := w.Receive(w.ctx, root, team, naming("", "x"))
		requireCode(t, model.TypeConflict, err)
		_, err = w.Publish(w.ctx, root, "news", []model.Draft{lite("a", "x")}, broker.AllOrNone)
		requireCode(t, model.TypeConflict, err)
		_, _, err = w.PutTopic(w.ctx, root, "news", broker.Upsert, liteType)
		requireCode(t, model.TypeConflict, err)

		require.NoError(t, w.DeleteTopic(w.ctx, root, "news"))
		w.topic(liteType)
		_, err = w.Receive(w.ctx, root, team, broker.ReceiveOptions{})
		requireCode(t, model.TypeConflict, err)
		_, _, err = w.Groups.Put(w.ctx, root, "news", "team", broker.Upsert, func(s *model.GroupSettings) { s.Mode = model.Clustering })
		requireCode(t, model.TypeConflict, err)
		w.group("team", nil)
		filtered := tags("A")
		filtered.LiteTopics = []string{"x"}
		_, err = w.Receive(w.ctx, root, team, filtered)
		requireCode(t, model.InvalidFilter, err)
	})
}

func TestIdleLiteTopicExpiresWithItsMessages(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(func(s *model.TopicSettings) { s.Type, s.LiteIdle = model.LiteTopic, time.Hour })
		w.group("team", nil)
		w.publish(lite("idle", "x"), lite("busy", "y"), lite("first life", "z"))
		time.Sleep(time.Hour - time.Second)
		require.Equal(t, [3]int64{3, 0, 0}, w.states(team))
		w.publish(lite("still busy", "y"))
		time.Sleep(time.Minute)
		w.publish(lite("second life", "z"))

		require.Equal(t, [3]int64{3, 0, 0}, w.states(team))
		w.group("late", fromEarliest)
		for _, ref := range []model.Ref{team, model.GroupRef("news", "late")} {
			assert.ElementsMatch(t, []string{"busy", "still busy", "second life"}, w.drain(ref, naming("", "x", "y", "z")))
		}
	})
}

func TestExclusiveLiteTopicGoesToWhoNamedItLast(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, b *world) {
		a.topic(liteType)
		a.group("team", func(s *model.GroupSettings) { s.Exclusive = true })
		_, err := a.Receive(a.ctx, root, team, naming("", "x"))
		requireCode(t, model.InvalidArgument, err)
		a.receive(team, naming("first", "x", "y"))
		b.receive(team, naming("second", "x"))

		a.publish(lite("x0", "x"), lite("y0", "y"))
		require.Equal(t, []string{"y0"}, a.drain(team, naming("first", "x", "y")))
		resynced := a.changeSet("first", group.LiteChange{Action: group.LiteResync, Names: []string{"x", "y"}})
		assert.Equal(t, group.LiteSet{Held: []string{"y"}, Lost: []string{"x"}}, resynced)
		got := b.receive(team, naming("second", "x"))
		require.Equal(t, []string{"x0"}, bodies(got))
		require.NoError(t, b.ack(team, got[0].Receipt))

		b.changeSet("second", group.LiteChange{Action: group.LiteLeave})
		a.publish(lite("x1", "x"))
		options := naming("first", "x", "y")
		options.Wait = 20 * time.Second
		require.Equal(t, []string{"x1"}, bodies(a.receive(team, options)), "a topic whose owner left is regained")
	})
}

func TestFreshAddSurvivesAnOvertakenResync(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(liteType)
		w.changeSet("c", group.LiteChange{Action: group.LiteAdd, Names: []string{"x", "y"}})
		w.changeSet("c", group.LiteChange{Action: group.LiteRemove, Names: []string{"y"}})
		require.Equal(t, []string{"x"}, w.changeSet("c", group.LiteChange{Action: group.LiteResync}).Held)
		time.Sleep(10 * time.Second)
		require.Empty(t, w.changeSet("c", group.LiteChange{Action: group.LiteResync}).Held)
	})
}

func TestSeekMovesTheGroupsProgress(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(liteType)
		w.group("team", nil)
		w.publish(lite("0", "x"), lite("1", "x"), lite("2", "x"))
		for _, c := range []struct {
			seek group.Seek
			want []string
		}{
			{group.Seek{FromEnd: true}, nil},
			{group.Seek{}, []string{"0", "1", "2"}},
			{group.Seek{Offset: 1}, []string{"1", "2"}},
			{group.Seek{Offset: 1, FromEnd: true}, []string{"2"}},
		} {
			w.changeSet("c", group.LiteChange{Action: group.LiteAdd, Names: []string{"x"}, Seek: &c.seek})
			assert.Equal(t, c.want, w.drain(team, naming("c")), "%+v", c.seek)
		}
	})
}

func TestConsumerAddsItsWholeSetAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(liteType)
		time.Sleep(time.Nanosecond) // times are then stored at their longest
		var set group.LiteSet
		for len(set.Held) < model.MaxLiteTopicsPerConsumer {
			names := make([]string, model.MaxBatch)
			for i := range names {
				names[i] = fmt.Sprintf("%0*d", model.MaxLiteTopicLength, len(set.Held)+i)
			}
			set = w.changeSet("c", group.LiteChange{Action: group.LiteAdd, Names: names})
		}
		assert.Len(t, set.Held, model.MaxLiteTopicsPerConsumer)
	})
}
