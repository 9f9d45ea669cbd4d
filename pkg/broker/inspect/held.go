package inspect

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Held returns a page of the messages that wait for their time to enter a queue or topic, the
// soonest first. Each has the receipt that cancels it.
func (in *Inspector) Held(ctx context.Context, who model.Caller, ref model.Ref, page MessagePage) ([]model.Delivery, string, error) {
	to, err := in.dir.Destination(ctx, who, model.Consume, ref)
	if err != nil {
		return nil, "", err
	}
	return in.browseHeld(ctx, to, in.dir.HeldOf(to), page)
}

// Transactions is Held for a topic's half messages, those that became dead letters last. Each one's
// receipt commits it or rolls it back.
func (in *Inspector) Transactions(ctx context.Context, who model.Caller, ref model.Ref, page MessagePage) ([]model.Delivery, string, error) {
	topic, err := in.dir.Topic(ctx, who, model.Consume, ref.Name)
	if err != nil {
		return nil, "", err
	}
	return in.browseHeld(ctx, resource.Destination{Topic: topic}, in.dir.Lanes.HalvesOf(topic).Held, page)
}

func (in *Inspector) browseHeld(ctx context.Context, to resource.Destination, held lane.Held, page MessagePage) ([]model.Delivery, string, error) {
	v := resource.ViewOfHeld(to, held)
	deliveries, next, err := in.browse(ctx, &v, page)
	for i := 0; i < len(deliveries) && err == nil; i++ {
		d := &deliveries[i]
		d.State = model.Held
		d.Receipt, err = held.Receipt(ctx, d.Entry, d.Expires)
	}
	return deliveries, next, err
}

// seesUnpublished is false for a subscriber: a message is the team's own until it is published.
func seesUnpublished(who model.Caller) bool { return who.Role != model.Subscriber }

// story is History.Story, which also knows the messages that are held or were cancelled then.
func (in *Inspector) story(ctx context.Context, who model.Caller, topic *model.Topic, subs []*model.Subscription, id string) (*history.Story, error) {
	story, err := in.history.Story(ctx, topic, subs, id)
	// A sender's own id may have any form, and is called invalid if it finds nothing.
	if code := model.CodeOf(err); code != model.NotFound && code != model.InvalidArgument || !seesUnpublished(who) {
		return story, err
	}
	if story, err := in.history.UnpublishedStory(ctx, topic, subs, id); story != nil || err != nil {
		return story, err
	}
	return in.history.Story(ctx, topic, subs, id) // it may have been published meanwhile
}
