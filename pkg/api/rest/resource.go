package rest

import (
	"context"
	"slices"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type lister[R any] func(context.Context, model.Caller, broker.Page) ([]R, string, error)

// list answers with a page of things that have no status.
func list[R, W any](c *call, read lister[R], show func(R) W) (wire.Page[W], error) {
	limit, err := c.limit()
	if err != nil {
		return wire.Page[W]{}, err
	}
	items, next, err := read(c.Context(), c.who, broker.Page{Prefix: c.query.Get("prefix"), After: c.query.Get("cursor"), Limit: limit})
	return wire.Page[W]{Items: convert(items, show), NextCursor: next}, err
}

// listResources answers with a page of resources, each with its status on request.
func listResources[R interface{ Ref() model.Ref }, W any](c *call, read lister[R], show func(R) W, showStanding func(*inspect.Standing) W) (wire.Page[W], error) {
	wanted, err := c.wantsStatus()
	if err != nil {
		return wire.Page[W]{}, err
	}
	if !wanted {
		return list(c, read, show)
	}
	refs, err := list(c, read, R.Ref)
	if err != nil {
		return wire.Page[W]{}, err
	}
	standings, err := c.broker.Inspector.Standings(c.Context(), c.who, refs.Items)
	if err != nil {
		return wire.Page[W]{}, err
	}
	standings = slices.DeleteFunc(standings, func(s *inspect.Standing) bool { return s == nil })
	return wire.Page[W]{Items: convert(standings, showStanding), NextCursor: refs.NextCursor}, nil
}

// getResource answers with the resource in the path and its status.
func getResource[W any](c *call, showStanding func(*inspect.Standing) W) (*W, error) {
	standing, err := c.broker.Inspector.Standing(c.Context(), c.who, c.ref())
	if err != nil {
		return nil, err
	}
	return new(showStanding(&standing)), nil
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
		if group, err := c.broker.Groups.Get(c.Context(), c.who, ref.Topic, ref.Name); err == nil {
			return group.Filter
		}
	case model.SubscriptionKind:
		if sub, err := c.broker.Subscription(c.Context(), c.who, ref.Topic, ref.Name); err == nil {
			return sub.Filter
		}
	}
	return model.Filter{}
}

func convert[From, To any](items []From, each func(From) To) []To {
	converted := make([]To, len(items))
	for i := range items {
		converted[i] = each(items[i])
	}
	return converted
}
