package inspect

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Health says how a subscription's endpoint has been doing.
func (in *Inspector) Health(ctx context.Context, who model.Caller, topic, name string) (model.Health, error) {
	src, err := in.dir.Open(ctx, who, model.Inspect, model.SubscriptionRef(topic, name))
	if err != nil {
		return model.Health{}, err
	}
	return in.health(ctx, who, src.Subscription)
}

func (in *Inspector) health(ctx context.Context, who model.Caller, sub *model.Subscription) (model.Health, error) {
	health, err := in.pusher.Health(ctx, sub)
	if health.LastFailure != nil && health.LastFailure.At.Before(sub.EndpointChanged) {
		health.LastFailure = nil
	}
	if health.LastFailure != nil {
		health.LastFailure = new(attemptFor(who, sub.Topic, *health.LastFailure))
	}
	return health, err
}

// Attempts returns a page of a subscription's failed pushes, newest first.
func (in *Inspector) Attempts(ctx context.Context, who model.Caller, topic, name string, page MessagePage) ([]model.Attempt, string, error) {
	src, err := in.dir.Open(ctx, who, model.Inspect, model.SubscriptionRef(topic, name))
	if err = cmp.Or(err, page.complete()); err != nil {
		return nil, "", err
	}
	attempts, next, err := in.pusher.Attempts(ctx, src.Subscription, page.MessageID, page.Cursor, page.Limit)
	for i := range attempts {
		attempts[i] = attemptFor(who, topic, attempts[i])
	}
	return attempts, next, err
}

// attemptFor hides the endpoint's answer, which may quote the message, from one who may not read messages.
func attemptFor(who model.Caller, topic string, attempt model.Attempt) model.Attempt {
	if who.MayOn(model.Trace, model.TopicRef(topic)) != nil {
		attempt.Response = ""
	}
	return attempt
}
