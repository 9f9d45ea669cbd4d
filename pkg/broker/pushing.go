package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
)

// Pause stops or resumes a subscription's pushes. While it is paused its messages wait.
func (b *Broker) Pause(ctx context.Context, who model.Caller, topic, name string, paused bool) error {
	ctx = context.WithoutCancel(ctx) // a subscription that is resumed but not woken stands still
	sub, err := b.changeSubscription(ctx, who, topic, name, func(_ *model.Topic, sub *model.Subscription) error {
		sub.Paused = paused
		return nil
	})
	if err != nil {
		return err
	}
	return b.wakeSubscription(ctx, sub, !paused)
}

// RotateSecret replaces a subscription's signing secret with the given one, or a generated one if
// that is empty, and returns it. The old secret signs too until overlap has passed.
func (b *Broker) RotateSecret(ctx context.Context, who model.Caller, topic, name, secret string, overlap time.Duration) (string, error) {
	secret = cmp.Or(secret, push.NewSecret())
	_, err := b.changeSubscription(ctx, who, topic, name, func(topic *model.Topic, sub *model.Subscription) error {
		if sub.Signing != model.WebhookSigning {
			return model.Errorf(model.InvalidArgument, "this subscription is signed with the account's RSA key, not with a secret")
		}
		if sub.Secret != secret {
			sub.Secret, sub.OldSecret, sub.OldSecretUntil = secret, sub.Secret, b.now().Add(overlap).UTC()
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
	topic, err := b.topic(ctx, who, model.Manage, topicName)
	if err != nil {
		return nil, err
	}
	sub, err := b.catalog.Subscriptions.Update(ctx, topic.ID.String(), name, func(sub *model.Subscription) (*model.Subscription, error) {
		if sub == nil {
			return nil, notFound(model.SubscriptionKind, name)
		}
		return sub, cmp.Or(mayFeed(who, sub), edit(topic, sub))
	})
	if err != nil {
		return nil, err
	}
	return sub, b.catalog.Settle(ctx)
}

// Health says how a subscription's endpoint has been doing.
func (b *Broker) Health(ctx context.Context, who model.Caller, topic, name string) (model.Health, error) {
	src, err := b.open(ctx, who, model.Inspect, model.SubscriptionRef(topic, name))
	if err != nil {
		return model.Health{}, err
	}
	return b.health(ctx, who, src.subscription)
}

func (b *Broker) health(ctx context.Context, who model.Caller, sub *model.Subscription) (model.Health, error) {
	health, err := b.Pusher.Health(ctx, sub)
	if health.LastFailure != nil {
		health.LastFailure = new(attemptFor(who, sub.Topic, *health.LastFailure))
	}
	return health, err
}

// Attempts returns a page of a subscription's failed pushes, newest first.
func (b *Broker) Attempts(ctx context.Context, who model.Caller, topic, name string, page MessagePage) ([]model.Attempt, string, error) {
	src, err := b.open(ctx, who, model.Inspect, model.SubscriptionRef(topic, name))
	if err = cmp.Or(err, page.complete()); err != nil {
		return nil, "", err
	}
	attempts, next, err := b.Pusher.Attempts(ctx, src.subscription, page.MessageID, page.Cursor, page.Limit)
	for i := range attempts {
		attempts[i] = attemptFor(who, topic, attempts[i])
	}
	return attempts, next, err
}

// attemptFor hides the endpoint's answer, which may quote the message, from one who may not read messages.
func attemptFor(who model.Caller, topic string, attempt model.Attempt) model.Attempt {
	if who.May(model.Consume, topic) != nil {
		attempt.Response = ""
	}
	return attempt
}
