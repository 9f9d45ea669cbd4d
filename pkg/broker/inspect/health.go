package inspect

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/history"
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
	if health.LastFailure != nil && health.LastFailure.At.Before(sub.EndpointChanged.Truncate(time.Millisecond)) {
		health.LastFailure = nil
	}
	if health.LastFailure != nil {
		last := *health.LastFailure
		last.Endpoint = cmp.Or(last.Endpoint, sub.Endpoint)
		health.LastFailure = new(attemptFor(who, sub.Ref(), last))
	}
	return health, err
}

// Attempts returns a page of a subscription's failed pushes, newest first.
func (in *Inspector) Attempts(ctx context.Context, who model.Caller, topic, name string, page MessagePage) ([]model.Attempt, string, error) {
	src, err := in.dir.Open(ctx, who, model.Inspect, model.SubscriptionRef(topic, name))
	if err = cmp.Or(err, page.complete()); err != nil {
		return nil, "", err
	}
	attempts, next, err := in.history.Failures(ctx, src.Topic, src.Subscription, page.MessageID, history.Page{Cursor: page.Cursor, Limit: page.Limit})
	for i := range attempts {
		attempts[i] = attemptFor(who, src.Ref, attempts[i])
	}
	return attempts, next, err
}
