package rest

import (
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func putTopic(c *call, mode broker.PutMode, in *wire.TopicSettings) (wire.Topic, bool, error) {
	topic, created, err := c.broker.PutTopic(c.Context(), c.who, c.ref().Name, mode, translate.EditTopic(in))
	if err != nil {
		return wire.Topic{}, false, err
	}
	return translate.Topic(topic), created, nil
}

func addTopicStatus(c *call, topic *model.Topic, shown *wire.Topic) error {
	retained, err := c.counts(model.TopicRef(topic.Name))
	shown.Status = &wire.TopicStatus{Retained: retained}
	return err
}

func getTopic(c *call) (*wire.Topic, error) {
	topic, err := c.broker.Topic(c.Context(), c.who, c.ref().Name)
	if err != nil {
		return nil, err
	}
	shown := translate.Topic(topic)
	return &shown, addTopicStatus(c, topic, &shown)
}

func listTopics(c *call) (wire.Page[wire.Topic], error) {
	return list(c, c.broker.Topics, translate.Topic, addTopicStatus)
}

func deleteTopic(c *call) error { return c.broker.DeleteTopic(c.Context(), c.who, c.ref().Name) }
