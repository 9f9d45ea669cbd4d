package mns

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

var topicSettings = settings[model.TopicSettings]{
	elements: []setting[model.TopicSettings]{
		numberSetting("MaximumMessageSize", model.MinBodyLimit, maxBodyBytes, func(s *model.TopicSettings) *int { return &s.MaxBytes }),
		secondsSetting("MessageRetentionPeriod", minRetention, maxRetention, func(s *model.TopicSettings) *time.Duration { return &s.Retention }),
		boolSetting("LoggingEnabled", func(s *model.TopicSettings) *bool { return &s.Logging }),
	},
	ignored: []string{"TopicName", "TopicURL", "CreateTime", "LastModifyTime", "MessageCount"},
}

func (c *call) createTopic(ctx context.Context) error {
	edit, err := topicSettings.read(c.document, nil)
	if err = cmp.Or(topicKind.checkName(c.name), err); err != nil {
		return err
	}
	_, isNew, err := c.host.Broker.PutTopic(ctx, c.who, c.name, broker.Create, edit)
	return c.created(&topicKind, c.topicURL(c.name), isNew, err)
}

func (c *call) setTopic(ctx context.Context) error {
	topic, err := c.host.Broker.Topic(ctx, c.who, c.name)
	if err != nil {
		return err
	}
	edit, err := topicSettings.read(c.document, &topic.TopicSettings)
	if err != nil {
		return err
	}
	_, _, err = c.host.Broker.PutTopic(ctx, c.who, c.name, broker.Update, edit)
	return err
}

func (c *call) getTopic(ctx context.Context) error {
	topic, err := c.host.Broker.Topic(ctx, c.who, c.name)
	if err != nil {
		return err
	}
	counts, err := c.host.Broker.Inspector.Count(ctx, c.who, model.TopicRef(c.name))
	if err != nil {
		return err
	}
	c.reply(http.StatusOK, topicKind.element)
	c.writeTopic(topic, counts)
	return nil
}

func (c *call) writeTopic(topic *model.Topic, counts model.Counts) {
	c.writeMeta(&topicKind, &topic.Meta)
	topicSettings.write(&c.out, &topic.TopicSettings)
	c.out.number("MessageCount", counts.Total())
}

func (c *call) deleteTopic(ctx context.Context) error {
	return ignore(model.TopicNotFound, c.host.Broker.DeleteTopic(ctx, c.who, c.name))
}

func (c *call) listTopics(ctx context.Context) error {
	return listing[model.Topic]{
		kind: &topicKind, fetch: c.host.Broker.Topics, write: c.writeTopic,
		url:     func(t *model.Topic) string { return c.topicURL(t.Name) },
		counted: func(t *model.Topic) model.Ref { return model.TopicRef(t.Name) },
	}.serve(ctx, c)
}
