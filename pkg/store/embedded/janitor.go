package embedded

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	janitorPause = time.Minute
	// longestRest bounds a wait for the next expiry, during which the wall clock may be set.
	longestRest = 24 * time.Hour
)

// janitor frees what has expired or was dropped. Nothing that callers see depends on it.
type janitor struct {
	// hurry starts a round at once; stir, once the pause after the last is over.
	hurry, stir chan struct{}
	stopped     chan struct{}
	stirred     atomic.Bool  // there has been a call since the last round began
	freed       atomic.Int64 // bytes, since the last round

	unreclaimed int64 // bytes freed since the last compaction that it asked for
	compacted   bool  // since the store was opened
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (j *janitor) noteCall() {
	if !j.stirred.Load() && !j.stirred.Swap(true) {
		signal(j.stir)
	}
}

func (e *engine) startJanitor() {
	j := &e.janitor
	j.hurry, j.stir, j.stopped = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(j.stopped)
		for pause, next := time.Duration(0), never; e.rest(pause, next); pause = janitorPause {
			if !j.stirred.Swap(false) {
				e.clock.runOn()
			}
			var err error
			next, err = e.cleanUp()
			if err != nil && !e.stopping() {
				e.logger.Error("the store could not clear expired data", "error", err)
			}
		}
	}()
}

// rest waits out a pause, and then for a call or for the time at which there is work without one.
// It reports false once the engine is closed.
func (e *engine) rest(pause time.Duration, next millis) bool {
	j := &e.janitor
	var due <-chan time.Time
	if next < never {
		due = time.After(time.Duration(min(next-e.clock.latest.Load(), longestRest.Milliseconds())) * time.Millisecond)
	}
	select {
	case <-e.running.Done():
		return false
	case <-j.hurry:
		return true
	case <-time.After(pause):
	}
	select {
	case <-e.running.Done():
		return false
	case <-j.hurry:
	case <-j.stir:
	case <-due:
	}
	return true
}

func (e *engine) stopping() bool { return e.running.Err() != nil || e.fuse.cause() != nil }

// horizon returns the time up to which the janitor may destroy what has expired.
func (e *engine) horizon() millis { return e.clock.horizon(e.clock.latest.Load()) }

// cleanUp is one round. A lane that fails does not hold up the others. It returns when the next
// round has work, even if no call comes.
func (e *engine) cleanUp() (next millis, err error) {
	e.forgetIdle()
	untidy, next, err := e.untidyLanes()
	for _, id := range untidy {
		err = errors.Join(err, e.cleanLane(id))
	}
	err = errors.Join(err, e.cleanCatalog())
	if horizon := e.horizon(); horizon > 0 {
		err = errors.Join(err, e.db.Set(clockKey, appendNumbers(nil, horizon), pebble.NoSync))
	}
	e.catalog.mu.Lock()
	next = min(next, e.catalog.cleaning.firstExpiry)
	e.catalog.mu.Unlock()
	if e.janitor.freed.Load() > 0 {
		next = 0
	}
	return next, errors.Join(err, e.reclaim())
}

// untidyLanes reads the totals, without loading any lane, to find those that need a cleaning, and the
// first expiry in any.
func (e *engine) untidyLanes() (ids []model.ID, firstExpiry millis, err error) {
	horizon, now := e.horizon(), e.clock.latest.Load()
	firstExpiry = never
	_, err = walk(e.db, []byte{spaceTotals}, []byte{spaceTotals + 1}, func(key, value []byte) (bool, error) {
		t, err := decodeTotals(value)
		firstExpiry = min(firstExpiry, slices.Min(t.firstExpiry[:]))
		for p := range perishables {
			if t.urgent(p, now) || t.firstExpiry[p] <= horizon {
				ids = append(ids, trailingID(key))
				break
			}
		}
		return !e.stopping(), err
	})
	return ids, firstExpiry, err
}
