package history

import (
	"context"
	"slices"

	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Cancelled records held messages that were cancelled, and so never published. Each is discarded for
// the subscriptions that would have got it now. The cancel stands in any case, so a failure is only logged.
func (h *History) Cancelled(ctx context.Context, topic *model.Topic, entries []*lane.Entry) {
	if topic.NoHistory || len(entries) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if err := h.writeCancelled(ctx, topic, entries); err != nil {
		h.log.WarnContext(ctx, "some history was not written", "account", topic.Account, "topic", topic.Name, "error", err)
	}
}

func (h *History) writeCancelled(ctx context.Context, topic *model.Topic, entries []*lane.Entry) error {
	subs, err := h.catalog.Subscriptions.All(ctx, topic.ID.String())
	if err != nil {
		return err
	}
	b, now := newBatch(topicName{}), h.now()
	publishes := make([]Publish, len(entries))
	for i, e := range entries {
		publishes[i] = Publish{Item: &store.Item{ID: e.ID}, Message: &e.Message, DeduplicationID: e.HeldDeduplicationID()}
		for _, sub := range subs {
			if passes, _ := filter.Passes(sub.Filter, &e.Message.Content); passes { // one that cannot be read passes nothing
				publishes[i].Lanes = append(publishes[i].Lanes, sub.Lane)
				b.addEvent(e.ID, &e.Message, form{sub: subjectOf(sub.ID), kind: discarded}, event{at: now.UnixMilli()})
			}
		}
		b.addPublish(e.ID, 0, &e.Message, &note{routing: route(subs, &publishes[i]), deduplicationID: e.HeldDeduplicationID()})
	}
	items := h.recordItems(topic, cancelledLog(topic.ID), b.newestFirst())
	return h.store.Append(ctx, now, slices.Concat(items, h.nameItems(topic, publishes, (*Publish).key)))
}
