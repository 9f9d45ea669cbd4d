package rocketmq

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// maxAckEntries bounds one request. It is acknowledged in runs that the broker takes.
const maxAckEntries = 1024

func (c *call) ack(ctx context.Context, request *rmqpb.AckMessageRequest, response *rmqpb.AckMessageResponse) error {
	entries := request.GetEntries()
	if err := model.InRange("the number of entries", len(entries), 1, maxAckEntries); err != nil {
		return err
	}
	results := make([]*rmqpb.AckMessageResultEntry, 0, len(entries))
	for len(results) < len(entries) {
		run, err := c.ackRun(ctx, request, entries[len(results):])
		if err != nil {
			return err
		}
		for _, result := range run {
			entry := entries[len(results)]
			results = append(results, &rmqpb.AckMessageResultEntry{
				MessageId: entry.GetMessageId(), ReceiptHandle: entry.GetReceiptHandle(), Status: c.status(ctx, result.Err),
			})
		}
	}
	response.Entries = results
	// Clients read only the overall status.
	first := results[0].GetStatus()
	for _, result := range results {
		if result.GetStatus().GetCode() != first.GetCode() {
			return refusal(rmqpb.Code_MULTIPLE_RESULTS, "only some of the messages were acknowledged")
		}
	}
	if first.GetCode() != rmqpb.Code_OK {
		return refusal(first.GetCode(), "%s", first.GetMessage())
	}
	return nil
}

// ackRun acknowledges the first entries, as many as came from one place and fit in one call.
func (c *call) ackRun(ctx context.Context, request *rmqpb.AckMessageRequest, entries []*rmqpb.AckMessageEntry) ([]broker.Result, error) {
	first := parseReceiptHandle(entries[0].GetReceiptHandle())
	ref, err := c.leasedFrom(request.GetTopic(), request.GetGroup(), first)
	if err != nil {
		return nil, err
	}
	entries = entries[:min(len(entries), model.MaxBatch)]
	receipts := make([]string, 0, len(entries))
	for _, entry := range entries {
		handle := parseReceiptHandle(entry.GetReceiptHandle())
		if handle.deadIn != first.deadIn {
			break
		}
		receipts = append(receipts, handle.receipt)
	}
	if first.pushed {
		// Renewal stops even if the call fails, since the client may not repeat it.
		c.consumers.find(c.client).forget(receipts...)
	}
	results, err := c.broker.Ack(ctx, c.who, ref, receipts)
	return results, staleIfDeleted(err)
}

// staleIfDeleted reports the receipt of a deleted group as stale. Push consumers repeat a call for
// ever unless it fails for its receipt.
func staleIfDeleted(err error) error {
	if code := model.CodeOf(err); code == model.TopicNotFound || code == model.GroupNotFound {
		return model.Errorf(model.StaleReceipt, "%v", err)
	}
	return err
}

func (c *call) changeInvisibleDuration(
	ctx context.Context, request *rmqpb.ChangeInvisibleDurationRequest, response *rmqpb.ChangeInvisibleDurationResponse,
) error {
	// Clients replace their handle even when the call fails.
	response.ReceiptHandle = request.GetReceiptHandle()
	handle, invisible := parseReceiptHandle(request.GetReceiptHandle()), request.GetInvisibleDuration().AsDuration()
	// As with an acknowledgement, a push consumer has let go of the message even if the call fails.
	c.consumers.find(c.client).forget(handle.receipt)
	ref, err := c.leasedFrom(request.GetTopic(), request.GetGroup(), handle)
	if err = cmp.Or(err, checkInvisibleTime(invisible, 0)); err != nil {
		return err
	}
	results, err := c.broker.Extend(ctx, c.who, ref, []string{handle.receipt}, broker.Extension{
		Visibility: invisible, Refund: request.GetSuspend(), Backoff: handle.pushed && !request.GetSuspend(),
	})
	if err = firstError(results, err); err != nil {
		return staleIfDeleted(err)
	}
	handle.receipt = results[0].Receipt
	response.ReceiptHandle = handle.String()
	return nil
}

// forwardToDeadLetters is called by a FIFO consumer that has retried a message by itself.
func (c *call) forwardToDeadLetters(
	ctx context.Context, request *rmqpb.ForwardMessageToDeadLetterQueueRequest, _ *rmqpb.ForwardMessageToDeadLetterQueueResponse,
) error {
	handle := parseReceiptHandle(request.GetReceiptHandle())
	ref, err := c.leasedFrom(request.GetTopic(), request.GetGroup(), handle)
	if err != nil {
		return err
	}
	// The Node client cannot read the retry policy and gives up at the first failure. Its call
	// therefore counts as one failed attempt.
	if ref.Dead || fromNode(ctx) && request.GetMaxDeliveryAttempts() == 1 {
		err = firstError(c.broker.Extend(ctx, c.who, ref, []string{handle.receipt}, broker.Extension{Backoff: true}))
	} else {
		err = c.broker.Reject(ctx, c.who, ref, handle.receipt)
	}
	// Clients repeat this call until it succeeds, and a stale receipt never will.
	if err != nil && model.CodeOf(staleIfDeleted(err)) != model.StaleReceipt {
		return err
	}
	c.consumers.find(c.client).forget(handle.receipt)
	return nil
}
