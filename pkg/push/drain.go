package push

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// TaskKind is the kind of the agenda tasks that Shift.Drain handles.
const TaskKind = "push"

const (
	storeTimeout = 10 * time.Second
	// leaseMargin is the part of an entry's lease that is not its request.
	leaseMargin = 20 * time.Second
	// recheckAfter is when a task that waits to be woken gets a turn anyway, in case its instance has died.
	recheckAfter = time.Minute
	// localRecheckAfter takes its place where a restart makes such tasks due.
	localRecheckAfter = 10 * time.Minute
	// lagPause spaces the turns of a task whose work the index shows as due and no claim finds.
	lagPause = 250 * time.Millisecond
)

// taskSpec finds a task's subscription. The JSON tags are the stored format.
type taskSpec struct {
	Topic model.ID `json:"topic"`
	Name  string   `json:"name"`
}

// Task returns the task that drains the subscription's lane.
func Task(sub *model.Subscription) agenda.Task {
	return agenda.Task{ID: sub.ID, Kind: TaskKind, Account: sub.Account, Spec: taskSpec{Topic: sub.TopicID, Name: sub.Name}}
}

// progress is what a task remembers between turns, in Unix milliseconds where it is a time. The JSON
// tags are the stored format.
type progress struct {
	Pace pace `json:"p"`
	// Quick says that the endpoint was quick enough for the crew.
	Quick bool `json:"q,omitempty"`
	// RateEmpty is flow.emptyAt.
	RateEmpty int64 `json:"r,omitempty"`
	// LastPush is later than the status's by as long as that took to write.
	LastPush int64 `json:"t,omitempty"`
	// UntriedNext gives untried messages the next claim, so that retries cannot use up a cap.
	UntriedNext bool `json:"u,omitempty"`
	// ExpireAt is when a halted backlog is next searched for what has expired, and Searched when it last was.
	ExpireAt int64 `json:"e,omitempty"`
	Searched int64 `json:"s,omitempty"`
	// Lend says that the rate is to be lent once the backlog is empty.
	Lend bool `json:"l,omitempty"`
}

// drainer is one turn on a subscription's backlog. It starts requests for as long as it can, and
// ends soon once it would only wait.
type drainer struct {
	*Shift
	turn     *agenda.Turn
	spec     taskSpec
	progress progress
	flow     *flow
	// lane is the backlog's ID when the turn began.
	lane model.ID

	// refresh keeps these up to date. sub is nil once the subscription is gone.
	destination
	topic  *model.Topic
	status status

	// active is when the turn last began a request.
	active time.Time
	// worked says that the turn has claimed something.
	worked bool
}

// Drain is the agenda.Handler of TaskKind: it pushes what is due in one subscription's backlog.
func (s *Shift) Drain(ctx context.Context, turn *agenda.Turn) (agenda.Outcome, error) {
	d := &drainer{Shift: s, turn: turn, active: time.Now()}
	if err := turn.Spec(&d.spec); err != nil {
		return agenda.Outcome{}, err
	}
	err := d.readSubscription(ctx)
	if err != nil || d.sub == nil {
		return agenda.Outcome{Finished: err == nil}, err
	}
	sub := d.sub
	d.begin()
	last, err := d.run(ctx)

	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	news, endErr := d.end(ending, sub, last)
	outcome := agenda.Outcome{Finished: d.sub == nil}
	err = cmp.Or(err, endErr)
	switch {
	case err != nil || outcome.Finished:
	case news:
		outcome.Next = d.now()
	default:
		outcome, err = d.outcome(ctx, last)
	}
	outcome.Worked = d.worked
	outcome.Progress, _ = json.Marshal(d.progress) // cannot fail
	return outcome, err
}

