package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

// Pause stops or resumes a subscription's pushes. While it is paused its messages wait.
func (b *Broker) Pause(ctx context.Context, who model.Caller, topic, name string, paused bool) error {
	ctx = context.WithoutCancel(ctx) // a subscription that is resumed but not woken stands still
	var changed bool
	sub, err := b.changeSubscription(ctx, who, topic, name, func(_ *model.Topic, sub *model.Subscription) error {
		changed = setPaused(sub, paused)
		return nil
	})
	if err != nil {
		return err
	}
	if changed {
		b.recordPause(ctx, sub)
	}
	return b.wakeSubscription(ctx, who, sub, !paused)
}

func setPaused(sub *model.Subscription, paused bool) (changed bool) {
	changed = sub.Paused != paused
	if changed {
		sub.Paused, sub.PauseReason = paused, ""
	}
	return changed
}

// recordPause records that the owner has paused or resumed a subscription.
func (b *Broker) recordPause(ctx context.Context, sub *model.Subscription) {
	change := push.Change{Kind: push.Resumed, ByOwner: true}
	if sub.Paused {
		change.Kind = push.Paused
	}
	b.Pusher.RecordChange(ctx, sub, change)
}

// RotateSecret replaces a subscription's signing secret with the given one, or a generated one if
// that is empty, and returns it. The old secret signs too until overlap has passed.
func (b *Broker) RotateSecret(ctx context.Context, who model.Caller, topic, name, secret string, overlap time.Duration) (string, error) {
	secret = cmp.Or(secret, endpoint.NewSecret())
	_, err := b.changeSubscription(ctx, who, topic, name, func(topic *model.Topic, sub *model.Subscription) error {
		if sub.Signing != model.WebhookSigning {
			return model.Errorf(model.InvalidArgument, "this subscription is signed with the account's RSA key, not with a secret")
		}
		if sub.Secret != secret {
			sub.Secret, sub.OldSecret, sub.OldSecretUntil = secret, sub.Secret, b.dir.Now().Add(overlap).UTC()
			sub.Touch(b.dir.Now())
		}
		return cmp.Or(model.SecondsInRange("the overlap", overlap, 0, MaxSecretOverlap), b.Pusher.Check(ctx, topic, sub))
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

func (b *Broker) changeSubscription(
	ctx context.Context, who model.Caller, topicName, name string, edit func(*model.Topic, *model.Subscription) error,
) (*model.Subscription, error) {
	topic, err := b.dir.TopicOf(ctx, who, model.Manage, model.SubscriptionRef(topicName, name))
	if err != nil {
		return nil, err
	}
	return resource.Change(ctx, b.dir, b.dir.Catalog.Subscriptions, topic.ID.String(), model.SubscriptionRef(topicName, name),
		func(sub *model.Subscription) error {
			if err := cmp.Or(who.MayHandle(sub), resource.MayFeed(who, sub)); err != nil {
				return err
			}
			return edit(topic, sub)
		})
}
