package embedded

import (
	"container/list"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/store"
)

// claimGrace is how long a woken waiter has to claim before the next is woken in its place.
const claimGrace = 20 * time.Millisecond

// waitQueue holds the waiters for one selection. They are woken one at a time, each when the one
// before has claimed and left something, so a message wakes one of them however many there are.
type waitQueue struct {
	lane     *lane
	view     *view
	priority uint8
	waiters  list.List
	timer    *time.Timer
	// expecting is set from waking a waiter until a claim comes or the grace ends.
	expecting bool
}

type waiter struct {
	queue *waitQueue
	place *list.Element
	woken chan struct{}
	// The waiter's clock showed now at began.
	now, began time.Time
}

// NextDue implements store.Lanes.
func (s *Store) NextDue(ctx context.Context, now time.Time, from store.Selection) (time.Time, error) {
	return call(ctx, s, func(e *engine) (next time.Time, err error) {
		err = e.withLane(e.observe(now), from.Lane, func(t *tx, l *lane) error {
			_, due, err := t.nextDue(l, from)
			next = time.UnixMilli(due)
			return err
		})
		return next, err
	})
}

func (t *tx) nextDue(l *lane, from store.Selection) (*view, millis, error) {
	v, err := l.view(from)
	if err != nil {
		return nil, 0, err
	}
	for _, w := range v.selected(from.Priority) {
		if _, _, err := t.firstSlot(l, w, never); err != nil {
			return nil, 0, err
		}
	}
	return v, v.earliest(from.Priority), nil
}

// Wait implements store.Lanes. It never polls, so it has no use for the caller's idle time.
func (s *Store) Wait(ctx context.Context, now time.Time, from store.Selection, timeout, _ time.Duration) (bool, error) {
	var w *waiter
	ready, err := call(ctx, s, func(e *engine) (ready bool, err error) {
		err = e.withLane(e.observe(now), from.Lane, func(t *tx, l *lane) error {
			v, due, err := t.nextDue(l, from)
			if ready = due <= t.now; err == nil && !ready && timeout > 0 {
				w = e.pin(l.id).enqueue(v, from.Priority, now)
			}
			return err
		})
		return ready, err
	})
	if w == nil {
		return ready, err
	}
	defer w.queue.lane.unpin()
	if err != nil {
		w.leave()
		return false, err
	}
	return w.block(ctx, timeout)
}

func (l *lane) enqueue(v *view, priority uint8, now time.Time) *waiter {
	q := v.queues[priority]
	if q == nil {
		q = &waitQueue{lane: l, view: v, priority: priority}
		if v.queues == nil {
			v.queues = map[uint8]*waitQueue{}
		}
		v.queues[priority] = q
	}
	w := &waiter{queue: q, woken: make(chan struct{}), now: now.Round(0), began: time.Now()}
	w.place = q.waiters.PushBack(w)
	// Nothing is claimable, so whoever was woken last has nothing left to claim.
	q.expecting = false
	l.stir(v)
	return w
}

func (w *waiter) block(ctx context.Context, timeout time.Duration) (bool, error) {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	e := w.queue.lane.engine
	select {
	case <-w.woken:
		return true, nil
	case <-timer.C:
		return w.leave(), nil
	case <-ctx.Done():
		w.leave()
		return false, ctx.Err()
	case <-e.running.Done():
		w.leave()
		return false, context.Cause(e.running)
	}
}

// leave takes a waiter out of its queue, and reports whether it was woken meanwhile.
func (w *waiter) leave() (woken bool) {
	q := w.queue
	q.lane.Lock()
	defer q.lane.Unlock()
	if w.place == nil {
		return true
	}
	q.waiters.Remove(w.place)
	q.dispatch(time.Time{})
	return false
}

func (q *waitQueue) wakeFirst() {
	w := q.waiters.Remove(q.waiters.Front()).(*waiter)
	w.place = nil
	close(w.woken)
}

// dispatch wakes the first waiter if there is work, and sets the timer for when to look again. It
// goes by that waiter's clock, or by now if that is later.
func (q *waitQueue) dispatch(now time.Time) {
	if q.waiters.Len() > 0 && !q.expecting {
		first := q.waiters.Front().Value.(*waiter)
		due := time.UnixMilli(q.view.earliest(q.priority))
		pause := min(due.Sub(first.now)-time.Since(first.began), due.Sub(now))
		if pause <= 0 {
			q.wakeFirst()
			q.expecting, pause = true, claimGrace
		}
		q.lookAgainIn(pause)
	}
	if q.waiters.Len() == 0 {
		q.expecting = false
		if q.timer != nil {
			q.timer.Stop()
		}
		q.retire()
	}
}

// retire frees a queue that is empty, as those of most lanes are.
func (q *waitQueue) retire() {
	if v := q.view; v.queues[q.priority] == q {
		if delete(v.queues, q.priority); len(v.queues) == 0 {
			v.queues = nil
		}
	}
}

func (q *waitQueue) lookAgainIn(pause time.Duration) {
	if q.timer != nil {
		q.timer.Reset(pause)
		return
	}
	q.timer = time.AfterFunc(pause, func() {
		q.lane.Lock()
		defer q.lane.Unlock()
		q.expecting = false
		q.dispatch(time.Time{})
	})
}

func (v *view) awaited() bool {
	for _, q := range v.queues {
		if q.waiters.Len() > 0 {
			return true
		}
	}
	return false
}

func (v *view) wakeAll() {
	for _, q := range v.queues {
		for q.waiters.Len() > 0 {
			q.wakeFirst()
		}
		q.dispatch(time.Time{})
	}
}

// claimed lets the next waiter go, if a claim on the view leaves it anything.
func (l *lane) claimed(v *view) {
	for _, q := range v.queues {
		q.expecting = false
	}
	l.stir(v)
}

// stir has signal look at a view's waiters.
func (l *lane) stir(v *view) {
	if !v.stirred && v.queues != nil {
		v.stirred = true
		l.stirred = append(l.stirred, v)
	}
}

// signal is called when a change has been applied. It need not be durable yet: a claim that
// follows waits for a later fsync.
func (l *lane) signal(now time.Time) {
	for _, v := range l.stirred {
		v.stirred = false
		for _, q := range v.queues {
			q.dispatch(now)
		}
	}
	clear(l.stirred)
	l.stirred = l.stirred[:0]
}
