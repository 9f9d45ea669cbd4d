package broker

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	defaultMessagePage = 50
	// maxReadsPerPage bounds the search for a page's messages among others that do not belong on it.
	maxReadsPerPage = 100
)

// MessagePage asks for a page of messages or attempts. Only an empty next cursor ends the list.
type MessagePage struct {
	Cursor string
	Limit  int
	// MessageID, unless empty, leaves out all other messages.
	MessageID string
}

func (p *MessagePage) complete() error {
	p.Limit = cmp.Or(p.Limit, defaultMessagePage)
	return model.InRange("the page size", p.Limit, 1, model.MaxPage)
}

// view is the messages that a Ref names. The dead letters of a queue are in its own dead lane and,
// among those of other queues, in its dead-letter queue.
type view struct {
	src     *source
	lanes   []model.ID
	dueOnly bool
	// ids, unless empty, are the message ids that are wanted.
	ids []string
}

func (b *Broker) view(ctx context.Context, who model.Caller, action model.Action, ref model.Ref) (view, error) {
	src, err := b.open(ctx, who, action, ref)
	if err != nil {
		return view{}, err
	}
	return b.viewOf(ctx, who, action, &src)
}

func (b *Broker) viewOf(ctx context.Context, who model.Caller, action model.Action, src *source) (view, error) {
	v := view{src: src, lanes: []model.ID{src.lane()}}
	if !src.Dead {
		return v, nil
	}
	target, err := b.deadLetterQueue(ctx, src)
	if target != nil && who.May(action, target.Name) == nil {
		v.lanes = append(v.lanes, target.Lane)
	}
	return v, err
}

// read returns one page of the store, less what is not in the view, and the lane that it is from.
func (b *Broker) read(ctx context.Context, v view, cursor string, limit int) (held []lane.Held, from model.ID, next string, err error) {
	place, within, _ := strings.Cut(cmp.Or(cursor, "0"), ".")
	index, err := strconv.Atoi(place)
	if err != nil || index < 0 {
		return nil, from, "", model.Errorf(model.InvalidArgument, "the cursor is not one that a page returned")
	}
	if index >= len(v.lanes) {
		return nil, from, "", nil
	}
	from = v.lanes[index]
	entries, within, err := b.store.Scan(ctx, b.now(), store.Scan{
		Lane: from, DueOnly: v.dueOnly, Page: store.Page{Cursor: within, Limit: limit, MaxBytes: b.bytesBack},
	})
	if err != nil {
		return nil, from, "", err
	}
	if within != "" {
		next = place + "." + within
	} else if index+1 < len(v.lanes) {
		next = strconv.Itoa(index + 1)
	}
	if held, err = lane.Open(entries); err != nil {
		return nil, from, "", err
	}
	held = slices.DeleteFunc(held, func(h lane.Held) bool {
		foreign := index > 0 && (h.Message.Origin == nil || h.Message.Origin.Source != v.src.meta.ID)
		return foreign || len(v.ids) > 0 && !slices.ContainsFunc(v.ids, func(id string) bool { return strings.EqualFold(id, h.Message.ID) })
	})
	if v.src.group != nil && !v.src.Dead {
		_, held, err = b.splitLapsed(ctx, v.src.topic, held)
	}
	return held, from, next, err
}

func (b *Broker) page(ctx context.Context, v view, cursor string, limit int) ([]model.Delivery, string, error) {
	room, err := b.reserve(ctx, v.src, limit, time.Time{})
	if err != nil {
		return nil, "", err
	}
	var deliveries []model.Delivery
	size := 0
	defer func() { room.keep(size) }()
	for range maxReadsPerPage {
		held, _, next, err := b.read(ctx, v, cursor, limit-len(deliveries))
		if err != nil {
			return nil, "", err
		}
		// The page ends before a read that would make it too large, and the next one repeats that read.
		if size += payloadBytes(held); size > b.bytesBack && len(deliveries) > 0 {
			break
		}
		for i := range held {
			deliveries = append(deliveries, held[i].Delivery(b.now()))
		}
		if cursor = next; next == "" || len(deliveries) == limit {
			break
		}
	}
	return deliveries, cursor, nil
}

// Browse returns a page of the messages of a queue, group or subscription, or of its dead letters,
// in any state and without leasing them.
func (b *Broker) Browse(ctx context.Context, who model.Caller, ref model.Ref, page MessagePage) ([]model.Delivery, string, error) {
	v, err := b.view(ctx, who, model.Consume, ref)
	if err = cmp.Or(err, page.complete()); err != nil {
		return nil, "", err
	}
	if page.MessageID != "" {
		v.ids = []string{page.MessageID}
	}
	return b.page(ctx, v, page.Cursor, page.Limit)
}

// Peek returns up to n active messages without leasing them.
func (b *Broker) Peek(ctx context.Context, who model.Caller, ref model.Ref, n int) ([]model.Delivery, error) {
	v, err := b.view(ctx, who, model.Consume, ref)
	if err = cmp.Or(err, model.InRange("the number of messages", n, 1, model.MaxBatch)); err != nil {
		return nil, err
	}
	v.dueOnly = true
	deliveries, _, err := b.page(ctx, v, "", n)
	return deliveries, err
}

// Count sizes the backlog or the dead letters of a queue, group or subscription, or a topic's log.
func (b *Broker) Count(ctx context.Context, who model.Caller, ref model.Ref) (model.Counts, error) {
	if ref.Kind == model.TopicKind {
		topic, err := b.Topic(ctx, who, ref.Name)
		if err != nil {
			return model.Counts{}, err
		}
		return b.store.CountLog(ctx, b.now(), topic.ID)
	}
	v, err := b.view(ctx, who, model.Inspect, ref)
	if err != nil {
		return model.Counts{}, err
	}
	return b.count(ctx, v)
}

func (b *Broker) count(ctx context.Context, v view) (model.Counts, error) {
	counts, err := b.store.Count(ctx, b.now(), v.lanes[0])
	switch {
	case err != nil:
		return counts, err
	case len(v.lanes) > 1:
		return b.countOneByOne(ctx, v, "1", counts)
	case v.src.group != nil && v.src.topic.LiteIdle > 0 && counts.Total() > 0 && counts.Total() <= model.MaxPage:
		return b.countOneByOne(ctx, v, "", model.Counts{})
	default:
		return counts, nil
	}
}

// countOneByOne adds a page of messages to counts, for a view that the store cannot count by itself.
func (b *Broker) countOneByOne(ctx context.Context, v view, cursor string, counts model.Counts) (model.Counts, error) {
	for reads := 0; reads == 0 || cursor != ""; reads++ {
		if reads == 3 {
			counts.Capped = true
			break
		}
		held, _, next, err := b.read(ctx, v, cursor, model.MaxPage)
		if err != nil {
			return counts, err
		}
		for i := range held {
			counts.Add(held[i].Delivery(b.now()).State, held[i].Message.Sent)
		}
		cursor = next
	}
	return counts, nil
}
