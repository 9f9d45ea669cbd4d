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

// scope says what fetch reads.
type scope struct {
	// prefix starts the names of the queues, topics and templates.
	prefix string
	// opened passes those whose parts are read too.
	opened func(Ref) bool
	// needed, unless nil, lets a long list be left unfinished. What it names is then looked for singly.
	needed *Topology
}

// fetch reads resources from a server. Whole is false if it has left some unread.
func fetch(ctx context.Context, api *client.Client, within scope) (t *Topology, whole bool, err error) {
	t = &Topology{resources: map[Ref]*resource{}}
	var mu sync.Mutex
	add := func(kind model.Kind, parent Ref, meta wire.Meta, settings any) {
		mu.Lock()
		defer mu.Unlock()
		ref := parent.part(kind, meta.Name)
		t.resources[ref] = &resource{Ref: ref, settings: settings, version: meta.Version}
	}
	all, opened := client.ListOptions{PageSize: model.MaxPage}, within.opened
	topics, allTopics, err := read(ctx, within, model.TopicKind, api.Topics, func(t *wire.Topic) (string, string) { return t.Name, "" })
	if err != nil {
		return nil, false, err
	}
	queues, allQueues, err := read(ctx, within, model.QueueKind, api.Queues, func(q *wire.Queue) (string, string) { return q.Name, *q.DeadLetterQueue })
	if err != nil {
		return nil, false, err
	}
	templates, allTemplates, err := read(ctx, within, model.TemplateKind, api.Templates, func(t *wire.Template) (string, string) { return t.Name, "" })
	if withinReach(err) != nil {
		return nil, false, err
	}
	whole = allTopics && allQueues && allTemplates
	for _, template := range templates {
		add(model.TemplateKind, Ref{}, template.Meta, &template.TemplateSettings)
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
	return t, whole, group.Wait()
}

// namesPerPage is about how many resources can be looked for singly in the time that a page takes.
const namesPerPage = 50

// read returns the queues, topics or templates of a scope, and whether those are all that there are. Names
// gives a resource's own name, and that of another which is needed with it.
func read[R any](
	ctx context.Context, within scope, kind model.Kind, list func(client.ListOptions) client.List[R], names func(*R) (own, linked string),
) (found []R, whole bool, err error) {
	pages := list(client.ListOptions{Prefix: within.prefix, PageSize: model.MaxPage})
	if within.needed == nil {
		found, err = pages.Collect(ctx)
		return found, true, err
	}
	needed, cursor := within.needed.names(kind), ""
	for range 1 + len(needed)/namesPerPage {
		page, err := pages.Page(ctx, cursor)
		if found, cursor = append(found, page.Items...), page.NextCursor; err != nil || cursor == "" {
			return found, true, err
		}
	}
	known, visited := map[string]*R{}, map[string]bool{"": true}
	for i := range found {
		name, _ := names(&found[i])
		known[name] = &found[i]
	}
	for _, name := range needed {
		for !visited[name] {
			visited[name] = true
			if known[name] == nil {
				one, err := lookUp(ctx, name, list, names)
				if err != nil {
					return nil, false, err
				}
				if one == nil {
					break
				}
				known[name], found = one, append(found, *one)
			}
			_, name = names(known[name])
		}
	}
	return found, false, nil
}

// lookUp returns the resource with the given name, or nil. Unlike a Get, a list counts no messages.
func lookUp[R any](ctx context.Context, name string, list func(client.ListOptions) client.List[R], names func(*R) (own, linked string)) (*R, error) {
	// A name comes first of those that start with it.
	for first, err := range list(client.ListOptions{Prefix: name, PageSize: 1}).All(ctx) {
		if err != nil {
			return nil, err
		}
		if own, _ := names(&first); own == name {
			return &first, nil
		}
		break
	}
	return nil, nil
}

// names returns the resources of a kind that the file has, or leads to.
func (t *Topology) names(kind model.Kind) (names []string) {
	for _, r := range t.resources {
		if r.Kind == kind {
			names = append(names, r.Name)
		}
		if target, _ := r.link(); kind == model.QueueKind && target != "" {
			names = append(names, target)
		}
	}
	return names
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
