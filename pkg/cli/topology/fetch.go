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

// fetch reads the resources whose names start with prefix, and the parts of the topics that opened passes.
func fetch(ctx context.Context, api *client.Client, prefix string, opened func(topic string) bool) (*Topology, error) {
	t := &Topology{resources: map[Ref]*resource{}}
	var mu sync.Mutex
	add := func(kind model.Kind, topic string, meta wire.Meta, settings any) {
		mu.Lock()
		defer mu.Unlock()
		ref := Ref{kind, topic, meta.Name}
		t.resources[ref] = &resource{Ref: ref, settings: settings, version: meta.Version}
	}
	top, all := client.ListOptions{Prefix: prefix, PageSize: model.MaxPage}, client.ListOptions{PageSize: model.MaxPage}
	topics, err := api.Topics(top).Collect(ctx)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	group.Go(func() error {
		return each(ctx, api.Queues(top), func(q *wire.Queue) { add(model.QueueKind, "", q.Meta, &q.QueueSettings) })
	})
	group.Go(func() error {
		err := each(ctx, api.Templates(top), func(s *wire.Template) { add(model.TemplateKind, "", s.Meta, &s.TemplateSettings) })
		if client.CodeOf(err) == model.Forbidden { // they are out of this key's reach, like other prefixes
			return nil
		}
		return err
	})
	for _, topic := range topics {
		add(model.TopicKind, "", topic.Meta, &topic.TopicSettings)
		if !opened(topic.Name) {
			continue
		}
		group.Go(func() error {
			return each(ctx, api.Topic(topic.Name).Subscriptions(all), func(s *wire.Subscription) {
				add(model.SubscriptionKind, topic.Name, s.Meta, &s.SubscriptionSettings)
			})
		})
		group.Go(func() error {
			return each(ctx, api.Topic(topic.Name).Groups(all), func(g *wire.Group) { add(model.GroupKind, topic.Name, g.Meta, &g.GroupSettings) })
		})
	}
	return t, group.Wait()
}

func each[R any](ctx context.Context, list client.List[R], visit func(*R)) error {
	items, err := list.Collect(ctx)
	for i := range items {
		visit(&items[i])
	}
	return err
}
