package rocketmq

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// firstCheck is Apache's transactionTimeOut: how long a transaction is left alone unless it says otherwise.
const firstCheck = 6 * time.Second

// checkOverhead is more than a check adds to its message, beside the transaction id.
const checkOverhead = 64

func isHalf(message *rmqpb.Message) bool {
	return message.GetSystemProperties().GetMessageType() == rmqpb.MessageType_TRANSACTION
}

// store publishes the drafts of a request's messages or, in a transaction, holds them.
func (c *call) store(ctx context.Context, topic string, messages []*rmqpb.Message, drafts []model.Draft) ([]broker.Sent, error) {
	if !slices.ContainsFunc(messages, isHalf) {
		return c.broker.Publish(ctx, c.who, topic, drafts, broker.AllOrNone)
	}
	var checkAfter time.Duration
	for _, message := range messages {
		if !isHalf(message) {
			return nil, model.Errorf(model.TypeConflict, "the messages of one request must all be in a transaction, or none")
		}
		wanted := firstCheck
		if given := message.GetSystemProperties().GetOrphanedTransactionRecoveryDuration(); given.AsDuration() > 0 {
			wanted = given.AsDuration()
		}
		checkAfter = max(checkAfter, wanted)
	}
	results, err := c.broker.Prepare(ctx, c.who, topic, drafts, checkAfter)
	if err == nil {
		c.noteProduced(messages[0].GetTopic(), true)
	}
	return results, err
}

// endTransaction takes a half message's receipt as its transaction id, so any instance can end it.
func (c *call) endTransaction(ctx context.Context, request *rmqpb.EndTransactionRequest, _ *rmqpb.EndTransactionResponse) error {
	topic, err := c.topicName(request.GetTopic())
	if err != nil {
		return err
	}
	receipts := []string{request.GetTransactionId()}
	switch request.GetResolution() {
	case rmqpb.TransactionResolution_COMMIT:
		err = firstError(c.broker.Commit(ctx, c.who, topic, receipts))
	case rmqpb.TransactionResolution_ROLLBACK:
		err = firstError(c.broker.Cancel(ctx, c.who, model.TopicRef(topic), receipts))
	default: // the producer does not know yet, and will be asked again
		return c.who.May(model.Produce, topic)
	}
	switch model.CodeOf(err) {
	case model.InvalidReceipt:
		return refusal(rmqpb.Code_INVALID_TRANSACTION_ID, "this is not a transaction id of the topic %q", topic)
	case model.StaleReceipt:
		return as(rmqpb.Code_INVALID_TRANSACTION_ID, err)
	}
	return err
}

// sendCheck asks the session's producer how a transaction ended.
func (t *session) sendCheck(ctx context.Context, check orphanCheck) error {
	if err := t.broker.Keys.Confirm(ctx, t.who); err != nil {
		return err
	}
	message := fromDelivery(check.topic, check.orphan, receiptHandle{})
	// A command that the client cannot read would end its stream. The reply stands in for its size.
	reply := &rmqpb.ReceiveMessageResponse{Content: &rmqpb.ReceiveMessageResponse_Message{Message: message}}
	message.SystemProperties.ReceiptHandle = new(check.orphan.Receipt + strings.Repeat(" ", checkOverhead))
	if err := fitForNode(ctx, reply); err != nil {
		t.host.Log.WarnContext(ctx, "a transaction cannot be put to a producer", "account", t.who.Account, "client", t.id, "error", err)
		return nil
	}
	message.SystemProperties.MessageType, message.SystemProperties.ReceiptHandle = rmqpb.MessageType_TRANSACTION, nil
	return t.stream.SendMsg(&rmqpb.TelemetryCommand{Status: statusOK, Command: &rmqpb.TelemetryCommand_RecoverOrphanedTransactionCommand{
		RecoverOrphanedTransactionCommand: &rmqpb.RecoverOrphanedTransactionCommand{Message: message, TransactionId: check.orphan.Receipt},
	}})
}
