package rocketmq_test

import (
	"context"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	topic = "orders"
	group = "billing"
)

var (
	root  = brokertest.Root
	named = rocketmqtest.Named
	node  = speaking("HTTP")
)

func speaking(language string) map[string]string { return map[string]string{"x-mq-language": language} }

// world is a door in simulated time, on connections in memory.
type world struct {
	*api.Host
	t    *testing.T
	door *rocketmq.Server
	*bufconn.Listener
	// peer is the address that connections seem to come from.
	peer string
}

func simulate(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, serve(t, brokertest.NewHost(t), "127.0.0.1:1")) })
}

func serve(t *testing.T, host *api.Host, peer string) *world {
	door, err := rocketmq.New(host, nil)
	require.NoError(t, err)
	w := &world{Host: host, t: t, door: door, Listener: bufconn.Listen(1 << 20), peer: peer}
	go func() { assert.NoError(t, door.Serve(w)) }()
	t.Cleanup(func() { door.Shutdown(context.WithoutCancel(t.Context())) })
	return w
}

type peerConn struct {
	net.Conn
	peer net.Addr
}

func (c peerConn) RemoteAddr() net.Addr { return c.peer }

func (w *world) Accept() (net.Conn, error) {
	conn, err := w.Listener.Accept()
	return peerConn{conn, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(w.peer))}, err
}

type client struct {
	*rocketmqtest.Client
	t *testing.T
}

func (w *world) dial(as rocketmqtest.Identity, options ...grpc.DialOption) *client {
	if as.KeyID == "" {
		as.KeyID, as.Secret = brokertest.RootKey.KeyID, brokertest.RootKey.Secret
	}
	c, err := rocketmqtest.Dial("memory", as, append(options,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return w.DialContext(ctx) }))...)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { c.Conn.Close() })
	return &client{c, w.t}
}

func (w *world) client(id string) *client { return w.dial(rocketmqtest.Identity{ClientID: id}) }

func (w *world) key(grant model.Caller) rocketmqtest.Identity {
	key, err := w.Broker.Keys.Put(w.t.Context(), root, grant)
	require.NoError(w.t, err)
	return rocketmqtest.Identity{KeyID: key.KeyID, Secret: key.Secret}
}

func (w *world) group(topicName string, typ model.TopicType, edit func(*model.GroupSettings)) {
	_, err := w.Broker.EnsureTopic(w.t.Context(), root, topicName, typ)
	require.NoError(w.t, err)
	_, err = w.Broker.Groups.Join(w.t.Context(), root, topicName, group, nil, edit)
	require.NoError(w.t, err)
}

func message(body string, edits ...func(*rmqpb.SystemProperties)) *rmqpb.Message {
	m := rocketmqtest.Message(topic, []byte(body))
	for _, edit := range edits {
		edit(m.GetSystemProperties())
	}
	return m
}

func keyed(s *rmqpb.SystemProperties) { s.MessageGroup = new("key") }

func (c *client) trySend(messages ...*rmqpb.Message) *rmqpb.Status {
	response, err := c.SendMessage(c.t.Context(), &rmqpb.SendMessageRequest{Messages: messages})
	require.NoError(c.t, err)
	return response.GetStatus()
}

func (c *client) send(messages ...*rmqpb.Message) {
	requireCode(c.t, rmqpb.Code_OK, c.trySend(messages...))
}

func (c *client) tryReceive(request *rmqpb.ReceiveMessageRequest) ([]*rmqpb.Message, *rmqpb.Status) {
	messages, status, err := c.Receive(c.t.Context(), request)
	require.NoError(c.t, err)
	return messages, status
}

func (c *client) receive(request *rmqpb.ReceiveMessageRequest) []*rmqpb.Message {
	messages, status := c.tryReceive(request)
	requireCode(c.t, rmqpb.Code_OK, status)
	return messages
}

func poll() *rmqpb.ReceiveMessageRequest { return rocketmqtest.Poll(topic, group, 32, 0) }

func pushPoll(attemptID string) *rmqpb.ReceiveMessageRequest {
	request := poll()
	request.AutoRenew, request.InvisibleDuration, request.AttemptId = true, nil, &attemptID
	return request
}

func (c *client) ack(messages ...*rmqpb.Message) *rmqpb.Status {
	response, err := c.AckMessage(c.t.Context(), rocketmqtest.Acks(group, messages...))
	require.NoError(c.t, err)
	return response.GetStatus()
}

func (c *client) probe(method, topicName string) *rmqpb.Status {
	status, err := c.Probe(c.t.Context(), method, topicName, group)
	require.NoError(c.t, err, method)
	return status
}

// start sends a consumer's Settings, and returns the stream and the answer.
func (c *client) start(kind rmqpb.ClientType) (rmqpb.MessagingService_TelemetryClient, *rmqpb.TelemetryCommand) {
	stream, err := c.Telemetry(c.t.Context())
	require.NoError(c.t, err)
	require.NoError(c.t, stream.Send(&rmqpb.TelemetryCommand{Command: &rmqpb.TelemetryCommand_Settings{Settings: &rmqpb.Settings{
		ClientType: &kind, PubSub: &rmqpb.Settings_Subscription{Subscription: &rmqpb.Subscription{
			Group: named(group), Subscriptions: []*rmqpb.SubscriptionEntry{{Topic: named(topic)}},
		}},
	}}}))
	answer, err := stream.Recv()
	require.NoError(c.t, err)
	return stream, answer
}

func bodies(messages []*rmqpb.Message) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.GetBody()))
	}
	return all
}

func attempts(messages []*rmqpb.Message) (all []int32) {
	for _, m := range messages {
		all = append(all, m.GetSystemProperties().GetDeliveryAttempt())
	}
	return all
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func requireCode(t *testing.T, code rmqpb.Code, status *rmqpb.Status) {
	t.Helper()
	require.Equal(t, code.String(), status.GetCode().String(), status.GetMessage())
}
