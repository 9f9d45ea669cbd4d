package endpoint

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Check reports why the subscription could not be served, as InvalidEndpoint, InvalidArgument or
// Forbidden. It sets sub.Type and, where one is needed and missing, sub.Secret.
func (e *Endpoints) Check(ctx context.Context, topic *model.Topic, sub *model.Subscription) error {
	to, err := checkSettings(sub)
	if err != nil {
		return err
	}
	switch to.kind {
	case model.HTTPEndpoint:
		if sub.Signing == model.WebhookSigning && sub.Secret == "" {
			sub.Secret = NewSecret()
		}
		return e.checkAddress(ctx, sub, to)
	case model.QueueEndpoint:
		queue, err := e.catalog.Queues.Get(ctx, sub.Account, to.name)
		if queue != nil {
			return CheckFit(queue.Name, queue.MaxBytes, topic.MaxBytes)
		}
		return err
	case model.LambdaEndpoint, model.SQSEndpoint:
		return e.checkAWS(sub, to.name)
	default:
		return e.checkProvided(sub, to)
	}
}

// CheckSettings is the part of Check that is the same on every server. It sets sub.Type.
func CheckSettings(sub *model.Subscription) error {
	_, err := checkSettings(sub)
	return err
}

func checkSettings(sub *model.Subscription) (address, error) {
	to, err := parse(&sub.SubscriptionSettings)
	if err != nil {
		return to, err
	}
	sub.Type = to.kind
	switch {
	case to.kind == model.HTTPEndpoint:
		err = checkHTTP(sub, to)
	case len(sub.Headers) > 0:
		err = model.Errorf(model.InvalidArgument, "only an HTTP subscription has headers")
	case (to.kind == model.MailEndpoint || to.kind == model.SMSEndpoint) && sub.Format != model.SimplifiedFormat:
		err = model.Errorf(model.InvalidArgument, "a subscription of type %s takes the format SIMPLIFIED only, not %s", to.kind, sub.Format)
	}
	return to, err
}
