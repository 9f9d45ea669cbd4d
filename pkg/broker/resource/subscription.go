package resource

import (
	"maps"
	"net/url"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

// MayFeed keeps a caller from reaching, through a subscription, a queue that it could not send to.
func MayFeed(who model.Caller, sub *model.Subscription) error {
	if queue, isQueue := endpoint.QueueName(sub); isQueue {
		return who.May(model.Produce, queue)
	}
	return nil
}

// Feeds returns the queue that takes a queue's dead letters or a subscription's messages, or "".
func (s *Source) Feeds() (queue string) {
	switch {
	case s.Queue != nil:
		queue = s.Queue.DeadLetterQueue
	case s.Subscription != nil:
		queue, _ = endpoint.QueueName(s.Subscription)
	}
	return queue
}

// Masked returns a copy of sub without its secrets.
func Masked(who model.Caller, sub *model.Subscription) *model.Subscription {
	shown := *sub
	shown.Secret, shown.OldSecret, shown.Endpoint = "", "", MaskedEndpoint(who, sub.Ref(), sub.Endpoint)
	shown.Headers = maps.Clone(sub.Headers)
	for name, value := range sub.Headers {
		shown.Headers[name] = MaskedValue(value)
	}
	return &shown
}

// MaskedEndpoint returns what the caller may see of an endpoint that a subscription has or had.
func MaskedEndpoint(who model.Caller, sub model.Ref, endpoint string) string {
	if parsed, err := url.Parse(endpoint); err == nil && parsed.Host != "" && who.MayOn(model.Manage, sub) != nil {
		// The path or query of a webhook is often its only credential.
		return parsed.Scheme + "://" + parsed.Host + "/" + model.MaskedValue
	}
	return model.MaskEndpoint(endpoint)
}

// MaskedValue shows just enough of a long value to tell it from another.
func MaskedValue(value string) string {
	const shown, longEnough = 4, 20
	if runes := []rune(value); len(runes) >= longEnough {
		return model.MaskedValue + string(runes[len(runes)-shown:])
	}
	return model.MaskedValue
}
