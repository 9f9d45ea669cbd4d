package push

import (
	"context"
	"sync"

	"github.com/kurir-mq/kurir/pkg/share"
)

// pace is what is known of how soon an endpoint answers. The values are stored.
type pace uint8

// A pace may use fewer of the process's requests than the one before it.
const (
	prompt pace = iota
	unknown
	slow
	paces
)

const promptGrant = 8

// scheduler shares a process's requests, and the memory for their bodies, among accounts and then
// among subscriptions. It counts both in places: a request takes one, or more if its body is large.
//
// A request that hangs cannot be taken back, so the pools are nested. All requests take from the
// first, those of an unknown or slow endpoint from the second too, and slow ones from all three. An
// endpoint that is prompt, or new, therefore finds places that slow ones could not take.
type scheduler struct {
	placeBytes int
	limits     [paces]int
	pools      [paces]*share.Pool
	// reading bounds the bytes that claims are reading, whose sizes are not known yet.
	reading *share.Pool

	mu   sync.Mutex
	uses map[class]use
}

// class is the subscriptions of one account that have one pace.
type class struct {
	account string
	pace    pace
}

// use is the places that a class holds, and how many subscriptions hold them.
type use struct{ places, holders int }

// holder is the places that one subscription holds at each pace. It is guarded by scheduler.mu.
type holder [paces]int

// ticket is places that have been taken.
type ticket struct {
	class
	holder *holder
	places int
}

// newScheduler keeps a fifth of each pool for accounts other than the busiest.
func newScheduler(requests, memory int) *scheduler {
	s := &scheduler{placeBytes: max(memory/requests, 1), reading: share.Of(int64(max(memory/4, 1))), uses: map[class]use{}}
	for p, fifths := range [paces]int{prompt: 4, unknown: 3, slow: 2} {
		s.limits[p] = max(requests*fifths/5, 1)
		s.pools[p] = share.Of(int64(s.limits[p]))
	}
	return s
}

// cost returns the places of a request that holds so many bytes. One that is larger than the
// smallest pool takes all of that.
func (s *scheduler) cost(bytes int) int {
	return min(max((bytes+s.placeBytes-1)/s.placeBytes, 1), s.limits[slow])
}

// firstGrant returns the places that a subscription which holds none waits for. A prompt endpoint soon
// gives them back, so it gets enough for a small batch.
func (s *scheduler) firstGrant(p pace, cost int) int {
	if p != prompt {
		return cost
	}
	return max(cost, min(promptGrant, s.limits[slow]/promptGrant))
}

// take takes from least to most places, or none.
func (s *scheduler) take(c class, h *holder, least, most int) ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := min(most, s.fairShare(c, h)-h[c.pace], s.limits[c.pace])
	if h.total() == 0 {
		n = max(n, least)
	}
	for ; n >= least; n = max(n/2, least) {
		if s.tryPools(c, n) {
			return s.issue(c, h, n)
		}
		if n == least {
			break
		}
	}
	return ticket{}
}

// tryTake takes places if they are free, whatever the subscription's share.
func (s *scheduler) tryTake(c class, h *holder, places int) ticket {
	t := ticket{class: c, holder: h}
	s.extend(&t, places)
	return t
}

// fairShare returns the places that a subscription may hold. Half of what its class can get goes
// to whoever asks. The rest is shared equally, or among unknown endpoints a request each.
func (s *scheduler) fairShare(c class, h *holder) int {
	used := s.uses[c]
	room := s.limits[c.pace] - int(s.pools[c.pace].Held(c.account)) + used.places
	spare := h[c.pace] + room/2 - used.places
	if c.pace == unknown {
		return spare
	}
	if h[c.pace] == 0 {
		used.holders++
	}
	return max(spare, room/used.holders)
}

// extend adds places to a ticket whose requests turned out larger, whatever the subscription's share.
func (s *scheduler) extend(t *ticket, places int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.tryPools(t.class, places) {
		return false
	}
	t.places += s.issue(t.class, t.holder, places).places
	return true
}

// wait takes places as soon as the account may have them.
func (s *scheduler) wait(ctx context.Context, c class, h *holder, places int) (ticket, error) {
	for p := int(c.pace); p >= 0; p-- {
		if err := s.pools[p].Take(ctx, c.account, int64(places)); err != nil {
			s.givePools(c, p+1, places)
			return ticket{}, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.issue(c, h, places), nil
}

func (s *scheduler) tryPools(c class, places int) bool {
	for p := int(c.pace); p >= 0; p-- {
		if !s.pools[p].TryTake(c.account, int64(places)) {
			s.givePools(c, p+1, places)
			return false
		}
	}
	return true
}

func (s *scheduler) givePools(c class, first, places int) {
	for _, pool := range s.pools[first : c.pace+1] {
		pool.Give(c.account, int64(places))
	}
}

// issue counts places as taken, or as given back if they are negative.
func (s *scheduler) issue(c class, h *holder, places int) ticket {
	used := s.uses[c]
	if h[c.pace] == 0 {
		used.holders++
	}
	h[c.pace] += places
	used.places += places
	if h[c.pace] == 0 {
		used.holders--
	}
	s.uses[c] = used
	if used.holders == 0 {
		delete(s.uses, c)
	}
	return ticket{c, h, places}
}

// give returns a ticket's places.
func (s *scheduler) give(t ticket) {
	if t.places == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.issue(t.class, t.holder, -t.places)
	s.givePools(t.class, 0, t.places)
}

// split moves some of a ticket's places to a new one.
func (t *ticket) split(places int) ticket {
	t.places -= places
	return ticket{t.class, t.holder, places}
}

func (h *holder) total() int { return h[prompt] + h[unknown] + h[slow] }
