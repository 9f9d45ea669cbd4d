package push

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// TaskKind is the kind of the agenda tasks that Drain handles.
const TaskKind = "push"

const (
	// linger is how long a drainer stays on an empty lane, which saves a busy one the agenda's writes.
	linger       = time.Second
	storeTimeout = 10 * time.Second
	// leaseMargin is the part of an entry's lease that is not its request.
	leaseMargin = 20 * time.Second
)

// taskSpec finds a task's subscription. The JSON tags are the stored format.
type taskSpec struct {
	Topic model.ID `json:"topic"`
	Name  string   `json:"name"`
}

// Task returns the task that drains the subscription's lane.
func Task(sub *model.Subscription) agenda.Task {
	return agenda.Task{ID: sub.ID, Kind: TaskKind, Spec: taskSpec{Topic: sub.TopicID, Name: sub.Name}}
}

// drainer is one turn on a subscription's lane. Its loop claims, a goroutine for each request sends,
// and a settler stores the outcomes, all at the same time.
type drainer struct {
	*Pusher
	turn *agenda.Turn
	spec taskSpec
	// lane is the backlog's ID when the turn began. The loop refreshes the other four.
	lane    model.ID
	backlog *lane.Lane
	sub     *model.Subscription
	status  status
	flow    *flow

	settler  *settler
	requests sync.WaitGroup
	// freed signals that a request has ended.
	freed chan struct{}
	// untriedNext gives untried messages the next claim, so that retries cannot use up the rate.
	untriedNext bool

	mu   sync.Mutex
	load load
}

// load is what a turn's requests are doing and have seen.
type load struct {
	requests, retries, bytes int
	// active is when a request last began or ended.
	active time.Time
	// succeeded and troubled are when a push last arrived promptly, and when one did not.
	succeeded, troubled time.Time
	retryAfter          time.Duration
	reason              string
}

// Drain is the agenda.Handler of TaskKind: it pushes what is due in one subscription's lane.
func (p *Pusher) Drain(ctx context.Context, turn *agenda.Turn) (agenda.Outcome, error) {
	// Counted before any read, so that turns which start together know of each other.
	p.workers.busy.Add(1)
	defer p.workers.busy.Add(-1)
	d := &drainer{Pusher: p, turn: turn, freed: make(chan struct{}, 1), load: load{active: time.Now()}}
	if err := turn.Spec(&d.spec); err != nil {
		return agenda.Outcome{}, err
	}
	if err := d.refresh(ctx); err != nil || d.sub == nil {
		return agenda.Outcome{Finished: err == nil}, err
	}
	if p.catalog.Shared() && d.sub.MaxRate > 0 {
		// Another instance may just have used up the rate.
		d.flow.limiter.ReserveN(time.Now(), max(int(d.flow.limiter.Tokens()), 0))
	}
	d.lane = d.sub.Lane
	d.settler = startSettler(context.WithoutCancel(ctx), p, d.sub, d.backlog)
	err := d.run(ctx)
	d.requests.Wait()
	soonest, settleErr := d.settler.stop()
	// The last requests may have tripped the breaker, and the next turn may be another instance's.
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	if err := cmp.Or(err, settleErr, d.refresh(ending)); err != nil || d.sub == nil {
		return agenda.Outcome{Finished: err == nil}, err
	}
	return d.outcome(ctx, soonest)
}

// run returns when the lane has been idle for a while, or may not be worked on.
func (d *drainer) run(ctx context.Context) error {
	for ctx.Err() == nil && !d.settler.failed() {
		if err := d.refresh(ctx); err != nil || d.halted() {
			return err
		}
		var more bool
		var err error
		if d.status.open() {
			more, err = d.probe(ctx)
		} else {
			more, err = d.step(ctx)
		}
		if err != nil || !more {
			return err
		}
	}
	return ctx.Err()
}

// halted reports whether nothing may be sent now.
func (d *drainer) halted() bool {
	return d.sub == nil || d.sub.Lane != d.lane || d.sub.Paused || d.status.ProbeAt.After(d.now())
}

// refresh rereads the subscription, which is nil once it is gone, and brings its status up to date.
func (d *drainer) refresh(ctx context.Context) error {
	scope := d.spec.Topic.String()
	sub, err := d.catalog.Subscriptions.Get(ctx, scope, d.spec.Name)
	if sub != nil && (sub.Paused || sub.ID != d.turn.ID) {
		// Stopping on a stale copy would be for good: the wake-up has been used.
		sub, err = d.catalog.Subscriptions.Latest(ctx, scope, d.spec.Name)
	}
	d.sub = nil
	if sub == nil || sub.ID != d.turn.ID {
		return err
	}
	backlog, err := d.backlogOf(ctx, sub)
	if backlog == nil {
		return err
	}
	d.sub, d.backlog, d.flow = sub, backlog, d.flows.of(sub)
	return d.shareHealth(ctx)
}

// backlogOf opens a subscription's backlog, or returns nil if its topic has been deleted.
func (p *Pusher) backlogOf(ctx context.Context, sub *model.Subscription) (*lane.Lane, error) {
	topic, err := p.catalog.Topics.Get(ctx, sub.Account, sub.Topic)
	if topic != nil && topic.ID != sub.TopicID {
		topic, err = p.catalog.Topics.Latest(ctx, sub.Account, sub.Topic)
	}
	if topic == nil || topic.ID != sub.TopicID {
		return nil, err
	}
	return p.lanes.OfSubscription(topic, sub), nil
}

func (d *drainer) snapshot() load {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.load
}

// outcome says when the next turn is needed. soonest is the earliest retry that this turn stored,
// which a shared store's index may not show yet.
func (d *drainer) outcome(ctx context.Context, soonest time.Time) (agenda.Outcome, error) {
	now := d.now()
	next, err := d.backlog.NextDue(ctx, lane.Selection{})
	if err != nil {
		return agenda.Outcome{}, err
	}
	if soonest.After(now) {
		next = model.Earlier(next, soonest)
	}
	// With nothing to hold back, the next message may as well wake the task.
	if d.sub.Lane != d.lane || !d.halted() || !next.Before(store.Never) {
		return agenda.Outcome{Next: next}, nil
	}
	if next, err = d.expire(ctx); err == nil && !d.sub.Paused {
		next = model.Earlier(next, d.status.ProbeAt)
	}
	return agenda.Outcome{Next: next, Firm: true}, err
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
