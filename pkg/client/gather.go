package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// maxSharedBytes keeps a shared request far below every host's limit. Large bodies gain little by sharing.
	maxSharedBytes = 512 << 10
	// slowRequest is the longest that a call waits behind another's request.
	slowRequest = 250 * time.Millisecond
)

// errAlone tells a caller to make its own request. The shared one did nothing for it, or is safe to repeat.
var errAlone = errors.New("make this call alone")

// part is what one call adds to a request.
type part struct {
	// count is the number of results that it wants.
	count int
	// encoded is its items as JSON, between commas. The caller encodes them, so that a value that cannot
	// be encoded fails only that call, and so that nothing reads its values after it has given up.
	encoded []byte
	// gone says that the caller has given up.
	gone atomic.Bool
}

func (p *part) isGone() bool { return p.gone.Load() }

// operation is a kind of request that calls can share.
type operation[T any] struct {
	// key is the same for the calls that may share.
	key string
	// request returns the results of the parts, in their order. It may return fewer than they want.
	request func(ctx context.Context, parts []*part) ([]T, error)
	// unclaimed, unless nil, gets the results of callers that gave up while the request ran.
	unclaimed func([]T)
}

// waking counts the callers that the client's latest answer has woken, and that have not run yet. They
// mostly call again at once, so a batch lets them run before it leaves. Otherwise the first would
// leave alone, and all the others would wait for it.
type waking = atomic.Pointer[sync.WaitGroup]

// gatherer lets concurrent calls share requests. A call that finds no request under way makes its own
// at once. Those that come meanwhile gather in a batch, which leaves when that request ends or when it is full.
type gatherer[T any] struct {
	// waking is shared by the gatherers of a client.
	waking *waking

	mu     sync.Mutex
	routes map[string]*route[T]
}

// enable is needed before calls share anything.
func (g *gatherer[T]) enable(shared *waking) {
	g.waking, g.routes = shared, map[string]*route[T]{}
}

// route is the state of one key, for as long as it has a batch.
type route[T any] struct {
	// open is gathering, and latest is the one that it waits for. Either may be nil.
	open, latest *batch[T]
}

type batch[T any] struct {
	operation[T]
	parts        []*part
	count, bytes int
	impatience   *time.Timer

	// cancel is nil until the request has left, and done is closed when its outcome is set.
	cancel context.CancelFunc
	done   chan struct{}
	ended  bool
	// asleep counts the callers that done has yet to wake.
	asleep  *sync.WaitGroup
	results []T
	err     error
}

// do returns the results of one call's part.
func (g *gatherer[T]) do(ctx context.Context, op operation[T], mine *part) ([]T, error) {
	if g.waking == nil || mine.count < 1 || mine.count >= model.MaxBatch || len(mine.encoded) > maxSharedBytes/2 || ctx.Err() != nil {
		return op.request(ctx, []*part{mine})
	}
	// This comes before the join, so that it never counts the call that waits for it.
	earlier := g.waking.Load()
	b, leads := g.join(op, mine)
	if leads && g.lead(b, earlier) {
		defer g.finish(b, nil, nil)
		return op.request(ctx, b.parts)
	}
	select {
	case <-b.done:
	case <-ctx.Done():
		if g.leave(b, mine) {
			return nil, context.Cause(ctx)
		}
	}
	b.asleep.Done()
	if errors.Is(b.err, errAlone) {
		return op.request(ctx, []*part{mine})
	}
	if b.err != nil {
		return nil, b.err
	}
	results := b.resultsOf(mine)
	if len(results) == 0 && len(b.results) > 0 {
		// The answer ran out before this part, which does not show that there was nothing for it.
		return g.do(ctx, op, mine)
	}
	return results, nil
}

