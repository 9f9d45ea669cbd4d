package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

// budget bounds one page of a List.
type budget struct {
	// counted resources, and lists read to find them.
	counted, lists int
}

var (
	soleBudget = budget{counted: 50_000, lists: 100_000}
	// Each read of a shared store is a billed round trip.
	sharedBudget = budget{counted: 200, lists: 100}
)

const (
	// So many topics have their subscriptions or groups listed together.
	soleTopicsAtOnce, sharedTopicsAtOnce = 128, 16
	// No further resource is counted after countingTime: in an outage many backlogs are deep, and slow to count.
	countingTime = 3 * time.Second
	// Past its first unhurriedResources, a page finds no more after findingTime, and counts no more after pageTime.
	unhurriedResources = 2000
	findingTime        = 110 * time.Millisecond
	pageTime           = 150 * time.Millisecond
	// afterAll sorts after every name.
	afterAll = "~"
)

// Query chooses among the resources that the caller can reach.
type Query struct {
	// Kinds are gone through in this order, each by topic and name.
	Kinds []model.Kind
	// Topic, unless empty, limits subscriptions and groups to those of one topic.
	Topic string
	// Search is part of the name, the topic's name or the masked endpoint, in any letter case.
	Search string
	// Feeding, unless empty, limits the list to the queues and subscriptions that put messages in this queue.
	Feeding string
	Cursor  string
	// Limit is the most resources on the page. Zero means as many as the store affords.
	Limit int
	// WithBusy adds to a first page that cannot cover everything the subscriptions that have pushes
	// waiting, since that is where trouble is. Later pages repeat them.
	WithBusy bool
	// Unhurried is for a caller that wants whole counts more than a quick answer.
	Unhurried bool
	// Began, unless zero, is when the caller began the answer that this page is a part of.
	Began time.Time
}

// late reports whether a page that has dealt with so many resources has used up the given time.
func (q *Query) late(resources int, limit time.Duration) bool {
	return !q.Unhurried && resources >= unhurriedResources && time.Since(q.Began) > limit
}

// List returns a page of resources with their standing. A page has a bounded cost, so it may be
// short or empty: only an empty next cursor says that all were looked at. A subscriber gets
// only its own subscriptions.
func (in *Inspector) List(ctx context.Context, who model.Caller, query Query) (standings []Standing, next string, err error) {
	if who.Role == model.Subscriber {
		query.Topic = cmp.Or(query.Topic, who.Topic)
		query.Kinds = slices.DeleteFunc(slices.Clone(query.Kinds), func(kind model.Kind) bool { return kind != model.SubscriptionKind })
	}
	query.Began = cmp.Or(query.Began, time.Now())
	w := walk{Inspector: in, who: who, query: query, left: soleBudget}
	if in.dir.Catalog.Shared() {
		w.left = sharedBudget
	}
	if query.Limit > 0 {
		w.left.counted = min(w.left.counted, query.Limit)
	}
	w.query.Search = strings.ToLower(strings.TrimSpace(query.Search))
	if err := w.run(ctx); err != nil {
		return nil, "", err
	}
	c := in.newCounter(who)
	c.unhurried = query.Unhurried
	if standings, err = c.standings(ctx, w.found, &query); err != nil {
		return nil, "", err
	}
	if len(standings) < len(w.found) {
		w.at, w.stopped = standings[len(standings)-1].Ref, true
	}
	if w.stopped {
		next = strings.Join([]string{string(w.at.Kind), w.at.Topic, w.at.Name}, "/")
	}
	if w.stopped && query.WithBusy && query.Cursor == "" {
		busy, err := c.busyStandings(ctx, standings)
		return append(standings, busy...), next, err
	}
	return standings, next, nil
}

// busyStandings counts the caller's subscriptions that have pushes waiting and are not among known.
func (c *counter) busyStandings(ctx context.Context, known []Standing) ([]Standing, error) {
	in, who := c.Inspector, c.who
	subs, err := in.pusher.Busy(ctx, sharedBudget.counted)
	if err != nil {
		return nil, err
	}
	listed := map[model.Ref]bool{}
	for i := 0; i < len(known) && len(subs) > 0; i++ {
		listed[known[i].Ref] = true
	}
	var sources []resource.Source
	for _, sub := range subs {
		if sub == nil || sub.Account != who.Account || cmp.Or(who.MayOn(model.Inspect, sub.Ref()), who.MayHandle(sub)) != nil {
			continue
		}
		ref := model.SubscriptionRef(sub.Topic, sub.Name)
		if listed[ref] {
			continue
		}
		src, err := in.dir.Open(ctx, who, model.Inspect, ref)
		if err == nil {
			sources = append(sources, src)
		} else if !model.IsMissing(err) {
			return nil, err
		}
	}
	return c.standings(ctx, sources, &Query{Unhurried: true})
}

// standings counts the sources in order, as many as time allows but at least one.
func (c *counter) standings(ctx context.Context, sources []resource.Source, query *Query) ([]Standing, error) {
	standings, started := make([]Standing, len(sources)), time.Now()
	var taken atomic.Int64
	err := parallel.Each(min(len(sources), parallel.Limit), func(int) (err error) {
		for inTime := true; inTime && err == nil; inTime = time.Since(started) < countingTime && !query.late(int(taken.Load()), pageTime) {
			i := int(taken.Add(1)) - 1
			if i >= len(sources) {
				break
			}
			standings[i], err = c.standing(ctx, sources[i], false)
		}
		return err
	})
	return standings[:min(int(taken.Load()), len(sources))], err
}
