package topology

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// parallel is the number of requests at a time. It leaves room under a Lambda stack's default cap of 100.
const parallel = 32

// fetch reads the resources whose names start with prefix, and the parts of those that opened passes.
func fetch(ctx context.Context, api *client.Client, prefix string, opened func(Ref) bool) (*Topology, error) {
	t := &Topology{resources: map[Ref]*resource{}}
	var mu sync.Mutex
	add := func(kind model.Kind, parent Ref, meta wire.Meta, settings any) {
		mu.Lock()
		defer mu.Unlock()
		ref := parent.part(kind, meta.Name)
		t.resources[ref] = &resource{Ref: ref, settings: settings, version: meta.Version}
	}
	top, all := client.ListOptions{Prefix: prefix, PageSize: model.MaxPage}, client.ListOptions{PageSize: model.MaxPage}
	topics, err := api.Topics(top).Collect(ctx)
	if err != nil {
		return nil, err
	}
	queues, err := api.Queues(top).Collect(ctx)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	addSchedules := func(parent Ref) {
		group.Go(func() error {
			return withinReach(each(ctx, senderOf(api, parent).Schedules(all), func(s *wire.Schedule) {
				add(model.ScheduleKind, parent, s.Meta, &s.ScheduleSettings)
			}))
		})
	}
	for _, queue := range queues {
		add(model.QueueKind, Ref{}, queue.Meta, &queue.QueueSettings)
		if opened(queueRef(queue.Name)) {
			addSchedules(queueRef(queue.Name))
		}
	}
	group.Go(func() error {
		return withinReach(each(ctx, api.Templates(top), func(s *wire.Template) { add(model.TemplateKind, Ref{}, s.Meta, &s.TemplateSettings) }))
	})
	for _, topic := range topics {
		add(model.TopicKind, Ref{}, topic.Meta, &topic.TopicSettings)
		parent := topicRef(topic.Name)
		if !opened(parent) {
			continue
		}
		addSchedules(parent)
		group.Go(func() error {
			return each(ctx, api.Topic(topic.Name).Subscriptions(all), func(s *wire.Subscription) {
				s.SubscriptionSettings.Paused = &s.Paused
				add(model.SubscriptionKind, parent, s.Meta, &s.SubscriptionSettings)
			})
		})
		group.Go(func() error {
			return each(ctx, api.Topic(topic.Name).Groups(all), func(g *wire.Group) { add(model.GroupKind, parent, g.Meta, &g.GroupSettings) })
		})
	}
	return t, group.Wait()
}

// withinReach passes over what is out of the key's reach, as other prefixes are.
func withinReach(err error) error {
	if client.CodeOf(err) == model.Forbidden {
		return nil
	}
	return err
}

func each[R any](ctx context.Context, list client.List[R], visit func(*R)) error {
	items, err := list.Collect(ctx)
	for i := range items {
		visit(&items[i])
	}
	return err
}
