package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
)

// PutGroup creates or changes a group. Edit may be nil, and may be called more than once. A start
// only counts for a new group. A changed filter takes over at once, whoever uses the old one.
func (b *Broker) PutGroup(
	ctx context.Context, who model.Caller, topicName, name string, mode PutMode, edit func(*model.GroupSettings),
) (group *model.Group, created bool, err error) {
	topic, err := b.topic(ctx, who, model.Manage, topicName)
	if err != nil {
		return nil, false, err
	}
	return b.putGroup(ctx, who, topic, name, mode, edit)
}

func (b *Broker) putGroup(
	ctx context.Context, who model.Caller, topic *model.Topic, name string, mode PutMode, edit func(*model.GroupSettings),
) (group *model.Group, created bool, err error) {
	var wanted model.Filter
	group, created, err = put[model.Group, model.GroupSettings]{
		kind: model.GroupKind, table: b.catalog.Groups, scope: topic.ID.String(), name: name,
		mode: mode, defaults: model.DefaultGroupSettings(topic.Type), edit: edit,
		parts: func(g *model.Group) (*model.Meta, *model.GroupSettings) { return &g.Meta, &g.GroupSettings },
		blank: func() (*model.Group, error) {
			return &model.Group{
				Meta: model.NewMeta(who.Account, name, b.now()), Lanes: model.NewLanes(b.now()), Topic: topic.Name, TopicID: topic.ID,
			}, checkRoom(ctx, b.catalog.Groups, model.GroupKind, topic, model.MaxGroups)
		},
		check: func(g *model.Group, old *model.GroupSettings) (err error) {
			if g.Filter, err = filter.Normalize(g.Filter); err != nil {
				return err
			}
			if err := g.Check(topic.Type); err != nil {
				return err
			}
			wanted = g.Filter
			if old == nil {
				b.startGroup(g)
				return nil
			}
			g.Start = old.Start
			if mode != Create || sameFilter(wanted, old.Filter) {
				g.Filter = old.Filter
			}
			return nil
		},
	}.apply(ctx, b)
	switch {
	case err != nil:
	case created:
		err = b.startLatestFill(ctx, who, group)
	case !sameFilter(wanted, group.Filter):
		err = b.useFilter(ctx, who, group, wanted, byOwner)
	}
	if err != nil {
		return nil, false, err
	}
	group, err = find(ctx, b.catalog.Groups, model.GroupKind, topic.ID.String(), name)
	return group, created, err
}

func (b *Broker) startGroup(group *model.Group) {
	group.FilterSince = group.Created
	if group.Start.IsZero() {
		return
	}
	group.Start = model.Later(group.Start, model.Earliest).Truncate(time.Millisecond).UTC()
	group.FilterSince = group.Start
	if !group.Start.After(group.Created) {
		owe(group, b.now())
	}
}

// matchNothing is the filter of a group whose first consumer had a bad one. The filter that mends it
// takes over, and is filled in from the log.
var matchNothing = model.Filter{Type: model.SQLFilter, Expression: "1 = 0"}

// Join does what a consumer's first receive would: it registers the group, with the settings that
// edit gives it if it is new, and takes the filter, which may be nil, into use. Unlike a receive, it
// keeps a bad expression for the group's status.
func (b *Broker) Join(
	ctx context.Context, who model.Caller, topic, name string, wanted *model.Filter, edit func(*model.GroupSettings),
) (*model.Group, error) {
	var bad error
	if wanted != nil {
		_, bad = filter.Cached(*wanted)
	}
	first := wanted
	if bad != nil {
		first = &matchNothing
	}
	src, err := b.register(ctx, who, model.GroupRef(topic, name), first, edit)
	switch {
	case err != nil:
		return nil, err
	case bad != nil:
		return nil, cmp.Or(b.noteBadFilter(ctx, src.group, bad), bad)
	}
	if err := b.consumeWith(ctx, who, &src, wanted); err != nil {
		return nil, err
	}
	return src.group, nil
}

