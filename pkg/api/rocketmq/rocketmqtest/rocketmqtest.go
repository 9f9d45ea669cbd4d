// Package rocketmqtest is a bare client of the RocketMQ door, for tests and benchmarks.
package rocketmqtest

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
)

// Identity is who a client says it is. Headers add to, or replace, those of a signed request.
type Identity struct {
	KeyID, Secret, ClientID string
	Headers                 map[string]string
}

// GetRequestMetadata implements credentials.PerRPCCredentials.
func (i Identity) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	now := cmp.Or(i.Headers["x-mq-date-time"], time.Now().UTC().Format("20060102T150405Z"))
	mac := hmac.New(sha1.New, []byte(i.Secret))
	mac.Write([]byte(now))
	headers := map[string]string{
		"x-mq-client-id": cmp.Or(i.ClientID, "test"), "x-mq-date-time": now,
		"authorization": fmt.Sprintf("MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature=%X", i.KeyID, mac.Sum(nil)),
	}
	maps.Copy(headers, i.Headers)
	return headers, nil
}

// RequireTransportSecurity implements credentials.PerRPCCredentials.
func (Identity) RequireTransportSecurity() bool { return false }

// Client makes the protocol's calls. Close its Conn.
type Client struct {
	rmqpb.MessagingServiceClient
	Conn *grpc.ClientConn
}

// Dial returns a client of the server at host:port. It uses plaintext unless an option says otherwise.
func Dial(address string, as Identity, options ...grpc.DialOption) (*Client, error) {
	conn, err := grpc.NewClient("passthrough:///"+address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithPerRPCCredentials(as), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(8 << 20)),
	}, options...)...)
	return &Client{MessagingServiceClient: rmqpb.NewMessagingServiceClient(conn), Conn: conn}, err
}

// Named returns a topic or group.
func Named(name string) *rmqpb.Resource { return &rmqpb.Resource{Name: name} }

// Message returns a normal message.
func Message(topic string, body []byte) *rmqpb.Message {
	return &rmqpb.Message{Topic: Named(topic), Body: body, SystemProperties: &rmqpb.SystemProperties{MessageType: rmqpb.MessageType_NORMAL}}
}

// Poll returns a simple consumer's request for a batch, to be held for a minute.
func Poll(topic, group string, size int, wait time.Duration) *rmqpb.ReceiveMessageRequest {
	return &rmqpb.ReceiveMessageRequest{
		Group: Named(group), MessageQueue: &rmqpb.MessageQueue{Topic: Named(topic)}, BatchSize: int32(size),
		InvisibleDuration: durationpb.New(time.Minute), LongPollingTimeout: durationpb.New(wait),
	}
}

// Acks returns the request that acknowledges messages of one topic.
func Acks(group string, messages ...*rmqpb.Message) *rmqpb.AckMessageRequest {
	request := &rmqpb.AckMessageRequest{Group: Named(group), Topic: messages[0].GetTopic()}
	for _, message := range messages {
		request.Entries = append(request.Entries, &rmqpb.AckMessageEntry{ReceiptHandle: message.GetSystemProperties().GetReceiptHandle()})
	}
	return request
}

// Receive reads the whole answer to a receive.
func (c *Client) Receive(ctx context.Context, request *rmqpb.ReceiveMessageRequest) (messages []*rmqpb.Message, status *rmqpb.Status, err error) {
	stream, err := c.ReceiveMessage(ctx, request)
	for err == nil {
		var response *rmqpb.ReceiveMessageResponse
		response, err = stream.Recv()
		if response.GetMessage() != nil {
			messages = append(messages, response.GetMessage())
		}
		status = cmp.Or(response.GetStatus(), status)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return messages, status, err
}

// Probe calls a method, by its name, with a well-formed request about a topic and a group, and
// returns the status. Its receipts are made up.
func (c *Client) Probe(ctx context.Context, method, topic, group string) (*rmqpb.Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	service := rmqpb.File_apache_rocketmq_v2_service_proto.Services().ByName("MessagingService")
	for i := range service.Methods().Len() {
		described := service.Methods().Get(i)
		if string(described.Name()) != method {
			continue
		}
		request, listed := probes(topic, group)[method]
		if !listed {
			request = dynamicpb.NewMessage(described.Input())
		}
		stream, err := c.Conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: described.IsStreamingClient()},
			fmt.Sprintf("/%s/%s", service.FullName(), method))
		if err != nil {
			return nil, err
		}
		_ = stream.SendMsg(request) // a refusal may come first, and RecvMsg reports any failure
		for field := described.Output().Fields().ByName("status"); ; {
			response, status := dynamicpb.NewMessage(described.Output()), &rmqpb.Status{}
			if err := stream.RecvMsg(response); err != nil {
				return nil, err
			}
			if response.Has(field) {
				proto.Merge(status, response.Get(field).Message().Interface())
				return status, nil
			}
		}
	}
	return nil, fmt.Errorf("the protocol has no method %q", method)
}

func probes(topicName, groupName string) map[string]proto.Message {
	topic, group := Named(topicName), Named(groupName)
	endpoints := &rmqpb.Endpoints{Scheme: rmqpb.AddressScheme_IPv4, Addresses: []*rmqpb.Address{{Host: "127.0.0.1", Port: 8081}}}
	return map[string]proto.Message{
		"QueryRoute":      &rmqpb.QueryRouteRequest{Topic: topic, Endpoints: endpoints},
		"QueryAssignment": &rmqpb.QueryAssignmentRequest{Topic: topic, Group: group, Endpoints: endpoints},
		"Telemetry": &rmqpb.TelemetryCommand{Command: &rmqpb.TelemetryCommand_Settings{
			Settings: &rmqpb.Settings{PubSub: &rmqpb.Settings_Publishing{Publishing: &rmqpb.Publishing{}}},
		}},
		"SendMessage":                     &rmqpb.SendMessageRequest{Messages: []*rmqpb.Message{Message(topicName, []byte("probe"))}},
		"RecallMessage":                   &rmqpb.RecallMessageRequest{Topic: topic, RecallHandle: "none"},
		"EndTransaction":                  &rmqpb.EndTransactionRequest{Topic: topic, TransactionId: "none", Resolution: rmqpb.TransactionResolution_COMMIT},
		"ReceiveMessage":                  Poll(topicName, groupName, 1, 0),
		"AckMessage":                      Acks(groupName, Message(topicName, nil)),
		"ChangeInvisibleDuration":         &rmqpb.ChangeInvisibleDurationRequest{Topic: topic, Group: group, ReceiptHandle: "none"},
		"ForwardMessageToDeadLetterQueue": &rmqpb.ForwardMessageToDeadLetterQueueRequest{Topic: topic, Group: group, ReceiptHandle: "none"},
		"SyncLiteSubscription":            &rmqpb.SyncLiteSubscriptionRequest{Topic: topic, Group: group, LiteTopicSet: []string{"probe"}},
	}
}
