package history

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// kind says what happened. The numbers are the stored format.
type kind uint8

const (
	delivered kind = iota
	failed
	died
	redriven
	replayed
	discarded
	// These two happen at the publish, and only tallies name them.
	filtered
	tagged
)

// form is what many events have in common. A record stores each form once.
type form struct {
	sub            subject
	kind           kind
	number, status int
	// reason is an attempt's error, or why a message died.
	endpoint, reason, response string
}

// event is one thing that happened to one copy of a message, for one subscription. Times here and
// below are Unix milliseconds.
type event struct {
	*form
	at, latency int64
	// nextTry is 0 unless a retry follows.
	nextTry int64
	copy    tail
	// written orders the events of one millisecond that a reader has from different records.
	written uint32
}

func (e *event) end() int64 { return e.at + e.latency }

func (e *event) attempt(messageID string) model.Attempt {
	attempt := model.Attempt{
		At: time.UnixMilli(e.at), MessageID: messageID, Number: e.number, Status: e.status, Error: e.reason,
		Latency: time.Duration(e.latency) * time.Millisecond, Response: e.response, Endpoint: e.endpoint,
	}
	if e.nextTry != 0 {
		attempt.NextTry = time.UnixMilli(e.nextTry)
	}
	return attempt
}

// routing says which subscriptions a publish was for: those up to the newest, less the filtered.
type routing struct {
	newest   [stemSize]byte
	filtered []subject
}

func (r *routing) knew(sub model.ID) bool { return bytes.Compare(sub[:stemSize], r.newest[:]) <= 0 }

func (r *routing) equal(other *routing) bool {
	return r == other || r.newest == other.newest && slices.Equal(r.filtered, other.filtered)
}

// trail is what is known of one message. A record holds a part of it, and a reader merges the parts.
type trail struct {
	key model.ID
	// senderID is the message's id, if the sender chose it.
	senderID, tag, orderKey string
	offset, due             int64
	// routing is nil unless the publish is part of the trail. It comes with the next two.
	routing         *routing
	deduplicationID string
	first           tail
	events          []event
}

func newTrail(entry model.ID, message *model.Message) *trail {
	t := &trail{tag: message.Tag, orderKey: message.Key(), offset: message.Offset, first: tailOf(entry)}
	var sendersOwn bool
	if t.key, sendersOwn = keyOf(entry, message.ID); sendersOwn {
		t.senderID = message.ID
	}
	t.due = max(message.Due.UnixMilli(), t.time())
	return t
}

func (t *trail) time() int64 { return t.key.Time().UnixMilli() }

func (t *trail) messageID() string {
	if t.senderID != "" {
		return t.senderID
	}
	return t.key.String()
}

// last is when the trail's retention starts.
func (t *trail) last() int64 {
	last := t.due
	for i := range t.events {
		last = max(last, t.events[i].end())
	}
	return last
}

// stampEvents notes which record the trail was read from.
func (t *trail) stampEvents(record model.ID) {
	for i := range t.events {
		t.events[i].written = ^uint32(counterOf(record))
	}
}

func (t *trail) merge(part *trail) {
	if part.routing != nil {
		t.routing, t.deduplicationID, t.first, t.due = part.routing, part.deduplicationID, part.first, part.due
	}
	t.events = append(t.events, part.events...)
}

// eventsOf returns a subscription's events, oldest first.
func (t *trail) eventsOf(sub subject) []event {
	var own []event
	for _, e := range t.events {
		if e.sub == sub {
			own = append(own, e)
		}
	}
	slices.SortStableFunc(own, func(a, b event) int { return cmp.Or(cmp.Compare(a.end(), b.end()), cmp.Compare(a.written, b.written)) })
	return own
}

func newestFirst(a, b *trail) int { return b.key.Compare(a.key) }
