package push

import (
	"context"
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/store"
)

// maxUnstored is how many outcomes may wait for the store before no more is claimed.
const maxUnstored = 2 * model.MaxBatch

// step starts the requests that it may, or returns what keeps it from starting any.
func (d *drainer) step(ctx context.Context) (obstacle, error) {
	current := d.flow.load()
	want, met := d.plan(current)
	if met.kind != none {
		return met, nil
	}
	if met, err := d.takeRateBack(ctx); err != nil || met.kind != none {
		return met, err
	}
	if met, err := d.giveWay(ctx, current, &want); err != nil || met.kind != none {
		return met, err
	}
	if !d.deadline.allows(d.sub.Timeout) {
		return d.ifDue(ctx, want.Selection, d.deadline.retire)
	}
	c, places := class{d.sub.Account, current.pace}, d.flow.takeGrant()
	if places.places == 0 && !current.waiting {
		places = d.scheduler.take(c, &d.flow.places, current.cost, want.Max*current.cost)
	}
	switch {
	case places.places > 0:
	case current.waiting || current.open+current.unstored > 0:
		return obstacle{kind: busy, until: store.Never}, nil
	default:
		return d.ifDue(ctx, want.Selection, func() { d.enqueue(c, d.flow, d.scheduler.firstGrant(c.pace, current.cost)) })
	}
	defer func() { d.scheduler.give(places) }()
	want.Max = min(want.Max, max(places.places/current.cost, 1))
	want.MaxBytes = min(places.places*d.scheduler.placeBytes, model.MaxBytesBack)
	untriedOnly := d.progress.UntriedNext
	claimed, err := d.launch(ctx, want, &places)
	d.worked = d.worked || claimed > 0
	if err != nil || claimed > 0 || untriedOnly {
		return obstacle{}, err
	}
	// Under steady traffic the turn does not end, so it offers the rate now and then.
	if d.now().Sub(d.status.RateBack) > wellFor {
		err = d.lendRate(ctx)
	}
	return obstacle{kind: empty, until: store.Never, from: want.Selection}, err
}

// ifDue calls ask if the backlog has work, and returns the obstacle that follows either way.
func (d *drainer) ifDue(ctx context.Context, from lane.Selection, ask func()) (obstacle, error) {
	d.progress.UntriedNext = false
	from.Priority = 0
	next, err := d.backlog.NextDue(ctx, from)
	if err != nil || next.After(d.now()) {
		return obstacle{kind: empty, until: store.Never, from: from}, err
	}
	ask()
	return obstacle{kind: busy, until: store.Never}, nil
}

// plan returns what the subscription's own limits let the turn claim.
func (d *drainer) plan(current load) (lane.Want, obstacle) {
	want := lane.Want{MaxPerKey: 1, Lease: d.sub.Timeout + leaseMargin}
	state, met := d.breakerState()
	if met.kind != none {
		return want, met
	}
	most := concurrency(d.sub)
	if state == gobreaker.StateHalfOpen {
		most = 1
	}
	others, othersEnd := d.reservedByOthers(&d.status)
	taken := others + current.open
	if d.catalog.Shared() {
		// Claims then come in the batches that outcomes are stored in, and not one for each answer.
		taken += current.unstored
	}
	want.Max = min(most-taken, model.MaxBatch)
	if want.Max <= 0 || current.unstored >= maxUnstored {
		return want, obstacle{kind: busy, until: othersEnd}
	}
	unproven, until := d.withoutProof(current)
	if unproven <= 0 {
		return want, obstacle{kind: busy, until: until}
	}
	allowed, wait := d.rateAllows()
	if wait > 0 {
		d.flow.mu.Lock()
		d.flow.limited = d.now()
		d.flow.mu.Unlock()
		return want, obstacle{kind: limited, until: d.now().Add(wait)}
	}
	want.Max = min(want.Max, allowed, unproven)
	// Retries may hang where first attempts do not, so they get only half of the default cap.
	retries := want.Max
	if d.sub.MaxConcurrency == 0 && d.sub.Type != model.QueueEndpoint {
		retries = (most+1)/2 - current.retries
	}
	if d.progress.UntriedNext || retries <= 0 {
		want.Priority = lane.UntriedPriority
	} else {
		want.Max = min(want.Max, retries)
	}
	return want, obstacle{}
}