// register opens a group for a consumer, creating it if need be.
func (b *Broker) register(ctx context.Context, who model.Caller, ref model.Ref, wanted *model.Filter, edit func(*model.GroupSettings)) (source, error) {
	src, err := b.open(ctx, who, model.Consume, ref)
	if model.CodeOf(err) != model.GroupNotFound {
		return src, err
	}
	_, _, err = b.putGroup(ctx, who, src.topic, ref.Name, Create, func(s *model.GroupSettings) {
		if edit != nil {
			edit(s)
		}
		s.Filter = *cmp.Or(wanted, &s.Filter)
	})
	if err != nil && model.CodeOf(err) != model.AlreadyExists {
		return src, err
	}
	return b.open(ctx, who, model.Consume, ref)
}

func (r *receiver) joinGroup(ctx context.Context, ref model.Ref) error {
	topic, err := r.topic(ctx, r.who, model.Consume, ref.Topic)
	if err != nil {
		return err
	}
	if err := r.checkLiteOptions(topic); err != nil {
		return err
	}
	if r.src, err = r.register(ctx, r.who, ref, r.Filter, nil); err != nil {
		return err
	}
	if topic.Type == model.LiteTopic {
		if err := r.nameLiteTopics(ctx); err != nil {
			return err
		}
	}
	return r.stayInGroup(ctx)
}

// stayInGroup keeps up what a waiting consumer has in the catalog.
func (r *receiver) stayInGroup(ctx context.Context) (err error) {
	if err := r.consumeWith(ctx, r.who, &r.src, r.Filter); err != nil {
		return err
	}
	if r.src.group.Mode == model.LiteSelective && r.Consumer != "" {
		r.keys, err = r.liteTopicsOf(ctx, r.src.group, r.Consumer)
	}
	return err
}

// consumeWith takes a consumer's filter into use, and keeps the group's fills going.
func (b *Broker) consumeWith(ctx context.Context, who model.Caller, src *source, wanted *model.Filter) (err error) {
	switch group := src.group; {
	case wanted != nil:
		settings := group.GroupSettings
		if settings.Filter, err = filter.Normalize(*wanted); err != nil {
			return err
		}
		if err = settings.Check(src.topic.Type); err == nil && group.Mode == model.Clustering {
			err = b.useFilter(ctx, who, group, settings.Filter, byConsumer)
		}
	case group.Mode == model.Clustering:
		err = b.useFilter(ctx, who, group, group.Filter, byDefault)
	}
	if err != nil {
		return err
	}
	return b.armFills(ctx, who, src)
}

// Group returns a group. Count sizes it, and FilterStatus says what its consumers disagree on.
func (b *Broker) Group(ctx context.Context, who model.Caller, topic, name string) (*model.Group, error) {
	src, err := b.open(ctx, who, model.Inspect, model.GroupRef(topic, name))
	return src.group, err
}

// Groups lists a topic's groups.
func (b *Broker) Groups(ctx context.Context, who model.Caller, topicName string, page Page) ([]*model.Group, string, error) {
	topic, err := b.Topic(ctx, who, topicName)
	if err != nil {
		return nil, "", err
	}
	return b.catalog.Groups.List(ctx, topic.ID.String(), page)
}

// GroupsNamed returns the group of this name on each topic that the caller can reach. It looks at
// every topic, so it is not for a hot path.
func (b *Broker) GroupsNamed(ctx context.Context, who model.Caller, name string) ([]*model.Group, error) {
	topics, err := b.catalog.Topics.All(ctx, who.Account)
	if err != nil {
		return nil, err
	}
	groups := make([]*model.Group, len(topics))
	err = inParallel(len(topics), func(i int) (err error) {
		if who.May(model.Inspect, topics[i].Name) == nil {
			groups[i], err = b.catalog.Groups.Get(ctx, topics[i].ID.String(), name)
		}
		return err
	})
	return slices.DeleteFunc(groups, func(group *model.Group) bool { return group == nil }), err
}

// DeleteGroup deletes a group's progress on a topic, and its dead letters.
func (b *Broker) DeleteGroup(ctx context.Context, who model.Caller, topicName, name string) error {
	topic, err := b.topic(ctx, who, model.Manage, topicName)
	if err != nil {
		return err
	}
	return b.removeGroup(ctx, topic, name)
}

func (b *Broker) removeGroup(ctx context.Context, topic *model.Topic, name string) error {
	return remove(ctx, b, b.catalog.Groups, model.GroupKind, topic.ID.String(), name, func(ctx context.Context, group *model.Group) error {
		_, err := b.filterUses.Delete(ctx, group.ID.String(), soleRecord)
		return cmp.Or(err, b.dropLanes(ctx, group.Lanes))
	})
}
