package backlog

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Purge deletes the whole backlog of a queue, group or subscription, and stops the jobs that feed
// it. Given its dead letters, it deletes those.
func (b *Backlogs) Purge(ctx context.Context, who model.Caller, ref model.Ref) error {
	v, err := b.dir.View(ctx, who, model.Manage, ref)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // a repeat no longer knows the old lane, so it could not free it
	old, err := b.replaceLane(ctx, v.Source)
	if err != nil {
		return err
	}
	if v.Shared != nil {
		_, err = b.dir.Jobs.Start(ctx, b.dir.NewJob(who, ref, v.Meta, &redrive{Discard: true, dir: b.dir}))
	} else if !ref.Dead {
		err = b.dir.Jobs.StopFeeding(ctx, who.Account, old)
	}
	if v.Subscription != nil && !v.Topic.NoHistory {
		return cmp.Or(err, b.discardLane(ctx, who, v.Source, old))
	}
	return cmp.Or(err, b.dir.Lanes.Drop(ctx, old))
}

// replaceLane gives a resource an empty lane in place of the one that its Ref names, and returns that one.
func (b *Backlogs) replaceLane(ctx context.Context, src *resource.Source) (old model.ID, err error) {
	replace := func(lanes *model.Lanes) {
		purged := &lanes.Lane
		if src.Ref.Dead {
			purged = &lanes.DeadLane
		}
		old, *purged = *purged, model.NewID(b.dir.Now())
	}
	switch tables := b.dir.Catalog; src.Ref.Kind {
	case model.QueueKind:
		_, err = resource.Change(ctx, b.dir, tables.Queues, src.Meta.Account, src.Ref, func(q *model.Queue) error {
			replace(&q.Lanes)
			return nil
		})
	case model.SubscriptionKind:
		_, err = resource.Change(ctx, b.dir, tables.Subscriptions, src.Topic.ID.String(), src.Ref, func(s *model.Subscription) error {
			replace(&s.Lanes)
			return nil
		})
	default:
		_, err = resource.Change(ctx, b.dir, tables.Groups, src.Topic.ID.String(), src.Ref, func(g *model.Group) error {
			if !src.Ref.Dead {
				g.Backfills = nil
			}
			replace(&g.Lanes)
			return nil
		})
	}
	return old, err
}

// PurgeMessages deletes the messages with the given ids from a backlog or from dead letters, in
// whatever state they are.
func (b *Backlogs) PurgeMessages(ctx context.Context, who model.Caller, ref model.Ref, ids []string) (Results, error) {
	src, err := b.dir.Open(ctx, who, model.Manage, ref)
	if err != nil {
		return Results{}, err
	}
	search, err := b.find(ctx, who, src, ids)
	if err != nil {
		return Results{}, err
	}
	var deleted, escaped []lane.Entry
	for _, part := range search.Parts {
		applied, err := part.Lane.Discard(ctx, part.Entries)
		if err != nil {
			return Results{}, err
		}
		for i, e := range part.Entries {
			if applied[i] {
				deleted = append(deleted, e)
			} else {
				escaped = append(escaped, e)
			}
		}
	}
	// The messages of a key that waited behind a deleted one may be due now.
	err = b.dir.Feed(ctx, &src, func() error { return nil })
	return results(search, len(deleted), func(e *lane.Entry) error {
		for i := range escaped {
			if escaped[i].Message.ID == e.Message.ID {
				return errInUse
			}
		}
		return nil
	}), err
}
