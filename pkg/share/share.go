// Package share divides a bounded amount, such as bytes or requests, fairly among accounts.
//
// What an account has taken cannot be taken back, so room for the others has to stay free. The more
// an account holds, the more it must leave: alone it can reach the pool's limit, and then leaves the
// reserve. Accounts that all want more come to hold equal parts as they give back, and still leave
// room for one that has just arrived.
package share

import (
	"container/heap"
	"container/list"
	"context"
	"sync"
	"time"
)

// Pool is an amount that accounts take from and give back. It is safe for concurrent use, starts no
// goroutine, and remembers only the accounts that hold something or wait.
//
// A single amount above the limit counts as the limit, and must be given back in one piece.
type Pool struct {
	limit, reserve int64

	mu       sync.Mutex
	free     int64
	held     map[string]int64
	queues   map[string]*queue
	order    byNeed
	arrivals uint64
}

// New returns a pool of limit + reserve, of which no account gets more than limit. Whatever one
// account does, another that holds nothing gets up to reserve at once. Both must be positive.
func New(limit, reserve int64) *Pool {
	if limit <= 0 || reserve <= 0 {
		panic("share: a pool needs a positive limit and reserve")
	}
	return &Pool{limit: limit, reserve: reserve, free: limit + reserve, held: map[string]int64{}, queues: map[string]*queue{}}
}

// Of returns a pool with the usual reserve, a quarter of the limit.
func Of(limit int64) *Pool { return New(limit, max(limit/4, 1)) }

// TryTake takes n for the account if it can have that now.
func (p *Pool) TryTake(account string, n int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tryTake(account, min(n, p.limit))
}

// Take waits until it has taken n, or returns the context's error and has taken nothing. The waiting
// account that holds least is served first, and an account's own calls are served in order.
func (p *Pool) Take(ctx context.Context, account string, n int64) error {
	n = min(n, p.limit)
	p.mu.Lock()
	if p.tryTake(account, n) {
		p.mu.Unlock()
		return nil
	}
	w := p.enqueue(account, n)
	p.mu.Unlock()

	select {
	case <-w.served:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-w.served:
		p.add(account, -n)
	default:
		p.dequeue(w)
	}
	p.serve()
	return ctx.Err()
}

// Give returns n of what the account holds. It panics if the account holds less.
func (p *Pool) Give(account string, n int64) {
	if n == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(account, -min(n, p.limit))
	p.serve()
}

// Held returns how much the account holds.
func (p *Pool) Held(account string) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held[account]
}

// Waited returns how long the oldest of the account's calls of Take has been waiting, or zero. A
// caller that would only give up later can use it to give up now.
func (p *Pool) Waited(account string) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if q := p.queues[account]; q != nil {
		return time.Since(q.first().since)
	}
	return 0
}

func (p *Pool) tryTake(account string, n int64) bool {
	if n == 0 {
		return true
	}
	held := p.held[account]
	// Without this, a stream of small amounts could keep a large one waiting for ever.
	overtakes := len(p.order) > 0 && (p.queues[account] != nil || held > p.order[0].held)
	if overtakes || !p.fits(held, n) {
		return false
	}
	p.add(account, n)
	return true
}

// fits is the rule of fairness: what stays free must be to the reserve as what the account would
// hold is to the limit. An account's first amount only has to be there.
func (p *Pool) fits(held, n int64) bool {
	if held == 0 {
		return n <= p.free
	}
	return float64(p.free-n)*float64(p.limit) >= float64(held+n)*float64(p.reserve)
}

func (p *Pool) add(account string, n int64) {
	held := p.held[account] + n
	switch {
	case held < 0:
		panic("share: an account gave back more than it held")
	case held == 0:
		delete(p.held, account)
	default:
		p.held[account] = held
	}
	p.free -= n
	if q := p.queues[account]; q != nil {
		q.held = held
		heap.Fix(&p.order, q.index)
	}
}

func (p *Pool) serve() {
	for len(p.order) > 0 {
		w := p.order[0].first()
		if !p.fits(w.queue.held, w.n) {
			return
		}
		p.dequeue(w)
		p.add(w.queue.account, w.n)
		close(w.served)
	}
}

func (p *Pool) enqueue(account string, n int64) *waiter {
	q, known := p.queues[account]
	if !known {
		q = &queue{account: account, held: p.held[account]}
	}
	p.arrivals++
	w := &waiter{queue: q, n: n, arrival: p.arrivals, since: time.Now(), served: make(chan struct{})}
	w.place = q.waiters.PushBack(w)
	if !known {
		p.queues[account] = q
		heap.Push(&p.order, q)
	}
	return w
}

func (p *Pool) dequeue(w *waiter) {
	q := w.queue
	if q.waiters.Len() == 1 {
		heap.Remove(&p.order, q.index)
		delete(p.queues, q.account)
		return
	}
	q.waiters.Remove(w.place)
	heap.Fix(&p.order, q.index)
}

// waiter is one call of Take.
type waiter struct {
	queue   *queue
	place   *list.Element
	n       int64
	arrival uint64
	since   time.Time
	served  chan struct{}
}

// queue is one account's waiters, oldest first. It is never empty.
type queue struct {
	account string
	held    int64
	waiters list.List
	index   int // in byNeed
}

func (q *queue) first() *waiter { return q.waiters.Front().Value.(*waiter) }

// byNeed is a heap with the account that holds least on top, or of those the one that has waited longest.
type byNeed []*queue

func (h *byNeed) Len() int { return len(*h) }

func (h *byNeed) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.held < b.held || a.held == b.held && a.first().arrival < b.first().arrival
}

func (h *byNeed) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *byNeed) Push(q any) {
	q.(*queue).index = len(*h)
	*h = append(*h, q.(*queue))
}

func (h *byNeed) Pop() any {
	s, last := *h, len(*h)-1
	q := s[last]
	s[last], *h = nil, s[:last]
	return q
}
