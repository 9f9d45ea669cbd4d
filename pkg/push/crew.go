package push

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// quickPush is the latency below which a request costs more in processor time than in waiting.
	quickPush = 5 * time.Millisecond
	// quickMemory is how many pushes in a row must take longer before an endpoint is no longer quick.
	quickMemory = 1000
	// crewPerProc is the size of a crew for each of Go's processors.
	crewPerProc = 32
	// crewPatience is how long a request may hold up a crew, before another sender takes its place.
	crewPatience = 20 * time.Millisecond
	// crewStride is how many of a crew's deliveries end before a turn is told, so that it claims in batches.
	crewStride = 32
)

// crew makes one account's requests to quick endpoints, in order, over few connections. Starting them all
// at once would finish none sooner, and thousands of sockets and goroutines would double their cost.
type crew struct {
	mu      sync.Mutex
	waiting []func(context.Context)
	// senders are the goroutines that count towards the crew's size.
	senders map[*sender]struct{}
	// watched says that a timer will look for senders that are held up.
	watched bool
}

type sender struct{ began time.Time }

// suitsCrew reports whether the requests that have just been counted as open are for the crew. A lone
// one never waits, and nor do those of a subscription that has limits of its own to keep.
func (f *flow) suitsCrew(sub *model.Subscription) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	unlimited := sub.Type == model.HTTPEndpoint && sub.MaxRate == 0 && sub.MaxConcurrency == 0
	return unlimited && f.open.Len() > 1 && f.pace == prompt && f.quick
}

// changedSince reports whether a subscription was changed, paused, purged or deleted while a request waited for the crew.
func (s *Shift) changedSince(ctx context.Context, sub *model.Subscription) bool {
	current, err := s.catalog.Subscriptions.Get(ctx, sub.TopicID.String(), sub.Name)
	return err == nil && (current == nil || current.Paused || current.Lane != sub.Lane || current.Modified.After(sub.Modified))
}

// crewOf returns the account's crew.
func (s *Shift) crewOf(account string) *crew {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.crews[account] == nil {
		s.crews[account] = &crew{senders: map[*sender]struct{}{}}
	}
	return s.crews[account]
}

func (c *crew) add(s *Shift, requests []func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, requests...)
	c.hire(s)
}

// hire starts senders while there is room and work. It needs the lock.
func (c *crew) hire(s *Shift) {
	for size := crewPerProc * runtime.GOMAXPROCS(0); len(c.senders) < size && len(c.waiting) > 0; {
		me := &sender{}
		c.senders[me] = struct{}{}
		first := c.take(me)
		s.spawn(func(ctx context.Context) {
			for request := first; request != nil; request = c.next(me) {
				request(ctx)
			}
		})
	}
	if len(c.waiting) > 0 && !c.watched {
		c.watched = true
		time.AfterFunc(crewPatience, func() { c.replaceHeldUp(s) })
	}
}

func (c *crew) take(by *sender) func(context.Context) {
	request := c.waiting[0]
	c.waiting[0], c.waiting, by.began = nil, c.waiting[1:], time.Now()
	return request
}

// next returns a sender's next request, or nil if it is to end.
func (c *crew) next(me *sender) func(context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, member := c.senders[me]; member && len(c.waiting) > 0 {
		return c.take(me)
	}
	delete(c.senders, me)
	return nil
}

func (c *crew) replaceHeldUp(s *Shift) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for member := range c.senders {
		if time.Since(member.began) >= crewPatience {
			delete(c.senders, member)
		}
	}
	c.watched = false
	c.hire(s)
}
