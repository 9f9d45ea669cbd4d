package rest

import (
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func putQueue(c *call, mode broker.PutMode, in *wire.QueueSettings) (wire.Queue, bool, error) {
	queue, created, err := c.broker.PutQueue(c.Context(), c.who, c.ref().Name, mode, translate.EditQueue(in))
	if err != nil {
		return wire.Queue{}, false, err
	}
	return translate.Queue(queue), created, nil
}

func addQueueStatus(c *call, queue *model.Queue, shown *wire.Queue) error {
	status, err := c.statusOf(model.QueueRef(queue.Name))
	shown.Status = &status
	return err
}

func getQueue(c *call) (*wire.Queue, error) {
	queue, err := c.broker.Queue(c.Context(), c.who, c.ref().Name)
	if err != nil {
		return nil, err
	}
	shown := translate.Queue(queue)
	return &shown, addQueueStatus(c, queue, &shown)
}

func listQueues(c *call) (wire.Page[wire.Queue], error) {
	return list(c, c.broker.Queues, translate.Queue, addQueueStatus)
}

func deleteQueue(c *call) error { return c.broker.DeleteQueue(c.Context(), c.who, c.ref().Name) }
