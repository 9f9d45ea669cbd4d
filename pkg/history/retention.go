package history

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// ForgetSubscription frees the failures of a subscription that was deleted. Its part in the topic's
// records is no longer shown, and expires with them.
func (h *History) ForgetSubscription(ctx context.Context, sub *model.Subscription) error {
	h.flush(ctx, sub.TopicID)
	return errors.Join(h.store.Drop(ctx, failureLog(sub.ID)), h.dropRing(ctx, sub))
}

// ForgetTopic frees the records of a topic that was deleted. Its tallies and names, which hold
// nothing of a message, are left to expire.
func (h *History) ForgetTopic(ctx context.Context, topic *model.Topic) error {
	h.flush(ctx, topic.ID)
	return errors.Join(h.store.Drop(ctx, trailLog(topic.ID)), h.store.Drop(ctx, cancelledLog(topic.ID)))
}

// Logs returns the logs that hold a topic's history. The last is shared with the account's other topics.
func Logs(topic *model.Topic, subs []*model.Subscription) []model.ID {
	logs := []model.ID{trailLog(topic.ID), cancelledLog(topic.ID)}
	for _, sub := range subs {
		logs = append(logs, failureLog(sub.ID))
	}
	return append(logs, nameLog(topic.Account))
}

// Retain gives one page of a topic's history the expiry that the topic's retention now asks for. It
// starts from the empty cursor, and returns that after the last page.
func (h *History) Retain(ctx context.Context, topic *model.Topic, cursor string) (next string, err error) {
	subs, err := h.catalog.Subscriptions.All(ctx, topic.ID.String())
	if err != nil {
		return "", err
	}
	// A cursor is a log's ID, a dot, and the store's cursor. If that log is gone, the walk starts again.
	logs := Logs(topic, subs)
	id, within, _ := strings.Cut(cursor, ".")
	at := slices.IndexFunc(logs, func(log model.ID) bool { return log.String() == id })
	if at < 0 {
		return logs[0].String() + ".", h.retainTallies(ctx, topic)
	}
	within, err = h.store.Retain(ctx, h.now(), store.Retain{
		ID: logs[at], Log: true, Page: store.Page{Cursor: within, Limit: model.MaxPage, MaxBytes: model.MaxBytesBack},
		Expiry: func(entry store.Entry) time.Time {
			last, damage := lastOf(entry.Payload)
			if damage != nil || at == len(logs)-1 && !namesTopic(entry.Payload, topic) {
				return time.Time{}
			}
			return expiry(topic, last)
		},
	})
	switch {
	case within != "":
		return id + "." + within, err
	case at+1 < len(logs):
		return logs[at+1].String() + ".", err
	}
	return "", err
}

func namesTopic(value []byte, topic *model.Topic) bool {
	name, _, damage := decodeNames(value)
	return damage == nil && name == topic.Name
}

func (h *History) retainTallies(ctx context.Context, topic *model.Topic) error {
	return h.eachTally(ctx, topic.ID, time.Time{}, func(records []store.Record) error {
		return parallel.Each(len(records), func(i int) error {
			record := records[i]
			last, damage := lastOf(record.Value)
			if damage != nil || record.Expires.Equal(expiry(topic, last)) {
				return nil //nolint:nilerr // a damaged tally is left to expire
			}
			record.Expires = expiry(topic, last)
			_, err := h.store.PutRecord(ctx, h.now(), tallySpace(topic.ID), record)
			if errors.Is(err, store.ErrConflict) {
				return nil // whoever wrote it has set its expiry
			}
			return err
		})
	})
}