func (d *drainer) begin() {
	if json.Unmarshal(d.turn.Progress(), &d.progress) != nil || d.progress.Pace >= paces {
		d.progress = progress{Pace: unknown}
	}
	d.lane, d.flow = d.sub.Lane, d.flows.of(d.sub, d.now())
	switch {
	case d.sub.MaxRate == 0:
	case d.turn.Interrupted:
		d.flow.emptiedAt(time.Now())
	default:
		d.flow.emptiedAt(time.UnixMilli(d.progress.RateEmpty))
	}
	d.flow.mu.Lock()
	defer d.flow.mu.Unlock()
	d.flow.turns++
	if d.flow.pace == unknown {
		d.flow.pace, d.flow.known, d.flow.quick = d.progress.Pace, d.progress.Pace != unknown, d.progress.Quick
	}
}

// end leaves the flow to the shift. It reports whether something changed too late for the turn to act on.
func (d *drainer) end(ctx context.Context, sub *model.Subscription, last obstacle) (news bool, err error) {
	f := d.flow
	d.progress.Pace, d.progress.RateEmpty = f.load().pace, 0
	if sub.MaxRate > 0 {
		d.progress.RateEmpty = model.CeilMilli(f.emptyAt()).UnixMilli()
	}
	f.mu.Lock()
	f.turns--
	d.progress.Quick = f.quick
	// A plain delivery is no news to a turn that found its whole backlog empty.
	news = f.news || len(f.changed) > 0 && (last.kind != empty || last.from.Priority != 0)
	err, f.storeErr = f.storeErr, nil
	f.mu.Unlock()
	if last.kind != busy {
		d.scheduler.give(f.takeGrant())
	}
	return news, errors.Join(err, d.reserveOpen(ctx, sub, f))
}

// run starts requests until an obstacle outlasts the turn's patience, and returns that obstacle.
func (d *drainer) run(ctx context.Context) (obstacle, error) {
	for first := true; ctx.Err() == nil; first = false {
		if err := d.flow.catchUp(); err != nil {
			return obstacle{}, err
		}
		err := d.refresh(ctx, first)
		if err != nil || d.sub == nil {
			return obstacle{}, err
		}
		d.progress.UntriedNext = d.progress.UntriedNext || first && d.status.Trial
		met, err := d.step(ctx)
		if err != nil {
			return met, err
		}
		if met.kind == none {
			continue
		}
		again, err := d.await(ctx, met)
		// A turn that was stopped leaves by the end of the loop, which hands its task back as due.
		if err != nil || !again && ctx.Err() == nil {
			return met, err
		}
	}
	return obstacle{}, nil
}

// catchUp clears the flow's signals, since the turn is about to read what they announce.
func (f *flow) catchUp() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-f.changed:
	default:
	}
	err := f.storeErr
	f.news, f.storeErr = false, nil
	return err
}

// readSubscription rereads the subscription and its topic.
func (d *drainer) readSubscription(ctx context.Context) error {
	scope := d.spec.Topic.String()
	sub, err := d.catalog.Subscriptions.Get(ctx, scope, d.spec.Name)
	if sub != nil && (sub.Paused || sub.ID != d.turn.ID) {
		// A cached copy may be from before the resume that woke this turn, and nothing would wake it again.
		sub, err = d.catalog.Subscriptions.Latest(ctx, scope, d.spec.Name)
	}
	var topic *model.Topic
	if sub != nil && sub.ID == d.turn.ID {
		topic, err = d.topicOf(ctx, sub)
	}
	switch {
	case err != nil:
	case topic == nil:
		d.sub = nil
	case sub != d.sub || topic != d.topic:
		d.sub, d.topic, d.backlog = sub, topic, d.lanes.OfSubscription(topic, sub)
	}
	return err
}

