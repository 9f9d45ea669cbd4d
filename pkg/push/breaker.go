package push

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// minFailures keeps a few bad messages from opening the breaker.
	minFailures   = 20
	breakerWindow = 5 * time.Minute
	// firstProbeGap is short enough that earlyProbeAfter probes have gone before a gap reaches a minute.
	firstProbeGap = 2500 * time.Millisecond
	usualProbeGap = time.Minute
	// probeGapGrowth is how much longer each gap is than the last, while a breaker makes up for requests.
	probeGapGrowth = usualProbeGap / 10
	// maxExcess bounds the requests that it makes up for, and so keeps every gap within four minutes.
	maxExcess = 44
)

// errExcused is the failure of a message that is on trial, which says nothing of the endpoint.
var errExcused = errors.New("excused")

// breaker is a subscription's gobreaker, which decides when it opens, when a probe may go, and when
// it closes. Its state must hold on every instance, so each change is stored in the status, and the
// next turn restores a new breaker from that. A breaker is guarded by flow.mu.
type breaker struct {
	machine *gobreaker.CircuitBreaker[struct{}]
	// probeAt and closed are those of the status that it was restored from.
	probeAt, closed time.Time

	// last is the attempt being counted, and open the requests that have yet to be.
	last *attempt
	open int
	// failing counts the failures in a row and the open requests, as of the last failure.
	failing int
	// change is set once an attempt has changed the state, and spent once that has been stored.
	change *breakerChange
	spent  bool
}

type breakerChange struct {
	to         gobreaker.State
	reason     string
	retryAfter time.Duration
	// excess is how many more requests went to the failing endpoint than it takes to open the breaker.
	excess int
}

func restoreBreaker(s *status, now time.Time) (*breaker, error) {
	b := &breaker{probeAt: s.ProbeAt, closed: s.Closed}
	settings := gobreaker.Settings{
		Interval: breakerWindow, BucketPeriod: breakerWindow / 10,
		ReadyToTrip: b.readyToTrip, OnStateChange: b.onStateChange,
		IsExcluded: func(err error) bool { return errors.Is(err, errExcused) },
	}
	if !s.open() {
		b.machine = gobreaker.NewCircuitBreaker[struct{}](settings)
		return b, nil
	}
	// gobreaker has its own clock, and is half-open only after Expiry has passed.
	state, err := json.Marshal(gobreaker.SharedState{
		State: gobreaker.StateOpen, Expiry: time.Now().Add(s.ProbeAt.Sub(now) - time.Nanosecond), Buckets: make([]gobreaker.Counts, 1),
	})
	if err != nil {
		return nil, err
	}
	restored, err := gobreaker.NewDistributedCircuitBreaker[struct{}](snapshot(state), settings)
	if err == nil {
		b.machine = restored.CircuitBreaker
		_, err = restored.State() // loads the snapshot
	}
	return b, err
}

// snapshot is a gobreaker.SharedDataStore that is only read. As a real store it would cost a lock and
// a write for each request.
type snapshot []byte

func (s snapshot) GetData(string) ([]byte, error) { return s, nil }
func (snapshot) SetData(string, []byte) error     { return nil }
func (snapshot) Lock(string) error                { return nil }
func (snapshot) Unlock(string) error              { return nil }

// readyToTrip holds if the endpoint takes nothing, or is unavailable and half of the attempts fail.
// Failures often come back before successes, so the requests that are still open count as successes.
func (b *breaker) readyToTrip(counts gobreaker.Counts) bool {
	b.failing = int(counts.ConsecutiveFailures) + b.open
	if int(counts.ConsecutiveFailures) >= max(minFailures, b.open) {
		return true
	}
	return b.last.push.Failure.Fault == transport.Unavailable &&
		int(counts.TotalFailures) >= max(minFailures, int(counts.TotalSuccesses)+b.open)
}

func (b *breaker) onStateChange(_ string, _, to gobreaker.State) {
	if to == gobreaker.StateHalfOpen {
		return // it follows from the time
	}
	b.change = &breakerChange{to: to, reason: b.last.outcome.Attempt.Error, excess: min(max(b.failing-minFailures, 0), maxExcess)}
	if failure := b.last.push.Failure; failure != nil {
		b.change.retryAfter = failure.RetryAfter
	}
}

// state is open from a change until the next breaker has been restored.
func (b *breaker) state() gobreaker.State {
	if b.change != nil {
		return gobreaker.StateOpen
	}
	return b.machine.State()
}

