package history_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// eachKind runs a test for each way in which history and the lanes find a message.
func eachKind(t *testing.T, test func(t *testing.T, w *world, draft func(body string) model.Draft)) {
	for name, edit := range map[string]func(*model.Draft){
		"plain":           func(*model.Draft) {},
		"ordered":         func(d *model.Draft) { d.OrderKey = "customer" },
		"with its own id": func(d *model.Draft) { d.ID = "01" + model.NewID(time.Now()).String() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				test(t, w, func(body string) model.Draft {
					draft := text(body)
					edit(&draft)
					return draft
				})
			})
		})
	}
}

func TestStoryTellsEachSubscriptionsPart(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, _, err := w.PutQueue(w.ctx, root, "audit", broker.Create, nil)
		require.NoError(t, err)
		w.subscribe("audit", func(s *model.SubscriptionSettings) { s.Type, s.Endpoint = model.QueueEndpoint, "audit" })
		w.subscribe("billing", tags("paid"))
		w.subscribe("paused")
		w.pause("paused")
		w.subscribe("shipping")
		draft, sent := text("one"), time.Now()
		draft.Tag, draft.DeduplicationID = "new", "order-1"
		id := w.publish(draft)
		pass(time.Second)
		w.subscribe("late")
		w.subscribe("billing", tags("new"))

		assert.Equal(t, "audit delivered, billing filtered, paused waiting, shipping delivered", w.states(id))
		story := w.story(" " + strings.ToLower(id) + "\n")
		assert.Equal(t, history.Summary{ID: id, Sent: time.UnixMilli(sent.UnixMilli()), Due: time.UnixMilli(sent.UnixMilli()), Tag: "new", DeduplicationID: "order-1"}, story.Summary)
		assert.Equal(t, "one", string(story.Message.Body))
		assert.Equal(t, []model.Attempt{{
			At: story.Sent, MessageID: id, Number: 1, Status: 200, Latency: 3 * time.Millisecond, Response: "thanks", Endpoint: "http://127.0.0.1/shipping",
		}}, story.Deliveries[3].Attempts)
		assert.Empty(t, w.deliveries("late", ""))

		assert.Equal(t, model.NotFound, w.storyCode(model.NewID(sent).String()))
		assert.Equal(t, model.NotFound, w.storyCode("01"+id))
		assert.Equal(t, model.InvalidArgument, w.storyCode("order-1"))
		assert.Equal(t, model.InvalidArgument, w.storyCode(id[1:]))
	})
}

func TestDeadLetterEndsDeliveredAfterARedrive(t *testing.T) {
	eachKind(t, func(t *testing.T, w *world, draft func(string) model.Draft) {
		w.subscribe("hook")
		id := w.publish(draft("bad"))
		pass(time.Second)
		assert.Equal(t, "hook retrying", w.states(id))
		d := w.story(id).Deliveries[0]
		assert.WithinDuration(t, d.Attempts[0].NextTry, d.NextTry, 0)
		pass(2 * time.Minute)
		assert.Equal(t, "hook dead", w.states(id))
		assert.Equal(t, "the endpoint answered 409 Conflict", w.story(id).Deliveries[0].Reason)

		w.pause("hook")
		must(w.Backlogs.Redrive(w.ctx, root, ref("hook")))(t)
		assert.Equal(t, "hook waiting", w.states(id))
		w.mended.Store(true)
		require.NoError(t, w.Pause(w.ctx, root, topic, "hook", false))
		pass(time.Second)
		assert.Equal(t, "hook delivered", w.states(id))
		d = w.story(id).Deliveries[0]
		var statuses []int
		for _, attempt := range d.Attempts {
			statuses = append(statuses, attempt.Status)
		}
		assert.Equal(t, []int{409, 409, 409, 409, 200}, statuses)
		require.Len(t, d.Moves, 2)
		assert.Equal(t, []lane.Fate{lane.Died, lane.Redriven}, []lane.Fate{d.Moves[0].Fate, d.Moves[1].Fate})
		assert.Empty(t, d.Reason)
	})
}

