package endpoint

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/store"
)

// QueueName returns the queue, in the subscription's own account, that it delivers to.
func QueueName(sub *model.Subscription) (string, bool) {
	if sub.Type != model.QueueEndpoint && sub.Type != "" {
		return "", false
	}
	to, err := parse(&sub.SubscriptionSettings)
	if err != nil || to.kind != model.QueueEndpoint {
		return "", false
	}
	return to.name, true
}

// CheckFit refuses a queue that could not take every body of a topic.
func CheckFit(queue string, queueMaxBytes, topicMaxBytes int) error {
	if queueMaxBytes < topicMaxBytes {
		return badEndpoint("the queue %s takes bodies up to %d bytes, less than the topic's %d", queue, queueMaxBytes, topicMaxBytes)
	}
	return nil
}

// Enqueued returns a topic's message as the subscription's queue takes it in. The queue's size
// limit applies to the published body, not to the envelope around it.
func Enqueued(queue *model.Queue, sub *model.Subscription, message *model.Message, now time.Time) (model.Message, error) {
	draft := model.Draft{Content: message.Content, ID: message.ID}
	draft.OrderKey, draft.LiteTopic, draft.Attributes = message.Key(), "", nil
	admitted, err := queue.Admit(&draft, model.ID{}, now)
	if err != nil {
		return admitted, err
	}
	admitted.Body = render(sub, message)
	if len(admitted.Body) > model.MaxBodyLimit {
		return admitted, model.Errorf(model.TooLarge, "in the format %s the message has %d bytes; no queue takes more than %d",
			sub.Format, len(admitted.Body), model.MaxBodyLimit)
	}
	return admitted, nil
}

// queueSender moves messages from a subscription's lane to its queue.
type queueSender struct {
	*Endpoints
	sub  *model.Subscription
	name string
}

func (s *queueSender) Send(ctx context.Context, batch []*Push) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	started := time.Now()
	err := s.append(ctx, batch)
	if err != nil {
		s.log.ErrorContext(ctx, "cannot deliver to a queue", LogAttr(s.sub), "error", err)
	}
	for _, p := range batch {
		p.Latency = time.Since(started)
		if err != nil && p.Failure == nil {
			p.Postponed = true
		}
	}
}

// append sets the failures that are the queue's own, and returns the store's.
func (s *queueSender) append(ctx context.Context, batch []*Push) error {
	queue, err := s.catalog.Queues.Get(ctx, s.sub.Account, s.name)
	if err != nil {
		return err
	}
	now := s.now()
	var items []store.Item
	for _, p := range batch {
		if queue == nil {
			p.Failure = transport.Failf(transport.Unavailable, "the queue %s does not exist", s.name)
			continue
		}
		message, err := Enqueued(queue, s.sub, p.Message, now)
		if err != nil {
			p.Failure = transport.Failf(transport.Rejected, "the queue %s refused the message: %v", s.name, err)
			continue
		}
		// Derived twice, to differ from the dead letter that this entry could become.
		item := lane.NewItem(p.Entry.Derive(s.sub.ID).Derive(queue.ID), &message, s.lanes.OfQueue(queue).Target(&message))
		item.Drains = true
		items = append(items, item)
	}
	return s.lanes.PutOnce(ctx, items)
}
