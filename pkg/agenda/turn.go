package agenda

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	turnLease    = 15 * time.Second
	turnRenewal  = 5 * time.Second
	storeTimeout = 5 * time.Second
	failurePause = 5 * time.Second
)

// rechecks are the pauses before the extra turns that a task gets on a shared store, whose index
// may have hidden work from the last turn. The early ones cover its usual lag, the others an outage.
var rechecks = [...]time.Duration{3 * time.Second, 15 * time.Second, 3 * time.Minute, 20 * time.Minute, 6 * time.Hour}

const earlyRechecks = 3

var errTurnLost = errors.New("the task is no longer held by this turn")

// Handler does a task's work. Once ctx ends it starts nothing new, finishes what is under way and
// returns: the worker is stopping, others are waiting, or the lease is lost. After an error the
// task gets another turn in a few seconds.
type Handler func(ctx context.Context, turn *Turn) (Outcome, error)

// Outcome says when a task needs its next turn.
type Outcome struct {
	// Next is store.Never for a task that has no work until it is armed.
	Next time.Time
	// Firm says that new work is no reason to come sooner, as behind an open breaker.
	Firm bool
	// NoRecheck is for a task that can do without the turns which make up for an index that lags.
	NoRecheck bool
	// Worked says that the turn found work, so its rechecks start again from the first.
	Worked bool
	// Unhurried is for a task that needs no recheck, and may be a minute late: no passing worker
	// stays for it, or is started ahead of it.
	Unhurried bool
	// Finished removes the task for good.
	Finished bool
	// Progress, unless nil, is saved as by Turn.Save, without a write of its own.
	Progress []byte
}

// Turn is one worker's hold on a task.
type Turn struct {
	ID   model.ID
	Kind string
	// Interrupted says that the last turn did not hand the task back, as after a crash.
	Interrupted bool

	agenda  *Agenda
	worker  *worker
	account string
	lingers bool
	spec    json.RawMessage

	mu    sync.Mutex
	state store.State
}

// Spec decodes the task's Spec into the given pointer.
func (t *Turn) Spec(into any) error { return json.Unmarshal(t.spec, into) }

// Progress returns what was last saved for the task. After a crash it may be an earlier save.
func (t *Turn) Progress() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return decodeNote(t.state.Note).progress
}

// Rechecks reports whether the turn is only a recheck: the task has not been armed since its last.
func (t *Turn) Rechecks() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return decodeNote(t.state.Note).rechecked > 0
}

// Save keeps up to 2 KiB for later turns.
func (t *Turn) Save(ctx context.Context, progress []byte) error {
	return t.change(ctx, func(_ *store.Change, n *note) { n.progress = progress })
}

// MayLinger reports whether the handler may wait for more work, which saves a busy task the
// agenda's writes. Only half of a worker's turns may, so that the others keep moving. Once true, it
// stays so for the turn.
func (t *Turn) MayLinger() bool {
	t.lingers = t.lingers || t.worker.lingering.TryAcquire(1)
	return t.lingers
}

// change renews the lease and applies edit to the entry. It tries again if a poke got in between.
func (t *Turn) change(ctx context.Context, edit func(*store.Change, *note)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	holder := decodeNote(t.state.Note).holder
	if holder == 0 {
		return errTurnLost
	}
	for {
		now, n := t.agenda.now(), decodeNote(t.state.Note)
		change := store.Change{Ref: store.Ref{ID: t.ID}, Token: t.state.Token, State: lane.Leased(t.state, now, turnLease)}
		edit(&change, &n)
		change.State.Note = n.encode()
		applied, err := t.agenda.store.Swap(ctx, now, Lane, []store.Change{change})
		if err != nil {
			return err
		}
		if applied[0] {
			t.state = change.State
			return nil
		}
		entry, err := t.agenda.store.Get(ctx, now, Lane, store.Ref{ID: t.ID})
		if err != nil {
			return err
		}
		if entry == nil || decodeNote(entry.Note).holder != holder {
			return errTurnLost
		}
		t.state = entry.State
	}
}

// run calls the task's handler until it returns without the task having been poked, and returns
// when the task is next due.
func (t *Turn) run(ctx context.Context) (next time.Time, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer t.keepLease(ctx, stop)()

	for again := true; again && err == nil; t.Interrupted = false {
		outcome := t.handle(ctx, t.worker.Handlers[t.Kind])
		err = t.change(ctx, func(change *store.Change, n *note) {
			if outcome.Progress != nil {
				n.progress = outcome.Progress
			}
			if outcome.Worked {
				n.rechecked = 0
			}
			again = n.poked && !outcome.Finished && ctx.Err() == nil
			if again {
				n.poked, n.rechecked = false, 0
				return
			}
			t.release(change, n, outcome)
			next = change.State.Due
		})
	}
	return next, err
}

func (t *Turn) handle(ctx context.Context, handler Handler) Outcome {
	if handler == nil {
		handler = func(context.Context, *Turn) (Outcome, error) {
			return Outcome{}, fmt.Errorf("this version has no handler for %q", t.Kind)
		}
	}
	outcome, err := handler(ctx, t)
	if err == nil {
		return outcome
	}
	if ctx.Err() != nil {
		return Outcome{Next: t.agenda.now(), Progress: outcome.Progress}
	}
	t.agenda.log.ErrorContext(ctx, "background work failed and will be retried", "kind", t.Kind, "task", t.ID, "error", err)
	return Outcome{Next: t.agenda.now().Add(failurePause), Firm: true, Progress: outcome.Progress}
}

func (t *Turn) release(change *store.Change, n *note, outcome Outcome) {
	now, next, rechecked, poked := t.agenda.now(), outcome.Next, n.rechecked, n.poked
	*n = note{progress: n.progress, firm: outcome.Firm && !poked, idle: !next.Before(store.Never)}
	switch {
	case outcome.Finished:
		next, change.Delete = store.Never, true
	case poked || next.Before(now):
		next = now
	case outcome.Unhurried:
		// Like a held task, it is then noticed only once its time has passed.
		change.State = store.State{Due: next, Priority: heldPriority}
		return
	case t.agenda.store.Shared() && !outcome.Firm && !outcome.NoRecheck && int(rechecked) < len(rechecks) && next.After(now.Add(rechecks[rechecked])):
		next, n.rechecked = now.Add(rechecks[rechecked]), rechecked+1
	}
	change.State = store.State{Due: next, Priority: freePriority}
}

// keepLease renews the lease until end is called. It stops the handler if a renewal fails, or if
// other tasks are waiting for a turn.
func (t *Turn) keepLease(ctx context.Context, stop context.CancelFunc) (end func()) {
	ended, done := make(chan struct{}), make(chan struct{})
	// Most turns are over before their first renewal, and need no goroutine.
	first := time.AfterFunc(turnRenewal, func() {
		defer close(done)
		for {
			if t.renew(ctx) != nil || t.worker.crowded() {
				stop()
			}
			select {
			case <-ended:
				return
			case <-time.After(turnRenewal):
			}
		}
	})
	return func() {
		if !first.Stop() {
			close(ended)
			<-done
		}
	}
}

func (t *Turn) renew(ctx context.Context) error { return t.change(ctx, func(*store.Change, *note) {}) }
