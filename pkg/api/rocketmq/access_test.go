package rocketmq_test

import (
	"crypto/tls"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestEveryMethodOfTheProtocolIsListed(t *testing.T) {
	var listed, defined []string
	for _, rpc := range rocketmq.RPCs() {
		listed = append(listed, rpc.Name)
	}
	methods := rmqpb.File_apache_rocketmq_v2_service_proto.Services().Get(0).Methods()
	for i := range methods.Len() {
		defined = append(defined, string(methods.Get(i).Name()))
	}
	assert.ElementsMatch(t, defined, listed)
}

func TestOnlyRefusedMethodsAreNotImplemented(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.group(topic, model.NormalTopic, nil)
		c := w.client("c")
		for _, rpc := range rocketmq.RPCs() {
			assert.Equal(t, rpc.Refused, c.probe(rpc.Name, topic).GetCode() == rmqpb.Code_NOT_IMPLEMENTED, rpc.Name)
		}
	})
}

func TestSignatureTimeMayBeLocalButNotOld(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		now := time.Now().UTC()
		for dateTime, code := range map[string]rmqpb.Code{
			now.Add(14 * time.Hour).Format("20060102T150405Z"):  rmqpb.Code_OK,
			now.Add(-12 * time.Hour).Format("20060102T150405Z"): rmqpb.Code_OK,
			now.Format(time.RFC3339):                            rmqpb.Code_OK,
			now.Add(-16 * time.Hour).Format("20060102T150405Z"): rmqpb.Code_UNAUTHORIZED,
			"GET": rmqpb.Code_UNAUTHORIZED,
		} {
			c := w.dial(rocketmqtest.Identity{Headers: map[string]string{"x-mq-date-time": dateTime}})
			requireCode(t, code, c.probe("Heartbeat", topic))
		}
	})
}

func TestPlaintextFromAfarIsRefusedUnlessAllowed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		far := []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
		viaProxy := rocketmqtest.Identity{Headers: map[string]string{"x-forwarded-proto": "https"}}
		door := serve(t, w.Host, "192.0.2.1:1")
		refused := door.dial(viaProxy).probe("Heartbeat", topic)
		requireCode(t, rmqpb.Code_FORBIDDEN, refused)
		assert.Contains(t, refused.GetMessage(), "--allow-plaintext")

		anyCertificate := grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}))
		requireCode(t, rmqpb.Code_OK, door.dial(rocketmqtest.Identity{}, anyCertificate).probe("Heartbeat", topic))

		w.Network.TrustedProxies = far
		requireCode(t, rmqpb.Code_OK, door.dial(viaProxy).probe("Heartbeat", topic))
		requireCode(t, rmqpb.Code_FORBIDDEN, door.client("c").probe("Heartbeat", topic))
		w.Network.AllowPlaintext = far
		requireCode(t, rmqpb.Code_OK, door.client("c").probe("Heartbeat", topic))
	})
}

func TestOnlyUseByAnAdminCreatesATopic(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		admin, producer := w.client("admin"), w.dial(w.key(model.Caller{KeyID: "p", Role: model.Producer}))
		requireCode(t, rmqpb.Code_OK, admin.probe("QueryRoute", topic))
		requireCode(t, rmqpb.Code_OK, admin.probe("QueryAssignment", topic))
		requireCode(t, rmqpb.Code_TOPIC_NOT_FOUND, producer.probe("QueryRoute", topic))
		requireCode(t, rmqpb.Code_TOPIC_NOT_FOUND, producer.trySend(message("early")))

		admin.start(rmqpb.ClientType_SIMPLE_CONSUMER)
		producer.send(message("first"))
		assert.Equal(t, []string{"first"}, bodies(admin.receive(poll())))
	})
}

func TestAccountsAndNamespacesAreApart(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		clients := map[string]*client{
			"plain":   w.client("same"),
			"account": w.dial(w.key(model.Caller{KeyID: "k", Account: "other", Role: model.Admin})),
			"dev":     w.dial(rocketmqtest.Identity{Headers: map[string]string{"x-mq-namespace": "dev"}}),
		}
		for name, c := range clients {
			require.Empty(t, c.receive(poll()))
			c.send(message(name))
		}
		for name, c := range clients {
			got := c.receive(poll())
			require.Equal(t, []string{name}, bodies(got))
			assert.Equal(t, topic, got[0].GetTopic().GetName())
			for otherName, other := range clients {
				if otherName != name {
					requireCode(t, rmqpb.Code_INVALID_RECEIPT_HANDLE, other.ack(got...))
				}
			}
			requireCode(t, rmqpb.Code_OK, c.ack(got...))
		}
		_, err := w.Broker.Topic(t.Context(), root, "dev%"+topic)
		assert.NoError(t, err)
	})
}

func TestRevokingAKeyEndsItsStreamAndLeases(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.group(topic, model.NormalTopic, nil)
		c, other := w.dial(w.key(model.Caller{KeyID: "c", Role: model.Consumer})), w.client("other")
		stream, _ := c.start(rmqpb.ClientType_PUSH_CONSUMER)
		other.send(message("held"))
		require.Len(t, c.receive(pushPoll("1")), 1)
		require.NoError(t, w.Broker.Keys.Revoke(t.Context(), root, "c"))
		pass(20 * time.Second)
		assert.Len(t, other.receive(poll()), 1)

		refusal, err := stream.Recv()
		require.NoError(t, err)
		requireCode(t, rmqpb.Code_UNAUTHORIZED, refusal.GetStatus())
		_, err = stream.Recv()
		assert.Equal(t, codes.Unauthenticated, status.Code(err))
	})
}

func TestPythonSimpleConsumerGetsWhatOvertookItsSettings(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		c := w.dial(rocketmqtest.Identity{Headers: speaking("PYTHON")})
		w.client("first").receive(rocketmqtest.Poll(topic, "first", 32, 0))
		c.send(message("old"))
		pass(time.Minute)
		c.send(message("overtook"))
		pass(100 * time.Millisecond)
		c.start(rmqpb.ClientType_SIMPLE_CONSUMER)
		assert.Equal(t, []string{"overtook"}, bodies(c.receive(rocketmqtest.Poll(topic, group, 32, 10*time.Second))))
	})
}
