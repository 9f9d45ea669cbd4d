package history

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// pageTime is how long a page may search before it returns what it has.
const pageTime = 100 * time.Millisecond

// open comes before any read of a topic's history.
func (h *History) open(ctx context.Context, topic *model.Topic) error {
	if topic.NoHistory {
		return model.Errorf(model.TypeConflict, "the topic %q keeps no history: its setting history is false", topic.Name)
	}
	h.flush(ctx, topic.ID)
	return nil
}

func (h *History) passOver(ctx context.Context, topic string, damage error) {
	h.log.WarnContext(ctx, "a part of history is passed over", "topic", topic, "error", damage)
}

// kept applies the topic's retention as it is now, so that lowering it needs no write.
func (h *History) kept(topic *model.Topic, t *trail) bool {
	return expiry(topic, t.last()).After(h.now())
}

// walk visits the trails of a topic's messages that are within the spans and sort before a key,
// newest first and some at a time. Visit returns the key that the next page starts before, or zero
// to go on. Walk returns that key, or one of its own once pageTime has passed, or zero at the end.
func (h *History) walk(
	ctx context.Context, topic *model.Topic, within spans, before model.ID, visit func([]*found) (model.ID, error),
) (next model.ID, err error) {
	started := time.Now()
	for _, s := range within {
		s.to = min(s.to, before.Time().UnixMilli())
		reader := h.newReader(topic, trailLog(topic.ID), s)
		for !reader.done && s.from <= s.to {
			trails, err := reader.next(ctx)
			if err != nil {
				return next, err
			}
			trails = slices.DeleteFunc(trails, func(t *trail) bool { return t.key.Compare(before) >= 0 })
			if next, err = visit(asFound(trails)); err != nil || !next.IsZero() {
				return next, err
			}
			reached := model.FirstID(time.UnixMilli(reader.wholeFrom))
			if time.Since(started) > pageTime && reached.Compare(before) < 0 {
				return reached, nil
			}
		}
	}
	return model.ID{}, nil
}

// reader merges records into the trails of one span of messages.
type reader struct {
	*History
	topic *model.Topic
	span  span
	read  store.LogRead
	// partial holds the trails that later records may add to.
	partial map[model.ID]*trail
	// wholeFrom is the time from which on every trail has been returned.
	wholeFrom int64
	done      bool
}

func (h *History) newReader(topic *model.Topic, log model.ID, s span) *reader {
	return &reader{
		History: h, topic: topic, span: s, partial: map[model.ID]*trail{},
		read: between(log, backwards(s.to+maxRecordSpan), backwards(s.from)),
	}
}

// next reads a page of records, and returns the trails that are now whole, newest first.
func (r *reader) next(ctx context.Context) ([]*trail, error) {
	records, cursor, err := r.store.ReadLog(ctx, r.now(), r.read)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		parts, damage := decodeRecord(record.Payload, r.span.from, r.span.to)
		if damage != nil {
			r.passOver(ctx, r.topic.Name, damage)
		}
		for _, part := range parts {
			part.stampEvents(record.ID)
			if known := r.partial[part.key]; known != nil {
				known.merge(part)
			} else {
				r.partial[part.key] = part
			}
		}
	}
	r.read.Cursor, r.done = cursor, cursor == ""
	switch {
	case r.done:
		r.wholeFrom = r.span.from
	case len(records) > 0:
		r.wholeFrom = backwards(records[len(records)-1].ID.Time().UnixMilli()) + 1
	case r.wholeFrom == 0:
		r.wholeFrom = r.span.to + 1
	}
	var whole []*trail
	maps.DeleteFunc(r.partial, func(_ model.ID, t *trail) bool {
		if t.time() >= r.wholeFrom && r.kept(r.topic, t) {
			whole = append(whole, t)
		}
		return t.time() >= r.wholeFrom
	})
	slices.SortFunc(whole, newestFirst)
	return whole, nil
}

// recorded returns what the records in one of a topic's logs say of a message, or nil.
func (h *History) recorded(ctx context.Context, topic *model.Topic, log, key model.ID) (*trail, error) {
	at := key.Time().UnixMilli()
	reader := h.newReader(topic, log, span{at, at})
	reader.read.Page = store.Page{Limit: model.MaxPage, MaxBytes: model.MaxBytesBack}
	for !reader.done {
		trails, err := reader.next(ctx)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(trails, func(t *trail) bool { return t.key == key }); i >= 0 {
			return trails[i], nil
		}
	}
	return nil, nil
}

// logged returns a message as the topic retains it, or nil.
func (h *History) logged(ctx context.Context, topic *model.Topic, key model.ID) (*lane.Entry, error) {
	return h.lanes.LogOf(topic).Find(ctx, key.Time(), func(e *lane.Entry) bool {
		its, _ := keyOf(e.ID, e.Message.ID)
		return its == key
	})
}

// found is one message, by its records and its log entry.
type found struct {
	*trail
	// message is nil once the topic no longer retains it.
	message *model.Message
	// inStream says that the relay has yet to record the publish.
	inStream bool
	// These two are as in Summary.
	held, cancelled bool
}

func asFound(trails []*trail) []*found {
	some := make([]*found, len(trails))
	for i, t := range trails {
		some[i] = &found{trail: t}
	}
	return some
}

// load returns nil if neither the records nor the log know the message. It reads the log only if
// withMessage is set or the records lack the publish.
func (h *History) load(ctx context.Context, topic *model.Topic, key model.ID, withMessage bool) (*found, error) {
	t, err := h.recorded(ctx, topic, trailLog(topic.ID), key)
	if err != nil {
		return nil, err
	}
	f := &found{trail: t}
	if t != nil && t.routing != nil && !withMessage {
		return f, nil
	}
	e, err := h.logged(ctx, topic, key)
	if err != nil || e == nil && t == nil {
		return nil, err
	}
	if e == nil {
		return f, nil
	}
	f.message = &e.Message
	if t != nil && t.routing != nil {
		return f, nil
	}
	f.trail = newTrail(e.ID, &e.Message)
	// A message from before the topic kept history may have been for any subscription that it had.
	f.routing = &routing{newest: [stemSize]byte(e.ID[:])}
	if _, n := cutNote(e.Relay); n != nil {
		f.routing, f.deduplicationID, f.inStream = n.routing, n.deduplicationID, n.relayed()
	}
	if t != nil {
		f.events = t.events
	}
	return f, nil
}
