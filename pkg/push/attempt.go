package push

import (
	"container/list"
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/store"
)

const maxReason = 400

// attempt is one try of one entry, and how it went.
type attempt struct {
	lane.Entry
	note  lane.PushNote
	retry bool
	push  endpoint.Push
	// slow says that the endpoint kept the request waiting for slowPush or longer.
	slow bool
	// outcome is set by conclude.
	outcome Outcome

	// The rest is for an attempt that a turn began.
	to      destination
	places  ticket
	breaker *breaker
	onTrial bool
	began   time.Time
	listed  *list.Element
}

func newAttempt(e lane.Entry) *attempt {
	a := &attempt{Entry: e, note: e.PushNote(), retry: e.Attempts > 0}
	a.push = endpoint.Push{Entry: e.ID, Message: &a.Message, Attempt: e.Attempts + 1, Served: a.note.Served}
	return a
}

// send makes the attempts. One that found no socket is postponed.
func (p *Pusher) send(ctx context.Context, sub *model.Subscription, via endpoint.Sender, batch ...*attempt) {
	pushes := make([]*endpoint.Push, len(batch))
	for i, a := range batch {
		pushes[i] = &a.push
	}
	watch := p.startStopwatch()
	via.Send(ctx, pushes)
	for _, a := range batch {
		push := &a.push
		a.slow = push.Latency >= slowPush && watch.waited() >= slowPush
		if push.Failure != nil && push.Failure.Local {
			push.Failure, push.Postponed = nil, true
			p.socketWarning.Do(func() {
				p.log.WarnContext(ctx, "pushes are postponed for lack of sockets: raise the limit of open files", endpoint.LogAttr(sub))
			})
		}
	}
}

// conclude decides what follows a finished attempt, and gives an entry that is not delivered its next state.
func (p *Pusher) conclude(sub *model.Subscription, a *attempt) {
	now, failure := p.now(), a.push.Failure
	a.note.Served = a.push.Served
	a.outcome = Outcome{Entry: a.ID, Message: &a.Message, Endpoint: shownEndpoint(sub), Attempt: model.Attempt{
		At: now.Add(-a.push.Latency), MessageID: a.Message.ID, Number: a.Attempts + 1, Latency: a.push.Latency,
	}}
	made := &a.outcome.Attempt
	switch {
	case a.push.Postponed:
		a.outcome.Result, made.NextTry = Postponed, now.Add(time.Second)
		a.Retry(made.NextTry, a.note)
	case failure == nil:
		a.outcome.Result = Delivered
		made.Status, made.Response = a.push.Answer.Status, presentable(sub, a.push.Answer.Response)
	default:
		a.Attempts++
		made.Status, made.Error, made.Response = failure.Status, presentable(sub, failure.Reason), presentable(sub, failure.Response)
		gap, jitter := sub.RetryGap(a.Attempts)
		gap += rand.N(jitter + 1) //nolint:gosec // jitter
		next := model.CeilMilli(now.Add(max(gap, failure.RetryAfter)))
		a.outcome.Result = Dead
		// The pause that follows a 410 keeps the whole backlog, this message too.
		if gone(sub, failure) || a.Attempts < sub.Attempts() && failure.Fault != transport.Permanent && next.Before(a.Message.Expires) {
			a.outcome.Result, made.NextTry = Retrying, next
		}
		a.note.Last = made
		a.Retry(next, a.note)
	}
}

// outcomesOf returns the outcomes of the attempts that were made. If what follows them could not be
// stored, only the deliveries stand.
func outcomesOf(attempts []*attempt, stored bool) []Outcome {
	outcomes := make([]Outcome, 0, len(attempts))
	for _, a := range attempts {
		if a.delivered() || stored && a.outcome.Result != "" {
			outcomes = append(outcomes, a.outcome)
		}
	}
	return outcomes
}

func shownEndpoint(sub *model.Subscription) string {
	if !strings.Contains(sub.Endpoint, "@") {
		return sub.Endpoint // it has nothing to mask, which saves parsing it for every push
	}
	return model.MaskEndpoint(sub.Endpoint)
}

func (a *attempt) delivered() bool { return a.outcome.Result == Delivered }

func (a *attempt) dead() bool { return a.outcome.Result == Dead }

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
