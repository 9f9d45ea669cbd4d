package push

import (
	"container/list"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// slowPush is the latency above which an endpoint is slow.
	slowPush = time.Second
	// wellFor is how long an endpoint must be free of a trouble before that is forgotten.
	wellFor = 10 * time.Second
)

// flow is what this process knows of one subscription's pushes. It outlives a turn.
type flow struct {
	task    agenda.Task
	limiter atomic.Pointer[rate.Limiter]
	places  holder
	// changed tells a turn that a request has ended or been stored, or that places were granted.
	changed chan struct{}
	// gathered tells whoever stores outcomes that another has joined them.
	gathered chan struct{}
	// reserving is held while reserved is brought in line with the store.
	reserving chan struct{}
	reserved  reservation
	// used is guarded by flows.mu.
	used time.Time

	mu sync.Mutex
	// turns counts the turns under way: one, unless one has lost its lease.
	turns int
	// open holds the *attempt of each open request, oldest first. retries counts the retries among them.
	open    list.List
	retries int
	// openUntil is when the last request to begin is sure to have ended.
	openUntil time.Time
	// ended are the attempts that wait to be stored, and unstored counts them with those being stored.
	ended    []*attempt
	unstored int
	// storeErr is a failure to store outcomes, which no turn has reported yet.
	storeErr error
	// news says that a write may have made something due, which no turn has claimed for since.
	news bool
	// soonest is the earliest retry that was stored, which a shared store's index may not show yet.
	soonest time.Time

	queued    bool
	granted   ticket
	grantUsed chan struct{}
	// cost is the places of the last request.
	cost int

	pace pace
	// known says that a request has ended, here or before.
	known   bool
	breaker *breaker
	// failed, slowed and succeeded are when a request last failed, was slow, and was neither.
	// limited is when the rate last held one back.
	failed, slowed, succeeded, limited time.Time
	// quick says that a recent push was delivered within quickPush, and unquick counts those since.
	quick   bool
	unquick int
	// failing is when a request last failed, if none has succeeded since or just before.
	// booked is when precedence lets such an endpoint be sent to. Booked or not, it waits until givesWayUntil.
	failing, booked, givesWayUntil time.Time
}

// signal tells the turn that is under way of a change, and reports whether there is one.
func (f *flow) signal() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.signalLocked()
}

func (f *flow) signalLocked() bool {
	select {
	case f.changed <- struct{}{}:
	default:
	}
	return f.turns > 0
}

func (f *flow) grant(t ticket) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queued = false
	if t.places > 0 {
		f.granted, f.grantUsed = t, make(chan struct{})
	}
}

func (f *flow) takeGrant() ticket {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.granted
	if t.places > 0 {
		close(f.grantUsed)
		f.granted, f.grantUsed = ticket{}, nil
	}
	return t
}

// load is what a flow is doing at one moment.
type load struct {
	open, retries, unstored, cost int
	// waiting says that the flow has asked for places, or has a grant that it has not taken.
	waiting, known bool
	pace           pace
	// longest is the age of the oldest open request.
	longest         time.Duration
	failing, booked time.Time
}

func (f *flow) load() load {
	f.mu.Lock()
	defer f.mu.Unlock()
	var longest time.Duration
	if oldest := f.open.Front(); oldest != nil {
		longest = time.Since(oldest.Value.(*attempt).began)
	}
	if longest > slowPush {
		f.pace = slow
	}
	return load{
		open: f.open.Len(), retries: f.retries, unstored: f.unstored, cost: f.cost,
		waiting: f.queued || f.granted.places > 0, known: f.known, pace: f.pace, longest: longest,
		failing: f.failing, booked: f.booked,
	}
}

// begin counts requests as open.
func (f *flow) begin(batch []*attempt, until time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.openUntil, f.booked = model.Later(f.openUntil, until), time.Time{}
	for _, a := range batch {
		a.began, a.listed = time.Now(), f.open.PushBack(a)
		if a.retry {
			f.retries++
		}
	}
}

// end moves a concluded attempt to those that wait to be stored. It reports whether the caller must
// start storing them, because nobody is.
func (f *flow) end(a *attempt, now time.Time, byCrew bool) (first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open.Remove(a.listed)
	if a.retry {
		f.retries--
	}
	if !a.push.Postponed {
		f.learn(a, now)
		a.breaker.count(a, f.open.Len())
	}
	f.ended = append(f.ended, a)
	f.unstored++
	if !byCrew || f.open.Len()%crewStride == 0 || !a.delivered() || a.Key != "" {
		f.signalLocked()
		select {
		case f.gathered <- struct{}{}:
		default:
		}
	}
	return f.unstored == 1
}

func (f *flow) learn(a *attempt, now time.Time) {
	f.known = true
	switch {
	case a.slow:
		f.pace, f.slowed = slow, now
	case now.Sub(f.slowed) > wellFor:
		f.pace = prompt
	}
	if a.delivered() {
		f.failing = time.Time{}
	} else if now.Sub(f.succeeded) > wellFor {
		f.failing = now
	}
	if !a.delivered() {
		f.failed = now
	} else if !a.slow {
		f.succeeded = now
	}
	switch {
	case a.push.Latency < quickPush && a.delivered():
		f.quick, f.unquick = true, 0
	case f.unquick < quickMemory:
		f.unquick++
	default:
		f.quick = false
	}
}

// worthKeeping reports whether a flow that is not in use holds what its task does not remember.
func (f *flow) worthKeeping(now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.turns+f.open.Len()+f.unstored+f.granted.places > 0 || f.queued || now.Sub(model.Later(f.failed, f.givesWayUntil)) < breakerWindow
}

// flowRest is how long a flow is unused before it may be forgotten.
const flowRest = 10 * time.Second

type flows struct {
	mu     sync.Mutex
	byID   map[model.ID]*flow
	pruned time.Time
}

// of returns the subscription's flow, with its limiter brought in line with the settings.
func (fs *flows) of(sub *model.Subscription, now time.Time) *flow {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if now.Sub(fs.pruned) > flowRest {
		fs.pruned = now
		maps.DeleteFunc(fs.byID, func(_ model.ID, f *flow) bool { return now.Sub(f.used) > flowRest && !f.worthKeeping(now) })
	}
	f := fs.byID[sub.ID]
	if f == nil {
		f = &flow{task: Task(sub), pace: unknown, cost: 1, changed: make(chan struct{}, 1), gathered: make(chan struct{}, 1), reserving: make(chan struct{}, 1)}
		fs.byID[sub.ID] = f
	}
	f.used = now
	f.setRate(sub)
	return f
}
