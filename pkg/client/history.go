package client

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/wire"
)

// Trace says what became of a message, given its id. The code is model.NotFound for one that was never
// published here, or whose history has expired.
func (t Topic) Trace(ctx context.Context, id string) (wire.Story, error) {
	return get[wire.Story](ctx, t.place.at("/messages").named(id))
}

// PublishedOptions narrow a list of a topic's messages.
type PublishedOptions struct {
	Tag string
	// From and To keep what was published from From up to, but not including, To.
	From, To time.Time
	// DeduplicationID keeps the messages that their sender gave this deduplication id or message id.
	DeduplicationID string
	// PageSize is at most 1000. Zero means 100.
	PageSize int
}

// Published lists the messages in the topic's history, newest first.
func (t Topic) Published(options PublishedOptions) List[wire.Published] {
	list := newList[wire.Published](t.place.at("/messages"), options.PageSize, "tag", options.Tag)
	if options.DeduplicationID != "" {
		list.query.Set("deduplicationId", options.DeduplicationID)
	}
	for name, at := range map[string]time.Time{"from": options.From, "to": options.To} {
		if !at.IsZero() {
			list.query.Set(name, at.UTC().Format(time.RFC3339Nano))
		}
	}
	return list
}

// LogOptions narrow a read of a topic's log.
type LogOptions struct {
	// From leaves out what was published earlier.
	From   time.Time
	Filter *wire.Filter
	// PageSize is at most 1000, and counts what the filter leaves out too. Zero means 100.
	PageSize int
}

// Log lists the topic's retained messages with their bodies, oldest first. It needs an admin key.
func (t Topic) Log(options LogOptions) List[wire.Message] {
	list := newList[wire.Message](t.place.at("/log"), options.PageSize, "from", options.From.UTC().Format(time.RFC3339Nano))
	if options.Filter != nil {
		list.query.Set("filter", options.Filter.Expression)
		list.query.Set("filterType", options.Filter.Type)
	}
	return list
}

// DeliveryOptions narrow a list of deliveries.
type DeliveryOptions struct {
	// State keeps only those in this state, such as wire.Dead.
	State string
	// PageSize is at most 1000. Zero means 100.
	PageSize int
}

// Deliveries lists what became of the subscription's messages, newest first.
func (s Subscription) Deliveries(options DeliveryOptions) List[wire.Delivery] {
	return newList[wire.Delivery](s.place.at("/deliveries"), options.PageSize, "state", options.State)
}
