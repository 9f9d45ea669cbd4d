package rocketmq

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/model"
)

var liteActions = map[rmqpb.LiteSubscriptionAction]group.LiteAction{
	rmqpb.LiteSubscriptionAction_PARTIAL_ADD:     group.LiteAdd,
	rmqpb.LiteSubscriptionAction_PARTIAL_REMOVE:  group.LiteRemove,
	rmqpb.LiteSubscriptionAction_COMPLETE_ADD:    group.LiteResync,
	rmqpb.LiteSubscriptionAction_COMPLETE_REMOVE: group.LiteLeave,
}

func isLite(kind rmqpb.ClientType) bool {
	return kind == rmqpb.ClientType_LITE_PUSH_CONSUMER || kind == rmqpb.ClientType_LITE_SIMPLE_CONSUMER
}

func (c *call) syncLiteSubscription(ctx context.Context, request *rmqpb.SyncLiteSubscriptionRequest, _ *rmqpb.SyncLiteSubscriptionResponse) error {
	ref, err := c.groupRef(request.GetTopic(), request.GetGroup())
	if err != nil {
		return err
	}
	action, known := liteActions[request.GetAction()]
	if !known {
		return refusal(rmqpb.Code_BAD_REQUEST, "the action %v is unknown", request.GetAction())
	}
	change := group.LiteChange{Action: action, Names: request.GetLiteTopicSet()}
	if change.Seek, err = toSeek(request.GetOffsetOption()); err != nil {
		return err
	}
	if action == group.LiteResync {
		defer c.consumers.find(c.client).starting()()
	}
	_, err = c.broker.Groups.ChangeLiteTopics(ctx, c.who, ref.Topic, ref.Name, c.id, change)
	if model.CodeOf(err) == model.TopicNotFound && action != group.LiteLeave {
		if err = c.ensureTopic(ctx, model.Consume, ref.Topic, true); err == nil {
			_, err = c.broker.Groups.ChangeLiteTopics(ctx, c.who, ref.Topic, ref.Name, c.id, change)
		}
	}
	switch model.CodeOf(err) {
	case "":
		c.consumers.find(c.client).noteLiteGroup(ref)
	case model.InvalidName:
		err = as(rmqpb.Code_ILLEGAL_LITE_TOPIC, err)
	case model.LimitExceeded:
		err = as(rmqpb.Code_LITE_SUBSCRIPTION_QUOTA_EXCEEDED, err)
	}
	return err
}

// startMargin is how long a consumer is given to act on the answer to its first resync.
const startMargin = 700 * time.Millisecond

// starting notes that a consumer, which may be nil, waits for a resync, until answered is called.
func (c *consumer) starting() (answered func()) {
	if c == nil {
		return func() {}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started != nil {
		return func() {}
	}
	started := make(chan struct{})
	c.started = started
	return func() { time.AfterFunc(startMargin, func() { close(started) }) }
}

// awaitStart holds back the assignment of a consumer, which may be nil. The Java Lite consumer is
// running only after its first resync, and never receives from a queue that it was assigned before.
func (c *consumer) awaitStart(ctx context.Context) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	started := c.started
	c.mu.Unlock()
	if started == nil {
		return nil
	}
	select {
	case <-started:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// toSeek returns nil for an option that keeps the group's progress.
func toSeek(option *rmqpb.OffsetOption) (*group.Seek, error) {
	if n := cmp.Or(option.GetOffset(), option.GetTailN(), option.GetTimestamp()); n < 0 {
		return nil, refusal(rmqpb.Code_ILLEGAL_OFFSET, "an offset option cannot be negative, as %d is", n)
	}
	switch option.GetOffsetType().(type) {
	case *rmqpb.OffsetOption_Offset:
		return &group.Seek{Offset: option.GetOffset()}, nil
	case *rmqpb.OffsetOption_TailN:
		return &group.Seek{Offset: option.GetTailN(), FromEnd: true}, nil
	case *rmqpb.OffsetOption_Timestamp:
		if option.GetTimestamp() >= time.Now().UnixMilli() {
			return &group.Seek{FromEnd: true}, nil
		}
		return &group.Seek{Time: time.UnixMilli(option.GetTimestamp())}, nil
	}
	if option.GetPolicy() == rmqpb.OffsetOption_LAST {
		return nil, nil
	}
	return &group.Seek{FromEnd: option.GetPolicy() == rmqpb.OffsetOption_MAX}, nil
}
