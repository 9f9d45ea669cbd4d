package push

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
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

	failure *transport.Failure
	latency time.Duration
	// postponed says that the entry is not done through no fault of the endpoint, and spends no attempt.
	postponed bool
}

func newAttempt(e lane.Entry) *attempt {
	return &attempt{Entry: e, note: e.PushNote(), retry: e.Attempts > 0}
}

// sender delivers for one subscription, as it was configured at one moment.
type sender interface {
	// send tries each attempt, and sets its outcome.
	send(ctx context.Context, batch []*attempt)
}

// newSender does what may be slow, such as making a key, before any attempt is timed.
func (p *Pusher) newSender(ctx context.Context, sub *model.Subscription) (sender, error) {
	to, err := parseEndpoint(&sub.SubscriptionSettings)
	switch {
	case err != nil:
		return nil, err
	case to.kind == model.HTTPEndpoint:
		return p.newHTTPSender(ctx, sub, to.url)
	case to.kind == model.QueueEndpoint:
		return &queueSender{p, sub, to.address}, nil
	default:
		return &providerSender{p, sub, to.address}, nil
	}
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
	switch {
	case a.postponed:
		a.Retry(now.Add(time.Second), a.note)
	case a.failure == nil:
		p.metrics.Observe(sub.Account, metric.PushLatency, a.latency)
		p.metrics.Observe(sub.Account, metric.PushLag, now.Sub(a.Message.Due))
		p.metrics.Add(sub.Account, metric.Pushed, 1)
		return
	default:
		p.metrics.Observe(sub.Account, metric.PushLatency, a.latency)
		p.metrics.Add(sub.Account, metric.PushFailed, 1)
		a.Attempts++
		a.note.Last = &model.Attempt{
			At: now.Add(-a.latency), MessageID: a.Message.ID, Number: a.Attempts, Status: a.failure.Status, Latency: a.latency,
			Error: presentable(sub, a.failure.Reason), Response: presentable(sub, a.failure.Response),
		}
		gap, again := retryGap(sub.Retry, a.Attempts)
		next := model.CeilMilli(now.Add(max(gap, a.failure.RetryAfter)))
		if again && a.failure.Fault != transport.Permanent && next.Before(a.Message.Expires) {
			a.note.Last.NextTry = next
		}
		a.Retry(next, a.note)
	}
}

func (a *attempt) delivered() bool { return a.failure == nil && !a.postponed }

func (a *attempt) dead() bool { return a.failure != nil && a.note.Last.NextTry.IsZero() }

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
	text = redact(sub, text)
	return strings.ToValidUTF8(text[:min(len(text), maxReason)], "\uFFFD")
}

func subscriptionAttr(sub *model.Subscription) slog.Attr {
	return slog.Group("subscription", "account", sub.Account, "topic", sub.Topic, "name", sub.Name)
}
