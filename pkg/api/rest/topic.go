package rest

import (
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/api/translate/status"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func putTopic(c *call, mode broker.PutMode, in *wire.TopicSettings) (wire.Topic, bool, error) {
	topic, created, err := c.broker.PutTopic(c.Context(), c.who, c.ref().Name, mode, translate.EditTopic(in))
	if err != nil {
		return wire.Topic{}, false, err
	}
	return translate.Topic(topic), created, nil
}

func getTopic(c *call) (*wire.Topic, error) { return getResource(c, status.Topic) }

func listTopics(c *call) (wire.Page[wire.Topic], error) {
	return listResources(c, c.broker.Topics, translate.Topic, status.Topic)
}

func deleteTopic(c *call) error { return c.broker.DeleteTopic(c.Context(), c.who, c.ref().Name) }

func createPortal(c *call, _ *none) (wire.Portal, error) {
	link, expires, err := c.broker.Portal(c.Context(), c.who, c.ref().Name)
	return wire.Portal{URL: link, ExpiresAt: expires}, err
}
