package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const (
	topicName = "orders"
	queueName = "audit"
	paid      = "paid"
)

// scene publishes one message and follows it until it has arrived everywhere.
type scene struct {
	title     string
	order     int
	tag       string
	delay     int64
	outage    int32 // the pushes that shipping refuses
	receivers int
}

var scenes = []scene{
	{title: "One publish reaches every subscription", order: 1001, tag: paid, receivers: 3},
	{title: "A filter: billing takes only the tag paid", order: 1002, tag: "cancelled", receivers: 2},
	{title: "A delay: nothing moves for three seconds", order: 1003, tag: paid, delay: 3, receivers: 3},
	{title: "Retries: shipping goes down, and holds up nobody else", order: 1004, tag: paid, outage: 2, receivers: 3},
}

func (s *show) prepare(ctx context.Context) error {
	if _, err := s.topic.Create(ctx, wire.TopicSettings{}); err != nil {
		return err
	}
	if _, err := s.queue.Create(ctx, wire.QueueSettings{}); err != nil {
		return err
	}
	for name, settings := range map[string]wire.SubscriptionSettings{
		s.billing.name:  s.billing.subscription(&wire.Filter{Expression: paid}),
		s.shipping.name: s.shipping.subscription(nil),
		queueName:       {Type: new("queue"), Endpoint: new(queueName)},
	} {
		if _, err := s.topic.Subscription(name).Create(ctx, settings); err != nil {
			return err
		}
	}
	s.text("  topic %s ─┬─► billing    a healthy webhook, for the tag %s", topicName, paid)
	s.text("                ├─► shipping   a flaky webhook")
	s.text("                └─► %s      a queue, with a waiting consumer", queueName)
	return nil
}

func (s *show) play(ctx context.Context) error {
	for i, scene := range scenes {
		if err := pause(ctx, s.beat); err != nil {
			return err
		}
		s.title("%d. %s", i+1, scene.title)
		if err := s.playScene(ctx, scene); err != nil {
			return err
		}
	}
	if err := pause(ctx, s.beat); err != nil {
		return err
	}
	if err := s.explain(ctx); err != nil {
		return err
	}
	return s.count(ctx)
}

func (s *show) playScene(ctx context.Context, scene scene) error {
	s.shipping.outage.Store(scene.outage)
	draft := wire.Draft{
		Body: fmt.Sprintf(`{"order":%d}`, scene.order), Tag: scene.tag, DelaySeconds: &scene.delay, DeduplicationID: deduplicationID(scene.order),
	}
	if _, err := s.topic.Send(ctx, draft); err != nil {
		return err
	}
	s.event(event{icon: published, who: topicName, body: draft.Body, note: "published with the tag " + scene.tag})
	for arrived := 0; arrived < scene.receivers; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case seen := <-s.events:
			if seen.err != nil {
				return fmt.Errorf("%s: %w", seen.who, seen.err)
			}
			s.event(seen)
			if seen.icon == delivered {
				arrived++
				s.arrivals[seen.who]++
			}
		}
	}
	return nil
}

func (s *show) explain(ctx context.Context) error {
	for _, name := range []string{s.billing.name, s.shipping.name, queueName} {
		if _, err := drained(ctx, s.topic.Subscription(name)); err != nil {
			return err
		}
	}
	order := scenes[len(scenes)-1].order
	s.title("Did order %d arrive? kurir trace %s %s", order, topicName, deduplicationID(order))
	return s.trace(ctx, s.topic, deduplicationID(order))
}

func deduplicationID(order int) string { return fmt.Sprint("order-", order) }

func (s *show) count(ctx context.Context) error {
	s.title("Final counts")
	const row = "  %-10v %9v %15v %9v %14v"
	s.text(row, "", "delivered", "failed pushes", "waiting", "dead letters")
	for _, name := range []string{s.billing.name, s.shipping.name, queueName} {
		subscription := s.topic.Subscription(name)
		status, err := drained(ctx, subscription)
		if err != nil {
			return err
		}
		failures, err := subscription.Attempts(client.BrowseOptions{}).Collect(ctx)
		if err != nil {
			return err
		}
		s.text(row, name, s.arrivals[name], len(failures), status.Backlog.Total, status.DeadLetters.Total)
	}
	s.text("\nRun your own with: kurir serve")
	return nil
}

// drained waits for the last delivery, which a receiver sees a moment before the store does.
func drained(ctx context.Context, subscription client.Subscription) (*wire.SubscriptionStatus, error) {
	for {
		found, err := subscription.Get(ctx)
		if err != nil || found.Status.Backlog.Total == 0 {
			return found.Status, err
		}
		if err := pause(ctx, 20*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
