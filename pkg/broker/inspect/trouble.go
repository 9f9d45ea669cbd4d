package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Trouble is a reason for someone to look at a resource. A lower one is more urgent. Events are
// raised from troubles, so the console and the alerts cannot disagree.
type Trouble int

// The kinds of trouble.
const (
	BreakerOpen Trouble = iota
	// PushesFailing means that a waiting message has failed, however the others fare.
	PushesFailing
	// MessagesExpired means that messages were lost to retention in the last day or so.
	MessagesExpired
	// BacklogExpiring means that a message is past three quarters of its retention.
	BacklogExpiring
	HasDeadLetters
	// QueueMissing means that pushes would fail, if there were any, for lack of their queue.
	QueueMissing
	FilterRefused
	OldBacklog
	Paused
)

// OldBacklogAge is how long a message may be due before its backlog is trouble.
const OldBacklogAge = 15 * time.Minute

// Has reports whether the resource has the trouble.
func (s *Standing) Has(trouble Trouble) bool { return slices.Contains(s.Troubles, trouble) }

func (s *Standing) waiting() bool { return s.Backlog.Active+s.Backlog.Inactive > 0 }

// ExpiringAge is how long a message may be due before it is past three quarters of its retention.
func (s *Standing) ExpiringAge() time.Duration {
	if s.Queue != nil {
		return (s.Queue.Retention - s.Queue.Delay) / 4 * 3 // its retention counts from the send
	}
	return s.Topic.Retention / 4 * 3
}

func (s *Standing) diagnose(now time.Time) {
	paused := s.Subscription != nil && s.Subscription.Paused
	var age time.Duration
	if s.waiting() && !s.Backlog.Oldest.IsZero() {
		age = now.Sub(s.Backlog.Oldest)
	}
	for trouble, present := range [...]bool{
		QueueMissing:    s.MissingQueue != "" && (paused || s.Failure == nil),
		BreakerOpen:     s.waiting() && !paused && !s.Health.ProbeAt.IsZero(),
		PushesFailing:   !paused && s.Failure != nil,
		MessagesExpired: s.NewlyExpired > 0 || now.Before(s.LossNoticed.Add(model.Day)),
		BacklogExpiring: age > 0 && age >= s.ExpiringAge(),
		HasDeadLetters:  s.Dead.Total() > 0,
		FilterRefused:   len(s.Filters.Rivals) > 0 || s.Filters.BadFilter != "",
		OldBacklog:      age >= OldBacklogAge,
		Paused:          paused,
	} {
		if present {
			s.Troubles = append(s.Troubles, Trouble(trouble))
		}
	}
}

// Cause says what is behind one of the resource's troubles, as a clause without a full stop.
func (s *Standing) Cause(trouble Trouble) string {
	oldest := s.Backlog.Oldest.UTC().Format("2006-01-02 15:04 UTC")
	switch trouble {
	case QueueMissing:
		return fmt.Sprintf("the queue %s does not exist", s.MissingQueue)
	case BreakerOpen, PushesFailing:
		for _, failure := range []*model.Attempt{s.Failure, s.Health.LastFailure} {
			if failure != nil {
				return failure.Error
			}
		}
		return "the endpoint is not taking pushes"
	case MessagesExpired:
		return Messages(cmp.Or(s.NewlyExpired, s.Backlog.Expired)) + " expired undelivered"
	case BacklogExpiring:
		return fmt.Sprintf("the oldest message has been due since %s, and is past three quarters of its retention", oldest)
	case HasDeadLetters:
		return Messages(s.Dead.Total()) + " could not be delivered"
	case FilterRefused:
		if s.Filters.BadFilter != "" {
			return "a consumer offered a bad filter: " + s.Filters.BadFilter
		}
		return "consumers disagree on the filter"
	case OldBacklog:
		return "the oldest message has been due since " + oldest
	default:
		return cmp.Or(s.Subscription.PauseReason, "nothing is pushed until it is resumed")
	}
}

// Messages spells a number of messages.
func Messages(n int64) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", n)
}
