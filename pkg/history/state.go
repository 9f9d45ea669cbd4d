package history

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// State is where a message stands with one subscription.
type State string

// The states.
const (
	Delivered State = "delivered"
	// Waiting is a message that has not been tried yet, or not since it was redriven or replayed.
	Waiting  State = "waiting"
	Retrying State = "retrying"
	Dead     State = "dead"
	Filtered State = "filtered"
	// Discarded is a message that was purged or cancelled.
	Discarded State = "discarded"
	// Unknown is a message that has left the subscription with no record of how.
	Unknown State = "unknown"
)

// States lists every State.
var States = []State{Delivered, Waiting, Retrying, Dead, Filtered, Discarded, Unknown}

// Summary is what history keeps of a message itself.
type Summary struct {
	ID string
	// Due is later than Sent for a delayed message.
	Sent, Due            time.Time
	Tag, DeduplicationID string
	// Held says that the message has yet to be published. Sent is then when it was handed over.
	Held bool
	// Cancelled says that it was held and never published. Sent is then when it would have been.
	Cancelled bool
}

func (f *found) summary() Summary {
	s := Summary{
		ID: f.messageID(), Sent: f.key.Time(), Due: time.UnixMilli(f.due), Tag: f.tag, DeduplicationID: f.deduplicationID,
		Held: f.held, Cancelled: f.cancelled,
	}
	if f.held {
		s.Sent = f.message.Sent
	}
	return s
}

// Delivery is what became of one message for one subscription.
type Delivery struct {
	Subscription string
	Message      Summary
	State        State
	// Attempts holds the latest of AttemptCount attempts, oldest first. One without an error succeeded.
	Attempts     []model.Attempt
	AttemptCount int
	// Moves holds what happened other than by a push, oldest first.
	Moves []Move
	// NextTry is when a message that is waiting or retrying is due, if that is known.
	NextTry time.Time
	// Reason says why a dead message was given up on.
	Reason string
}

// Move is a message becoming a dead letter, or being redriven, replayed or discarded.
type Move struct {
	At   time.Time
	Fate lane.Fate
}

const (
	// sharedLag is how long another instance may take to write what it has recorded.
	sharedLag = 5 * time.Second
	// streamLag is how long a publish that the relay has not recorded is taken to be on its way there.
	streamLag = 15 * time.Minute
	// maxAttemptsShown is shared by the deliveries of one answer, which keeps it within Lambda's size.
	maxAttemptsShown = 1000
	// laneReads bounds the entries that are read at once, since each comes with its body.
	laneReads = 8
)

// verdict is a delivery as the records have it.
type verdict struct {
	Delivery
	found *found
	sub   *model.Subscription
	// copy is the one that something happened to last. It decides the state.
	copy tail
	// changed is when that happened.
	changed time.Time
}

// judge returns nil if the message was never meant for the subscription.
func judge(f *found, sub *model.Subscription) *verdict {
	events := f.eventsOf(subjectOf(sub.ID))
	if len(events) == 0 && (f.routing == nil || !f.routing.knew(sub.ID)) {
		return nil
	}
	v := &verdict{found: f, sub: sub, copy: f.first, changed: f.key.Time()}
	v.State = Waiting
	if len(events) > 0 {
		last := &events[len(events)-1]
		v.copy, v.changed = last.copy, time.UnixMilli(last.end())
	} else if slices.Contains(f.routing.filtered, subjectOf(sub.ID)) {
		v.State = Filtered
	}
	for i := range events {
		if events[i].copy == v.copy {
			v.apply(&events[i])
		}
	}
	return v
}

// apply takes the next event of the deciding copy. Events are recorded by whoever saw them, so a
// push that was under way may follow the purge of its message.
func (v *verdict) apply(e *event) {
	switch {
	case e.kind == delivered || v.State == Delivered:
		v.State = Delivered
	case e.kind == discarded:
		v.State = Discarded
	case e.kind == replayed && v.State == Discarded:
		v.State = Waiting
	case v.State == Discarded:
	case e.kind == died:
		v.State, v.Reason = Dead, e.reason
	case e.kind == failed && v.State != Dead:
		v.State = Retrying
	}
}

