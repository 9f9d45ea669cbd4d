package push

import (
	"context"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
)

const (
	// linger is how long a turn that may linger waits after its last request began.
	linger = time.Second
	// sharedLinger takes its place while requests are open on a shared store, where a new turn is dear.
	sharedLinger = 3 * time.Second
	// briefWait is the patience of other turns. It is enough for most answers.
	briefWait = 100 * time.Millisecond
)

// obstacle is what keeps a turn from starting a request.
type obstacle struct {
	kind obstacleKind
	// until is when the obstacle ends by itself, or store.Never.
	until time.Time
	// from is the part of the backlog that the turn would claim from.
	from lane.Selection
}

type obstacleKind int

const (
	none obstacleKind = iota
	// empty means that nothing is due.
	empty
	// busy means that requests must end, or places be granted. Either wakes the task.
	busy
	// limited is the rate.
	limited
	// halted is a pause or an open breaker.
	halted
)

// patience returns how much longer the turn may wait at an obstacle.
func (d *drainer) patience(met obstacle) time.Duration {
	current, stay := d.flow.load(), time.Duration(0)
	switch {
	case met.kind == halted:
	case (d.catalog.Shared() || current.pace != slow && !current.waiting) && d.turn.MayLinger():
		stay = linger
		if current.open > 0 && d.catalog.Shared() {
			stay = sharedLinger
		}
	case current.open > 0 && current.pace != slow, met.kind == limited:
		stay = briefWait
	}
	left := stay - time.Since(d.active)
	if current.unstored > 0 || d.placesComing(current) {
		return max(left, briefWait)
	}
	return left
}

// placesComing reports whether the turn waits for places in a queue that moves, so that ending it
// and being woken would only cost more.
func (d *drainer) placesComing(current load) bool {
	return current.waiting && current.pace == prompt && d.scheduler.pools[prompt].Waited(d.sub.Account) < briefWait
}

// await waits for an obstacle to end, and reports whether the turn should go on.
func (d *drainer) await(ctx context.Context, met obstacle) (bool, error) {
	patience := d.patience(met)
	switch {
	case met.kind == limited && met.until.Sub(d.now()) <= patience+time.Millisecond:
		select {
		case <-time.After(met.until.Sub(d.now())):
		case <-ctx.Done():
		}
		return true, nil
	case patience <= 0 || met.kind == limited:
		return false, nil
	case met.kind == empty:
		return d.awaitWork(ctx, met, patience)
	}
	left := met.until.Sub(d.now())
	endsSoon := left > 0 && left <= patience
	if endsSoon {
		patience = left
	}
	select {
	case <-d.flow.changed:
	case <-time.After(patience):
		return endsSoon || d.placesComing(d.flow.load()), nil
	case <-ctx.Done():
	}
	return true, nil
}

// awaitWork waits until the backlog may have work, for as long as the turn has patience.
func (d *drainer) awaitWork(ctx context.Context, met obstacle, patience time.Duration) (bool, error) {
	waiting, interrupt := context.WithCancel(ctx)
	var again bool
	var watching sync.WaitGroup
	watching.Go(func() {
		defer interrupt()
		for !again && d.patience(met) > 0 {
			select {
			case <-d.flow.changed:
			case <-waiting.Done():
				return
			}
			// A store that polls would be slow to notice what this process has written itself.
			d.flow.mu.Lock()
			again = d.flow.news || met.from.Priority != 0 || d.flow.granted.places > 0
			d.flow.mu.Unlock()
		}
	})
	ready, err := d.backlog.Wait(waiting, met.from, max(patience, time.Millisecond), time.Since(d.active))
	if waiting.Err() != nil {
		err = nil
	}
	interrupt()
	watching.Wait()
	return ready || again || ctx.Err() != nil, err
}
