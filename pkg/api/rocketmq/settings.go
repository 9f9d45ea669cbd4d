package rocketmq

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	pushBatchSize    = 32
	pushPollingTime  = 20 * time.Second
	maxSubscriptions = 1000
)

// completeForProducer adds to a client's Settings what the server decides. Types are not validated
// by the client, so that it hears from the server why a message does not suit.
func completeForProducer(settings *rmqpb.Settings) {
	settings.GetPublishing().MaxBodySize = model.MaxBodyLimit
	settings.GetPublishing().ValidateMessageType = false
	settings.BackoffPolicy = &rmqpb.RetryPolicy{
		MaxAttempts: cmp.Or(settings.GetBackoffPolicy().GetMaxAttempts(), 3),
		Strategy: &rmqpb.RetryPolicy_ExponentialBackoff{ExponentialBackoff: &rmqpb.ExponentialBackoff{
			Initial: durationpb.New(10 * time.Millisecond), Max: durationpb.New(time.Second), Multiplier: 2,
		}},
	}
}

// completeForConsumer adds to a client's Settings what the server decides. A client has one policy
// for all its topics, so it gets the most careful of its groups'.
func completeForConsumer(settings *rmqpb.Settings, groups []*model.Group) {
	fifo, attempts := isLite(settings.GetClientType()), 0
	for _, group := range groups {
		fifo, attempts = fifo || group.FIFO, max(attempts, group.MaxAttempts)
	}
	backoff := &rmqpb.CustomizedBackoff{}
	for _, pause := range model.ConsumerBackoffs {
		backoff.Next = append(backoff.Next, durationpb.New(pause))
	}
	settings.BackoffPolicy = &rmqpb.RetryPolicy{
		MaxAttempts: int32(cmp.Or(attempts, model.DefaultGroupSettings(model.NormalTopic).MaxAttempts)),
		Strategy:    &rmqpb.RetryPolicy_CustomizedBackoff{CustomizedBackoff: backoff},
	}
	subscription := settings.GetSubscription()
	subscription.Fifo = &fifo
	subscription.ReceiveBatchSize = new(int32(pushBatchSize))
	subscription.LongPollingTimeout = durationpb.New(pushPollingTime)
	subscription.LiteSubscriptionQuota = new(int32(model.MaxLiteTopicsPerConsumer))
	subscription.MaxLiteTopicSize = new(int32(model.MaxLiteTopicLength))
}

// joinAll registers a consumer's group on each of its topics. It returns the groups that took the
// consumer, and why the others did not.
func (c *call) joinAll(ctx context.Context, settings *rmqpb.Settings) (joined []*model.Group, failures []error) {
	subscription := settings.GetSubscription()
	entries := subscription.GetSubscriptions()
	if err := model.InRange("the number of subscriptions", len(entries), 0, maxSubscriptions); err != nil {
		return nil, []error{err}
	}
	groups, errs := make([]*model.Group, len(entries)), make([]error, len(entries))
	var joining errgroup.Group
	joining.SetLimit(32)
	for i, entry := range entries {
		joining.Go(func() error {
			groups[i], errs[i] = c.subscribe(ctx, settings, entry)
			return nil
		})
	}
	_ = joining.Wait() // each result is in errs
	for i := range entries {
		if groups[i] != nil {
			joined = append(joined, groups[i])
		}
		if errs[i] != nil {
			failures = append(failures, errs[i])
		}
	}
	return joined, failures
}

func (c *call) subscribe(ctx context.Context, settings *rmqpb.Settings, entry *rmqpb.SubscriptionEntry) (*model.Group, error) {
	filter := toFilter(entry.GetExpression())
	if _, dead := deadLettersOf(entry.GetTopic()); dead {
		return nil, checkDeadLetterFilter(filter)
	}
	ref, err := c.groupRef(entry.GetTopic(), settings.GetSubscription().GetGroup())
	if err != nil {
		return nil, err
	}
	group, err := c.join(ctx, ref, filter, joiner{kind: settings.GetClientType(), fifo: settings.GetSubscription().GetFifo()})
	if model.CodeOf(err) == model.FilterConflict {
		// A rolling deployment must be able to start. Its receives fail until the old filter is out of use.
		return c.broker.Groups.Get(ctx, c.who, ref.Topic, ref.Name)
	}
	return group, err
}
