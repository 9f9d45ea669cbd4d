package history

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

// Story is what became of one message.
type Story struct {
	Summary
	// Message is nil once the topic no longer retains it.
	Message *model.Message
	// Deliveries has one for each subscription that the message met, or would meet now if it is held.
	Deliveries []Delivery
}

// Story finds a message by its id, and what became of it for the given subscriptions. Of several
// messages to which a sender gave the same id, it takes the newest.
func (h *History) Story(ctx context.Context, topic *model.Topic, subs []*model.Subscription, id string) (*Story, error) {
	if err := h.open(ctx, topic); err != nil {
		return nil, err
	}
	f, err := h.byID(ctx, topic, id, h.loader(ctx, topic, true))
	if err != nil {
		return nil, err
	}
	if f == nil {
		return nil, noSuchMessage(topic, id)
	}
	verdicts := judgeAll(f, subs)
	if err := h.confirmAll(ctx, topic, verdicts); err != nil {
		return nil, err
	}
	return &Story{Summary: f.summary(), Message: f.message, Deliveries: deliveries(verdicts)}, nil
}

func judgeAll(f *found, subs []*model.Subscription) (verdicts []*verdict) {
	for _, sub := range subs {
		if v := judge(f, sub); v != nil {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}

// rocketMQIDLength is that of the ids that RocketMQ's clients make.
const rocketMQIDLength = 34

func noSuchMessage(topic *model.Topic, id string) error {
	_, err := model.ParseID(id)
	if err != nil && (len(id) != rocketMQIDLength || strings.Trim(id, "0123456789abcdefABCDEF") != "") {
		return err
	}
	return model.Errorf(model.NotFound, "the topic %q has no message %s: it was never published there, or its history has expired", topic.Name, id)
}

func (h *History) loader(ctx context.Context, topic *model.Topic, withMessage bool) func(model.ID) (*found, error) {
	return func(key model.ID) (*found, error) { return h.load(ctx, topic, key, withMessage) }
}

// byID returns nil if load finds no message with the id, under any key that it may have.
func (h *History) byID(ctx context.Context, topic *model.Topic, id string, load func(key model.ID) (*found, error)) (*found, error) {
	if key, unreadable := model.ParseID(id); unreadable == nil {
		if f, err := load(key); err != nil || f != nil && f.senderID == "" {
			return f, err
		}
	}
	keys, err := h.lookUp(ctx, topic.Account, topic, id)
	for _, key := range keys[topic.Name] {
		if f, err := load(key); err != nil || f != nil && strings.EqualFold(f.senderID, id) {
			return f, err
		}
	}
	return nil, err
}

// Match is a message that Find found.
type Match struct {
	Topic string
	Summary
}

const (
	// MaxMatches is the most that Find returns.
	MaxMatches = 50
	// fewTopics is how many topics are all asked for an id, which finds one that has no topic's stamp.
	fewTopics = 8
)

// Find returns, newest first, the messages with a given id or deduplication id on the topics of an
// account for which reaches is true. Unpublished is as in MessageQuery.
func (h *History) Find(ctx context.Context, account, id string, unpublished bool, reaches func(topic string) bool) ([]Match, error) {
	candidates, err := h.candidates(ctx, account, id, reaches)
	if err != nil {
		return nil, err
	}
	matches := make([]Match, min(len(candidates), MaxMatches))
	err = parallel.Each(len(matches), func(i int) error {
		topic, err := h.catalog.Topics.Get(ctx, account, candidates[i].topic)
		if topic == nil || topic.NoHistory {
			return err
		}
		h.flush(ctx, topic.ID)
		f, err := h.searcher(ctx, topic, unpublished)(candidates[i].key)
		if f != nil && f.hasName(id) {
			matches[i] = Match{topic.Name, f.summary()}
		}
		return err
	})
	return slices.DeleteFunc(matches, func(m Match) bool { return m.Topic == "" }), err
}

type candidate struct {
	topic string
	key   model.ID
}

func (h *History) candidates(ctx context.Context, account, id string, reaches func(string) bool) (all []candidate, err error) {
	keys, err := h.lookUp(ctx, account, nil, id)
	if err != nil {
		return nil, err
	}
	if key, unreadable := model.ParseID(id); unreadable == nil {
		topics, err := h.catalog.Topics.All(ctx, account)
		if err != nil {
			return nil, err
		}
		for _, topic := range topics {
			if topic.ID.Stamp() == key.Stamp() || len(topics) <= fewTopics {
				keys[topic.Name] = append(keys[topic.Name], key)
			}
		}
	}
	for topic, some := range keys {
		for _, key := range some {
			if reaches(topic) {
				all = append(all, candidate{topic, key})
			}
		}
	}
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Or(b.key.Compare(a.key), cmp.Compare(a.topic, b.topic)) })
	return slices.Compact(all), nil
}
