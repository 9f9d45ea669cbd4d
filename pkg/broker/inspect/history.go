package inspect

import (
	"context"
	"strings"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

// Story says what became of a message, given its id. A caller who may not read messages gets neither
// the message nor the endpoints' answers.
func (in *Inspector) Story(ctx context.Context, who model.Caller, topicName, id string) (*history.Story, error) {
	topic, err := in.dir.Topic(ctx, who, model.Inspect, topicName)
	if err != nil {
		return nil, err
	}
	subs, err := in.subscriptionsFor(ctx, who, topic)
	if err != nil {
		return nil, err
	}
	story, err := in.story(ctx, who, topic, subs, strings.TrimSpace(id))
	if err != nil {
		return nil, err
	}
	if who.MayOn(model.Trace, topic.Ref()) != nil {
		story.Message = nil
	}
	maskDeliveries(who, topicName, story.Deliveries)
	return story, nil
}

func (in *Inspector) subscriptionsFor(ctx context.Context, who model.Caller, topic *model.Topic) (own []*model.Subscription, err error) {
	all, err := in.dir.Catalog.Subscriptions.All(ctx, topic.ID.String())
	for _, sub := range all {
		if who.MayHandle(sub) == nil {
			own = append(own, sub)
		}
	}
	return own, err
}

// Published returns a page of a topic's messages, newest first, and the cursor of the next.
func (in *Inspector) Published(ctx context.Context, who model.Caller, topicName string, query history.MessageQuery) ([]history.Summary, string, error) {
	topic, err := in.dir.Topic(ctx, who, model.Inspect, topicName)
	if err != nil {
		return nil, "", err
	}
	query.Unpublished = seesUnpublished(who)
	return in.history.Messages(ctx, topic, query)
}

// Deliveries returns a page of a subscription's deliveries, newest first, and the cursor of the next.
func (in *Inspector) Deliveries(ctx context.Context, who model.Caller, topic, name string, query history.DeliveryQuery) ([]history.Delivery, string, error) {
	src, err := in.dir.Open(ctx, who, model.Inspect, model.SubscriptionRef(topic, name))
	if err != nil {
		return nil, "", err
	}
	query.State = history.State(strings.ToLower(strings.TrimSpace(string(query.State))))
	deliveries, next, err := in.history.Deliveries(ctx, src.Topic, src.Subscription, query)
	maskDeliveries(who, topic, deliveries)
	return deliveries, next, err
}

// PushCounts returns, oldest first, the pushes that succeeded and failed for a subscription, or for
// all those of a topic.
func (in *Inspector) PushCounts(ctx context.Context, who model.Caller, ref model.Ref, period history.Period) ([]history.Count, error) {
	src, err := in.open(ctx, who, ref)
	if err != nil {
		return nil, err
	}
	subs := []*model.Subscription{src.Subscription}
	if ref.Kind == model.TopicKind {
		subs, err = in.subscriptionsFor(ctx, who, src.Topic)
	} else if ref.Kind != model.SubscriptionKind {
		err = ref.Unsuited()
	}
	if err != nil {
		return nil, err
	}
	return in.history.Counts(ctx, src.Topic, subs, period)
}

// FindMessage returns, newest first, the messages on any topic that the caller reaches whose id or
// deduplication id is the given one. Text that is neither finds none.
func (in *Inspector) FindMessage(ctx context.Context, who model.Caller, id string) ([]history.Match, error) {
	id = strings.TrimSpace(id)
	if id == "" {
		return nil, nil
	}
	reaches := func(topic string) bool { return who.MayOn(model.Inspect, model.TopicRef(topic)) == nil }
	return in.history.Find(ctx, who.Account, id, seesUnpublished(who), reaches)
}

func maskDeliveries(who model.Caller, topic string, deliveries []history.Delivery) {
	for _, d := range deliveries {
		for i := range d.Attempts {
			d.Attempts[i] = attemptFor(who, model.SubscriptionRef(topic, d.Subscription), d.Attempts[i])
		}
	}
}

// attemptFor masks the endpoint, and hides its answer, which may quote the message, from one who may
// not read messages.
func attemptFor(who model.Caller, sub model.Ref, attempt model.Attempt) model.Attempt {
	if who.MayOn(model.Manage, sub) == nil {
		// Not in the error, which events carry into logs and mail.
		attempt.Response = endpoint.RevealPath(attempt.Endpoint, attempt.Response)
	}
	attempt.Endpoint = resource.MaskedEndpoint(who, sub, attempt.Endpoint)
	if who.MayOn(model.Trace, sub) != nil {
		attempt.Response = ""
	}
	return attempt
}
