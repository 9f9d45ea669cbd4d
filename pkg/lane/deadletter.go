package lane

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Letter is an entry that is to become a dead letter, and why.
type Letter struct {
	Entry  *Entry
	Reason string
}

// DeadLetters are new dead letters of one backlog.
type DeadLetters struct {
	Account string
	From    model.Ref
	// Queue is the dead-letter queue that took them, or empty.
	Queue string
	Count int
	// Reason is that of the first.
	Reason string
}

const damagedReason = "the stored message is damaged; its body here is what was left of it"

// deadReason says why an entry that has just been claimed must become a dead letter, or is empty.
func (l *Lane) deadReason(e *Entry, now time.Time) string {
	switch {
	case l.DeadLane.IsZero():
		return ""
	case e.Damaged:
		return damagedReason
	case l.Pushed && e.expired(now):
		return expiryReason(e)
	case l.MaxAttempts > 0 && e.Attempts > l.MaxAttempts && !e.expired(now):
		return l.exhaustedReason()
	}
	return ""
}

func (l *Lane) exhaustedReason() string {
	return fmt.Sprintf("not acknowledged within its limit of %d attempts", l.MaxAttempts)
}

// DeadLetter moves entries of a backlog to its dead letters. A crash can leave an entry in both
// places, and moving it again makes no second dead letter.
func (l *Lane) DeadLetter(ctx context.Context, letters []Letter) error {
	if len(letters) == 0 {
		return nil
	}
	own, err := l.currentDead(ctx)
	if own == nil {
		return err
	}
	queue, err := l.DeadQueue(ctx)
	if err != nil {
		return err
	}
	now := l.keeper.now()
	entries, items := make([]Entry, len(letters)), make([]store.Item, len(letters))
	for i, letter := range letters {
		entries[i], items[i] = *letter.Entry, l.deadItem(letter, own, queue, now)
	}
	if err := l.keepOffsets(ctx, entries, now.Add(model.DeadLetterRetention)); err != nil {
		return err
	}
	if err := l.keeper.putMoved(ctx, items); err != nil {
		return err
	}
	batch := DeadLetters{Account: l.owner.Account, From: l.ref(), Count: len(letters), Reason: letters[0].Reason}
	if queue != nil {
		batch.Queue = l.DeadLetterQueue
	}
	l.keeper.tellOfDead(ctx, batch)
	if _, err := l.Delete(ctx, entries); err != nil {
		return err
	}
	l.report(ctx, Died, now, len(letters), func(i int) Move { return Move{entries[i].ID, &entries[i].Message, letters[i].Reason} })
	l.keeper.metrics.Add(l.owner.Account, metric.DeadLettered, len(letters))
	if l.Pushed {
		l.keeper.log.WarnContext(ctx, "pushes became dead letters", l.logAttr(), "count", len(letters), "reason", letters[0].Reason)
	}
	return nil
}

// DeadLetterExhausted does for a page of a backlog what a claim would: it makes dead letters of the
// messages whose last attempt has lapsed. It returns how many, and the cursor of the next page.
func (l *Lane) DeadLetterExhausted(ctx context.Context, page store.Page) (n int, next string, err error) {
	due, next, err := l.Scan(ctx, page, true)
	if err != nil {
		return 0, "", err
	}
	exhausted, _ := Split(due, func(e *Entry) bool { return l.MaxAttempts > 0 && e.Attempts >= l.MaxAttempts })
	now := l.keeper.now()
	leased, err := l.restate(ctx, exhausted, func(e *Entry) { e.State = Leased(e.State, now, moveLease) })
	if err != nil {
		return 0, "", err
	}
	letters := make([]Letter, len(leased))
	for i := range leased {
		letters[i] = Letter{Entry: &leased[i], Reason: l.exhaustedReason()}
	}
	return len(letters), next, l.DeadLetter(ctx, letters)
}

// deadItem returns the item that stores a dead letter. Dead letters form no lines, so that each can
// be inspected and redriven by itself.
func (l *Lane) deadItem(letter Letter, own, queue *Lane, now time.Time) store.Item {
	e, message := letter.Entry, letter.Entry.Message
	to, expires := own, now.Add(own.Retention.Length)
	// Two queues can only point at each other if they were set to at the same moment.
	if queue != nil && (message.Origin == nil || message.Origin.Source != queue.owner.ID) {
		to, expires = queue, model.Later(message.Expires, message.Sent.Add(queue.Retention.Length))
	}
	message.Due, message.RetainedFrom, message.Expires = now, time.Time{}, expires
	message.Origin = &model.Origin{Source: l.owner.ID, Name: l.owner.Name, Reason: letter.Reason, Attempts: e.Attempts, At: now}
	if served := e.PushNote().Served; len(served) > 0 {
		message.Origin.Note = PushNote{Served: served}.encode()
	}
	item := NewItem(l.DeadID(e.ID), &message, to.Target(&message))
	item.Key = ""
	return item
}

// DeadID returns the ID that an entry of the backlog has as a dead letter.
func (l *Lane) DeadID(entry model.ID) model.ID { return entry.Derive(l.owner.ID) }

// currentDead returns the backlog's own dead letters, or nil if it has been purged or deleted. Only
// a push lasts long enough for that to have happened since the lane was opened.
func (l *Lane) currentDead(ctx context.Context) (*Lane, error) {
	dead := l.Dead()
	if !l.Pushed {
		return dead, nil
	}
	sub, err := l.keeper.catalog.Subscriptions.Get(ctx, l.topic.String(), l.owner.Name)
	if sub == nil || sub.Lane != l.ID {
		return nil, err
	}
	dead.ID = sub.DeadLane
	return dead, nil
}

// DeadQueue opens the queue that takes the backlog's dead letters, or returns nil if it keeps its own.
func (l *Lane) DeadQueue(ctx context.Context) (*Lane, error) {
	if l.DeadLetterQueue == "" {
		return nil, nil
	}
	queue, err := l.keeper.catalog.Queues.Get(ctx, l.owner.Account, l.DeadLetterQueue)
	if queue == nil {
		return nil, err
	}
	return l.keeper.OfQueue(queue), nil
}

// ref names a backlog.
func (l *Lane) ref() model.Ref {
	switch {
	case l.topic.IsZero():
		return model.QueueRef(l.owner.Name)
	case l.Pushed:
		return model.SubscriptionRef(l.topicName, l.owner.Name)
	}
	return model.GroupRef(l.topicName, l.owner.Name)
}

func (l *Lane) logAttr() slog.Attr {
	return slog.Group("backlog", "account", l.owner.Account, "topic", l.topicName, "name", l.owner.Name)
}