// join adds a part to the open batch. The caller leads if there is no request for the batch to wait for.
func (g *gatherer[T]) join(op operation[T], mine *part) (_ *batch[T], leads bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.routes[op.key]
	if r == nil {
		r = &route[T]{}
		g.routes[op.key] = r
	}
	if r.open != nil && (r.open.count+mine.count > model.MaxBatch || r.open.bytes+len(mine.encoded) > maxSharedBytes) {
		g.start(r.open)
	}
	b := r.open
	if b == nil {
		b = &batch[T]{operation: op, done: make(chan struct{})}
		r.open, leads = b, r.latest == nil
		if !leads {
			b.impatience = time.AfterFunc(slowRequest, func() {
				g.mu.Lock()
				defer g.mu.Unlock()
				g.start(b)
			})
		}
	}
	b.parts, b.count, b.bytes = append(b.parts, mine), b.count+mine.count, b.bytes+len(mine.encoded)
	if b.count == model.MaxBatch {
		g.start(b)
	}
	return b, leads
}

// lead sends a batch on its way, and reports whether it is still the leader's alone, to make the request itself.
func (g *gatherer[T]) lead(b *batch[T], earlier *sync.WaitGroup) (alone bool) {
	if earlier != nil {
		earlier.Wait()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(b.parts) == 1 && g.shut(b) {
		return true
	}
	g.start(b)
	return false
}

// shut ends a batch's gathering, unless that has been done. It needs the lock, as start does.
func (g *gatherer[T]) shut(b *batch[T]) bool {
	r := g.routes[b.key]
	if r == nil || r.open != b {
		return false
	}
	if b.impatience != nil {
		b.impatience.Stop()
	}
	r.open, r.latest = nil, b
	return true
}

func (g *gatherer[T]) start(b *batch[T]) {
	if !g.shut(b) {
		return
	}
	// The request belongs to no one caller: it goes on until the last has given up.
	ctx, cancel := context.WithCancel(context.Background())
	b.cancel = cancel
	go func() {
		defer cancel()
		results, err := b.request(ctx, b.parts)
		if unclaimed := g.finish(b, results, err); len(unclaimed) > 0 && b.unclaimed != nil {
			b.unclaimed(unclaimed)
		}
	}()
}

// finish answers a batch's callers and starts the next. It returns the results that nobody waits for.
func (g *gatherer[T]) finish(b *batch[T], results []T, err error) (unclaimed []T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	b.ended, b.results, b.err, b.asleep = true, results, err, new(sync.WaitGroup)
	for _, p := range b.parts {
		if p.isGone() {
			unclaimed = append(unclaimed, b.resultsOf(p)...)
		} else if b.cancel != nil {
			b.asleep.Add(1)
		}
	}
	g.waking.Store(b.asleep)
	switch r := g.routes[b.key]; {
	case r == nil || r.latest != b:
	case r.open != nil:
		r.latest = nil
		go g.startAfter(b.asleep, r.open)
	default:
		delete(g.routes, b.key)
	}
	close(b.done)
	return unclaimed
}

func (g *gatherer[T]) startAfter(asleep *sync.WaitGroup, b *batch[T]) {
	asleep.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.start(b)
}

// leave gives up a part, unless its outcome has come. One whose request has not left is never sent.
func (g *gatherer[T]) leave(b *batch[T], mine *part) (left bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case b.ended:
		return false
	case b.cancel != nil:
		mine.gone.Store(true)
		if !slices.ContainsFunc(b.parts, func(p *part) bool { return !p.isGone() }) {
			b.cancel()
		}
	case len(b.parts) == 1:
		b.impatience.Stop()
		r := g.routes[b.key]
		r.open = nil
		if r.latest == nil {
			delete(g.routes, b.key)
		}
	default:
		b.parts = slices.DeleteFunc(b.parts, func(p *part) bool { return p == mine })
		b.count, b.bytes = b.count-mine.count, b.bytes-len(mine.encoded)
	}
	return true
}

func (b *batch[T]) resultsOf(mine *part) []T {
	from := wanted(b.parts[:slices.Index(b.parts, mine)])
	from, to := min(from, len(b.results)), min(from+mine.count, len(b.results))
	return b.results[from:to:to]
}

// wanted returns how many results the parts want.
func wanted(parts []*part) (count int) {
	for _, p := range parts {
		count += p.count
	}
	return count
}