// refresh rereads the subscription and its status, and brings the flow in line with them.
func (d *drainer) refresh(ctx context.Context, first bool) error {
	err := d.readSubscription(ctx)
	if err != nil || d.sub == nil {
		return err
	}
	d.flow.setRate(d.sub)
	spent := d.flow.spentBreaker()
	d.status, err = d.statuses.cached(ctx, d.sub)
	// A cached status may be from before the write that woke this turn, or that ended the last one.
	others, _ := d.reservedByOthers(&d.status)
	if err == nil && d.catalog.Shared() && (first || d.status.open() || others > 0) {
		d.status, err = d.statuses.latest(ctx, d.sub)
	}
	if err == nil {
		err = d.probeEarly(ctx)
	}
	if err != nil {
		return err
	}
	return cmp.Or(d.flow.follow(&d.status, d.now(), spent), d.returnToRelay(ctx))
}

// topicOf returns a subscription's topic, or nil if that has been deleted.
func (p *Pusher) topicOf(ctx context.Context, sub *model.Subscription) (*model.Topic, error) {
	topic, err := p.catalog.Topics.Get(ctx, sub.Account, sub.Topic)
	if topic != nil && topic.ID != sub.TopicID {
		topic, err = p.catalog.Topics.Latest(ctx, sub.Account, sub.Topic)
	}
	if topic == nil || topic.ID != sub.TopicID {
		return nil, err
	}
	return topic, nil
}

// backlogOf opens a subscription's backlog, or returns nil if its topic has been deleted.
func (p *Pusher) backlogOf(ctx context.Context, sub *model.Subscription) (*lane.Lane, error) {
	topic, err := p.topicOf(ctx, sub)
	if topic == nil {
		return nil, err
	}
	return p.lanes.OfSubscription(topic, sub), nil
}

// outcome says when the next turn is needed, after one that ended at the given obstacle.
func (d *drainer) outcome(ctx context.Context, last obstacle) (agenda.Outcome, error) {
	now, current := d.now(), d.flow.load()
	if last.kind == none || d.sub.Lane != d.lane {
		return agenda.Outcome{Next: now}, nil
	}
	recheck := store.Never
	if current.open+current.unstored > 0 || last.kind == busy {
		recheck = now.Add(min(d.sub.Timeout+leaseMargin, recheckAfter))
	}
	if last.kind == busy {
		if current.waiting && !d.catalog.Shared() {
			recheck = now.Add(localRecheckAfter)
		}
		return agenda.Outcome{Next: model.Earlier(last.until, recheck), Firm: true}, nil
	}
	// The search comes first, since a dead letter makes the next message of its key due.
	searchAt, err := d.expireOvertaken(ctx, current)
	if err != nil {
		return agenda.Outcome{}, err
	}
	next, err := d.nextDue(ctx, last.from)
	if next.Before(store.Never) {
		next = model.Earlier(next, searchAt)
	}
	switch {
	case err != nil:
		return agenda.Outcome{}, err
	case last.kind == empty:
		if d.catalog.Shared() && now.Sub(next) > lagPause {
			next = now.Add(lagPause)
		}
		return agenda.Outcome{Next: model.Earlier(next, recheck)}, cmp.Or(d.endTrial(ctx), d.returnToRelay(ctx), d.lendRate(ctx))
	case !next.Before(store.Never), last.kind == limited && next.After(last.until):
		// Nothing is held back, so the next message may as well wake the task.
		return agenda.Outcome{Next: next}, d.lendRate(ctx)
	case current.open > 0:
		// A message that has expired while its request is open may yet be delivered.
		next = recheck
	case last.until.Sub(now) < model.MinRetention/2 && last.kind == limited:
		next = last.until
	default:
		next, err = d.expire(ctx)
	}
	return agenda.Outcome{Next: model.Earlier(next, last.until), Firm: !d.mayProbeEarly(), NoRecheck: true}, err
}

func (d *drainer) nextDue(ctx context.Context, from lane.Selection) (time.Time, error) {
	next, err := d.backlog.NextDue(ctx, from)
	d.flow.mu.Lock()
	defer d.flow.mu.Unlock()
	if d.flow.soonest.After(d.now()) {
		next = model.Earlier(next, d.flow.soonest)
	}
	return next, err
}
