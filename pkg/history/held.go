package history

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Holding returns what must be stored together with held messages, for their senders' ids to find them.
func (h *History) Holding(topic *model.Topic, held []Publish) []store.Item {
	if topic.NoHistory {
		return nil
	}
	// A held message has no record, so its names lead to its entry.
	return h.nameItems(topic, held, func(p *Publish) model.ID { return p.Item.ID })
}

// UnpublishedStory is Story for a message that is held, or was cancelled then. It returns nil if there is none.
func (h *History) UnpublishedStory(ctx context.Context, topic *model.Topic, subs []*model.Subscription, id string) (*Story, error) {
	f, err := h.byID(ctx, topic, id, func(key model.ID) (*found, error) { return h.loadUnpublished(ctx, topic, key) })
	if f == nil {
		return nil, err
	}
	story := &Story{Summary: f.summary(), Message: f.message}
	if f.cancelled {
		story.Deliveries = deliveries(judgeAll(f, subs))
		return story, nil
	}
	for _, sub := range subs {
		d := Delivery{Subscription: sub.Name, Message: story.Summary, State: Waiting, NextTry: story.Due}
		passes, badFilter := filter.Passes(sub.Filter, &f.message.Content)
		if !passes {
			d = Delivery{Subscription: sub.Name, Message: story.Summary, State: Filtered}
		}
		story.Deliveries, err = append(story.Deliveries, d), cmp.Or(err, badFilter)
	}
	return story, err
}

// loadUnpublished returns nil unless the message is held, or was cancelled then.
func (h *History) loadUnpublished(ctx context.Context, topic *model.Topic, key model.ID) (*found, error) {
	e, err := h.lanes.HeldOfTopic(topic).Get(ctx, store.Ref{ID: key})
	if err != nil {
		return nil, err
	}
	if e != nil && e.Message.Origin == nil {
		t := newTrail(e.ID, &e.Message)
		t.key, t.deduplicationID = key, e.HeldDeduplicationID()
		return &found{trail: t, message: &e.Message, held: true}, nil
	}
	t, err := h.recorded(ctx, topic, cancelledLog(topic.ID), key)
	if t == nil {
		return nil, err
	}
	return &found{trail: t, cancelled: true}, nil
}

// searcher returns what loads the messages that a search by a sender's id may find.
func (h *History) searcher(ctx context.Context, topic *model.Topic, unpublished bool) func(model.ID) (*found, error) {
	published := h.loader(ctx, topic, false)
	return func(key model.ID) (*found, error) {
		if f, err := published(key); f != nil || err != nil || !unpublished {
			return f, err
		}
		if f, err := h.loadUnpublished(ctx, topic, key); f != nil || err != nil {
			return f, err
		}
		return published(key) // it may have been published meanwhile
	}
}
