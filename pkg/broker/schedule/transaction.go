package schedule

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// transactionTask does for a topic's half messages what needs no producer: it publishes those whose
// commit was interrupted, and gives up on those that are overdue. It has the ID of their lane.
const transactionTask = "transactions"

const (
	// reviewGap is how often that task looks while any transaction is open.
	reviewGap = time.Minute
	// The pause between two checks of a transaction is its age, within these bounds.
	leastCheckGap, mostCheckGap = 10 * time.Second, 5 * time.Minute
)

var overdueReason = fmt.Sprintf("its transaction was neither committed nor rolled back within %.0f hours", model.MaxTransaction.Hours())

// Hold stores the items of half messages, which lane.Halves made.
func (s *Scheduler) Hold(ctx context.Context, topic *model.Topic, items []store.Item) error {
	if err := s.dir.Lanes.Put(store.ForAccount(ctx, topic.Account), s.dir.Now(), items); err != nil {
		return err
	}
	return s.armReview(context.WithoutCancel(ctx), topic)
}

func (s *Scheduler) reviewTask(topic *model.Topic) agenda.Task {
	return newTask(transactionTask, s.dir.Lanes.HalvesOf(topic).ID, addressOf(resource.Destination{Topic: topic}))
}

func (s *Scheduler) armReview(ctx context.Context, topic *model.Topic) error {
	return s.dir.Agenda.Arm(ctx, s.dir.Now().Add(reviewGap), s.reviewTask(topic))
}

// Commit publishes a half message. Repeating it changes nothing.
func (s *Scheduler) Commit(ctx context.Context, topic *model.Topic, receipt string) error {
	halves := s.dir.Lanes.HalvesOf(topic)
	e, err := halves.Commit(ctx, receipt)
	if e == nil || err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	// The task rests once only dead letters are left.
	if s.dir.Now().Sub(e.Message.Sent) >= model.MaxTransaction {
		err = s.armReview(ctx, topic)
	}
	return cmp.Or(s.publishCommitted(ctx, topic, halves, []lane.Entry{*e}), err)
}

func (s *Scheduler) publishCommitted(ctx context.Context, topic *model.Topic, halves lane.Halves, committed []lane.Entry) error {
	to := resource.Destination{Topic: topic}
	return s.sendTaken(ctx, to, halves.Held, committed, func(e *lane.Entry) model.ID { return to.IDAt(e.Received, e.ID) })
}

// Orphans returns some half messages that a producer is now to be asked about, each with its receipt.
// They are not returned again, on any instance, before their next check.
func (s *Scheduler) Orphans(ctx context.Context, who model.Caller, name string) ([]model.Delivery, error) {
	topic, err := s.dir.Topic(ctx, who, model.Produce, name)
	if err != nil {
		return nil, err
	}
	halves := s.dir.Lanes.HalvesOf(topic)
	orphans, _, err := s.reviewPage(ctx, topic, halves, "")
	if err == nil {
		orphans, err = halves.Check(ctx, orphans, func(age time.Duration) time.Duration { return min(max(age, leastCheckGap), mostCheckGap) })
	}
	if err != nil {
		return nil, err
	}
	deliveries := make([]model.Delivery, len(orphans))
	for i, e := range orphans {
		deliveries[i] = e.Delivery(s.dir.Now())
		deliveries[i].Due = e.Message.Sent // its own is that of its first check
		if deliveries[i].Receipt, err = halves.Receipt(ctx, e.ID, e.Expires); err != nil {
			return nil, err
		}
	}
	return deliveries, nil
}

// reviewPage deals with a page of the entries that are due, and returns those that need a producer.
func (s *Scheduler) reviewPage(ctx context.Context, topic *model.Topic, halves lane.Halves, cursor string) (orphans []lane.Entry, next string, err error) {
	due, next, err := s.duePage(ctx, halves.Held, store.Page{Cursor: cursor, Limit: model.MaxPage})
	if err != nil {
		return nil, "", err
	}
	committed, open := lane.Split(due, (*lane.Entry).Taken)
	overdue, orphans := lane.Split(open, func(e *lane.Entry) bool {
		return e.Damaged || s.dir.Now().Sub(e.Message.Sent) >= model.MaxTransaction
	})
	return orphans, next, cmp.Or(halves.GiveUp(ctx, overdue, overdueReason), s.publishCommitted(ctx, topic, halves, committed))
}

func (s *Scheduler) review(ctx context.Context, turn *agenda.Turn) (agenda.Outcome, error) {
	var at address
	if err := turn.Spec(&at); err != nil {
		return agenda.Outcome{}, err
	}
	to, err := s.open(ctx, at)
	if to == nil {
		return agenda.Outcome{Finished: true}, err
	}
	halves := s.dir.Lanes.HalvesOf(to.Topic)
	for cursor, more := "", true; more; more = cursor != "" {
		if _, cursor, err = s.reviewPage(ctx, to.Topic, halves, cursor); err != nil {
			return agenda.Outcome{}, err
		}
	}
	next, err := halves.NextPending(ctx)
	// It rests only after two looks have found nothing, or each short transaction would cost it a turn.
	const foundNothing = "nothing"
	outcome := agenda.Outcome{Next: s.dir.Now().Add(reviewGap), Firm: true, Progress: []byte{}}
	switch {
	case next.Before(store.Never):
	case string(turn.Progress()) == foundNothing || turn.Rechecks():
		outcome.Next, outcome.Firm = store.Never, false
	default:
		outcome.Progress = []byte(foundNothing)
	}
	return outcome, err
}
