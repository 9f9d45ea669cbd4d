package inspect

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

// walk finds the resources of one page.
type walk struct {
	*Inspector
	who   model.Caller
	query Query
	left  budget
	// at is the last place that was passed.
	at      model.Ref
	stopped bool
	// passed counts the resources that were looked at, and the topics that were asked for them.
	passed int
	found  []resource.Source
}

func (w *walk) run(ctx context.Context) (err error) {
	kinds := w.query.Kinds
	if w.query.Cursor != "" {
		parts := strings.Split(w.query.Cursor, "/")
		first := slices.Index(kinds, model.Kind(parts[0]))
		if first < 0 || len(parts) != 3 {
			return model.ErrBadCursor
		}
		kinds, w.at = kinds[first:], model.Ref{Kind: kinds[first], Topic: parts[1], Name: parts[2]}
	}
	for _, kind := range kinds {
		if w.at.Kind != kind {
			w.at = model.Ref{Kind: kind}
		}
		switch kind {
		case model.QueueKind:
			err = eachPage(ctx, w, w.dir.Queues, w.at.Name, func(queues []*model.Queue) error {
				for _, q := range queues {
					w.pass(w.dir.OfQueue(q))
				}
				return nil
			})
		case model.TopicKind:
			err = eachPage(ctx, w, w.dir.Topics, w.at.Name, func(topics []*model.Topic) error {
				for _, t := range topics {
					w.pass(resource.Source{Ref: model.TopicRef(t.Name), Topic: t})
				}
				return nil
			})
		default:
			err = w.walkTopics(ctx)
		}
		if err != nil || w.stopped {
			return err
		}
	}
	return nil
}

func eachPage[R any](
	ctx context.Context, w *walk, list func(context.Context, model.Caller, catalog.Page) ([]R, string, error),
	after string, visit func([]R) error,
) error {
	// A full page of records costs as much as many short lists.
	const pageCost = 10
	for w.afford(pageCost) {
		items, next, err := list(ctx, w.who, catalog.Page{After: after})
		if err == nil {
			err = visit(items)
		}
		if err != nil || next == "" {
			return err
		}
		after = next
	}
	return nil
}

// afford spends on lists, or stops the walk.
func (w *walk) afford(lists int) bool {
	w.stopped = w.stopped || w.left.lists <= 0 || w.query.late(w.passed, findingTime)
	w.left.lists -= lists
	return !w.stopped
}

// walkTopics goes through the subscriptions or groups of the topics.
func (w *walk) walkTopics(ctx context.Context) error {
	if name := cmp.Or(w.query.Topic, w.at.Topic); name != "" {
		topic, err := w.dir.Topic(ctx, w.who, model.Inspect, name)
		switch {
		case err == nil:
			err = w.walkChildren(ctx, []*model.Topic{topic})
		case w.query.Topic == "" && model.CodeOf(err) == model.TopicNotFound:
			err = nil // deleted since the last page
		}
		if err != nil || w.query.Topic != "" {
			return err
		}
	}
	return eachPage(ctx, w, w.dir.Topics, w.at.Topic, func(topics []*model.Topic) error { return w.walkChildren(ctx, topics) })
}

func (w *walk) walkChildren(ctx context.Context, all []*model.Topic) error {
	for topics := range slices.Chunk(all, w.topicsAtOnce()) {
		if !w.afford(len(topics)) {
			break
		}
		children := make([][]resource.Source, len(topics))
		workers := min(w.atOnce(), len(topics))
		if err := parallel.Each(workers, func(first int) (err error) {
			for i := first; i < len(topics) && err == nil; i += workers {
				children[i], err = w.dir.Children(ctx, topics[i], w.at.Kind)
			}
			return err
		}); err != nil {
			return err
		}
		for i, topic := range topics {
			for _, child := range children[i] {
				if topic.Name != w.at.Topic || child.Ref.Name > w.at.Name {
					w.pass(child)
				}
			}
			if !w.stopped {
				w.at.Topic, w.at.Name, w.passed = topic.Name, afterAll, w.passed+1
			}
		}
	}
	return nil
}

func (w *walk) topicsAtOnce() int {
	if w.dir.Catalog.Shared() {
		return sharedTopicsAtOnce
	}
	return soleTopicsAtOnce
}

// atOnce is how many reads overlap. Those of the embedded store only compute.
func (in *Inspector) atOnce() int {
	if in.dir.Catalog.Shared() {
		return parallel.Limit
	}
	return runtime.GOMAXPROCS(0)
}

// pass moves the walk past a resource, unless it belongs on a page that is full.
func (w *walk) pass(src resource.Source) {
	if w.stopped {
		return
	}
	if w.matches(&src) {
		if len(w.found) == w.left.counted {
			w.stopped = true
			return
		}
		w.found = append(w.found, src)
	}
	w.at, w.passed = src.Ref, w.passed+1
}

func (w *walk) matches(src *resource.Source) bool {
	if src.Subscription != nil && w.who.MayHandle(src.Subscription) != nil {
		return false
	}
	if w.query.Feeding != "" && src.Feeds() != w.query.Feeding {
		return false
	}
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), w.query.Search) }
	return w.query.Search == "" || has(src.Ref.Name) || has(src.Ref.Topic) ||
		src.Subscription != nil && has(resource.Masked(w.who, src.Subscription).Endpoint)
}
