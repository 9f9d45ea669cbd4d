package jsonapi_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/target"
)

// subscriptionRules are RocketMQ's model of the relation between a group and a topic.
var subscriptionRules = scenarios{
	"FirstReceiveRegistersTheGroupAndItsFilter": func(s *scene) {
		topic, consumer := s.topic(""), wire.Receive{Filter: tags("TagA")}
		group := topic.Group("groupA")
		s.send(topic.Sender, wire.Draft{Body: "before", Tag: "TagA"})
		s.drain(group.Receiver, consumer)

		registered := must(group.Get(s.Context()))(s)
		assert.Equal(s, "CLUSTERING", *registered.Mode)
		assert.Equal(s, tags("TagA"), registered.Filter)
		s.send(topic.Sender, tagged("TagA", "TagB")...)
		s.drain(group.Receiver, wire.Receive{}, "TagA")
	},

	"ProgressOutlivesAConsumer": func(s *scene) {
		topic := s.topic("")
		group := s.group(topic, "groupA", wire.GroupSettings{})
		s.send(topic.Sender, tagged("online")...)
		s.drain(group.Receiver, wire.Receive{}, "online")
		s.api.Close()

		s.send(topic.Sender, tagged("offline")...)
		back := newScene(s.T, s.target, s.name).api.Topic(s.name).Group("groupA")
		s.drain(back.Receiver, wire.Receive{}, "offline")
	},

	"ManyGroupsEachTakeAllOrPartOfATopic": func(s *scene) {
		topic := s.topic("")
		all := s.group(topic, "all", wire.GroupSettings{Filter: tags("*")})
		part := s.group(topic, "part", wire.GroupSettings{Filter: tags("TagB")})
		s.send(topic.Sender, tagged("TagA", "TagB")...)
		s.drain(all.Receiver, wire.Receive{}, "TagA", "TagB")
		s.drain(part.Receiver, wire.Receive{}, "TagB")
	},

	"OneGroupSubscribesToEachTopicIndependently": func(s *scene) {
		topicA, topicB := s.topic("A"), s.topic("B")
		onA, onB := wire.Receive{Filter: tags("TagA")}, wire.Receive{Filter: tags("TagB")}
		s.drain(topicA.Group("groupA").Receiver, onA)
		s.drain(topicB.Group("groupA").Receiver, onB)
		s.send(topicA.Sender, tagged("TagA", "TagB")...)
		s.send(topicB.Sender, tagged("TagA", "TagB")...)
		s.drain(topicA.Group("groupA").Receiver, onA, "TagA")
		require.NoError(s, topicA.Group("groupA").Delete(s.Context()))
		s.drain(topicB.Group("groupA").Receiver, onB, "TagB")
	},

	"ConsumersWithTheSameFilterShareTheLoad": func(s *scene) {
		topic := s.topic("")
		group := s.group(topic, "groupA", wire.GroupSettings{Filter: tags("TagA")})
		for _, body := range []string{"1", "2", "3", "4"} {
			s.send(topic.Sender, wire.Draft{Body: body, Tag: "TagA"})
		}
		c1 := s.hold(group.Receiver, wire.Receive{Filter: tags("TagA")}, 2)
		c2 := s.hold(group.Receiver, wire.Receive{Filter: tags("TagA")}, 2)
		assert.ElementsMatch(s, []string{"1", "2", "3", "4"}, bodies(append(c1, c2...)))
		s.drain(group.Receiver, wire.Receive{})
	},

	"ConsumerWithAnotherFilterIsRefused": func(s *scene) {
		topic, c1, c2 := s.topic(""), wire.Receive{Filter: tags("TagA")}, wire.Receive{Filter: tags("TagB")}
		group := topic.Group("groupA")
		s.drain(group.Receiver, c1)
		_, err := group.Receive(s.Context(), c2)
		var refusal *client.Error
		require.ErrorAs(s, err, &refusal)
		assert.Equal(s, 409, refusal.Status)
		assert.Equal(s, model.FilterConflict, refusal.Code)
		assert.Contains(s, refusal.Detail, `TAG "TagA", not TAG "TagB"`)
		conflicts := must(group.Get(s.Context()))(s).Status.FilterConflicts
		require.Len(s, conflicts, 1)
		assert.Equal(s, *tags("TagB"), conflicts[0].Filter)

		s.send(topic.Sender, tagged("TagA", "TagB")...)
		s.drain(group.Receiver, c1, "TagA")
		must(group.Update(s.Context(), wire.GroupSettings{Filter: tags("TagB")}))(s)
		s.drain(group.Receiver, c2, "TagB")
	},

	"SpellingsOfOneFilterDoNotConflict": func(s *scene) {
		topic := s.topic("")
		s.drain(topic.Group("g").Receiver, wire.Receive{Filter: tags("A||B")})
		s.send(topic.Sender, tagged("A", "B", "C")...)
		s.drain(topic.Group("g").Receiver, wire.Receive{Filter: &wire.Filter{Expression: "B || A"}}, "A", "B")
	},

	"TagFilterMatchesTheWholeTag": func(s *scene) {
		topic := s.topic("")
		group := s.group(topic, "g", wire.GroupSettings{Filter: tags("TagA")})
		s.send(topic.Sender, tagged("Tag", "TagAB", "taga", "", "TagA")...)
		s.drain(group.Receiver, wire.Receive{}, "TagA")
	},

	"SQLFilterMatchesProperties": func(s *scene) {
		topic := s.topic("")
		filter := &wire.Filter{Type: "SQL92", Expression: "TAGS = 'paid' AND region IN ('eu', 'us') AND total > 30"}
		group := s.group(topic, "g", wire.GroupSettings{Filter: filter})
		order := func(body, tag, region, total string) wire.Draft {
			return wire.Draft{Body: body, Tag: tag, Properties: map[string]string{"region": region, "total": total}}
		}
		s.send(topic.Sender, order("match", "paid", "eu", "100"), order("small", "paid", "eu", "4"), order("far", "paid", "asia", "100"),
			order("unpaid", "new", "eu", "100"), order("not a number", "paid", "eu", "many"), wire.Draft{Body: "bare", Tag: "paid"})
		s.drain(group.Receiver, wire.Receive{}, "match")

		_, err := group.Update(s.Context(), wire.GroupSettings{Filter: &wire.Filter{Type: "SQL92", Expression: "a = 1 b = 2"}})
		assert.Equal(s, model.InvalidFilter, client.CodeOf(err))
		assert.ErrorContains(s, err, "position 7")
	},

	"ModeMustSuitTheTopicsType": func(s *scene) {
		ctx, normal, lite := s.Context(), s.topic(""), s.liteTopic()
		refused := func(_ any, err error) model.Code { return client.CodeOf(err) }
		assert.Equal(s, model.TypeConflict, refused(normal.Group("g").Create(ctx, wire.GroupSettings{Mode: new("LITE_SELECTIVE")})))
		assert.Equal(s, model.TypeConflict, refused(lite.Group("g").Create(ctx, wire.GroupSettings{Mode: new("CLUSTERING")})))
		assert.Equal(s, model.TypeConflict, refused(normal.Group("g").Receive(ctx, naming("a"))))
		assert.Equal(s, model.TypeConflict, refused(lite.Group("g").Receive(ctx, wire.Receive{})))
		assert.Equal(s, model.TypeConflict, refused(normal.Send(ctx, wire.Draft{LiteTopic: "a"})))
		assert.Equal(s, model.TypeConflict, refused(lite.Send(ctx, wire.Draft{})))
		assert.Equal(s, model.InvalidFilter, refused(lite.Group("g").Create(ctx, wire.GroupSettings{Filter: tags("A")})))
		assert.Equal(s, model.InvalidFilter, refused(lite.Group("g").Receive(ctx, wire.Receive{LiteTopics: []string{"a"}, Filter: tags("A")})))
	},

	"LiteConsumersOfOneGroupNameDifferentSets": func(s *scene) {
		topic := s.liteTopic()
		group := s.group(topic, "groupA", wire.GroupSettings{Mode: new("LITE_SELECTIVE")})
		for _, name := range []string{"LiteTopic1", "LiteTopic2", "LiteTopic3", "LiteTopic4"} {
			s.send(topic.Sender, inLiteTopic(name, name)...)
		}
		s.drain(group.Receiver, naming("LiteTopic1", "LiteTopic2"), "LiteTopic1", "LiteTopic2")
		s.drain(group.Receiver, naming("LiteTopic3", "LiteTopic4"), "LiteTopic3", "LiteTopic4")
	},

	"LiteSetChangesWhileAReceiveWaits": func(s *scene) {
		topic, consumer := s.liteTopic(), wire.Receive{Consumer: "c1", WaitSeconds: 25, VisibilitySeconds: longLease}
		group := topic.Group("groupA")
		must(group.SetLiteTopics(s.Context(), "c1", []string{"removed"}))(s)
		s.send(topic.Sender, inLiteTopic("added", "waiting")...)
		answer := make(chan []wire.Message, 1)
		go func() {
			received, err := group.Receive(s.Context(), consumer)
			assert.NoError(s, err)
			answer <- received.Messages
		}()
		s.drain(group.Receiver, consumer)
		must(group.SetLiteTopics(s.Context(), "c1", []string{"added"}))(s)
		assert.Equal(s, []string{"waiting"}, bodies(<-answer))

		s.send(topic.Sender, inLiteTopic("removed", "kept for later")...)
		s.drain(group.Receiver, consumer)
		s.drain(group.Receiver, naming("removed"), "kept for later")
	},
}

func TestProgressOutlivesTheServer(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...target.Option) *target.Target{
		"embedded": target.Start, "dynamodb": target.StartOnDynamoDB,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, start(t), "orders")
			topic := s.topic("")
			group := s.group(topic, "g", wire.GroupSettings{Filter: tags("done || held || new")})
			s.send(topic.Sender, tagged("done")...)
			s.consume(group.Receiver, wire.Receive{}, 1)
			s.send(topic.Sender, tagged("held")...)
			held := s.hold(group.Receiver, wire.Receive{}, 1)

			s.target.Kill()
			s.target.Restart()
			s.api.Close()
			s.send(topic.Sender, tagged("new", "other")...)
			s.drain(group.Receiver, wire.Receive{}, "new")
			s.ack(group.Receiver, held...)
		})
	}
}
