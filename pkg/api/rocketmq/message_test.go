package rocketmq_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

type system = rmqpb.SystemProperties

func packed(body []byte) *rmqpb.Message {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write(body)
	writer.Close()
	return message(out.String(), func(s *system) { s.BodyEncoding = rmqpb.Encoding_GZIP })
}

func TestMessageComesBackWhole(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.group(topic, model.NormalTopic, nil)
		c, sent := w.client("c"), packed([]byte("hello"))
		want := &system{
			MessageId: "01AB", Tag: new("paid"), Keys: []string{"k1", "k2"}, TraceContext: new("00-trace"), Priority: new(int32(12)),
			BornHost: "producer-1", BornTimestamp: timestamppb.New(time.UnixMilli(1234)), MessageType: rmqpb.MessageType_PRIORITY,
		}
		proto.Merge(sent.GetSystemProperties(), want)
		sent.UserProperties = map[string]string{}
		for i := range model.MaxProperties {
			sent.UserProperties[strconv.Itoa(i)] = "è"
		}
		c.send(message("ordinary"), sent)

		got := c.receive(poll())
		require.Equal(t, []string{"hello", "ordinary"}, bodies(got))
		assert.Equal(t, sent.GetUserProperties(), got[0].GetUserProperties())
		proto.Merge(want, &system{
			BodyEncoding: rmqpb.Encoding_IDENTITY, BodyDigest: &rmqpb.Digest{Type: rmqpb.DigestType_MD5, Checksum: "5D41402ABC4B2A76B9719D911017C592"},
			StoreHost: "kurir", StoreTimestamp: timestamppb.Now(), QueueOffset: new(int64(0)), DeliveryAttempt: new(int32(1)),
			ReceiptHandle: got[0].GetSystemProperties().ReceiptHandle,
		})
		assert.True(t, proto.Equal(want, got[0].GetSystemProperties()), "%v", got[0].GetSystemProperties())
	})
}

func TestBadMessagesAreRefusedWithTheProtocolsCode(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		c := w.client("c")
		for _, bad := range []struct {
			code    rmqpb.Code
			message *rmqpb.Message
		}{
			{rmqpb.Code_MESSAGE_BODY_EMPTY, message("")},
			{rmqpb.Code_MESSAGE_BODY_TOO_LARGE, message(strings.Repeat("x", model.MaxBodyLimit+1))},
			{rmqpb.Code_MESSAGE_BODY_TOO_LARGE, packed(make([]byte, 2*model.MaxBodyLimit))},
			{rmqpb.Code_MESSAGE_CORRUPTED, message("x", func(s *system) { s.BodyEncoding = rmqpb.Encoding_GZIP })},
			{rmqpb.Code_ILLEGAL_MESSAGE_TAG, message("x", func(s *system) { s.Tag = new("a|b") })},
			{rmqpb.Code_ILLEGAL_MESSAGE_TAG, message("x", func(s *system) { s.Tag = new("a\nb") })},
			{rmqpb.Code_ILLEGAL_MESSAGE_GROUP, message("x", func(s *system) { s.MessageType = rmqpb.MessageType_FIFO })},
			{rmqpb.Code_ILLEGAL_LITE_TOPIC, message("x", func(s *system) { s.LiteTopic = new("a b") })},
			{rmqpb.Code_ILLEGAL_DELIVERY_TIME, message("x", func(s *system) { s.DeliveryTimestamp = timestamppb.New(time.Now().AddDate(0, 0, 366)) })},
			{rmqpb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, message("x", func(s *system) { s.MessageType = rmqpb.MessageType_TRANSACTION })},
			{rmqpb.Code_MESSAGE_PROPERTIES_TOO_LARGE, message("x", func(s *system) { s.Keys = []string{strings.Repeat("k", model.MaxMetadataBytes)} })},
			{rmqpb.Code_ILLEGAL_TOPIC, rocketmqtest.Message("another", []byte("x"))},
		} {
			requireCode(t, bad.code, c.trySend(message("good"), bad.message))
		}
		for _, name := range []string{"", "a/b", "%DLQ%" + group} {
			requireCode(t, rmqpb.Code_ILLEGAL_TOPIC, c.probe("SendMessage", name))
		}
		requireCode(t, rmqpb.Code_BAD_REQUEST, c.trySend())
		large := packed(make([]byte, model.MaxBodyLimit))
		requireCode(t, rmqpb.Code_PAYLOAD_TOO_LARGE, c.trySend(large, large))
		_, err := c.SendMessage(t.Context(), &rmqpb.SendMessageRequest{Messages: []*rmqpb.Message{message(strings.Repeat("x", 5<<20))}})
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))

		topics, _, err := w.Broker.Topics(t.Context(), root, broker.Page{})
		require.NoError(t, err)
		assert.Empty(t, topics)
	})
}

