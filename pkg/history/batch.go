package history

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// maxUnwritten bounds the trails and events in memory. Whoever adds more writes them all first, so
// that a storm slows its source and loses nothing.
const maxUnwritten = 200_000

// topicName finds the topic of a batch, whose settings count as they are when the batch is written.
type topicName struct {
	id            model.ID
	account, name string
}

func topicOf(sub *model.Subscription) topicName {
	return topicName{sub.TopicID, sub.Account, sub.Topic}
}

// batch is what has happened on one topic and is not written yet.
type batch struct {
	topicName
	trails map[model.ID]*trail
	forms  map[form]*form
	// failures holds a trail of one event for each failed attempt, by subscription and oldest first.
	failures map[model.ID][]*trail
	// routing is that of the last publish, which the next usually shares.
	routing *routing
	size    int
}

func newBatch(topic topicName) *batch {
	return &batch{topicName: topic, trails: map[model.ID]*trail{}, forms: map[form]*form{}, failures: map[model.ID][]*trail{}}
}

func (b *batch) newestFirst() []*trail { return slices.SortedFunc(maps.Values(b.trails), newestFirst) }

// unwritten holds the batches, by topic.
type unwritten struct {
	mu      sync.Mutex
	batches map[model.ID]*batch
	size    int
	// added signals that there is a batch.
	added chan struct{}

	// writing is full while batches are on their way to the store, so that a reader can wait for them.
	writing chan struct{}
}

func (u *unwritten) beginWrite() (done func()) {
	u.writing <- struct{}{}
	return func() { <-u.writing }
}

// add lets edit add to a topic's batch.
func (h *History) add(ctx context.Context, topic topicName, edit func(*batch)) {
	u := &h.unwritten
	u.mu.Lock()
	b := u.batches[topic.id]
	if b == nil {
		b = newBatch(topic)
		u.batches[topic.id] = b
		select {
		case u.added <- struct{}{}:
		default:
		}
	}
	before := b.size
	edit(b)
	u.size += b.size - before
	full := u.size > maxUnwritten
	u.mu.Unlock()
	if full {
		h.Flush(ctx)
	}
}

// take removes the batches that the topics have.
func (u *unwritten) take(topics []model.ID) (taken []*batch) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, topic := range topics {
		if b := u.batches[topic]; b != nil {
			taken, u.size = append(taken, b), u.size-b.size
			delete(u.batches, topic)
		}
	}
	return taken
}

func (b *batch) trailOf(entry model.ID, message *model.Message) *trail {
	key, _ := keyOf(entry, message.ID)
	t := b.trails[key]
	if t == nil {
		t = newTrail(entry, message)
		b.trails[key] = t
		b.size++
	}
	return t
}

func (b *batch) addEvent(entry model.ID, message *model.Message, f form, e event) event {
	if e.form = b.forms[f]; e.form == nil {
		e.form = new(f)
		b.forms[f] = e.form
	}
	e.copy = tailOf(entry)
	t := b.trailOf(entry, message)
	t.events = append(t.events, e)
	b.size++
	return e
}

// Push is one request that was made for a subscription, or one direct delivery to its queue.
type Push struct {
	// Entry is the ID that the message has in the backlog.
	Entry   model.ID
	Message *model.Message
	// Attempt has the endpoint, and holds no secret.
	Attempt   model.Attempt
	Delivered bool
}

// Pushed records pushes that have ended. It keeps nothing of a message's body.
func (h *History) Pushed(ctx context.Context, sub *model.Subscription, pushes []Push) {
	if len(pushes) == 0 {
		return
	}
	h.add(ctx, topicOf(sub), func(b *batch) {
		for i := range pushes {
			push, a := &pushes[i], &pushes[i].Attempt
			f := form{sub: subjectOf(sub.ID), number: a.Number, status: a.Status, endpoint: withoutQuery(a.Endpoint), reason: a.Error, response: a.Response}
			e := event{at: a.At.UnixMilli(), latency: a.Latency.Milliseconds()}
			if push.Delivered {
				b.addEvent(push.Entry, push.Message, f, e)
				continue
			}
			f.kind, e.nextTry = failed, millis(a.NextTry)
			failure := newTrail(push.Entry, push.Message)
			failure.events = []event{b.addEvent(push.Entry, push.Message, f, e)}
			b.failures[sub.ID] = append(b.failures[sub.ID], failure)
			b.size++
		}
	})
}

// withoutQuery leaves out the part of a URL that often holds a token.
func withoutQuery(endpoint string) string {
	if address, _, found := strings.Cut(endpoint, "?"); found {
		return address + "?" + model.MaskedValue
	}
	return endpoint
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

var moveKinds = map[lane.Fate]kind{lane.Died: died, lane.Redriven: redriven, lane.Replayed: replayed, lane.Discarded: discarded}

// moved records what happens to a subscription's messages other than by a push.
func (h *History) moved(ctx context.Context, moves lane.Moves) {
	e := event{at: moves.At.UnixMilli()}
	h.add(ctx, topicName{moves.Topic, moves.Subscription.Account, moves.TopicName}, func(b *batch) {
		for _, move := range moves.Moves {
			b.addEvent(move.Entry, move.Message, form{sub: subjectOf(moves.Subscription.ID), kind: moveKinds[moves.Fate], reason: move.Reason}, e)
		}
	})
}
