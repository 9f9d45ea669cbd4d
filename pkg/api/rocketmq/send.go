package rocketmq

import (
	"cmp"
	"context"
	"strings"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

func (c *call) send(ctx context.Context, request *rmqpb.SendMessageRequest, response *rmqpb.SendMessageResponse) error {
	topic, drafts, err := c.drafts(request.GetMessages())
	if err != nil {
		return err
	}
	results, err := c.store(ctx, topic, request.GetMessages(), drafts)
	if model.CodeOf(err) == model.TopicNotFound {
		if err = c.ensureTopic(ctx, model.Produce, topic, drafts[0].LiteTopic != ""); err == nil {
			results, err = c.store(ctx, topic, request.GetMessages(), drafts)
		}
	}
	if err != nil {
		return err
	}
	response.Entries = make([]*rmqpb.SendResultEntry, len(results))
	for i, sent := range results {
		response.Entries[i] = &rmqpb.SendResultEntry{Status: statusOK, MessageId: sent.ID, Offset: sent.Offset}
		if isHalf(request.GetMessages()[i]) {
			response.Entries[i].TransactionId = sent.Receipt
		} else if sent.Receipt != "" {
			// The answer to a recall names the message, which the receipt does not.
			response.Entries[i].RecallHandle = sent.Receipt + "." + sent.ID
		}
	}
	return nil
}

func (c *call) drafts(messages []*rmqpb.Message) (topic string, drafts []model.Draft, err error) {
	if err := model.InRange("the number of messages", len(messages), 1, model.MaxBatch); err != nil {
		return "", nil, err
	}
	if topic, err = c.topicName(messages[0].GetTopic()); err != nil {
		return "", nil, err
	}
	drafts = make([]model.Draft, len(messages))
	room := maxRequestBytes
	for i, message := range messages {
		if message.GetTopic().GetName() != messages[0].GetTopic().GetName() {
			return "", nil, refusal(rmqpb.Code_ILLEGAL_TOPIC, "the messages of one request must have the same topic")
		}
		if drafts[i], err = toDraft(message); err != nil {
			return "", nil, err
		}
		room -= len(drafts[i].Body)
		if room < 0 {
			return "", nil, refusal(rmqpb.Code_PAYLOAD_TOO_LARGE, "the bodies of one request may unpack to %d bytes", maxRequestBytes)
		}
	}
	return topic, drafts, nil
}

func (c *call) recall(ctx context.Context, request *rmqpb.RecallMessageRequest, response *rmqpb.RecallMessageResponse) error {
	topic, err := c.topicName(request.GetTopic())
	if err != nil {
		return err
	}
	receipt, id, _ := strings.Cut(request.GetRecallHandle(), ".")
	results, err := c.broker.Cancel(ctx, c.who, model.TopicRef(topic), []string{receipt})
	if err = firstError(results, err); model.CodeOf(err) == model.StaleReceipt {
		return model.Errorf(model.StaleReceipt, "the message is already due, or was recalled before")
	}
	if err == nil {
		response.MessageId = id
	}
	return err
}

// firstError returns the failure of a call for one receipt.
func firstError(results []broker.Result, err error) error {
	if len(results) == 0 {
		return err
	}
	return cmp.Or(err, results[0].Err)
}
