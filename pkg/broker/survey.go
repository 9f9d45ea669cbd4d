package broker

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// allowance bounds one page of a survey.
type allowance struct {
	// counted resources, and lists read to find them.
	counted, lists int
}

var (
	soleAllowance = allowance{counted: 20_000, lists: 20_000}
	// Each read of a shared store is a billed round trip.
	sharedAllowance = allowance{counted: 200, lists: 100}
)

const (
	// topicsAtOnce is how many topics have their subscriptions or groups listed in parallel.
	topicsAtOnce = 16
	// counters work in parallel, and start on no further resource after countingTime: in an outage
	// many backlogs are deep, and slow to count.
	counters     = 32
	countingTime = 3 * time.Second
	// afterAll sorts after every name.
	afterAll = "~"
)

// SurveyQuery chooses among the resources that the caller can reach.
type SurveyQuery struct {
	// Kinds are gone through in this order, each by topic and name.
	Kinds []model.Kind
	// Topic, unless empty, limits subscriptions and groups to those of one topic.
	Topic string
	// Search is part of the name, the topic's name or the masked endpoint, in any letter case.
	Search string
	Cursor string
	// Limit is the most resources on the page. Zero means as many as the store affords.
	Limit int
	// WithBusy adds to a first page that cannot cover everything the subscriptions that have pushes
	// waiting, since that is where trouble is. Later pages repeat them.
	WithBusy bool
}

// Survey returns a page of resources with their standing. A page has a bounded cost, so it may be
// short or empty: only an empty next cursor says that all were looked at.
func (b *Broker) Survey(ctx context.Context, who model.Caller, query SurveyQuery) (standings []Standing, next string, err error) {
	w := surveyWalk{Broker: b, who: who, query: query, left: soleAllowance}
	if b.store.Shared() {
		w.left = sharedAllowance
	}
	if query.Limit > 0 {
		w.left.counted = min(w.left.counted, query.Limit)
	}
	w.query.Search = strings.ToLower(strings.TrimSpace(query.Search))
	if err := w.run(ctx); err != nil {
		return nil, "", err
	}
	if standings, err = b.standings(ctx, who, w.found); err != nil {
		return nil, "", err
	}
	if len(standings) < len(w.found) {
		w.at, w.stopped = standings[len(standings)-1].Ref, true
	}
	if w.stopped {
		next = strings.Join([]string{string(w.at.Kind), w.at.Topic, w.at.Name}, "/")
	}
	if w.stopped && query.WithBusy && query.Cursor == "" {
		busy, err := b.busyStandings(ctx, who, standings)
		return append(standings, busy...), next, err
	}
	return standings, next, nil
}

// busyStandings counts the caller's subscriptions that have pushes waiting and are not among known.
func (b *Broker) busyStandings(ctx context.Context, who model.Caller, known []Standing) ([]Standing, error) {
	subs, err := b.Pusher.Busy(ctx, sharedAllowance.counted)
	if err != nil {
		return nil, err
	}
	var sources []source
	for _, sub := range subs {
		if sub == nil || sub.Account != who.Account || who.May(model.Inspect, sub.Topic) != nil {
			continue
		}
		ref := model.SubscriptionRef(sub.Topic, sub.Name)
		if slices.ContainsFunc(known, func(s Standing) bool { return s.Ref == ref }) {
			continue
		}
		src, err := b.open(ctx, who, model.Inspect, ref)
		if err == nil {
			sources = append(sources, src)
		} else if !gone(err) {
			return nil, err
		}
	}
	return b.standings(ctx, who, sources)
}

// standings counts the sources in order, as many as countingTime allows but at least one.
func (b *Broker) standings(ctx context.Context, who model.Caller, sources []source) ([]Standing, error) {
	standings, started := make([]Standing, len(sources)), time.Now()
	var taken atomic.Int64
	err := inParallel(min(len(sources), counters), func(int) (err error) {
		for inTime := true; inTime && err == nil; inTime = time.Since(started) < countingTime {
			i := int(taken.Add(1)) - 1
			if i >= len(sources) {
				break
			}
			standings[i], err = b.standing(ctx, who, &sources[i], false)
		}
		return err
	})
	return standings[:min(int(taken.Load()), len(sources))], err
}

// surveyWalk finds the resources of one page.
type surveyWalk struct {
	*Broker
	who   model.Caller
	query SurveyQuery
	left  allowance
	// at is the last place that was passed.
	at      model.Ref
	stopped bool
	found   []source
}

