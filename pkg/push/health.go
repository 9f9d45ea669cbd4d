package push

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// wellFor is how long a subscription must be free of trouble before the relay gets it back.
const wellFor = 10 * time.Second

// shareHealth reads what other instances know of the endpoint, and tells them if the breaker has
// tripped or a marked endpoint is well.
func (d *drainer) shareHealth(ctx context.Context) (err error) {
	if d.status, err = d.statuses.cached(ctx, d.sub); d.status.open() {
		d.status, err = d.statuses.latest(ctx, d.sub)
	}
	if err != nil {
		return err
	}
	d.flow.breakerClosed(d.status.Closed)
	switch seen, marked := d.snapshot(), d.status.Marked; {
	case d.flow.currentBreaker().tripped():
		if err = d.openBreaker(ctx, d.sub, seen.retryAfter, seen.reason); err == nil {
			d.flow.resetBreaker()
		}
	case !marked.IsZero() && seen.succeeded.Sub(marked) >= wellFor && seen.succeeded.Sub(seen.troubled) >= wellFor:
		err = d.statuses.update(ctx, d.sub, func(s *status) { s.Marked = time.Time{} })
	default:
		return nil
	}
	if err == nil {
		d.status, err = d.statuses.latest(ctx, d.sub)
	}
	return err
}

// probe tries one message against an open breaker, and reports whether there was one.
func (d *drainer) probe(ctx context.Context) (bool, error) {
	d.requests.Wait()
	for _, priority := range []uint8{lane.UntriedPriority, lane.RetryPriority} {
		batch, claimed, err := d.launch(ctx, lane.Selection{Priority: priority}, d.workers.take(d.sub, 0, 1))
		if err != nil {
			return false, err
		}
		if claimed == 0 {
			continue
		}
		if len(batch) == 0 {
			return true, nil
		}
		d.requests.Wait()
		d.flow.resetBreaker()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		err = d.recordProbe(ctx, d.sub, batch[0])
		cancel()
		return true, err
	}
	return false, nil
}

// openBreaker stops the subscription's pushes until the first probe.
func (p *Pusher) openBreaker(ctx context.Context, sub *model.Subscription, retryAfter time.Duration, reason string) error {
	err := p.statuses.update(ctx, sub, func(s *status) {
		s.ProbeGap, s.ProbeAt = firstProbeGap, model.CeilMilli(p.now().Add(max(firstProbeGap, retryAfter)))
	})
	if err == nil {
		p.RecordChange(ctx, sub, Change{Kind: BreakerOpened, Reason: reason})
	}
	return err
}

// recordProbe closes the breaker, or keeps it open for longer.
func (p *Pusher) recordProbe(ctx context.Context, sub *model.Subscription, probe *attempt) error {
	if probe.push.Postponed {
		return nil
	}
	var closed bool
	err := p.statuses.update(ctx, sub, func(s *status) {
		closed = s.open() && !probe.unavailable()
		if !probe.unavailable() {
			s.ProbeGap, s.ProbeAt, s.Closed = 0, time.Time{}, p.now()
		} else if s.open() { // unless it was reset meanwhile
			s.ProbeGap = min(2*s.ProbeGap, lastProbeGap)
			s.ProbeAt = model.CeilMilli(p.now().Add(max(s.ProbeGap, probe.push.Failure.RetryAfter)))
		}
	})
	if err == nil && closed {
		p.RecordChange(ctx, sub, Change{Kind: BreakerClosed})
	}
	return err
}
