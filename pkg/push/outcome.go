package push

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

// Result says what follows a push.
type Result string

// The results of a push.
const (
	Delivered Result = "delivered"
	// Retrying means that the push failed, and is tried again at Attempt.NextTry.
	Retrying Result = "retrying"
	// Dead means that the push failed, and the message has become a dead letter.
	Dead Result = "dead"
	// Postponed means that kurir could not finish the push. It spends no attempt, and is soon made again.
	Postponed Result = "postponed"
)

// Outcome is one push of one message to one subscription, and what follows it.
type Outcome struct {
	// Entry is the ID that the message has in the backlog. It is the log entry's too, unless the
	// message was replayed or redriven.
	Entry model.ID
	// Message must not be changed, nor kept: it holds the body.
	Message *model.Message
	// Attempt has the status and the start of the answer for a success too. It holds no secret.
	Attempt model.Attempt
	// Endpoint is masked as it is for a caller who may manage the subscription.
	Endpoint string
	Result   Result
}

// Observer hears of every Outcome and Change. Pushes wait for it, so it seldom takes long.
type Observer interface {
	Pushed(ctx context.Context, sub *model.Subscription, outcomes []Outcome)
	Changed(ctx context.Context, sub *model.Subscription, change Change)
}

// recordOutcomes is the one point that every push passes: the drainer's, the relay's, and a direct
// delivery to a queue. A failure passes it once what follows has been stored, and a delivery in any
// case. Pushes wait for it, so it must be quick. A message that becomes a dead letter without a
// push, by expiring, passes lane.Lane.DeadLetter instead.
func (p *Pusher) recordOutcomes(ctx context.Context, sub *model.Subscription, outcomes []Outcome) {
	if p.Observer != nil {
		p.Observer.Pushed(ctx, sub, outcomes)
	}
	pushes := make([]history.Push, 0, len(outcomes))
	delivered := 0
	for i := range outcomes {
		o := &outcomes[i]
		switch o.Result {
		case Postponed:
			continue
		case Delivered:
			delivered++
		}
		push := history.Push{Entry: o.Entry, Message: o.Message, Attempt: o.Attempt, Delivered: o.Result == Delivered}
		push.Attempt.Endpoint = o.Endpoint
		pushes = append(pushes, push)
		// A direct delivery is no request, and has no latency.
		if o.Attempt.Latency > 0 {
			p.metrics.Observe(sub.Account, metric.PushLatency, o.Attempt.Latency)
			if o.Result == Delivered {
				p.metrics.Observe(sub.Account, metric.PushLag, o.Attempt.At.Add(o.Attempt.Latency).Sub(o.Message.Due))
			}
		}
	}
	if delivered > 0 {
		p.metrics.Add(sub.Account, metric.Pushed, delivered)
	}
	if failed := len(pushes) - delivered; failed > 0 {
		p.metrics.Add(sub.Account, metric.PushFailed, failed)
	}
	p.history.Pushed(ctx, sub, pushes)
}

// ChangeKind names a change in whether a subscription's pushes are sent.
type ChangeKind string

// The kinds of change.
const (
	BreakerOpened ChangeKind = "breaker-opened"
	BreakerClosed ChangeKind = "breaker-closed"
	Paused        ChangeKind = "paused"
	Resumed       ChangeKind = "resumed"
)

// Change is a breaker that has opened or closed, or a pause that has begun or ended.
type Change struct {
	Kind ChangeKind
	// ByOwner is true if a call made the change, and false if the endpoint's answers did.
	ByOwner bool
	// Reason is the failure that opened the breaker, or why kurir paused. It holds no secret.
	Reason string
}

// RecordChange is the one point that every Change passes, once it is stored. Only the instance
// whose write made the change calls it.
func (p *Pusher) RecordChange(ctx context.Context, sub *model.Subscription, change Change) {
	if p.Observer != nil {
		p.Observer.Changed(ctx, sub, change)
	}
	switch {
	case change.ByOwner:
	case change.Kind == BreakerOpened:
		p.metrics.Add(sub.Account, metric.BreakerTrips, 1)
		p.log.WarnContext(ctx, "the breaker opened: the endpoint keeps failing", endpoint.LogAttr(sub), "reason", change.Reason)
	case change.Kind == BreakerClosed:
		p.log.InfoContext(ctx, "the breaker closed: the endpoint takes pushes again", endpoint.LogAttr(sub))
	case change.Kind == Paused:
		p.log.WarnContext(ctx, "the subscription was paused", endpoint.LogAttr(sub), "reason", change.Reason)
	}
}
