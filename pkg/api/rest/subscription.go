package rest

import (
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/api/translate/status"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func putSubscription(c *call, mode broker.PutMode, in *wire.SubscriptionSettings) (wire.Subscription, bool, error) {
	if err := translate.CheckFilter(in.Filter, c.storedFilter); err != nil {
		return wire.Subscription{}, false, err
	}
	ref := c.ref()
	sub, created, err := c.broker.PutSubscription(c.Context(), c.who, broker.SubscriptionPut{
		Topic: ref.Topic, Name: ref.Name, Mode: mode, Defaults: model.WebhookSubscriptionDefaults(),
		Edit: translate.EditSubscription(in), Paused: in.Paused,
	})
	if err != nil {
		return wire.Subscription{}, false, err
	}
	return translate.Subscription(sub), created, nil
}

func getSubscription(c *call) (*wire.Subscription, error) {
	return getResource(c, status.Subscription)
}

func listSubscriptions(c *call) (wire.Page[wire.Subscription], error) {
	return listResources(c, ofTopic(c, c.broker.Subscriptions), translate.Subscription, status.Subscription)
}

func deleteSubscription(c *call) error {
	ref := c.ref()
	return c.broker.DeleteSubscription(c.Context(), c.who, ref.Topic, ref.Name)
}

func listAttempts(c *call) (wire.Page[wire.Attempt], error) {
	page, err := c.messagePage()
	if err != nil {
		return wire.Page[wire.Attempt]{}, err
	}
	ref := c.ref()
	attempts, next, err := c.broker.Inspector.Attempts(c.Context(), c.who, ref.Topic, ref.Name, page)
	return wire.Page[wire.Attempt]{Items: convert(attempts, status.Attempt), NextCursor: next}, err
}

func setPaused(paused bool) func(*call, *none) (none, error) {
	return func(c *call, _ *none) (none, error) {
		ref := c.ref()
		return none{}, c.broker.Pause(c.Context(), c.who, ref.Topic, ref.Name, paused)
	}
}

func rotateSecret(c *call, in *wire.SecretRotation) (wire.Secret, error) {
	ref, overlap := c.ref(), broker.DefaultSecretOverlap
	translate.SetSeconds(&overlap, in.OverlapSeconds)
	secret, err := c.broker.RotateSecret(c.Context(), c.who, ref.Topic, ref.Name, in.SigningSecret, overlap)
	return wire.Secret{SigningSecret: secret}, err
}