// ended reports whether the records alone decide the state.
func (v *verdict) ended() bool {
	return v.State == Delivered || v.State == Filtered || v.State == Discarded
}

// confirm asks the subscription's lanes where a message that has not ended is now.
func (h *History) confirm(ctx context.Context, topic *model.Topic, v *verdict) error {
	if there, err := h.locate(ctx, topic, v); there || err != nil {
		return err
	}
	// It may have left the lanes since the records were read.
	h.flush(ctx, topic.ID)
	again, err := h.load(ctx, topic, v.found.key, false)
	if err != nil {
		return err
	}
	if again != nil {
		if later := judge(again, v.sub); later != nil {
			*v = *later
		}
	}
	if there, err := h.locate(ctx, topic, v); there || err != nil {
		return err
	}
	switch age := h.now().Sub(v.changed); {
	case v.State == Dead && age >= model.DeadLetterRetention-sharedLag: // its dead letter has expired
	case v.State == Waiting && (v.found.inStream && age < streamLag || h.store.Shared() && age < sharedLag):
	default:
		v.State, v.Reason = Unknown, ""
	}
	return nil
}

// locate follows a copy from the backlog to the dead letters and back, and reports whether it found
// it. A verdict that has ended counts as found.
func (h *History) locate(ctx context.Context, topic *model.Topic, v *verdict) (bool, error) {
	if v.ended() {
		return true, nil
	}
	backlog, id := h.lanes.OfSubscription(topic, v.sub), v.copy.on(v.found.key)
	inBacklog := func(id model.ID) (*lane.Entry, error) {
		return backlog.Get(ctx, store.Ref{ID: id, Key: v.found.orderKey, Offset: v.found.offset})
	}
	var e *lane.Entry
	var err error
	if v.State != Dead {
		e, err = inBacklog(id)
	}
	if e == nil && err == nil {
		e, err = backlog.Dead().Get(ctx, store.Ref{ID: backlog.DeadID(id)})
	}
	if e == nil && err == nil {
		e, err = inBacklog(backlog.RedrivenID(backlog.DeadID(id)))
	}
	switch {
	case e == nil:
		return false, err
	case e.Message.Origin != nil:
		v.State, v.Reason = Dead, e.Message.Origin.Reason
	case e.Attempts == 0:
		v.State, v.Reason, v.NextTry = Waiting, "", e.Message.Due
	default:
		v.State, v.Reason = Retrying, ""
		if last := e.PushNote().Last; last != nil {
			v.NextTry = last.NextTry
		}
	}
	return true, nil
}

func (h *History) confirmAll(ctx context.Context, topic *model.Topic, verdicts []*verdict) error {
	open := slices.DeleteFunc(slices.Clone(verdicts), (*verdict).ended)
	return parallel.AtMost(laneReads, len(open), func(i int) error { return h.confirm(ctx, topic, open[i]) })
}

var fates = map[kind]lane.Fate{died: lane.Died, redriven: lane.Redriven, replayed: lane.Replayed, discarded: lane.Discarded}

// deliveries completes confirmed verdicts.
func deliveries(verdicts []*verdict) []Delivery {
	all := make([]Delivery, len(verdicts))
	for i, v := range verdicts {
		d := v.Delivery
		d.Subscription, d.Message = v.sub.Name, v.found.summary()
		for _, e := range v.found.eventsOf(subjectOf(v.sub.ID)) {
			if fate, moved := fates[e.kind]; moved {
				d.Moves = append(d.Moves, Move{time.UnixMilli(e.at), fate})
			} else if e.kind == delivered || e.kind == failed {
				d.Attempts = append(d.Attempts, e.attempt(d.Message.ID))
			}
		}
		if d.State != Dead {
			d.Reason = ""
		}
		shown := max(maxAttemptsShown/len(verdicts), 1)
		d.AttemptCount = len(d.Attempts)
		d.Attempts, d.Moves = d.Attempts[max(len(d.Attempts)-shown, 0):], d.Moves[max(len(d.Moves)-shown, 0):]
		all[i] = d
	}
	return all
}
