package event

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// FailingAge is how long a message may fail before its subscription is said to.
	FailingAge = 5 * time.Minute
	// DeadLetterGap is the least time between two events about one resource's dead letters.
	DeadLetterGap = 15 * time.Minute

	// A backlog is looked at no more often than every leastGap, and no less than every mostGap.
	leastGap = 5 * time.Minute
	mostGap  = inspect.OldBacklogAge
)

// watch is what is known about a backlog that may be in trouble. It goes by the resource's name, as
// those who leave it do. The JSON tags are the stored format.
type watch struct {
	Account string    `json:"account"`
	Ref     model.Ref `json:"ref,omitzero"`
	// Until is how long the watch stays even if the backlog is empty, so that senders need not renew it.
	Until time.Time `json:"until,omitzero"`
	// Looked is the last look at the backlog, and Next the next. It is zero if none is needed.
	Looked time.Time `json:"looked,omitzero"`
	Next   time.Time `json:"next,omitzero"`
	// Lane is the backlog that was looked at, and Open the incidents that it was in.
	Lane model.ID          `json:"lane,omitzero"`
	Open []model.EventType `json:"open,omitempty"`

	// BreakerCause and PauseCause say why the breaker has opened or kurir has paused, until that is an event.
	BreakerCause string `json:"breakerCause,omitempty"`
	PauseCause   string `json:"pauseCause,omitempty"`
	// Delivered is when a subscription that was said to fail was last seen to deliver.
	Delivered time.Time `json:"delivered,omitzero"`
	// Dead counts the dead letters since the last event about them, which was at DeadTold.
	Dead      int64     `json:"dead,omitempty"`
	DeadCause string    `json:"deadCause,omitempty"`
	DeadTold  time.Time `json:"deadTold,omitzero"`

	// Pending are the events that have been decided on, and may not have been raised yet.
	Pending []model.Event `json:"pending,omitempty"`

	// retryAt is set if attending to the watch has just failed.
	retryAt time.Time
}

// watchName is a hash, since an account, a topic and a name may be too long for a record's name.
func watchName(account string, ref model.Ref) string {
	sum := sha256.Sum256([]byte(account + "/" + string(ref.Kind) + "/" + ref.Path()))
	return hex.EncodeToString(sum[:16])
}

// lookBy brings the next look forward, as far as the last one allows.
func (w *watch) lookBy(at time.Time) {
	// Looks that fall on the same minute share one turn.
	at = model.Later(at, w.Looked.Add(leastGap)).Add(time.Minute - 1).Truncate(time.Minute).UTC()
	if w.Next.IsZero() || at.Before(w.Next) {
		w.Next = at
	}
}

func (w *watch) lookDue(now time.Time) bool { return !w.Next.IsZero() && !w.Next.After(now) }

func (w *watch) deadDue() time.Time { return w.DeadTold.Add(DeadLetterGap) }

// due returns when the task next has something to do with the watch. It may be zero, or store.Never.
func (w *watch) due() time.Time {
	if len(w.Pending) > 0 || w.BreakerCause != "" || w.PauseCause != "" {
		return time.Time{}
	}
	due := store.Never
	if !w.Next.IsZero() {
		due = w.Next
	}
	if w.Dead > 0 || !w.DeadTold.IsZero() {
		due = model.Earlier(due, w.deadDue())
	}
	return due
}

// orNil returns nil for a watch that holds nothing worth keeping.
func (w *watch) orNil() *watch {
	if w.due().Equal(store.Never) && len(w.Open) == 0 {
		return nil
	}
	return w
}

// set records whether the backlog is in an incident, and reports whether that has just begun.
func (w *watch) set(incident model.EventType, open bool) (begun bool) {
	was := w.in(incident)
	w.Open = slices.DeleteFunc(w.Open, func(t model.EventType) bool { return t == incident })
	if open {
		w.Open = append(w.Open, incident)
	}
	return open && !was
}

func (w *watch) in(incident model.EventType) bool { return slices.Contains(w.Open, incident) }
