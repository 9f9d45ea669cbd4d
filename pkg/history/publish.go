package history

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Publish is one message that is about to be published.
type Publish struct {
	// Item has its relay list, if it gets one.
	Item            *store.Item
	Message         *model.Message
	DeduplicationID string
	// Lanes holds those of the subscriptions whose filters passed the message.
	Lanes []model.ID
}

func (p *Publish) key() model.ID {
	key, _ := keyOf(p.Item.ID, p.Message.ID)
	return key
}

// Publishing records one call's publishes. The zero value records nothing.
type Publishing struct {
	history   *History
	topic     topicName
	publishes []Publish
	notes     []note
	// Items must be stored together with the messages.
	Items []store.Item
}

// Publishing notes in each message's log entry whom it is for, which no crash can then lose while the
// message is retained. If relayed is set, the relay writes the records, many at a time.
func (h *History) Publishing(topic *model.Topic, subs []*model.Subscription, publishes []Publish, relayed bool) Publishing {
	if topic.NoHistory {
		return Publishing{}
	}
	p := Publishing{history: h, topic: topicName{topic.ID, topic.Account, topic.Name}, Items: h.nameItems(topic, publishes, (*Publish).key)}
	for _, publish := range publishes {
		n := note{routing: route(subs, &publish), deduplicationID: publish.DeduplicationID}
		if relayed {
			n.account, n.topic = topic.Account, topic.Name
		} else {
			p.publishes, p.notes = append(p.publishes, publish), append(p.notes, n)
		}
		publish.Item.Log.Relay = n.appendTo(publish.Item.Log.Relay)
	}
	return p
}

func route(subs []*model.Subscription, publish *Publish) *routing {
	r := &routing{}
	for _, sub := range subs {
		passed := slices.Contains(publish.Lanes, sub.Lane)
		// The repeat of a publish keeps its recipients, and so leaves out those that have come since.
		if !passed && (sub.Filter == model.Filter{} || sub.ID.Time().After(publish.Message.Sent)) {
			continue
		}
		if !r.knew(sub.ID) {
			r.newest = [stemSize]byte(sub.ID[:])
		}
	}
	for _, sub := range subs {
		if sub.Filter != (model.Filter{}) && r.knew(sub.ID) && !slices.Contains(publish.Lanes, sub.Lane) {
			r.filtered = append(r.filtered, subjectOf(sub.ID))
		}
	}
	return r
}

// Stored says that the messages are stored. Items holds theirs, in order and with their offsets.
func (p *Publishing) Stored(ctx context.Context, items []store.Item) {
	if len(p.publishes) == 0 {
		return
	}
	p.history.add(ctx, p.topic, func(b *batch) {
		for i, publish := range p.publishes {
			b.addPublish(items[i].ID, items[i].Offset, publish.Message, &p.notes[i])
		}
	})
}

func (b *batch) addPublish(entry model.ID, offset int64, message *model.Message, n *note) {
	if b.routing == nil || !b.routing.equal(n.routing) {
		b.routing = n.routing
	}
	t := b.trailOf(entry, message)
	t.routing, t.deduplicationID, t.first, t.offset = b.routing, n.deduplicationID, tailOf(entry), offset
}

// Relayed records a publish that a store's stream reports, and returns the entry's relay list alone.
func (h *History) Relayed(ctx context.Context, log model.ID, entry *store.LogEntry) (list []byte) {
	list, n := cutNote(entry.Relay)
	if n != nil && n.relayed() {
		logged := lane.Open(store.Entry{Ref: entry.Ref, Payload: entry.Payload})
		h.add(ctx, topicName{log, n.account, n.topic}, func(b *batch) { b.addPublish(entry.ID, entry.Offset, &logged.Message, n) })
	}
	return list
}

// note is what a log entry says of its publish.
type note struct {
	routing         *routing
	deduplicationID string
	// account and topic are set if the relay is to record the publish.
	account, topic string
}

func (n *note) relayed() bool { return n.topic != "" }

// A note follows the relay list, in words of 8 bytes. The last word is noteMark and the note's size.
// To a relay of format 1, which may run during a deploy, the words are subscriptions that are gone.
const (
	noteWord = 8
	noteMark = "\xffnote\xff"
)

var emptyRelayList = []byte{1}

func (n *note) appendTo(list []byte) []byte {
	if len(list) == 0 {
		list = emptyRelayList
	}
	e := append(make(encoder, 0, len(list)+4*noteWord), list...)
	e.routing(n.routing)
	e.text(n.deduplicationID)
	e.text(n.account)
	e.text(n.topic)
	for (len(e)-len(list))%noteWord != 0 {
		e = append(e, 0)
	}
	return binary.BigEndian.AppendUint16(append(e, noteMark...), uint16(len(e)-len(list)))
}

func cutNote(relay []byte) (list []byte, n *note) {
	end := len(relay) - noteWord
	if end < 0 || !bytes.HasPrefix(relay[end:], []byte(noteMark)) {
		return relay, nil
	}
	start := max(end-int(binary.BigEndian.Uint16(relay[end+len(noteMark):])), 0)
	d := decoder{rest: relay[start:end]}
	n = &note{routing: d.routing(), deduplicationID: d.text(), account: d.text(), topic: d.text()}
	if d.err != nil {
		return relay, nil
	}
	if bytes.Equal(relay[:start], emptyRelayList) {
		return nil, n
	}
	return relay[:start], n
}
