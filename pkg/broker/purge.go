package broker

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Purge deletes the whole backlog of a queue, group or subscription, or all its dead letters.
func (b *Broker) Purge(ctx context.Context, who model.Caller, ref model.Ref) error {
	v, err := b.view(ctx, who, model.Manage, ref)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // a repeat no longer knows the old lane, so it could not free it
	var old model.ID
	replace := func(lanes *model.Lanes) {
		purged := &lanes.Lane
		if ref.Dead {
			purged = &lanes.DeadLane
		}
		old, *purged = *purged, model.NewID(b.now())
	}
	switch src := v.src; {
	case src.queue != nil:
		err = change(ctx, b.catalog.Queues, who.Account, ref, func(q *model.Queue) { replace(&q.Lanes) })
	case src.subscription != nil:
		err = change(ctx, b.catalog.Subscriptions, src.topic.ID.String(), ref, func(s *model.Subscription) { replace(&s.Lanes) })
	default:
		err = change(ctx, b.catalog.Groups, src.topic.ID.String(), ref, func(g *model.Group) {
			if replace(&g.Lanes); !ref.Dead {
				g.Fills = nil
			}
		})
	}
	if err = cmp.Or(err, b.catalog.Settle(ctx)); err != nil {
		return err
	}
	if len(v.lanes) > 1 {
		_, err = b.startJob(ctx, who, v.src, job{Redrive: &redrive{Discard: true}})
	}
	return cmp.Or(err, b.store.Drop(ctx, old))
}

// change edits a resource that must exist.
func change[R any](ctx context.Context, table *catalog.Table[R], scope string, ref model.Ref, edit func(*R)) error {
	_, err := table.Update(ctx, scope, ref.Name, func(resource *R) (*R, error) {
		if resource == nil {
			return nil, notFound(ref.Kind, ref.Name)
		}
		edit(resource)
		return resource, nil
	})
	return err
}
