package rocketmq_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestOnlyTheFirstReaderOfATopicStartsAtItsBeginning(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		producer, first := w.client("producer"), w.client("first")
		producer.send(message("early"))
		producer.send(rocketmqtest.Message("unread", []byte("early")))
		producer.send(rocketmqtest.Message("pushed", []byte("early")))
		_, _, err := w.Broker.PutSubscription(t.Context(), root, broker.SubscriptionPut{
			Topic: "pushed", Name: "s", Defaults: model.WebhookSubscriptionDefaults(),
			Edit: func(s *model.SubscriptionSettings) { s.Type, s.Endpoint = model.QueueEndpoint, "q" },
		})
		require.NoError(t, err)
		pass(time.Hour)

		first.start(rmqpb.ClientType_SIMPLE_CONSUMER)
		assert.Equal(t, []string{"early"}, bodies(first.receive(poll())))
		assert.Equal(t, []string{"early"}, bodies(first.receive(rocketmqtest.Poll("unread", group, 32, 0))))
		assert.Empty(t, first.receive(rocketmqtest.Poll("pushed", group, 32, 0)))
		assert.Empty(t, w.client("second").receive(rocketmqtest.Poll(topic, "other", 32, 0)))
	})
}

// In Go and Node, Subscribe() only asks for the topic's route. Its filter comes with the first receive.
func TestATopicSubscribedToAfterTheStartMissesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const added = "added"
		producer, consumer := w.client("producer"), w.dial(rocketmqtest.Identity{Headers: speaking("GO")})
		send := func(body, tag string) {
			m := rocketmqtest.Message(added, []byte(body))
			m.SystemProperties.Tag = &tag
			producer.send(m)
			pass(10 * time.Second)
		}
		consumer.start(rmqpb.ClientType_SIMPLE_CONSUMER)
		w.client("other").receive(rocketmqtest.Poll(added, "other", 32, 0))
		send("before", "A")
		requireCode(t, rmqpb.Code_OK, consumer.probe("QueryRoute", added))
		send("after", "A")
		send("unwanted", "B")
		requireCode(t, rmqpb.Code_OK, consumer.probe("QueryRoute", added))

		request := rocketmqtest.Poll(added, group, 32, 0)
		request.FilterExpression = &rmqpb.FilterExpression{Type: rmqpb.FilterType_TAG, Expression: "A"}
		assert.Equal(t, []string{"after"}, bodies(consumer.receive(request)))

		require.NoError(t, w.Broker.Groups.Delete(t.Context(), root, added, group))
		assert.Empty(t, consumer.receive(request), "a group that is deleted under its consumer starts anew")
	})
}