func TestPurgedAndCancelledMessagesAreDiscarded(t *testing.T) {
	eachKind(t, func(t *testing.T, w *world, draft func(string) model.Draft) {
		w.subscribe("hook")
		delivered, dead, deadToo := w.publish(draft("good")), w.publish(draft("bad")), w.publish(draft("bad"))
		pass(5 * time.Minute)
		must(w.Backlogs.PurgeMessages(w.ctx, root, ref("hook").DeadLetters(), []string{dead}))(t)
		assert.Equal(t, []string{"hook discarded", "hook dead"}, []string{w.states(dead), w.states(deadToo)})
		require.NoError(t, w.Backlogs.Purge(w.ctx, root, ref("hook").DeadLetters()))

		delayed := draft("later")
		delayed.Delay = new(time.Hour)
		cancelled := must(w.Publish(w.ctx, root, topic, []model.Draft{delayed}, broker.AllOrNone))(t)[0]
		assert.Equal(t, "hook waiting", w.states(cancelled.ID))
		require.NoError(t, must(w.Cancel(w.ctx, root, model.TopicRef(topic), []string{cancelled.Receipt}))(t)[0].Err)

		retrying := w.publish(draft("bad"))
		pass(time.Second)
		w.pause("hook")
		named, waiting := w.publish(draft("good")), w.publish(draft("good"))
		must(w.Backlogs.PurgeMessages(w.ctx, root, ref("hook"), []string{named}))(t)
		assert.Equal(t, []string{"hook discarded", "hook waiting"}, []string{w.states(named), w.states(waiting)})
		require.NoError(t, w.Backlogs.Purge(w.ctx, root, ref("hook")))
		after := w.publish(draft("good"))

		for _, id := range []string{dead, deadToo, cancelled.ID, retrying, named, waiting} {
			assert.Equal(t, "hook discarded", w.states(id))
		}
		assert.Equal(t, []string{"hook delivered", "hook waiting"}, []string{w.states(delivered), w.states(after)})
	})
}

func TestPushThatWasUnderWayOutweighsItsPurge(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("hook")
		ids := w.publishAll(text("good"), text("bad"))
		pass(time.Millisecond)
		require.NoError(t, w.Backlogs.Purge(w.ctx, root, ref("hook")))
		pass(time.Minute)
		assert.Equal(t, []string{"hook delivered", "hook discarded"}, []string{w.states(ids[0]), w.states(ids[1])})
	})
}

func TestReplayGivesAMessageANewLife(t *testing.T) {
	eachKind(t, func(t *testing.T, w *world, draft func(string) model.Draft) {
		w.subscribe("hook", tags("other"))
		began := time.Now()
		id := w.publish(draft("good"))
		pass(time.Second)
		w.subscribe("hook", tags(""))
		w.subscribe("late")
		w.pause("late")
		assert.Equal(t, "hook filtered", w.states(id))
		must(w.Backlogs.ReplayMessages(w.ctx, root, ref("hook"), []string{id}))(t)
		must(w.Backlogs.Replay(w.ctx, root, ref("late"), backlog.Range{From: began}))(t)
		pass(time.Second)
		assert.Equal(t, "hook delivered, late waiting", w.states(id))
	})
}

func TestHistoryOutlivesTheMessageAndThenExpires(t *testing.T) {
	eachKind(t, func(t *testing.T, w *world, draft func(string) model.Draft) {
		made := w.topic(retention(time.Minute))
		sub := w.subscribe("hook")
		w.subscribe("paused")
		w.pause("paused")
		id := w.publish(draft("good"))
		w.publish(draft("bad"))
		pass(6 * model.Day)
		assert.Equal(t, "hook delivered, paused dead", w.states(id))
		assert.Nil(t, w.story(id).Message)
		assert.Contains(t, w.story(id).Deliveries[1].Reason, "expired")

		pass(model.Day + time.Hour)
		assert.Equal(t, model.NotFound, w.storyCode(id))
		assert.Empty(t, w.published(history.MessageQuery{}))
		for _, log := range history.Logs(made, []*model.Subscription{sub}) {
			assert.Zero(t, must(w.store.CountLog(w.ctx, time.Now(), log))(t).Active)
		}
	})
}

