package mnsaccount

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Queue is a queue's attributes. Only another kurir shows the two for dead letters.
type Queue struct {
	QueueName                                                                   string
	VisibilityTimeout, DelaySeconds, MessageRetentionPeriod, PollingWaitSeconds *int64
	MaximumMessageSize, MaxReceiveCount                                         *int
	DeadLetterQueue                                                             *string
	LoggingEnabled                                                              bool
	ActiveMessages, InactiveMessages, DelayMessages                             int64
}

// Settings returns those of a queue that behaves the same.
func (q *Queue) Settings() wire.QueueSettings {
	return wire.QueueSettings{
		VisibilitySeconds: q.VisibilityTimeout, DelaySeconds: q.DelaySeconds, RetentionSeconds: q.MessageRetentionPeriod,
		PollingWaitSeconds: q.PollingWaitSeconds, MaxBytes: q.MaximumMessageSize, MaxReceiveCount: q.MaxReceiveCount, DeadLetterQueue: q.DeadLetterQueue,
	}
}

// Topic is a topic's attributes, with its subscriptions.
type Topic struct {
	TopicName              string
	MessageRetentionPeriod *int64
	MaximumMessageSize     *int
	LoggingEnabled         bool
	Subscriptions          []Subscription `xml:"-"`
}

// Settings returns those of a topic that behaves the same.
func (t *Topic) Settings() wire.TopicSettings {
	return wire.TopicSettings{RetentionSeconds: t.MessageRetentionPeriod, MaxBytes: t.MaximumMessageSize}
}

// Subscription is a subscription's attributes. Only another kurir shows the last three.
type Subscription struct {
	SubscriptionName, Endpoint, NotifyStrategy, NotifyContentFormat, FilterTag string

	FilterExpression, SigningScheme string
	MaxPushRate                     *int
}

// Settings returns those of a subscription that behaves the same, or why there can be none.
func (s *Subscription) Settings() (wire.SubscriptionSettings, error) {
	if s.FilterExpression != "" || s.SigningScheme != "" {
		return wire.SubscriptionSettings{}, errors.New("the MNS API does not give its filter or its signing secret whole; use kurir export")
	}
	usual := translate.Subscription(&model.Subscription{SubscriptionSettings: model.MNSSubscriptionDefaults()})
	settings := wire.SubscriptionSettings{
		Endpoint: &s.Endpoint, Retry: &s.NotifyStrategy, Format: &s.NotifyContentFormat, MaxRate: s.MaxPushRate,
		ContentType: usual.ContentType, Signing: usual.Signing, TimeoutSeconds: usual.TimeoutSeconds, MNSPath: usual.MNSPath,
	}
	if s.FilterTag != "" {
		tagged := filter.ForTag(s.FilterTag)
		if filter.CheckNew(tagged) != nil { // a tag such as a,b, which a new TAG filter may not name
			tagged = model.Filter{Type: model.SQLFilter, Expression: "TAGS = '" + strings.ReplaceAll(s.FilterTag, "'", "''") + "'"}
		}
		settings.Filter = translate.Filter(tagged)
	}
	return settings, nil
}

// Queues lists the queues whose names start with prefix.
func (a *Account) Queues(ctx context.Context, prefix string) ([]Queue, error) {
	return list[Queue](ctx, a, "/queues", "Queues", prefix)
}

// Topics lists the topics whose names start with prefix.
func (a *Account) Topics(ctx context.Context, prefix string) ([]Topic, error) {
	topics, err := list[Topic](ctx, a, "/topics", "Topics", prefix)
	for i := 0; i < len(topics) && err == nil; i++ {
		path := "/topics/" + url.PathEscape(topics[i].TopicName) + "/subscriptions"
		topics[i].Subscriptions, err = list[Subscription](ctx, a, path, "Subscriptions", "")
	}
	return topics, err
}
