package push

import (
	"context"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// step starts what it may, or waits until it may, and reports whether the turn should go on.
func (d *drainer) step(ctx context.Context) (bool, error) {
	allowed := d.allowance(ctx)
	if allowed == 0 {
		return true, nil
	}
	current := d.snapshot()
	room, retryRoom := d.room(current)
	from, most, fairTurn := lane.Selection{}, min(room, allowed), d.untriedNext
	if fairTurn || retryRoom <= 0 {
		from.Priority = lane.UntriedPriority
	} else {
		most = min(most, retryRoom)
	}
	if most = d.workers.take(d.sub, current.requests, max(most, 0)); most == 0 {
		select {
		case <-d.freed:
		case <-ctx.Done():
		}
		return true, nil
	}
	batch, claimed, err := d.launch(ctx, from, most)
	d.untriedNext = len(batch) > 0 && batch[0].retry && (claimed == most || d.bytesLeft(d.snapshot()) <= 0)
	if err != nil || claimed > 0 || fairTurn {
		return true, err
	}
	return d.await(ctx, from)
}

// room returns how many more entries the subscription may have under way, and how many of them may be retries.
func (d *drainer) room(current load) (room, retries int) {
	if d.bytesLeft(current) <= 0 {
		return 0, 0
	}
	if d.sub.Type == model.QueueEndpoint {
		// A whole batch is one append, and a few appends overlap.
		room = min(4*model.MaxBatch-current.requests, model.MaxBatch)
		return room, room
	}
	most := mostInFlight(d.sub)
	return most - current.requests, most/2 - current.retries
}

func (d *drainer) bytesLeft(current load) int { return d.workers.byteShare() - current.bytes }

// launch claims up to the reserved number of entries and starts them. It returns those that it
// started, and how many it claimed.
func (d *drainer) launch(ctx context.Context, from lane.Selection, reserved int) ([]*attempt, int, error) {
	batch, claimed, err := d.claim(ctx, from, reserved)
	if err == nil && len(batch) > 0 {
		err = d.start(ctx, batch)
	}
	if err != nil {
		batch = nil
	}
	d.workers.give(reserved - len(batch))
	return batch, claimed, err
}

// allowance returns how many pushes the rate permits now. If it is too few to be worth a claim, it
// waits for more and returns 0.
func (d *drainer) allowance(ctx context.Context) int {
	limiter := d.flow.limiter
	tokens, worthwhile := limiter.Tokens(), float64(max(limiter.Burst()/8, 1))
	if tokens >= worthwhile {
		return int(tokens)
	}
	d.mu.Lock()
	d.load.troubled = d.now()
	d.mu.Unlock()
	select {
	case <-time.After(time.Duration((worthwhile-tokens)/float64(limiter.Limit())*float64(time.Second)) + time.Microsecond):
	case <-ctx.Done():
	}
	return 0
}

// claim leases entries, and returns those that should be sent and how many there were in all.
func (d *drainer) claim(ctx context.Context, from lane.Selection, most int) ([]*attempt, int, error) {
	// A claim that is interrupted would leave entries leased to nobody.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	backlog := d.backlog
	entries, claimed, err := backlog.Claim(ctx, lane.Want{
		Selection: from, Max: most, MaxPerKey: 1, MaxBytes: min(max(d.bytesLeft(d.snapshot()), 1), model.MaxBytesBack),
		Lease: d.sub.Timeout + leaseMargin,
	})
	if err != nil || len(entries) == 0 {
		return nil, claimed, err
	}
	// These may have been published after a pause or a change of endpoint that the loop has not seen.
	if err := d.refresh(ctx); err != nil {
		return nil, 0, err
	}
	if d.halted() {
		return nil, claimed, backlog.Release(ctx, entries)
	}
	batch := make([]*attempt, len(entries))
	for i := range entries {
		batch[i] = newAttempt(entries[i])
	}
	d.flow.limiter.ReserveN(time.Now(), min(len(batch), d.flow.limiter.Burst()))
	return batch, claimed, nil
}

// start sends a batch in the background. Requests that have begun are finished even if ctx ends.
func (d *drainer) start(ctx context.Context, batch []*attempt) error {
	ctx = context.WithoutCancel(ctx)
	sub, watch := d.sub, d.flow.currentBreaker()
	setup, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	via, err := d.NewSender(setup, sub)
	if err != nil {
		return err
	}
	reports := make([]func(*attempt), len(batch))
	for i, a := range batch {
		if !a.retry {
			reports[i] = watch.begin()
		}
		d.count(a, +1)
	}
	size := 1
	if sub.Type == model.QueueEndpoint {
		size = len(batch)
	}
	for first := 0; first < len(batch); first += size {
		d.requests.Go(func() {
			send(ctx, via, batch[first:first+size]...)
			for i := first; i < first+size; i++ {
				d.finish(sub, batch[i], reports[i])
			}
		})
	}
	return nil
}

// finish passes on the outcome of a request. report is nil for a retry.
func (d *drainer) finish(sub *model.Subscription, a *attempt, report func(*attempt)) {
	if report != nil {
		report(a)
	}
	d.conclude(sub, a)
	d.settler.add(a)
	d.count(a, -1)
	d.workers.give(1)
	signal(d.freed)
}

// count adds a request to the load, or takes it off and notes how it went.
func (d *drainer) count(a *attempt, delta int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.load.requests += delta
	d.load.bytes += delta * len(a.Payload)
	if a.retry {
		d.load.retries += delta
	}
	d.load.active = time.Now()
	switch {
	case delta > 0:
	case a.push.Failure != nil:
		d.load.troubled, d.load.retryAfter, d.load.reason = d.now(), a.push.Failure.RetryAfter, a.outcome.Attempt.Error
	case a.push.Latency > slowPush:
		d.load.troubled = d.now()
	default:
		d.load.succeeded = d.now()
	}
}

// await waits until the selection may have work, and reports false once the lane has been idle for long enough.
func (d *drainer) await(ctx context.Context, from lane.Selection) (bool, error) {
	current, stay := d.snapshot(), linger
	if d.workers.crowded() {
		stay = linger / 50
	}
	idle := time.Since(current.active)
	timeout := stay - idle
	if current.requests > 0 || d.settler.busy() {
		timeout = stay
	} else if timeout <= 0 {
		return false, nil
	}
	// A store that polls would be slow to notice what this turn has changed itself.
	var freed chan struct{}
	if from.Priority != 0 {
		freed = d.freed
	}
	waiting, interrupt := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case <-freed:
		case <-d.settler.changed:
		case <-waiting.Done():
		}
		interrupt()
	})
	_, err := d.backlog.Wait(waiting, from, max(timeout, time.Millisecond), idle)
	if waiting.Err() != nil {
		err = nil
	}
	interrupt()
	watching.Wait()
	return true, err
}