func TestChangeOfRetentionAppliesToStoredHistory(t *testing.T) {
	eachKind(t, func(t *testing.T, w *world, draft func(string) model.Draft) {
		w.subscribe("hook")
		ids := w.publishAll(draft("good"), draft("bad"))
		pass(6 * model.Day)
		w.topic(retention(30 * model.Day))
		pass(20 * model.Day)
		assert.Equal(t, []string{"hook delivered", "hook dead"}, []string{w.states(ids[0]), w.states(ids[1])})
		attempts, _, err := w.Inspector.Attempts(w.ctx, root, topic, "hook", inspect.MessagePage{})
		require.NoError(t, err)
		assert.Len(t, attempts, 4)

		made := w.topic(retention(10 * model.Day))
		assert.Equal(t, model.NotFound, w.storyCode(ids[0]))
		pass(time.Minute)
		for _, log := range history.Logs(made, nil) {
			assert.Zero(t, must(w.store.CountLog(w.ctx, time.Now(), log))(t).Active)
		}
	})
}

func TestWhatIsMadeAgainInheritsNoHistory(t *testing.T) {
	eachKind(t, func(t *testing.T, w *world, draft func(string) model.Draft) {
		made, subs := w.topic(nil), []*model.Subscription{w.subscribe("hook"), w.subscribe("other")}
		id := w.publish(draft("bad"))
		pass(time.Second / 2)
		require.NoError(t, w.DeleteSubscription(w.ctx, root, topic, "hook"))
		w.subscribe("hook")
		assert.Equal(t, "other retrying", w.states(id))
		assert.Empty(t, w.deliveries("hook", ""))

		w.publish(draft("bad"))
		require.NoError(t, w.DeleteTopic(w.ctx, root, topic))
		w.topic(nil)
		pass(time.Minute)
		assert.Equal(t, model.NotFound, w.storyCode(id))
		assert.Empty(t, must(w.Inspector.FindMessage(w.ctx, root, id))(t))
		for _, log := range history.Logs(made, subs)[:2+len(subs)] {
			assert.Zero(t, must(w.store.CountLog(w.ctx, time.Now(), log))(t).Active)
		}
	})
}

func TestLostRecordsInventNothingAndDisturbNoPush(t *testing.T) {
	eachKind(t, func(t *testing.T, w *world, draft func(string) model.Draft) {
		w.subscribe("hook")
		w.subscribe("picky", tags("other"))
		w.store.refusing.Store(true)
		ids := w.publishAll(draft("good"), draft("bad"))
		pass(2 * time.Second)
		assert.Equal(t, int64(2), w.pushes.Load())
		states := func(id string) (states []history.State) {
			for _, d := range w.story(id).Deliveries {
				states = append(states, d.State)
			}
			return states
		}
		assert.Equal(t, []history.State{history.Unknown, history.Filtered}, states(ids[0]))
		assert.Equal(t, []history.State{history.Retrying, history.Filtered}, states(ids[1]))
		pass(2 * time.Minute)
		assert.Equal(t, history.Dead, states(ids[1])[0])
		assert.Equal(t, ids[1:], w.deliveries("hook", history.Dead))
		w.pause("hook")
		must(w.Backlogs.Redrive(w.ctx, root, ref("hook")))(t)
		assert.Equal(t, history.Waiting, states(ids[1])[0])
		assert.Equal(t, int64(5), w.pushes.Load())
	})
}

func TestStopWritesWhatIsLeft(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("hook")
		id := w.publish(text("good"))
		pass(time.Millisecond)
		w.stop()
		w.start()
		assert.Equal(t, "hook delivered", w.states(id))
	})
}

func TestTopicWithoutHistoryKeepsOnlyFailures(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		made := w.topic(func(s *model.TopicSettings) { s.NoHistory = true })
		w.subscribe("hook")
		bad := text("bad")
		bad.DeduplicationID = "order-1"
		ids := w.publishAll(text("good"), bad)
		pass(2 * time.Second)
		assert.Equal(t, model.TypeConflict, w.storyCode(ids[0]))
		for _, log := range history.Logs(made, nil) {
			assert.Zero(t, must(w.store.CountLog(w.ctx, time.Now(), log))(t).Active)
		}
		assert.Equal(t, ids[1], must(w.Inspector.Health(w.ctx, root, topic, "hook"))(t).LastFailure.MessageID)
		attempts, _, err := w.Inspector.Attempts(w.ctx, root, topic, "hook", inspect.MessagePage{MessageID: strings.ToLower(ids[1])})
		require.NoError(t, err)
		require.Len(t, attempts, 1)
		assert.Equal(t, "no such order", attempts[0].Response)

		w.topic(func(s *model.TopicSettings) { s.NoHistory = false })
		assert.Equal(t, history.Unknown, w.story(ids[0]).Deliveries[0].State)
		assert.Equal(t, history.Retrying, w.story(ids[1]).Deliveries[0].State)
	})
}

