package rest

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// statusReaders bounds how many resources of a page are counted at once.
const statusReaders = 32

type lister[R any] func(context.Context, model.Caller, broker.Page) ([]R, string, error)

// list answers with a page of resources, to which addStatus adds counts on request.
func list[R, W any](c *call, read lister[R], show func(R) W, addStatus func(*call, R, *W) error) (page wire.Page[W], err error) {
	limit, limitErr := c.limit()
	wanted, err := c.wantsStatus()
	if err = cmp.Or(limitErr, err); err != nil {
		return page, err
	}
	resources, next, err := read(c.Context(), c.who, broker.Page{Prefix: c.query.Get("prefix"), After: c.query.Get("cursor"), Limit: limit})
	page = wire.Page[W]{Items: convert(resources, show), NextCursor: next}
	if err != nil || !wanted {
		return page, err
	}
	deleted := make([]bool, len(resources))
	var readers errgroup.Group
	readers.SetLimit(statusReaders)
	for i, resource := range resources {
		readers.Go(func() error {
			err := addStatus(c, resource, &page.Items[i])
			if deleted[i] = missing(err); deleted[i] {
				return nil
			}
			return err
		})
	}
	err = readers.Wait()
	remaining := page.Items[:0]
	for i, item := range page.Items {
		if !deleted[i] {
			remaining = append(remaining, item)
		}
	}
	page.Items = remaining
	return page, err
}

// ofTopic narrows a list of subscriptions or groups to the topic in the path.
func ofTopic[R any](c *call, read func(context.Context, model.Caller, string, broker.Page) ([]R, string, error)) lister[R] {
	return func(ctx context.Context, who model.Caller, page broker.Page) ([]R, string, error) {
		return read(ctx, who, c.PathValue("topic"), page)
	}
}

// storedFilter returns the filter of the group or subscription in the path, if it can be read.
func (c *call) storedFilter() model.Filter {
	switch ref := c.ref(); ref.Kind {
	case model.GroupKind:
		if group, err := c.broker.Group(c.Context(), c.who, ref.Topic, ref.Name); err == nil {
			return group.Filter
		}
	case model.SubscriptionKind:
		if sub, err := c.broker.Subscription(c.Context(), c.who, ref.Topic, ref.Name); err == nil {
			return sub.Filter
		}
	}
	return model.Filter{}
}

func missing(err error) bool { return api.Status(model.CodeOf(err)) == http.StatusNotFound }

func convert[From, To any](items []From, each func(From) To) []To {
	converted := make([]To, len(items))
	for i := range items {
		converted[i] = each(items[i])
	}
	return converted
}

func (c *call) counts(ref model.Ref) (wire.Counts, error) {
	counts, err := c.broker.Count(c.Context(), c.who, ref)
	shown := wire.Counts{
		Total: counts.Total(), Active: counts.Active, Inactive: counts.Inactive, Delayed: counts.Delayed, Capped: counts.Capped,
	}
	if !counts.Oldest.IsZero() {
		shown.OldestAgeSeconds = max(int64(time.Since(counts.Oldest)/time.Second), 0)
	}
	return shown, err
}

func (c *call) statusOf(ref model.Ref) (status wire.Status, err error) {
	if status.Backlog, err = c.counts(ref); err == nil {
		status.DeadLetters, err = c.counts(ref.DeadLetters())
	}
	return status, err
}
