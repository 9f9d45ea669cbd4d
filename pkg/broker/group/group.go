// Package group holds the rules of consumer groups: their filters, backfills and Lite sets.
package group

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

// Groups manages consumer groups.
type Groups struct {
	dir      *resource.Directory
	backlogs *backlog.Backlogs
	keys     *auth.Keys

	filterUses *catalog.Table[filterUse]
	consumers  *catalog.Table[liteConsumer]
	owners     *catalog.Table[liteOwner]
}

// New registers the package's kind of job.
func New(dir *resource.Directory, backlogs *backlog.Backlogs, keys *auth.Keys) *Groups {
	dir.Jobs.Register(func() agenda.Work { return &backfill{dir: dir} })
	return &Groups{
		dir: dir, backlogs: backlogs, keys: keys,
		filterUses: catalog.NewTable[filterUse](dir.Catalog, "filter-use"),
		consumers:  catalog.NewTable[liteConsumer](dir.Catalog, "lite-consumer"),
		owners:     catalog.NewTable[liteOwner](dir.Catalog, "lite-owner"),
	}
}

// Put creates or changes a group. Edit may be nil, and may be called more than once. A start
// only counts for a new group. A changed filter takes over at once, whoever uses the old one.
func (gs *Groups) Put(
	ctx context.Context, who model.Caller, topicName, name string, mode resource.PutMode, edit func(*model.GroupSettings),
) (group *model.Group, created bool, err error) {
	topic, err := gs.dir.Topic(ctx, who, model.Manage, topicName)
	if err != nil {
		return nil, false, err
	}
	return gs.put(ctx, who, topic, name, mode, edit)
}

func (gs *Groups) put(
	ctx context.Context, who model.Caller, topic *model.Topic, name string, mode resource.PutMode, edit func(*model.GroupSettings),
) (group *model.Group, created bool, err error) {
	var wanted model.Filter
	group, created, err = resource.Put[model.Group, model.GroupSettings]{
		Kind: model.GroupKind, Table: gs.dir.Catalog.Groups, Scope: topic.ID.String(), Name: name,
		Mode: mode, Defaults: model.DefaultGroupSettings(topic.Type), Edit: edit,
		Parts: func(g *model.Group) (*model.Meta, *model.GroupSettings) { return &g.Meta, &g.GroupSettings },
		Blank: func() (*model.Group, error) {
			_, err := resource.CheckLimit(ctx, gs.dir.Catalog.Groups, model.GroupKind, topic, model.MaxGroups)
			return &model.Group{
				Meta: model.NewMeta(who.Account, name, gs.dir.Now()), Lanes: model.NewLanes(gs.dir.Now()), Topic: topic.Name, TopicID: topic.ID,
			}, err
		},
		Check: func(g *model.Group, old *model.GroupSettings) (err error) {
			if g.Filter, err = filter.Normalize(g.Filter); err != nil {
				return err
			}
			if err := g.Check(topic.Type); err != nil {
				return err
			}
			wanted = g.Filter
			if old == nil {
				gs.start(g)
				return nil
			}
			g.Start = old.Start
			if mode != resource.Create || filter.Same(wanted, old.Filter) {
				g.Filter = old.Filter
			}
			return nil
		},
	}.Apply(ctx, gs.dir)
	switch {
	case err != nil:
	case created:
		err = gs.startLatestBackfill(ctx, who, topic, group)
	case !filter.Same(wanted, group.Filter):
		err = gs.useFilter(ctx, who, topic, group, wanted, byOwner)
	}
	if err != nil {
		return nil, false, err
	}
	group, err = resource.Find(ctx, gs.dir.Catalog.Groups, model.GroupKind, topic.ID.String(), name)
	return group, created, err
}

func (gs *Groups) start(group *model.Group) {
	group.FilterSince = group.Created
	if group.Start.IsZero() {
		return
	}
	group.Start = model.Later(group.Start, model.Earliest).Truncate(time.Millisecond).UTC()
	group.FilterSince = group.Start
	if !group.Start.After(group.Created) {
		owe(group, gs.dir.Now())
	}
}

// matchNothing is the filter of a group whose first consumer had a bad one. The filter that mends it
// takes over, and is backfilled from the log.
var matchNothing = model.Filter{Type: model.SQLFilter, Expression: "1 = 0"}

