package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
)

// PutQueue creates or changes a queue. Edit may be nil, and may be called more than once.
func (b *Broker) PutQueue(
	ctx context.Context, who model.Caller, name string, mode PutMode, edit func(*model.QueueSettings),
) (queue *model.Queue, created bool, err error) {
	if err := who.May(model.Manage, name); err != nil {
		return nil, false, err
	}
	retention := retentionChange{b: b, who: who, ref: model.QueueRef(name)}
	queue, created, err = resource.Put[model.Queue, model.QueueSettings]{
		Kind: model.QueueKind, Table: b.dir.Catalog.Queues, Scope: who.Account, Name: name,
		Mode: mode, Defaults: model.DefaultQueueSettings(), Edit: edit,
		Parts: func(q *model.Queue) (*model.Meta, *model.QueueSettings) { return &q.Meta, &q.QueueSettings },
		Blank: func() (*model.Queue, error) {
			return &model.Queue{Meta: model.NewMeta(who.Account, name, b.dir.Now()), Lanes: model.NewLanes(b.dir.Now())}, nil
		},
		Check: func(q *model.Queue, old *model.QueueSettings) error {
			if err := b.checkQueue(ctx, who, q, old); err != nil || old == nil || mode == Create {
				return err
			}
			return retention.begin(ctx, &q.Meta, old.Retention, q.Retention, &q.RetentionChanged, &q.RetentionLowered)
		},
	}.Apply(ctx, b.dir)
	if err == nil && retention.begun {
		err = b.Backlogs.ApplyQueueRetention(ctx, queue)
	}
	return queue, created, err
}

func (b *Broker) checkQueue(ctx context.Context, who model.Caller, q *model.Queue, old *model.QueueSettings) error {
	if err := q.Check(); err != nil || q.DeadLetterQueue == "" {
		return err
	}
	if old != nil && old.DeadLetterQueue == q.DeadLetterQueue {
		return nil // whoever chose it could reach it
	}
	if err := who.May(model.Produce, q.DeadLetterQueue); err != nil {
		return err
	}
	return b.checkDeadLetterChain(ctx, q)
}

// checkDeadLetterChain requires that the dead-letter queue exists and does not lead back to queue.
func (b *Broker) checkDeadLetterChain(ctx context.Context, queue *model.Queue) error {
	chain := []string{queue.Name}
	for name := queue.DeadLetterQueue; name != ""; {
		loops := slices.Contains(chain, name)
		chain = append(chain, name)
		if loops {
			return model.Errorf(model.InvalidArgument, "dead-letter queues cannot form a loop: %s", strings.Join(chain, " -> "))
		}
		next, err := b.dir.Catalog.Queues.Latest(ctx, queue.Account, name)
		if next == nil {
			if name == queue.DeadLetterQueue {
				err = cmp.Or(err, model.Errorf(model.InvalidArgument, "the dead-letter queue %.256q does not exist", name))
			}
			return err
		}
		name = next.DeadLetterQueue
	}
	return nil
}

// Queue returns a queue.
func (b *Broker) Queue(ctx context.Context, who model.Caller, name string) (*model.Queue, error) {
	return b.dir.Queue(ctx, who, model.Inspect, name)
}

// Queues lists the queues that the caller can reach.
func (b *Broker) Queues(ctx context.Context, who model.Caller, page Page) ([]*model.Queue, string, error) {
	return b.dir.Queues(ctx, who, page)
}

// DeleteQueue deletes a queue and its messages.
func (b *Broker) DeleteQueue(ctx context.Context, who model.Caller, name string) error {
	if err := who.May(model.Manage, name); err != nil {
		return err
	}
	return resource.Remove(ctx, b.dir, b.dir.Catalog.Queues, model.QueueKind, who.Account, name, func(ctx context.Context, q *model.Queue) error {
		return cmp.Or(b.dir.Lanes.Drop(ctx, q.Lane, q.DeadLane), b.Scheduler.Forget(ctx, resource.Destination{Queue: q}))
	})
}
