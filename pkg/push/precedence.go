package push

import (
	"context"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// busyRate is the deliveries a second from which a process is busy.
	busyRate = 1000
	// failingRate is how many times a second an account's failing endpoints may then be sent to, and
	// failingBatch the most messages each time.
	failingRate  = 50
	failingBatch = 8
	// maxFailingWait bounds a wait for that. The process ends it once it is quiet, but it may die first.
	maxFailingWait = 10 * time.Minute
	// firstAnswerWait outlasts the usual timeout, and keeps a long job from holding back the next for long.
	firstAnswerWait = model.DefaultPushTimeout + 5*time.Second
)

// precedence puts endpoints that work ahead of those that fail, while the process is busy. A failure
// costs more than a delivery and is repeated, so thousands of them would otherwise take the processor.
type precedence struct {
	mu sync.Mutex
	// delivered counts the deliveries of the second that began at since.
	since     time.Time
	delivered int
	busyUntil time.Time
	// failing has a limiter for each account that has needed one since the process became busy.
	failing map[string]*rate.Limiter
}

func (p *precedence) count(deliveries int, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.since) >= time.Second {
		p.since, p.delivered = now, 0
	}
	p.delivered += deliveries
	if p.delivered < busyRate {
		return
	}
	if now.After(p.busyUntil) {
		p.failing = map[string]*rate.Limiter{}
	}
	p.busyUntil = now.Add(3 * time.Second)
}

// quietAt returns when the process stops being busy, unless it goes on delivering.
func (p *precedence) quietAt() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.busyUntil
}

func (p *precedence) busy(now time.Time) bool { return now.Before(p.quietAt()) }

// book returns when one of the account's failing endpoints may be sent to, unless that is too far off.
func (p *precedence) book(account string, now time.Time) (at time.Time, booked bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failing[account] == nil {
		p.failing[account] = rate.NewLimiter(failingRate, failingRate)
	}
	booking := p.failing[account].ReserveN(now, 1)
	wait := booking.DelayFrom(now)
	if wait > maxFailingWait {
		booking.CancelAt(now)
		return now.Add(maxFailingWait/2 + rand.N(maxFailingWait/2)), false //nolint:gosec // jitter
	}
	return now.Add(wait), true
}

// giveWay narrows what the turn claims while the process is busy, or returns what it must wait for.
func (d *drainer) giveWay(ctx context.Context, current load, want *lane.Want) (obstacle, error) {
	now := d.now()
	if current.failing.IsZero() && current.known || !d.precedence.busy(now) {
		return obstacle{}, nil
	}
	if !current.failing.After(d.status.Closed) {
		return d.tryOne(current, want), nil
	}
	at := current.booked
	if !at.IsZero() {
		want.Max = 1 // it had to wait, so many are failing
	} else {
		want.Max = min(want.Max, failingBatch)
		next, err := d.backlog.NextDue(ctx, lane.Selection{})
		if err != nil || next.After(now) {
			return obstacle{kind: empty, until: store.Never}, err
		}
		var booked bool
		at, booked = d.precedence.book(d.sub.Account, now)
		if booked {
			d.flow.book(at)
		}
	}
	if at.After(now) {
		d.wakeWhenQuiet(d.flow, at)
		return obstacle{kind: limited, until: at}, nil
	}
	return obstacle{}, nil
}

// wakeWhenQuiet ends a flow's giving way before the given time, if the process stops being busy.
func (s *Shift) wakeWhenQuiet(f *flow, until time.Time) {
	f.mu.Lock()
	f.givesWayUntil = until
	f.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.givingWay == nil {
		s.givingWay = map[*flow]time.Time{}
		s.spawn(s.awaitQuiet)
	}
	s.givingWay[f] = until
}

// awaitQuiet wakes those that give way, once the process is quiet or the shift has ended.
func (s *Shift) awaitQuiet(ctx context.Context) {
	for s.ctx.Err() == nil && s.precedence.busy(s.now()) {
		select {
		case <-time.After(s.precedence.quietAt().Sub(s.now())):
		case <-s.ctx.Done():
		}
		now := s.now()
		s.mu.Lock()
		maps.DeleteFunc(s.givingWay, func(_ *flow, until time.Time) bool { return until.Before(now) })
		s.mu.Unlock()
	}
	s.mu.Lock()
	flows := s.givingWay
	s.givingWay = nil
	s.mu.Unlock()
	tasks := make([]agenda.Task, 0, len(flows))
	for f := range flows {
		f.book(time.Time{})
		tasks = append(tasks, f.task)
	}
	s.wake(ctx, tasks...)
}

// tryOne holds a new endpoint to one request, which shows whether it works.
func (d *drainer) tryOne(current load, want *lane.Want) obstacle {
	switch left := firstAnswerWait - current.longest; {
	case current.known || left <= 0:
	case current.open > 0:
		return obstacle{kind: busy, until: d.now().Add(left)}
	default:
		want.Max = 1
	}
	return obstacle{}
}

// book notes when a failing endpoint may be sent to. Its next request uses that up.
func (f *flow) book(at time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.booked = at
}