// Join does what a consumer's first receive would: it registers the group, with the settings that
// edit gives it if it is new, and takes the filter, which may be nil, into use. Unlike a receive, it
// keeps a bad expression for the group's status.
func (gs *Groups) Join(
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
	src, err := gs.register(ctx, who, model.GroupRef(topic, name), first, edit)
	switch {
	case err != nil:
		return nil, err
	case bad != nil:
		return nil, cmp.Or(gs.noteBadFilter(ctx, src.Group, bad), bad)
	}
	if err := gs.consumeWith(ctx, who, &src, wanted); err != nil {
		return nil, err
	}
	return src.Group, nil
}

// register opens a group for a consumer, creating it if need be.
func (gs *Groups) register(ctx context.Context, who model.Caller, ref model.Ref, wanted *model.Filter, edit func(*model.GroupSettings)) (resource.Source, error) {
	src, err := gs.dir.Open(ctx, who, model.Consume, ref)
	if model.CodeOf(err) != model.GroupNotFound {
		return src, err
	}
	topic, err := gs.dir.Topic(ctx, who, model.Consume, ref.Topic)
	if err != nil {
		return src, err
	}
	_, _, err = gs.put(ctx, who, topic, ref.Name, resource.Create, func(s *model.GroupSettings) {
		if edit != nil {
			edit(s)
		}
		s.Filter = *cmp.Or(wanted, &s.Filter)
	})
	if err != nil && model.CodeOf(err) != model.AlreadyExists {
		return src, err
	}
	return gs.dir.Open(ctx, who, model.Consume, ref)
}

// consumeWith takes a consumer's filter into use, and keeps the group's backfills going.
func (gs *Groups) consumeWith(ctx context.Context, who model.Caller, src *resource.Source, wanted *model.Filter) (err error) {
	switch group := src.Group; {
	case wanted != nil:
		settings := group.GroupSettings
		if settings.Filter, err = filter.Normalize(*wanted); err != nil {
			return err
		}
		err = settings.Check(src.Topic.Type)
		if err == nil && group.Mode == model.Clustering {
			err = gs.useFilter(ctx, who, src.Topic, group, settings.Filter, byConsumer)
		}
	case group.Mode == model.Clustering:
		err = gs.useFilter(ctx, who, src.Topic, group, group.Filter, byDefault)
	}
	if err != nil {
		return err
	}
	return gs.scheduleBackfills(ctx, who, src)
}

// Get returns a group. FilterStatus says what its consumers disagree on.
func (gs *Groups) Get(ctx context.Context, who model.Caller, topic, name string) (*model.Group, error) {
	src, err := gs.dir.Open(ctx, who, model.Inspect, model.GroupRef(topic, name))
	return src.Group, err
}

// List lists a topic's groups.
func (gs *Groups) List(ctx context.Context, who model.Caller, topicName string, page catalog.Page) ([]*model.Group, string, error) {
	topic, err := gs.dir.TopicOf(ctx, who, model.Inspect, model.GroupRef(topicName, ""))
	if err != nil {
		return nil, "", err
	}
	return gs.dir.Catalog.Groups.List(ctx, topic.ID.String(), page)
}

// Named returns the group of this name on each topic that the caller can reach. It looks at
// every topic, so it is not for a hot path.
func (gs *Groups) Named(ctx context.Context, who model.Caller, name string) ([]*model.Group, error) {
	topics, err := gs.dir.Catalog.Topics.All(ctx, who.Account)
	if err != nil {
		return nil, err
	}
	groups := make([]*model.Group, len(topics))
	err = parallel.Each(len(topics), func(i int) (err error) {
		if who.May(model.Inspect, topics[i].Name) == nil {
			groups[i], err = gs.dir.Catalog.Groups.Get(ctx, topics[i].ID.String(), name)
		}
		return err
	})
	return slices.DeleteFunc(groups, func(group *model.Group) bool { return group == nil }), err
}

// Delete deletes a group's progress on a topic, and its dead letters.
func (gs *Groups) Delete(ctx context.Context, who model.Caller, topicName, name string) error {
	topic, err := gs.dir.Topic(ctx, who, model.Manage, topicName)
	if err != nil {
		return err
	}
	return gs.Remove(ctx, topic, name)
}

// Remove is Delete for a topic that the caller may manage.
func (gs *Groups) Remove(ctx context.Context, topic *model.Topic, name string) error {
	return resource.Remove(ctx, gs.dir, gs.dir.Catalog.Groups, model.GroupKind, topic.ID.String(), name, func(ctx context.Context, group *model.Group) error {
		_, err := gs.filterUses.Delete(ctx, group.ID.String(), catalog.SoleRecord)
		return cmp.Or(err, gs.dir.Lanes.Drop(ctx, group.Lane, group.DeadLane))
	})
}
