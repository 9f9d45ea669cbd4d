package inspect

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Log returns a page of a topic's retained messages, oldest first: those that a group with this
// start and filter would get. The page's limit counts the messages that the filter leaves out too.
func (in *Inspector) Log(
	ctx context.Context, who model.Caller, topicName string, start time.Time, wanted model.Filter, page MessagePage,
) ([]model.Delivery, string, error) {
	topic, err := in.dir.Topic(ctx, who, model.Manage, topicName)
	wanted, badFilter := filter.Normalize(wanted)
	if err = cmp.Or(err, badFilter, page.complete()); err != nil {
		return nil, "", err
	}
	reserved, err := in.rooms.Reserve(ctx, topic.Account, page.Limit, topic.MaxBytes, time.Time{})
	if err != nil {
		return nil, "", err
	}
	var entries []lane.Entry
	defer func() { reserved.Keep(lane.Size(entries)) }()
	entries, next, err := in.dir.Lanes.LogOf(topic).Read(ctx, store.LogRead{
		From: model.Later(start, model.Earliest), To: store.Never,
		Page: store.Page{Cursor: page.Cursor, Limit: page.Limit, MaxBytes: in.rooms.BytesBack},
	})
	if err == nil {
		entries, err = backlog.Deliverable(ctx, in.dir, topic, entries, wanted, nil)
	}
	deliveries := make([]model.Delivery, len(entries))
	for i := range entries {
		entries[i].Due = entries[i].Message.Due // a log's entry has no state of its own
		deliveries[i] = entries[i].Delivery(in.dir.Now())
	}
	return deliveries, next, err
}
