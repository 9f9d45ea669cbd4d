package broker

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// source is a queue, subscription or group as it stands. Topic is set for the last two.
type source struct {
	model.Ref
	meta  *model.Meta
	lanes model.Lanes

	queue        *model.Queue
	topic        *model.Topic
	subscription *model.Subscription
	group        *model.Group
}

func (b *Broker) open(ctx context.Context, who model.Caller, action model.Action, ref model.Ref) (src source, err error) {
	src.Ref = ref
	if ref.Kind == model.QueueKind {
		if src.queue, err = b.queue(ctx, who, action, ref.Name); err == nil {
			src.meta, src.lanes = &src.queue.Meta, src.queue.Lanes
		}
		return src, err
	}
	if ref.Kind != model.GroupKind && ref.Kind != model.SubscriptionKind {
		return src, unsuited(ref)
	}
	if src.topic, err = b.topic(ctx, who, action, ref.Topic); err != nil {
		return src, err
	}
	scope := src.topic.ID.String()
	if ref.Kind == model.GroupKind {
		if src.group, err = find(ctx, b.catalog.Groups, ref.Kind, scope, ref.Name); err == nil {
			src.meta, src.lanes = &src.group.Meta, src.group.Lanes
		}
	} else if src.subscription, err = find(ctx, b.catalog.Subscriptions, ref.Kind, scope, ref.Name); err == nil {
		src.meta, src.lanes = &src.subscription.Meta, src.subscription.Lanes
	}
	return src, err
}

func unsuited(ref model.Ref) error {
	return model.Errorf(model.InvalidArgument, "this cannot be done with a %s", ref.Kind)
}

// lane returns the lane that the Ref names.
func (s *source) lane() model.ID {
	if s.Dead {
		return s.lanes.DeadLane
	}
	return s.lanes.Lane
}

// leasable returns the lane that a consumer of src works on.
func (b *Broker) leasable(ctx context.Context, src *source) (*lane.Lane, error) {
	if src.subscription != nil {
		return nil, unsuited(src.Ref)
	}
	signer, err := b.receiptSigner(ctx)
	scope := src.meta.ID
	if src.Dead {
		scope = scope.Derive(scope)
	}
	return &lane.Lane{Store: b.store, Signer: signer, ID: src.lane(), Scope: scope}, err
}
