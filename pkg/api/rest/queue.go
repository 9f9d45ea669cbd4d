package rest

import (
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/api/translate/status"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func putQueue(c *call, mode broker.PutMode, in *wire.QueueSettings) (wire.Queue, bool, error) {
	queue, created, err := c.broker.PutQueue(c.Context(), c.who, c.ref().Name, mode, translate.EditQueue(in))
	if err != nil {
		return wire.Queue{}, false, err
	}
	return translate.Queue(queue), created, nil
}

func getQueue(c *call) (*wire.Queue, error) { return getResource(c, status.Queue) }

func listQueues(c *call) (wire.Page[wire.Queue], error) {
	return listResources(c, c.broker.Queues, translate.Queue, status.Queue)
}

func deleteQueue(c *call) error { return c.broker.DeleteQueue(c.Context(), c.who, c.ref().Name) }
