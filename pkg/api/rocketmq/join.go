package rocketmq

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// pythonBackdate moves back the start of a Python simple consumer's new group, because its startup()
// returns before its Settings have arrived.
const pythonBackdate = 2 * time.Second

// joiner is what is known of a consumer that joins a group.
type joiner struct {
	kind rmqpb.ClientType
	fifo bool
	// since is when it subscribed to the topic. Zero means now.
	since time.Time
}

// join adds a consumer to a group, and makes the topic and the group if need be.
func (c *call) join(ctx context.Context, ref model.Ref, filter *model.Filter, by joiner) (*model.Group, error) {
	if err := c.ensureTopic(ctx, model.Consume, ref.Topic, isLite(by.kind)); err != nil {
		return nil, err
	}
	start, err := c.startOf(ctx, ref, by)
	if err != nil {
		return nil, err
	}
	return c.broker.Groups.Join(ctx, c.who, ref.Topic, ref.Name, filter, func(group *model.GroupSettings) {
		group.FIFO, group.Start = by.fifo || isLite(by.kind), start
	})
}

// startOf returns where a group starts if it is new. RocketMQ reads a young topic from its beginning,
// so applications count on a producer being free to start before the first consumer.
func (c *call) startOf(ctx context.Context, ref model.Ref, by joiner) (time.Time, error) {
	if _, err := c.broker.Groups.Get(ctx, c.who, ref.Topic, ref.Name); model.CodeOf(err) != model.GroupNotFound {
		return time.Time{}, err
	}
	unread, err := c.hasNoReaders(ctx, ref.Topic)
	simple := by.kind == rmqpb.ClientType_SIMPLE_CONSUMER || by.kind == rmqpb.ClientType_LITE_SIMPLE_CONSUMER
	switch {
	case unread:
		return model.Earliest, err
	case simple && language(ctx) == "PYTHON":
		return cmp.Or(by.since, time.Now()).Add(-pythonBackdate), err
	default:
		return by.since, err
	}
}

func (c *call) hasNoReaders(ctx context.Context, topic string) (bool, error) {
	groups, _, err := c.broker.Groups.List(ctx, c.who, topic, broker.Page{Limit: 1})
	if err != nil || len(groups) > 0 {
		return false, err
	}
	subscriptions, _, err := c.broker.Subscriptions(ctx, c.who, topic, broker.Page{Limit: 1})
	return len(subscriptions) == 0, err
}

// noteRoute remembers when a consumer, which may be nil, first asked for a topic's route. That is
// all that the server hears of a Subscribe() after the start, until the first receive.
func (c *consumer) noteRoute(topic string) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.subscribed[topic]; !known && len(c.subscribed) < maxSubscriptions {
		c.subscribed[topic] = time.Now()
	}
}

func (c *consumer) noteJoined(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.subscribed[topic]; known || len(c.subscribed) < maxSubscriptions {
		c.subscribed[topic] = time.Time{}
	}
}

// subscribedSince reports whether the consumer has yet to join its group on a topic, and since when it
// wants the topic. A route that was not noted was asked for before the consumer connected.
func (c *consumer) subscribedSince(topic string) (since time.Time, pending bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if since, known := c.subscribed[topic]; known {
		return since, !since.IsZero()
	}
	return c.connected, len(c.subscribed) < maxSubscriptions
}
