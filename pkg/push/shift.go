package push

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// longRequest is the timeout above which a request outlasts the usual margin of a stop.
	longRequest = 30 * time.Second
	// finishMargin is the time that a host needs after a request, to store its outcome.
	finishMargin = 15 * time.Second
	// grantLife is how long places stay granted to a subscription whose turn went to another instance.
	grantLife = 5 * time.Second
)

// Shift is the pushing of one agenda worker. A turn only starts requests. They, the storing of their
// outcomes and the wait for places go on in the shift, and wake the task when there is more to do.
type Shift struct {
	*Pusher
	// ctx ends the waits for places. Nothing ends a request but its timeout.
	ctx      context.Context
	stop     context.CancelFunc
	deadline *deadline

	background sync.WaitGroup
	running    atomic.Int64

	mu sync.Mutex
	// queues holds the subscriptions that wait for their first place, oldest first.
	queues map[class][]waiter
	crews  map[string]*crew
	// givingWay holds the failing subscriptions that wait because the process is busy, and until when.
	givingWay map[*flow]time.Time
}

type waiter struct {
	flow   *flow
	places int
}

type deadlineKey struct{}

// deadline is when the host is killed.
type deadline struct {
	at     time.Time
	life   time.Duration
	retire func()
}

// WithDeadline tells a shift when its host will be killed. The shift begins no long request that
// could be open then. It calls retire instead, which must end ctx and start a successor.
func WithDeadline(ctx context.Context, at time.Time, retire func()) context.Context {
	return context.WithValue(ctx, deadlineKey{}, &deadline{at: at, life: time.Until(at), retire: retire})
}

// allows reports whether a request may begin. A host that never has time enough begins it while fresh.
func (d *deadline) allows(timeout time.Duration) bool {
	return d == nil || timeout <= longRequest || time.Until(d.at) >= min(timeout+finishMargin, d.life-d.life/20)
}

// NewShift begins a shift, which takes on no more once ctx ends. Call Finish after its last turn.
func (p *Pusher) NewShift(ctx context.Context) *Shift {
	s := &Shift{Pusher: p, queues: map[class][]waiter{}, crews: map[string]*crew{}}
	s.deadline, _ = ctx.Value(deadlineKey{}).(*deadline)
	s.ctx, s.stop = context.WithCancel(ctx)
	return s
}

// Busy reports whether any of the shift's pushes is under way or waits for a place.
func (s *Shift) Busy() bool { return s.running.Load() > 0 }

// Finish returns once every request has ended and its outcome is stored.
func (s *Shift) Finish() {
	s.stop()
	s.background.Wait()
}

// LongRequests returns how many requests are open that may take over half a minute.
func (p *Pusher) LongRequests() int { return int(p.longRequests.Load()) }

func (s *Shift) spawn(do func(ctx context.Context)) {
	s.running.Add(1)
	s.background.Go(func() {
		defer s.running.Add(-1)
		do(context.WithoutCancel(s.ctx))
	})
}

// enqueue has places granted to a subscription that holds none, after those that asked before it.
func (s *Shift) enqueue(c class, f *flow, places int) {
	f.mu.Lock()
	f.queued = true
	f.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	queue, served := s.queues[c]
	s.queues[c] = append(queue, waiter{f, places})
	if !served {
		s.spawn(func(ctx context.Context) { s.serve(ctx, c) })
	}
}

// serve grants places to a class's waiters. Once the shift ends it wakes them, for another to take.
func (s *Shift) serve(ctx context.Context, c class) {
	var unserved []agenda.Task
	for more := true; more; {
		s.mu.Lock()
		first := s.queues[c][0]
		s.mu.Unlock()
		granted, err := ticket{}, s.ctx.Err()
		if err == nil {
			granted, err = s.scheduler.wait(s.ctx, c, &first.flow.places, first.places)
		}
		more = s.dequeue(c)
		first.flow.grant(granted)
		if err != nil {
			unserved = append(unserved, first.flow.task)
		} else {
			s.spawn(func(ctx context.Context) { s.offer(ctx, first.flow) })
		}
	}
	s.wake(ctx, unserved...)
}

func (s *Shift) dequeue(c class) (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[c] = s.queues[c][1:]
	more = len(s.queues[c]) > 0
	if !more {
		delete(s.queues, c)
	}
	return more
}

// offer calls a subscription to use its grant, and takes that back if no turn here does.
func (s *Shift) offer(ctx context.Context, f *flow) {
	f.mu.Lock()
	used := f.grantUsed
	f.mu.Unlock()
	if used == nil {
		return
	}
	if !f.signal() {
		s.wake(ctx, f.task)
	}
	select {
	case <-used:
		return
	case <-time.After(grantLife):
	case <-s.ctx.Done():
	}
	s.scheduler.give(f.takeGrant())
}

func (s *Shift) wake(ctx context.Context, tasks ...agenda.Task) {
	for batch := range slices.Chunk(tasks, model.MaxBatch) {
		waking, cancel := context.WithTimeout(ctx, storeTimeout)
		if err := s.agenda.Wake(waking, batch...); err != nil {
			s.log.WarnContext(ctx, "pushes were not woken, and wait for a recheck", "error", err)
		}
		cancel()
	}
}