// breakerState returns an obstacle too if nothing may be sent: after a pause or a purge, or while the breaker is open.
func (d *drainer) breakerState() (gobreaker.State, obstacle) {
	d.flow.mu.Lock()
	defer d.flow.mu.Unlock()
	b := d.flow.breaker
	state := b.state()
	switch {
	case d.sub.Paused || d.sub.Lane != d.lane:
		return state, obstacle{kind: halted, until: store.Never}
	case b.change != nil:
		return state, obstacle{kind: busy, until: store.Never}
	case state == gobreaker.StateOpen:
		return state, obstacle{kind: halted, until: b.probeAt}
	}
	return state, obstacle{}
}

// launch claims entries and starts their requests, which take their places from the ticket. It
// returns how many entries it claimed.
func (d *drainer) launch(ctx context.Context, want lane.Want, places *ticket) (claimed int, err error) {
	// A claim may go over MaxBytes by one message.
	account, reading := d.sub.Account, int64(max(want.MaxBytes, d.topic.MaxBytes))
	if err := d.scheduler.reading.Take(ctx, account, reading); err != nil {
		return 0, err
	}
	defer d.scheduler.reading.Give(account, reading)
	// A claim that is interrupted would leave entries leased to nobody.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	backlog, claim := d.backlog, d.backlog.Claim
	if d.status.open() {
		claim = d.claimProbe
	}
	entries, claimed, err := claim(ctx, want)
	full := claimed == want.Max || lane.Size(entries) > want.MaxBytes/2
	d.progress.UntriedNext = len(entries) > 0 && (d.onTrial(&entries[0]) || entries[0].Attempts > 0 && full)
	if err != nil || len(entries) == 0 {
		return claimed, err
	}
	started, err := d.startClaimed(ctx, entries, places)
	return claimed, errors.Join(err, backlog.Release(ctx, entries[started:]))
}

// startClaimed starts the first of the entries, as many as may still be sent, and returns their number.
func (d *drainer) startClaimed(ctx context.Context, entries []lane.Entry, places *ticket) (int, error) {
	// They may have been published after a pause or a change of settings that the turn has not seen.
	timeout, probing := d.sub.Timeout, d.status.open()
	err := d.refresh(ctx, false)
	if err != nil || d.sub == nil {
		return 0, err
	}
	_, met := d.breakerState()
	if met.kind != none || d.sub.Timeout != timeout || d.status.open() != probing {
		return 0, nil
	}
	via, err := d.NewSender(ctx, d.sub)
	if err != nil {
		return 0, err
	}
	costs := d.fit(entries, places)
	if len(costs) == 0 {
		return 0, nil
	}
	until := d.now().Add(timeout + requestMargin)
	permitted, err := d.reserve(ctx, d.sub, d.flow, len(costs), until)
	if err == nil && permitted {
		permitted, err = d.spendRate(ctx, len(costs))
	}
	if err != nil || !permitted {
		return 0, err
	}
	d.flow.mu.Lock()
	counting := d.flow.breaker
	d.flow.mu.Unlock()
	batch := make([]*attempt, len(costs))
	for i, cost := range costs {
		a := newAttempt(entries[i])
		a.to, a.places, a.breaker = d.destination, places.split(cost), counting
		a.onTrial = d.onTrial(&a.Entry)
		batch[i] = a
	}
	d.flow.begin(batch, until)
	d.start(d.flow, via, batch)
	d.active, d.progress.Lend = time.Now(), d.worthLending(&entries[len(batch)-1])
	return len(batch), nil
}

// fit returns the cost of each of the first entries that there are places for. Only the first may
// extend the ticket. The flow remembers the cost, and asks for enough the next time.
func (d *drainer) fit(entries []lane.Entry, places *ticket) (costs []int) {
	total, cost := 0, 1
	for i := range entries {
		cost = d.scheduler.cost(endpoint.Memory(d.sub, &entries[i].Message, len(entries[i].Payload)))
		total += cost
		lacking := total - places.places
		if lacking > 0 && (i > 0 || !d.scheduler.extend(places, lacking)) {
			break
		}
		costs = append(costs, cost)
	}
	d.flow.mu.Lock()
	defer d.flow.mu.Unlock()
	d.flow.cost = cost
	return costs
}
