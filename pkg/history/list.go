package history

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	defaultPage = 100
	// smallLane is how many entries a lane may have for a list to be made from them.
	smallLane = 250
)

// Page asks for a page of a list that is newest first. A page takes a bounded time, so it may be short
// or empty: only an empty next cursor ends the list.
type Page struct {
	Cursor string
	// Limit is at most model.MaxPage. Zero means 100.
	Limit int
}

func (p *Page) complete() error {
	p.Limit = cmp.Or(p.Limit, defaultPage)
	return model.InRange("the page size", p.Limit, 1, model.MaxPage)
}

// before completes a page of messages, and returns the key that it starts before.
func (p *Page) before() (model.ID, error) {
	key, unreadable := model.ParseID(cmp.Or(p.Cursor, model.FirstID(store.Never).String()))
	if unreadable != nil {
		return key, model.ErrBadCursor
	}
	return key, p.complete()
}

func cursorOf(before model.ID) string {
	if before.IsZero() {
		return ""
	}
	return before.String()
}

// MessageQuery chooses among a topic's messages. An empty field leaves out none.
type MessageQuery struct {
	Tag string
	// From and To are times of publishing: from From up to, but not including, To.
	From, To time.Time
	// SenderID is a deduplication id, or a message id that the sender chose.
	SenderID string
	// Unpublished lets SenderID also find the messages that are held, or were cancelled then.
	Unpublished bool
	Page
}

func (q *MessageQuery) wants(t *trail) bool {
	sent := t.key.Time()
	return (q.SenderID == "" || t.hasName(q.SenderID)) && (q.Tag == "" || t.tag == q.Tag) &&
		!sent.Before(q.From) && (q.To.IsZero() || sent.Before(q.To))
}

// Messages returns a page of a topic's messages, and the cursor of the next.
func (h *History) Messages(ctx context.Context, topic *model.Topic, q MessageQuery) (page []Summary, next string, err error) {
	before, err := q.before()
	if err = cmp.Or(err, model.CheckLabel("the tag", q.Tag), model.CheckLabel("the deduplication id", q.SenderID), h.open(ctx, topic)); err != nil {
		return nil, "", err
	}
	if !q.To.IsZero() && !q.From.Before(q.To) {
		return nil, "", model.Errorf(model.InvalidArgument, "from must be before to")
	}
	collect := func(some []*found) (model.ID, error) {
		for _, f := range some {
			if !q.wants(f.trail) {
				continue
			}
			page = append(page, f.summary())
			if len(page) == q.Limit {
				return f.key, nil
			}
		}
		return model.ID{}, nil
	}
	if q.SenderID != "" {
		keys, err := h.lookUp(ctx, topic.Account, topic, q.SenderID)
		if err == nil {
			before, err = walkKeys(keys[topic.Name], before, h.searcher(ctx, topic, q.Unpublished), collect)
		}
		return page, cursorOf(before), err
	}
	within := slices.Clone(always)
	if q.Tag != "" {
		if within, err = h.spansOf(ctx, topic, aboutTag(q.Tag)); err != nil {
			return nil, "", err
		}
	}
	for i, s := range within {
		within[i] = span{max(s.from, millis(q.From)), min(s.to, cmp.Or(q.To, store.Never).UnixMilli())}
	}
	before, err = h.walk(ctx, topic, within, before, collect)
	return page, cursorOf(before), err
}

// walkKeys is walk for the messages with the given keys, which are newest first.
func walkKeys(
	keys []model.ID, before model.ID, load func(model.ID) (*found, error), visit func([]*found) (model.ID, error),
) (next model.ID, err error) {
	keys = slices.DeleteFunc(keys, func(key model.ID) bool { return key.Compare(before) >= 0 })
	for started := time.Now(); len(keys) > 0; {
		some := make([]*found, min(len(keys), laneReads))
		if err := parallel.Each(len(some), func(i int) (err error) {
			some[i], err = load(keys[i])
			return err
		}); err != nil {
			return next, err
		}
		reached := keys[len(some)-1]
		keys = keys[len(some):]
		if next, err = visit(slices.DeleteFunc(some, func(f *found) bool { return f == nil })); err != nil || !next.IsZero() {
			return next, err
		}
		if len(keys) > 0 && time.Since(started) > pageTime {
			return reached, nil
		}
	}
	return model.ID{}, nil
}