func TestNodeIsToldOfAMessageThatItCannotRead(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.group(topic, model.NormalTopic, nil)
		c, noise := w.client("c"), make([]byte, model.MaxBodyLimit)
		rand.Read(noise)
		c.send(message(string(noise)))
		_, refused := w.dial(rocketmqtest.Identity{Headers: node}).tryReceive(pushPoll(""))
		requireCode(t, rmqpb.Code_MESSAGE_BODY_TOO_LARGE, refused)
		pass(time.Second)
		assert.True(t, bytes.Equal(noise, c.receive(poll())[0].GetBody()))
	})
}

func TestAckReportsEachEntry(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.group(topic, model.NormalTopic, nil)
		c := w.client("c")
		var got []*rmqpb.Message
		for range 60 {
			c.send(message("a"), message("b"))
			got = append(got, c.receive(poll())...)
		}
		requireCode(t, rmqpb.Code_OK, c.ack(got[110]))
		response, err := c.AckMessage(t.Context(), rocketmqtest.Acks(group, got...))
		require.NoError(t, err)
		requireCode(t, rmqpb.Code_MULTIPLE_RESULTS, response.GetStatus())
		require.Len(t, response.GetEntries(), 120)
		for i, entry := range response.GetEntries() {
			assert.Equal(t, i != 110, entry.GetStatus().GetCode() == rmqpb.Code_OK)
		}
		require.NoError(t, w.Broker.Groups.Delete(t.Context(), root, topic, group))
		requireCode(t, rmqpb.Code_INVALID_RECEIPT_HANDLE, c.ack(got[0]))
	})
}

func TestDeadLetterTopicSpansAGroupsTopics(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		c, dead := w.client("c"), rocketmqtest.Poll("%DLQ%"+group, "any", 32, 10*time.Second)
		require.Empty(t, c.receive(dead))
		for _, name := range []string{"one", "two", "dev%one"} {
			w.group(name, model.NormalTopic, nil)
			c.send(rocketmqtest.Message(name, []byte(name)))
			forward := &rmqpb.ForwardMessageToDeadLetterQueueRequest{
				Topic: named(name), Group: named(group),
				ReceiptHandle: c.receive(rocketmqtest.Poll(name, group, 1, 0))[0].GetSystemProperties().GetReceiptHandle(),
			}
			for range 2 {
				response, err := c.ForwardMessageToDeadLetterQueue(t.Context(), forward)
				require.NoError(t, err)
				requireCode(t, rmqpb.Code_OK, response.GetStatus())
			}
			require.Empty(t, c.receive(rocketmqtest.Poll(name, group, 1, 0)))
		}
		require.Empty(t, w.dial(w.key(model.Caller{KeyID: "k", Role: model.Consumer, Prefix: "x"})).receive(dead))
		require.Empty(t, w.dial(rocketmqtest.Identity{Headers: map[string]string{"x-mq-namespace": "prod"}}).receive(dead))
		_, refused := w.dial(w.key(model.Caller{KeyID: "p", Role: model.Producer})).tryReceive(dead)
		requireCode(t, rmqpb.Code_FORBIDDEN, refused)

		got := append(c.receive(dead), c.receive(dead)...)
		require.ElementsMatch(t, []string{"one", "two"}, bodies(got))
		assert.Equal(t, string(got[0].GetBody()), got[0].GetSystemProperties().GetDeadLetterQueue().GetTopic())
		requireCode(t, rmqpb.Code_OK, c.ack(got...))
		pass(2 * time.Minute)
		assert.Empty(t, c.receive(dead))
	})
}

func TestStalledRequestsHoldUpOnlyTheirAccountForAMinute(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		staller, started := w.client("staller"), time.Now()
		for range 40 {
			_, err := staller.Conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, rmqpb.MessagingService_SendMessage_FullMethodName)
			require.NoError(t, err)
		}
		pass(time.Second)
		w.dial(w.key(model.Caller{KeyID: "k", Account: "other", Role: model.Admin})).send(message("at once"))
		assert.Equal(t, time.Second, time.Since(started))
		w.client("c").send(message("later"))
		assert.Equal(t, time.Minute, time.Since(started))
	})
}
