package group

import (
	"cmp"
	"context"
	"slices"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Interest says which of a group's messages a consumer wants.
type Interest struct {
	// Filter is the consumer's, for a CLUSTERING group. Nil is the group's own.
	Filter *model.Filter
	// LiteTopics is the consumer's set, for a LITE_SELECTIVE group. With a Consumer name the set is
	// remembered, and nil means the set as it is. An exclusive group needs the name.
	LiteTopics []string
	Consumer   string
	// NeedsSet makes it model.NotFound, not an empty set, if none is given and none is remembered.
	NeedsSet bool
}

// Consumer is one receive's place in a group. It is not safe for concurrent use.
type Consumer struct {
	// Source is the group as the consumer last saw it.
	Source resource.Source
	// Keys is nil unless the receive is limited to Lite topics.
	Keys *store.KeySet

	groups   *Groups
	who      model.Caller
	interest Interest
}

// Consume lets a receive into a group, which it registers if need be.
func (gs *Groups) Consume(ctx context.Context, who model.Caller, ref model.Ref, interest Interest) (*Consumer, error) {
	topic, err := gs.dir.Topic(ctx, who, model.Consume, ref.Topic)
	if err != nil {
		return nil, err
	}
	if err := interest.check(topic); err != nil {
		return nil, err
	}
	c := &Consumer{groups: gs, who: who, interest: interest}
	if c.Source, err = gs.register(ctx, who, ref, interest.Filter, nil); err != nil {
		return nil, err
	}
	if topic.Type == model.LiteTopic {
		if err := c.nameLiteTopics(ctx); err != nil {
			return nil, err
		}
	}
	return c, c.stay(ctx)
}

func (i *Interest) check(topic *model.Topic) error {
	switch {
	case i.LiteTopics != nil:
		return cmp.Or(topic.CheckLite(), checkLiteNames(i.LiteTopics))
	case topic.Type == model.LiteTopic && i.Consumer == "":
		return model.Errorf(model.TypeConflict, "the topic %q is of type lite, so a receive must name its Lite topics", topic.Name)
	}
	return nil
}

// nameLiteTopics takes the set that the receive came with into use.
func (c *Consumer) nameLiteTopics(ctx context.Context) error {
	gs, group, name := c.groups, c.Source.Group, c.interest.Consumer
	if c.interest.LiteTopics == nil {
		return c.checkRemembered(ctx)
	}
	c.Keys = store.NewKeySet(c.interest.LiteTopics)
	if name == "" {
		if group.Exclusive {
			return model.Errorf(model.InvalidArgument, "the group %q is exclusive, so a receive must give its consumer's name", group.Name)
		}
		return nil
	}
	known, err := gs.consumers.Get(ctx, group.ID.String(), name)
	if err != nil {
		return err
	}
	if known != nil {
		if _, named := known.sets(); named.Digest() == c.Keys.Digest() {
			return nil
		}
	}
	_, err = gs.changeSet(ctx, c.who.KeyID, group, name, LiteChange{Action: LiteReplace, Names: c.interest.LiteTopics})
	return cmp.Or(err, gs.dir.Catalog.Propagate(ctx))
}

func (c *Consumer) checkRemembered(ctx context.Context) error {
	if !c.interest.NeedsSet {
		return nil
	}
	known, err := c.groups.consumers.Get(ctx, c.Source.Group.ID.String(), c.interest.Consumer)
	if known != nil || err != nil {
		return err
	}
	return model.Errorf(model.NotFound, "the consumer %q has named no Lite topics, or was silent for %.0f minutes and is forgotten: name them",
		c.interest.Consumer, ConsumerLife.Minutes())
}

// Recheck applies what has changed during a wait: a purge, another filter or another set.
func (c *Consumer) Recheck(ctx context.Context) (err error) {
	if c.Source, err = c.groups.dir.Open(ctx, c.who, model.Consume, c.Source.Ref); err != nil {
		return err
	}
	return c.stay(ctx)
}

// stay keeps the consumer's filter or set in use.
func (c *Consumer) stay(ctx context.Context) (err error) {
	if err := c.groups.consumeWith(ctx, c.who, &c.Source, c.interest.Filter); err != nil {
		return err
	}
	if c.Source.Group.Mode == model.LiteSelective && c.interest.Consumer != "" {
		c.Keys, err = c.groups.liteTopicsOf(ctx, c.Source.Group, c.interest.Consumer)
	}
	return err
}

// Served reports whether the consumer may claim now. During a backfill a key's earlier messages may
// be missing, and a repeated step would bring back what was deleted, so the group serves nothing.
func (c *Consumer) Served() bool {
	return len(c.Source.Group.Backfills) == 0 && (c.Keys == nil || len(c.Keys.Keys()) > 0)
}

// Screen disposes of the claimed entries that must not reach this consumer, and returns the rest.
func (c *Consumer) Screen(ctx context.Context, entries []lane.Entry) ([]lane.Entry, error) {
	if c.Keys == nil {
		return c.releaseIfBackfilled(ctx, entries)
	}
	lapsed, live, err := c.groups.dir.Lite.SplitLapsed(ctx, c.Source.Topic, entries)
	if err == nil {
		_, err = c.Source.Backlog.Delete(ctx, lapsed)
	}
	if err != nil {
		return nil, err
	}
	return c.releaseOthersLiteTopics(ctx, live)
}

// releaseIfBackfilled hands back ordered messages if a backfill began after the consumer last looked.
func (c *Consumer) releaseIfBackfilled(ctx context.Context, entries []lane.Entry) ([]lane.Entry, error) {
	if !slices.ContainsFunc(entries, func(e lane.Entry) bool { return e.Key != "" }) {
		return entries, nil
	}
	dir, seen := c.groups.dir, c.Source.Group
	read := dir.Catalog.Groups.Get
	// A message that the filter does not pass may have been routed by one that the cache has not seen yet.
	if dir.Catalog.Shared() && slices.ContainsFunc(entries, func(e lane.Entry) bool {
		passes, _ := filter.Passes(seen.Filter, &e.Message.Content)
		return !passes
	}) {
		read = dir.Catalog.Groups.Latest
	}
	current, err := read(ctx, seen.TopicID.String(), seen.Name)
	if current == nil || !current.BackfillHorizon.After(seen.BackfillHorizon) {
		return entries, err
	}
	err = c.Source.Backlog.Release(ctx, entries)
	c.Source = dir.OfGroup(c.Source.Topic, current)
	return nil, err
}

// releaseOthersLiteTopics hands back the messages of Lite topics that another consumer owns.
func (c *Consumer) releaseOthersLiteTopics(ctx context.Context, entries []lane.Entry) ([]lane.Entry, error) {
	gs, group, consumer := c.groups, c.Source.Group, c.interest.Consumer
	if !group.Exclusive || consumer == "" {
		return entries, nil
	}
	var lost []string
	for i := range entries {
		name := entries[i].Key
		if i > 0 && name == entries[i-1].Key {
			continue
		}
		record, err := gs.owners.Get(ctx, resource.LiteScope(group.ID, name), catalog.SoleRecord)
		owner := consumer
		if err == nil && (record == nil || record.Consumer != consumer) {
			owner, _, err = gs.own(ctx, group, consumer, name, takeIfFree)
		}
		if err != nil {
			return nil, err
		}
		if owner != consumer {
			lost = append(lost, name)
		}
	}
	if len(lost) == 0 {
		return entries, nil
	}
	slices.Sort(lost)
	others, mine := lane.Split(entries, func(e *lane.Entry) bool { return slices.Contains(lost, e.Key) })
	err := cmp.Or(c.Source.Backlog.Release(ctx, others), gs.fenceOff(ctx, group, consumer, lost))
	if err == nil {
		c.Keys, err = gs.liteTopicsOf(ctx, group, consumer)
	}
	return mine, err
}