// count gives the breaker the outcome of an attempt. A retry counts only as a probe, or once many
// first attempts have failed in a row, so that a few bad messages keep their schedule.
func (b *breaker) count(a *attempt, open int) {
	if b.change != nil || a.retry && b.probeAt.IsZero() && b.machine.Counts().ConsecutiveFailures < minFailures/2 {
		return
	}
	var verdict error
	failure := a.push.Failure
	switch {
	case failure == nil:
	case failure.Fault == transport.Permanent && failure.Status != 0 && !b.probeAt.IsZero():
		// Only an endpoint that works can tell that a message is beyond hope.
	case failure.Fault == transport.Permanent, a.onTrial && failure.Fault != transport.Unavailable:
		verdict = errExcused
	default:
		verdict = failure
	}
	b.last, b.open = a, open
	_, _ = b.machine.Execute(func() (struct{}, error) { return struct{}{}, verdict }) // it returns the verdict
	b.last = nil
}

// withoutProof returns how many more requests may begin while nothing shows that the endpoint works: no
// more than would open the breaker if all failed, or than its owner has said that it takes. One that
// has just worked keeps its concurrency, less the failures since. A slow endpoint is exempt, since its
// proof comes late, so the limit ends by itself at until.
func (d *drainer) withoutProof(current load) (requests int, until time.Time) {
	f, now := d.flow, d.now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if current.pace == slow || d.status.Trial || d.sub.Type == model.QueueEndpoint {
		return math.MaxInt, store.Never
	}
	failures, most := int(f.breaker.machine.Counts().ConsecutiveFailures), d.sub.MaxConcurrency
	if now.Sub(f.succeeded) <= slowPush && failures < minFailures/2 {
		most = concurrency(d.sub)
	}
	requests, oldest := max(minFailures, most)-failures-f.open.Len(), f.open.Front()
	if oldest == nil {
		return max(requests, 1), store.Never
	}
	return requests, now.Add(slowPush + time.Millisecond - time.Since(oldest.Value.(*attempt).began))
}

// follow restores the flow's breaker unless it stands as the status does. A breaker that was spent
// before the status was read is always replaced.
func (f *flow) follow(s *status, now time.Time, spent *breaker) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	b := f.breaker
	if b == nil || b == spent || !b.probeAt.Equal(s.ProbeAt) || s.Closed.After(b.closed) {
		b, err = restoreBreaker(s, now)
	}
	if err == nil {
		f.breaker = b
	}
	return err
}

// spentBreaker returns the flow's breaker if its change has been stored.
func (f *flow) spentBreaker() *breaker {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.breaker != nil && f.breaker.spent {
		return f.breaker
	}
	return nil
}

// storeBreaker stores the change of the flow's breaker, if it has one, and reports whether it did.
func (p *Pusher) storeBreaker(ctx context.Context, sub *model.Subscription, f *flow) (bool, error) {
	f.mu.Lock()
	b, change, spent := f.breaker, f.breaker.change, f.breaker.spent
	f.mu.Unlock()
	if change == nil || spent {
		return false, nil
	}
	var current bool
	err := p.statuses.update(ctx, sub, func(s *status) {
		// The owner may have reset the breaker meanwhile, or another instance have changed it.
		current = s.ProbeAt.Equal(b.probeAt) && !s.Closed.After(b.closed)
		if current {
			s.apply(change, p.now())
		}
	})
	f.mu.Lock()
	b.spent = true
	f.mu.Unlock()
	switch {
	case err != nil || !current:
	case change.to == gobreaker.StateClosed:
		p.RecordChange(ctx, sub, Change{Kind: BreakerClosed})
	case b.probeAt.IsZero():
		p.RecordChange(ctx, sub, Change{Kind: BreakerOpened, Reason: change.reason})
	}
	return true, err
}

func (s *status) apply(change *breakerChange, now time.Time) {
	if change.to == gobreaker.StateClosed {
		s.ProbeAt, s.ProbeGap, s.NewestProbes, s.Newest, s.StaleProbes = time.Time{}, 0, 0, model.ID{}, 0
		s.Closed, s.Trial, s.OldestNext, s.Owed = now, true, false, 0
		return
	}
	s.Owed += time.Duration(change.excess) * usualProbeGap
	if s.NewestProbes == 0 {
		s.OldestNext = !s.OldestNext
	}
	s.StaleProbes = min(s.StaleProbes+1, earlyProbeAfter)
	if change.retryAfter > 0 {
		s.StaleProbes = 0 // the endpoint has said when to come back
	}
	s.nextProbeGap()
	s.ProbeAt, s.Trial = model.CeilMilli(now.Add(max(s.ProbeGap, change.retryAfter))), false
}

// nextProbeGap doubles the gap up to the usual one. While time is owed it then grows slowly, so that a
// short outage still ends soon and a long one costs no more requests for having met a busy endpoint.
func (s *status) nextProbeGap() {
	if s.ProbeGap < usualProbeGap {
		s.ProbeGap = min(max(2*s.ProbeGap, firstProbeGap), usualProbeGap)
		return
	}
	extra := min(s.ProbeGap+probeGapGrowth-usualProbeGap, s.Owed)
	s.ProbeGap, s.Owed = usualProbeGap+extra, s.Owed-extra
}
