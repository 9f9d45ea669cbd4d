package push

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	backoffRetries     = 3
	backoffGap         = 10 * time.Second
	exponentialRetries = 176
	lastDoubling       = 9 // 512 s

	maxReason = 400
)

// attempt is one try of one entry, and how it went.
type attempt struct {
	lane.Entry
	note  lane.PushNote
	retry bool
	push  endpoint.Push
}

func newAttempt(e lane.Entry) *attempt {
	a := &attempt{Entry: e, note: e.PushNote(), retry: e.Attempts > 0}
	a.push = endpoint.Push{Entry: e.ID, Message: &a.Message, Served: a.note.Served}
	return a
}

func send(ctx context.Context, via endpoint.Sender, batch ...*attempt) {
	pushes := make([]*endpoint.Push, len(batch))
	for i, a := range batch {
		pushes[i] = &a.push
	}
	via.Send(ctx, pushes)
}

// retryGap returns the wait after a message's nth failure, or false if that was its last attempt.
func retryGap(policy model.RetryPolicy, failures int) (time.Duration, bool) {
	if policy == model.BackoffRetry {
		return backoffGap + rand.N(backoffGap), failures <= backoffRetries //nolint:gosec // jitter
	}
	return time.Second << min(failures-1, lastDoubling), failures <= exponentialRetries
}

// conclude counts a finished attempt, and gives an entry that is not delivered its next state. After
// a failure, a.note.Last describes it; a zero NextTry there means a dead letter.
func (p *Pusher) conclude(sub *model.Subscription, a *attempt) {
	now := p.now()
	a.note.Served = a.push.Served
	switch {
	case a.push.Postponed:
		a.Retry(now.Add(time.Second), a.note)
	case a.push.Failure == nil:
		p.metrics.Observe(sub.Account, metric.PushLatency, a.push.Latency)
		p.metrics.Observe(sub.Account, metric.PushLag, now.Sub(a.Message.Due))
		p.metrics.Add(sub.Account, metric.Pushed, 1)
		return
	default:
		p.metrics.Observe(sub.Account, metric.PushLatency, a.push.Latency)
		p.metrics.Add(sub.Account, metric.PushFailed, 1)
		a.Attempts++
		a.note.Last = &model.Attempt{
			At: now.Add(-a.push.Latency), MessageID: a.Message.ID, Number: a.Attempts, Status: a.push.Failure.Status, Latency: a.push.Latency,
			Error: presentable(sub, a.push.Failure.Reason), Response: presentable(sub, a.push.Failure.Response),
		}
		gap, again := retryGap(sub.Retry, a.Attempts)
		next := model.CeilMilli(now.Add(max(gap, a.push.Failure.RetryAfter)))
		if again && a.push.Failure.Fault != transport.Permanent && next.Before(a.Message.Expires) {
			a.note.Last.NextTry = next
		}
		a.Retry(next, a.note)
	}
}

func (a *attempt) delivered() bool { return a.push.Failure == nil && !a.push.Postponed }

func (a *attempt) dead() bool { return a.push.Failure != nil && a.note.Last.NextTry.IsZero() }

// change returns what stores the outcome of a concluded attempt that is not dead.
func (a *attempt) change() store.Change {
	if a.delivered() {
		return a.Deleted()
	}
	return a.Restated()
}

// letter returns the dead letter that a dead attempt becomes.
func (a *attempt) letter() lane.Letter {
	return lane.Letter{Entry: &a.Entry, Reason: a.note.Last.Error}
}

// presentable returns the start of an endpoint's words as valid UTF-8, without secrets that it echoed.
func presentable(sub *model.Subscription, text string) string {
	text = endpoint.Redact(sub, text)
	return strings.ToValidUTF8(text[:min(len(text), maxReason)], "\uFFFD")
}