func TestEachCallerSeesOnlyItsShare(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, _, err := w.PutQueue(w.ctx, root, "audit", broker.Create, nil)
		require.NoError(t, err)
		w.subscribe("audit", func(s *model.SubscriptionSettings) { s.Type, s.Endpoint = model.QueueEndpoint, "audit" })
		w.subscribe("hook", func(s *model.SubscriptionSettings) {
			s.Endpoint, s.Headers = "http://ann:sesame-password@127.0.0.1/path?token=sesame-query", map[string]string{"X-Token": "sesame-header"}
		})
		id := w.publish(text("body"))
		pass(time.Second)
		for role, want := range map[model.Role]string{
			model.Admin:      "2 true http://ann:xxxxx@127.0.0.1/path?**** thanks[hidden]",
			model.Subscriber: "1 true http://ann:xxxxx@127.0.0.1/path?**** thanks[hidden]",
			model.Consumer:   "2 true http://127.0.0.1/**** thanks[hidden]",
			model.Producer:   "2 false http://127.0.0.1/**** ",
		} {
			who := model.Caller{Account: root.Account, Role: role, Topic: topic}
			story := must(w.Inspector.Story(w.ctx, who, topic, id))(t)
			hook := story.Deliveries[len(story.Deliveries)-1]
			assert.Equal(t, want, fmt.Sprintf("%d %t %s %s", len(story.Deliveries), story.Message != nil, hook.Attempts[0].Endpoint, hook.Attempts[0].Response))
			listed, _, err := w.Inspector.Deliveries(w.ctx, who, topic, "hook", history.DeliveryQuery{})
			require.NoError(t, err)
			assert.Equal(t, []history.Delivery{hook}, listed)
			counts := must(w.Inspector.PushCounts(w.ctx, who, model.TopicRef(topic), history.Period{Step: time.Hour, Steps: 1}))(t)
			assert.Equal(t, int64(len(story.Deliveries)), counts[0].Delivered)
			assert.Len(t, must(w.Inspector.FindMessage(w.ctx, who, id))(t), 1)
		}
		for _, stranger := range []model.Caller{
			{Account: "other", Role: model.Admin}, {Account: root.Account, Role: model.Admin, Prefix: "x"},
			{Account: root.Account, Role: model.Subscriber, Topic: "order"},
		} {
			assert.Empty(t, must(w.Inspector.FindMessage(w.ctx, stranger, id))(t))
		}
	})
}

func TestMessagesAreFoundWithoutTheirTopic(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var names []string
		for i := range 12 {
			name := fmt.Sprint("customer-", i)
			must(w.EnsureTopic(w.ctx, root, name, model.NormalTopic))(t)
			drafts := []model.Draft{{DeduplicationID: "event-17"}, {DeduplicationID: "Event-17"}, {ID: "own-" + name}}
			sent := must(w.Publish(w.ctx, root, name, drafts, broker.AllOrNone))(t)
			must(w.Publish(w.ctx, root, name, drafts[:1], broker.AllOrNone))(t)
			for _, id := range []string{strings.ToLower(sent[0].ID), "OWN-" + name} {
				matches := must(w.Inspector.FindMessage(w.ctx, root, id))(t)
				require.Len(t, matches, 1)
				assert.Equal(t, name, matches[0].Topic)
			}
			names = slices.Insert(names, 0, name)
		}
		var found []string
		for _, match := range must(w.Inspector.FindMessage(w.ctx, root, "event-17"))(t) {
			found = append(found, match.Topic)
		}
		assert.Equal(t, names, found)
		for _, other := range []string{"event-18", "", "\xff\x00", strings.Repeat("x", 1000)} {
			assert.Empty(t, must(w.Inspector.FindMessage(w.ctx, root, other))(t))
		}
	})
}
