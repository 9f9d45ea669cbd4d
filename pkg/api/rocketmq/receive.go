package rocketmq

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
)

// nodeReplyLimit is the largest reply that the Node client reads. It has no setting for it.
const nodeReplyLimit = 4 << 20

// queuedBytes is what gRPC holds for a stream before a further send waits.
const queuedBytes = 64 << 10

// batch is what one receive leased.
type batch struct {
	from       model.Ref
	deliveries []model.Delivery
}

func (b *batch) receipts() []string {
	receipts := make([]string, len(b.deliveries))
	for i := range b.deliveries {
		receipts[i] = b.deliveries[i].Receipt
	}
	return receipts
}

// receive streams the messages. The status follows them, and is OK for an empty poll, since the Go
// client reports MESSAGE_NOT_FOUND as an error.
func (c *call) receive(ctx context.Context, request *rmqpb.ReceiveMessageRequest, _ *rmqpb.ReceiveMessageResponse) error {
	consumer, err := c.consumers.open(c.client)
	if err != nil {
		return err
	}
	defer consumer.close(false)
	if c.budget.replies.Load() > replyBytes || consumer.holdsTooMuch() {
		return c.backlogged()
	}
	options, err := receiveOptions(request)
	if err != nil {
		return err
	}
	topic, pushed := request.GetMessageQueue().GetTopic(), request.GetAutoRenew()
	if pushed {
		consumer.releaseLost(ctx, topic.GetName(), request.GetAttemptId())
		options.OnePerKey = !consumer.worksInOrder() || !keepsRunsInOrder(ctx)
	}
	got, err := c.lease(ctx, consumer, request, options)
	if err != nil || len(got.deliveries) == 0 {
		return err
	}
	if !pushed || consumer.hold(topic.GetName(), request.GetAttemptId(), &got) {
		if err = c.deliver(ctx, consumer, topic, &got, pushed); err == nil {
			return nil
		}
	}
	// Clients drop the messages of a stream that fails, so these go back with no attempt spent.
	consumer.extend(ctx, got.from, got.receipts(), broker.Extension{Refund: true})
	return err
}

// lease uses the broker's shared memory budget only while it reads the messages. Sending them is
// charged to the account's own budget, so that its slow clients delay no other account.
func (c *call) lease(ctx context.Context, consumer *consumer, request *rmqpb.ReceiveMessageRequest, options broker.ReceiveOptions) (got batch, err error) {
	ctx, read := c.broker.Answering(ctx)
	defer read()
	topic := request.GetMessageQueue().GetTopic()
	if group, dead := deadLettersOf(topic); dead {
		return c.receiveDeadLetters(ctx, group, options)
	}
	if got.from, err = c.groupRef(topic, request.GetGroup()); err == nil {
		got.deliveries, err = c.receiveFromGroup(ctx, consumer, got.from, options)
	}
	return got, err
}

func (c *call) backlogged() error {
	c.host.Metrics.Add(c.who.Account, metric.Refused, 1)
	return model.Errorf(model.Busy, "too many received messages are still unread or unacknowledged; try again")
}

func receiveOptions(request *rmqpb.ReceiveMessageRequest) (broker.ReceiveOptions, error) {
	options := broker.ReceiveOptions{
		Max: min(int(request.GetBatchSize()), model.MaxBatch), Filter: toFilter(request.GetFilterExpression()),
		Wait: model.MaxWait, Visibility: pushLease, Renewable: request.GetAutoRenew(),
	}
	// The Go client leaves the wait to its deadline, which the broker keeps to.
	if wait := request.GetLongPollingTimeout(); wait != nil {
		options.Wait = min(wait.AsDuration(), model.MaxWait)
		if options.Wait < 0 {
			return options, refusal(rmqpb.Code_ILLEGAL_POLLING_TIME, "the polling time cannot be negative")
		}
	}
	if options.Renewable {
		return options, nil
	}
	options.Visibility = request.GetInvisibleDuration().AsDuration()
	return options, checkInvisibleTime(options.Visibility, time.Second)
}

func checkInvisibleTime(invisible, least time.Duration) error {
	return as(rmqpb.Code_ILLEGAL_INVISIBLE_TIME, model.SecondsInRange("the invisible time", invisible, least, model.MaxVisibility))
}