// DeliveryQuery chooses among a subscription's deliveries.
type DeliveryQuery struct {
	// State, unless empty, leaves out all others.
	State State
	Page
}

// Deliveries returns a page of a subscription's deliveries, and the cursor of the next.
func (h *History) Deliveries(ctx context.Context, topic *model.Topic, sub *model.Subscription, q DeliveryQuery) ([]Delivery, string, error) {
	if q.State != "" && !slices.Contains(States, q.State) {
		return nil, "", model.Errorf(model.InvalidArgument, "the state must be one of %v, not %.64q", States, q.State)
	}
	before, err := q.before()
	if err = cmp.Or(err, h.open(ctx, topic)); err != nil {
		return nil, "", err
	}
	l := deliveryList{History: h, DeliveryQuery: q, topic: topic, sub: sub, started: time.Now()}
	before, err = l.search(ctx, before)
	return deliveries(l.page), cursorOf(before), err
}

// deliveryList fills one page.
type deliveryList struct {
	*History
	DeliveryQuery
	topic   *model.Topic
	sub     *model.Subscription
	started time.Time
	page    []*verdict
}

// signs holds what must have happened to a message for it to be in a state.
var signs = map[State]kind{Delivered: delivered, Retrying: failed, Dead: died, Filtered: filtered, Discarded: discarded}

// search looks only where the state can be: in a lane that is small, or else where the tallies say.
func (l *deliveryList) search(ctx context.Context, before model.ID) (model.ID, error) {
	keys, small, err := l.inLane(ctx)
	if err != nil {
		return before, err
	}
	if small {
		return walkKeys(keys, before, l.loader(ctx, l.topic, false), func(some []*found) (model.ID, error) {
			return l.collect(ctx, some, func(v *verdict) bool { return !v.ended() })
		})
	}
	within := always
	if sign, known := signs[l.State]; known {
		if within, err = l.spansOf(ctx, l.topic, about{subjectOf(l.sub.ID), sign}); err != nil {
			return before, err
		}
	}
	return l.walk(ctx, l.topic, within, before, func(some []*found) (model.ID, error) {
		return l.collect(ctx, some, func(v *verdict) bool { return l.wants(v) || l.State == Unknown && !v.ended() })
	})
}

func (l *deliveryList) wants(v *verdict) bool { return l.State == "" || v.State == l.State }

// inLane returns the keys of the messages that a lane has in the wanted state, if there is such a
// lane and it is small.
func (l *deliveryList) inLane(ctx context.Context) (keys []model.ID, small bool, err error) {
	from := l.lanes.OfSubscription(l.topic, l.sub)
	// History that outlasts dead letters has some that their lane no longer does.
	if l.State == Dead && l.topic.HistoryRetention() <= model.DeadLetterRetention {
		from = from.Dead()
	} else if l.State != Waiting && l.State != Retrying {
		return nil, false, nil
	}
	entries, more, err := from.Scan(ctx, store.Page{Limit: smallLane, MaxBytes: model.MaxBytesBack}, false)
	if err != nil || more != "" {
		return nil, false, err
	}
	entries = slices.DeleteFunc(entries, func(e lane.Entry) bool { return l.State != Dead && (e.Attempts > 0) != (l.State == Retrying) })
	for i := range entries {
		key, _ := keyOf(entries[i].ID, entries[i].Message.ID)
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b model.ID) int { return b.Compare(a) })
	return slices.Compact(keys), true, nil
}

// collect confirms the likely messages, some at a time, and adds those that are wanted to the page.
func (l *deliveryList) collect(ctx context.Context, some []*found, likely func(*verdict) bool) (next model.ID, err error) {
	var verdicts []*verdict
	for i, f := range some {
		if v := judge(f, l.sub); v != nil && likely(v) {
			verdicts = append(verdicts, v)
		}
		if len(verdicts) == 0 || len(verdicts) < min(l.Limit-len(l.page), parallel.Limit) && i < len(some)-1 {
			continue
		}
		if err := l.confirmAll(ctx, l.topic, verdicts); err != nil {
			return next, err
		}
		l.page, verdicts = append(l.page, slices.DeleteFunc(verdicts, func(v *verdict) bool { return !l.wants(v) })...), nil
		if len(l.page) == l.Limit || time.Since(l.started) > pageTime {
			return f.key, nil
		}
	}
	return model.ID{}, nil
}
