package inspect

import (
	"context"
	"sync"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

var countPage = store.Page{Limit: model.MaxPage, MaxBytes: model.MaxBytesBack}

// Count sizes the backlog or the dead letters of a queue, group or subscription, or a topic's log.
func (in *Inspector) Count(ctx context.Context, who model.Caller, ref model.Ref) (model.Counts, error) {
	src, err := in.open(ctx, who, ref)
	if err != nil {
		return model.Counts{}, err
	}
	src.Ref = ref
	return in.newCounter(who).count(ctx, src)
}

// counter counts for one call. It reads a dead-letter queue once, however many queues share it.
type counter struct {
	*Inspector
	who model.Caller
	// unhurried is Query.Unhurried.
	unhurried bool
	// tallies holds a func() (tally, error) for the lane of each dead-letter queue.
	tallies sync.Map
}

func (in *Inspector) newCounter(who model.Caller) *counter { return &counter{Inspector: in, who: who} }

func (c *counter) count(ctx context.Context, src resource.Source) (model.Counts, error) {
	if src.Ref.Kind == model.TopicKind {
		return c.dir.Lanes.LogOf(src.Topic).Count(ctx)
	}
	v, err := c.dir.ViewOf(ctx, c.who, model.Inspect, src)
	if err != nil {
		return model.Counts{}, err
	}
	counts, err := v.Own.Count(ctx)
	switch total := counts.Total(); {
	case err != nil:
		return counts, err
	case v.Shared != nil:
		shared, err := c.tallyOnce(ctx, v.Shared)
		counts.Merge(shared.bySource[src.Meta.ID])
		counts.Capped = counts.Capped || shared.next != ""
		return counts, err
	case src.Group != nil && src.Topic.LiteIdle > 0 && total > 0 && total <= model.MaxPage:
		return c.countLive(ctx, &v, model.Counts{Expired: counts.Expired})
	}
	return counts, nil
}

// countLive counts a small backlog of Lite topics, of which the store does not know which have expired.
func (c *counter) countLive(ctx context.Context, v *resource.View, counts model.Counts) (model.Counts, error) {
	const mostPages = 3
	page := countPage
	for range mostPages {
		part, next, err := v.Read(ctx, page)
		for i := range part.Entries {
			counts.Add(part.Entries[i].Delivery(c.dir.Now()).State, part.Entries[i].Message.Due)
		}
		if err != nil || next == "" {
			return counts, err
		}
		page.Cursor = next
	}
	counts.Capped = true
	return counts, nil
}