func (c *call) receiveFromGroup(ctx context.Context, consumer *consumer, ref model.Ref, options broker.ReceiveOptions) ([]model.Delivery, error) {
	// After a restart a consumer may receive before it says what it is. Its Lite topics are stored.
	kind := consumer.kind()
	if isLite(kind) || kind == rmqpb.ClientType_CLIENT_TYPE_UNSPECIFIED {
		options.Consumer = c.id
	}
	if since, pending := consumer.subscribedSince(ref.Topic); pending {
		// The topic was added after the client's start. The receive below reports a refusal.
		_, err := c.join(ctx, ref, options.Filter, joiner{kind: kind, since: since})
		if transient(err) {
			return nil, err
		}
		if err == nil {
			consumer.noteJoined(ref.Topic)
		}
	}
	deliveries, err := c.broker.Receive(ctx, c.who, ref, options)
	switch model.CodeOf(err) {
	case model.TopicNotFound, model.InvalidFilter, model.TypeConflict:
		// This subscription was not in the client's Settings, or was refused there.
		if _, err := c.join(ctx, ref, options.Filter, joiner{kind: kind}); err != nil {
			return nil, err
		}
		return c.broker.Receive(ctx, c.who, ref, options)
	default:
		return deliveries, err
	}
}

func (c *call) deliver(ctx context.Context, consumer *consumer, topic *rmqpb.Resource, got *batch, pushed bool) error {
	var size int64
	for i := range got.deliveries {
		size += int64(len(got.deliveries[i].Body))
	}
	defer c.budget.replies.Add(-size)
	// Receives that began together all passed the first check of the budget, so it is checked again.
	if c.budget.replies.Add(size)-size > replyBytes {
		return c.backlogged()
	}

	for i := range got.deliveries {
		delivery, handle := &got.deliveries[i], receiptHandle{receipt: got.deliveries[i].Receipt, pushed: pushed}
		if got.from.Dead {
			handle.deadIn = got.from.Topic
		}
		message := fromDelivery(topic, delivery, handle)
		if got.from.Dead {
			message.SystemProperties.DeadLetterQueue = &rmqpb.DeadLetterQueue{
				Topic: strings.TrimPrefix(got.from.Topic, c.topicPrefix()), MessageId: delivery.ID,
			}
		}
		reply := &rmqpb.ReceiveMessageResponse{Content: &rmqpb.ReceiveMessageResponse_Message{Message: message}}
		if err := fitForNode(ctx, reply); err != nil {
			consumer.extend(ctx, got.from, []string{delivery.Receipt}, broker.Extension{Backoff: true})
			return err
		}
		if err := c.stream.SendMsg(reply); err != nil {
			return unsent(err)
		}
	}
	if !pushed && size <= queuedBytes {
		return nil
	}
	// The Python push consumer drops a batch that lacks this time. Sending it also waits for large
	// messages to leave, so that they stay in the budget until then.
	if err := c.stream.SendMsg(&rmqpb.ReceiveMessageResponse{
		Content: &rmqpb.ReceiveMessageResponse_DeliveryTimestamp{DeliveryTimestamp: timestamppb.Now()},
	}); err != nil {
		return unsent(err)
	}
	return nil
}

func unsent(err error) error {
	return model.Errorf(model.Busy, "the messages could not be sent: %v", err)
}

// fitForNode compresses a body that, with its properties, is just too large for the Node client.
func fitForNode(ctx context.Context, reply *rmqpb.ReceiveMessageResponse) error {
	message := reply.GetMessage()
	size := len(message.GetBody())
	if size < nodeReplyLimit-2*model.MaxMetadataBytes || !fromNode(ctx) || proto.Size(reply) <= nodeReplyLimit {
		return nil
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(message.GetBody())
	if err = cmp.Or(err, writer.Close()); err != nil {
		return err
	}
	setBody(message, packed.Bytes(), rmqpb.Encoding_GZIP)
	if proto.Size(reply) > nodeReplyLimit {
		return model.Errorf(model.TooLarge, "the message %s has a body of %d bytes that does not compress, and the Node client reads "+
			"at most %d with the properties: receive it with another client", message.GetSystemProperties().GetMessageId(), size, nodeReplyLimit)
	}
	return nil
}
