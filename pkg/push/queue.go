package push

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/store"
)

// enqueued returns a topic's message as the subscription's queue takes it in. The queue's size
// limit applies to the published body, not to the envelope around it.
func enqueued(queue *model.Queue, sub *model.Subscription, message *model.Message, now time.Time) (model.Message, error) {
	draft := model.Draft{Content: message.Content, ID: message.ID}
	draft.OrderKey, draft.LiteTopic, draft.Attributes = message.Key(), "", nil
	admitted, err := queue.Admit(&draft, model.ID{}, now)
	if err != nil {
		return admitted, err
	}
	if admitted.Body = render(sub, message); len(admitted.Body) > model.MaxBodyLimit {
		return admitted, model.Errorf(model.TooLarge, "in the format %s the message has %d bytes; no queue takes more than %d",
			sub.Format, len(admitted.Body), model.MaxBodyLimit)
	}
	return admitted, nil
}

// queueSender moves messages from a subscription's lane to its queue.
type queueSender struct {
	*Pusher
	sub  *model.Subscription
	name string
}

func (s *queueSender) send(ctx context.Context, batch []*attempt) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	started := time.Now()
	err := s.append(ctx, batch)
	if err != nil {
		s.log.ErrorContext(ctx, "cannot deliver to a queue", subscriptionAttr(s.sub), "error", err)
	}
	for _, a := range batch {
		a.latency = time.Since(started)
		if err != nil && a.failure == nil {
			a.postponed = true
		}
	}
}

// append sets the failures that are the queue's own, and returns the store's.
func (s *queueSender) append(ctx context.Context, batch []*attempt) error {
	queue, err := s.catalog.Queues.Get(ctx, s.sub.Account, s.name)
	if err != nil {
		return err
	}
	now := s.now()
	var items []store.Item
	for _, a := range batch {
		if queue == nil {
			a.failure = transport.Failf(transport.Unavailable, "the queue %s does not exist", s.name)
			continue
		}
		message, err := enqueued(queue, s.sub, &a.Message, now)
		if err != nil {
			a.failure = transport.Failf(transport.Rejected, "the queue %s refused the message: %v", s.name, err)
			continue
		}
		// Derived twice, to differ from the dead letter that this entry could become.
		item := lane.NewItem(a.ID.Derive(s.sub.ID).Derive(queue.ID), &message, s.lanes.OfQueue(queue).Target(&message))
		item.Drains = true
		items = append(items, item)
	}
	return s.lanes.PutOnce(ctx, items)
}
