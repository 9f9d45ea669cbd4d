package inspect

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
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

// story is History.Story, which also knows the messages that are held or were cancelled then. Those are
// the team's own until they are published, so a subscriber finds none.
func (in *Inspector) story(ctx context.Context, who model.Caller, topic *model.Topic, subs []*model.Subscription, id string) (*history.Story, error) {
	story, err := in.history.Story(ctx, topic, subs, id)
	if model.CodeOf(err) != model.NotFound || who.Role == model.Subscriber {
		return story, err
	}
	e, err := findHeld(ctx, in.dir.Lanes.HeldOfTopic(topic), id)
	if err != nil {
		return nil, err
	}
	if e == nil {
		if story, err := in.history.CancelledStory(ctx, topic, subs, id); story != nil || err != nil {
			return story, err
		}
		return in.history.Story(ctx, topic, subs, id) // it may have been published meanwhile
	}
	m := &e.Message
	story = &history.Story{Message: m, Held: true, Summary: history.Summary{
		ID: m.ID, Sent: m.Sent, Due: m.Due, Tag: m.Tag, DeduplicationID: e.HeldDeduplicationID(),
	}}
	for _, sub := range subs {
		d := history.Delivery{Subscription: sub.Name, Message: story.Summary, State: history.Waiting, NextTry: m.Due}
		passes, badFilter := filter.Passes(sub.Filter, &m.Content)
		if !passes {
			d = history.Delivery{Subscription: sub.Name, Message: story.Summary, State: history.Filtered}
		}
		story.Deliveries, err = append(story.Deliveries, d), cmp.Or(err, badFilter)
	}
	return story, err
}

// findHeld returns nil if no message with the id is on its way. One that has its sender's own id is
// found only among the first that are due.
func findHeld(ctx context.Context, held lane.Held, id string) (*lane.Entry, error) {
	if entry, unreadable := model.ParseID(id); unreadable == nil {
		e, err := held.Get(ctx, store.Ref{ID: entry})
		if e == nil || e.Message.Origin != nil {
			return nil, err
		}
		return e, nil
	}
	entries, _, err := held.Scan(ctx, store.Page{Limit: model.MaxPage, MaxBytes: model.MaxBytesBack}, false)
	for i := range entries {
		if resource.Has(&entries[i], id) && entries[i].Message.Origin == nil {
			return &entries[i], nil
		}
	}
	return nil, err
}