func (w *surveyWalk) run(ctx context.Context) (err error) {
	kinds := w.query.Kinds
	if w.query.Cursor != "" {
		parts := strings.Split(w.query.Cursor, "/")
		first := slices.Index(kinds, model.Kind(parts[0]))
		if first < 0 || len(parts) != 3 {
			return model.Errorf(model.InvalidArgument, "the cursor is not one that a page returned")
		}
		kinds, w.at = kinds[first:], model.Ref{Kind: kinds[first], Topic: parts[1], Name: parts[2]}
	}
	for _, kind := range kinds {
		if w.at.Kind != kind {
			w.at = model.Ref{Kind: kind}
		}
		switch kind {
		case model.QueueKind:
			err = eachPage(ctx, w, w.Queues, w.at.Name, func(queues []*model.Queue) error {
				for _, q := range queues {
					w.pass(source{Ref: model.QueueRef(q.Name), meta: &q.Meta, lanes: q.Lanes, queue: q})
				}
				return nil
			})
		case model.TopicKind:
			err = eachPage(ctx, w, w.Topics, w.at.Name, func(topics []*model.Topic) error {
				for _, t := range topics {
					w.pass(source{Ref: model.TopicRef(t.Name), topic: t})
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
	ctx context.Context, w *surveyWalk, list func(context.Context, model.Caller, Page) ([]R, string, error),
	after string, visit func([]R) error,
) error {
	// A full page of records costs as much as many short lists.
	const pageCost = 10
	for w.afford(pageCost) {
		items, next, err := list(ctx, w.who, Page{After: after})
		if err == nil {
			err = visit(items)
		}
		if after = next; err != nil || next == "" {
			return err
		}
	}
	return nil
}

// afford spends on lists, or stops the walk.
func (w *surveyWalk) afford(lists int) bool {
	w.stopped = w.stopped || w.left.lists <= 0
	w.left.lists -= lists
	return !w.stopped
}

// walkTopics goes through the subscriptions or groups of the topics.
func (w *surveyWalk) walkTopics(ctx context.Context) error {
	if name := cmp.Or(w.query.Topic, w.at.Topic); name != "" {
		topic, err := w.Topic(ctx, w.who, name)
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
	return eachPage(ctx, w, w.Topics, w.at.Topic, func(topics []*model.Topic) error { return w.walkChildren(ctx, topics) })
}

func (w *surveyWalk) walkChildren(ctx context.Context, all []*model.Topic) error {
	for topics := range slices.Chunk(all, topicsAtOnce) {
		if !w.afford(len(topics)) {
			break
		}
		children := make([][]source, len(topics))
		if err := inParallel(len(topics), func(i int) (err error) {
			children[i], err = w.children(ctx, topics[i])
			return err
		}); err != nil {
			return err
		}
		for i, topic := range topics {
			for _, child := range children[i] {
				if topic.Name != w.at.Topic || child.Name > w.at.Name {
					w.pass(child)
				}
			}
			if !w.stopped {
				w.at.Topic, w.at.Name = topic.Name, afterAll
			}
		}
	}
	return nil
}

func (w *surveyWalk) children(ctx context.Context, topic *model.Topic) (children []source, err error) {
	if w.at.Kind == model.GroupKind {
		groups, err := w.catalog.Groups.All(ctx, topic.ID.String())
		for _, g := range groups {
			children = append(children, source{Ref: model.GroupRef(topic.Name, g.Name), meta: &g.Meta, lanes: g.Lanes, topic: topic, group: g})
		}
		return children, err
	}
	subs, err := w.catalog.Subscriptions.All(ctx, topic.ID.String())
	for _, s := range subs {
		children = append(children, source{Ref: model.SubscriptionRef(topic.Name, s.Name), meta: &s.Meta, lanes: s.Lanes, topic: topic, subscription: s})
	}
	return children, err
}

// pass moves the walk past a resource, unless it belongs on a page that is full.
func (w *surveyWalk) pass(src source) {
	if w.stopped {
		return
	}
	if w.matches(&src) {
		if w.stopped = len(w.found) == w.left.counted; w.stopped {
			return
		}
		w.found = append(w.found, src)
	}
	w.at = src.Ref
}

func (w *surveyWalk) matches(src *source) bool {
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), w.query.Search) }
	return w.query.Search == "" || has(src.Name) || has(src.Topic) ||
		src.subscription != nil && has(masked(w.who, src.subscription).Endpoint)
}
