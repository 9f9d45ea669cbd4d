package history

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// A name is an id that a sender gave its message: a deduplication id, or a message id of its own.
// Its place in the nameLog is a hash of all but its last two characters, so that ids which count up
// share an entry, and then the topic's stamp, so that one topic's can be read alone.
const (
	stampBits = 16
	// maxNamePages bounds the search for one name.
	maxNamePages = 20
)

func namePlace(name string) int64 {
	upper := strings.ToUpper(name)
	return int64(hash(upper[:max(len(upper)-2, 0)])%(1<<30-35)) << stampBits
}

// named is a message, and the hash of a name that it has.
type named struct {
	hash uint32
	key  model.ID
}

// nameItems returns the entries that let the messages be found by their names. They are stored with
// the messages, so that an id which was accepted is never taken for one that was not.
func (h *History) nameItems(topic *model.Topic, publishes []Publish, leadsTo func(*Publish) model.ID) (items []store.Item) {
	var places map[int64][]named
	var last int64
	add := func(name string, publish *Publish) {
		if places == nil {
			places = map[int64][]named{}
		}
		place := namePlace(name) | int64(topic.ID.Stamp())
		places[place] = append(places[place], named{uint32(hash(name)), leadsTo(publish)})
	}
	for i := range publishes {
		publish := &publishes[i]
		if _, sendersOwn := keyOf(publish.Item.ID, publish.Message.ID); sendersOwn {
			add(publish.Message.ID, publish)
		}
		if publish.DeduplicationID != "" {
			add(publish.DeduplicationID, publish)
		}
		last = max(last, publish.Message.Due.UnixMilli())
	}
	for place, all := range places {
		var e encoder
		e.text(topic.Name)
		e.count(len(all))
		for _, n := range all {
			e = append(binary.BigEndian.AppendUint32(e, n.hash), n.key[:]...)
		}
		items = append(items, store.Item{
			ID: idAt(place), Payload: h.wrap(last, e), Log: &store.LogTarget{Log: nameLog(topic.Account), Expires: expiry(topic, last)},
		})
	}
	return items
}

func decodeNames(value []byte) (topic string, all []named, err error) {
	_, d := unwrap(value)
	topic = d.text()
	for range d.count() {
		all = append(all, named{binary.BigEndian.Uint32(d.take(4)), model.ID(d.take(len(model.ID{})))})
	}
	return topic, all, d.err
}

// lookUp returns the keys of the messages that may have a name, newest first, by the name of their
// topic. It looks on the given topic or, if that is nil, on all of the account's.
func (h *History) lookUp(ctx context.Context, account string, topic *model.Topic, name string) (map[string][]model.ID, error) {
	low, high := namePlace(name), namePlace(name)+1<<stampBits-1
	if topic != nil {
		low |= int64(topic.ID.Stamp())
		high = low
	}
	read, wanted, found := between(nameLog(account), low, high), uint32(hash(name)), map[string][]model.ID{}
	read.Limit = model.MaxPage
	for range maxNamePages {
		entries, next, err := h.store.ReadLog(ctx, h.now(), read)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			topicName, all, damage := decodeNames(entry.Payload)
			for _, n := range all {
				if damage == nil && n.hash == wanted {
					found[topicName] = append(found[topicName], n.key)
				}
			}
		}
		read.Cursor = next
		if next == "" {
			break
		}
	}
	for topicName, keys := range found {
		slices.SortFunc(keys, func(a, b model.ID) int { return b.Compare(a) })
		found[topicName] = slices.Compact(keys)
	}
	return found, nil
}

// SendersOwn returns IDs with the stems of the messages to which a sender may have given this id. It looks
// on the given topic or, if that is nil, on all of the account's.
func (h *History) SendersOwn(ctx context.Context, account string, topic *model.Topic, id string) (keys []model.ID, err error) {
	byTopic, err := h.lookUp(ctx, account, topic, id)
	for _, some := range byTopic {
		keys = append(keys, some...)
	}
	return keys, err
}

// hasName takes a message id in any letter case, and a deduplication id only as it was given.
func (t *trail) hasName(name string) bool {
	return t.deduplicationID == name || strings.EqualFold(t.messageID(), name)
}
