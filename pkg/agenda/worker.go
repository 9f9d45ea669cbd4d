package agenda

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// indexGrace is how long a passing worker waits for a task that it knows of to show in the index.
const indexGrace = 2 * time.Second

// Shift says how a worker works the agenda.
type Shift struct {
	Handlers map[string]Handler
	// MaxTurns bounds the tasks held at once. At the bound, turns end early so that all get one.
	MaxTurns int
	// Stay, unless zero, makes the worker a passing one: it leaves once it holds no task and none
	// is due within Stay, or another passing worker has promised to stay for it.
	Stay time.Duration
}

// watcher is the promise of one passing worker to stay, which lets the others leave.
type watcher struct {
	Worker uint64    `json:"worker"`
	Until  time.Time `json:"until"`
}

func (w *watcher) Expiry() time.Time { return w.Until }

type worker struct {
	*Agenda
	Shift
	name  uint64
	slots chan struct{}
	turns sync.WaitGroup

	mu sync.Mutex
	// expected are the times at which this worker left tasks due. The index may not show them yet.
	expected map[model.ID]time.Time
}

// Work gives tasks their turns until ctx ends or a passing worker may leave, and returns once the
// last turn has ended. It logs the store's failures and carries on.
func (a *Agenda) Work(ctx context.Context, shift Shift) {
	w := &worker{
		Agenda: a, Shift: shift, name: lane.NewToken(),
		slots: make(chan struct{}, shift.MaxTurns), expected: map[model.ID]time.Time{},
	}
	defer w.turns.Wait()
	busy, checked := time.Now(), time.Now()
	for ctx.Err() == nil {
		started, err := w.startTurns(ctx)
		if started > 0 {
			busy = time.Now()
			continue
		}
		for ready := false; err == nil && !ready; {
			timeout := time.Hour
			if w.Stay > 0 {
				timeout = time.Second
				if time.Since(checked) >= indexGrace && len(w.slots) == 0 {
					checked = time.Now()
					if w.mayLeave(ctx) {
						return
					}
				}
			}
			ready, err = a.store.Wait(ctx, a.now(), store.Selection{Lane: Lane}, timeout, w.idle(busy))
		}
		if err != nil && ctx.Err() == nil {
			a.log.ErrorContext(ctx, "cannot read the agenda", "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}
}

// idle returns the idle time to give store.Wait, which polls a shared store less often the longer
// that is. It is zero when a task is due within two seconds, so that retries are on time.
func (w *worker) idle(since time.Time) time.Duration {
	if next := w.nextExpected(); next.Sub(w.now()) < 2*time.Second {
		return 0
	}
	return time.Since(since)
}

// nextExpected returns the earliest time at which this worker left a task due, or store.Never.
func (w *worker) nextExpected() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	next, past := store.Never, w.now().Add(-indexGrace)
	for id, due := range w.expected {
		if due.Before(past) {
			delete(w.expected, id)
		} else if due.Before(next) {
			next = due
		}
	}
	return next
}

func (w *worker) startTurns(ctx context.Context) (int, error) {
	select {
	case w.slots <- struct{}{}:
		<-w.slots
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	// A claim that was cut short might still be applied, and hold its tasks until their leases lapsed.
	claiming, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	now := w.now()
	entries, err := w.store.Claim(claiming, now, store.Claim{
		Selection: store.Selection{Lane: Lane},
		Max:       min(cap(w.slots)-len(w.slots), model.MaxBatch),
		Lease: func(state store.State) store.State {
			old := decodeNote(state.Note)
			held := note{holder: lane.NewToken(), progress: old.progress}
			if !old.poked {
				held.rechecked = old.rechecked
			}
			state.Priority, state.Note = heldPriority, held.encode()
			return lane.Leased(state, now, turnLease)
		},
	})
	for _, entry := range entries {
		w.slots <- struct{}{}
		w.turns.Go(func() {
			defer func() { <-w.slots }()
			w.takeTurn(ctx, &entry)
		})
	}
	return len(entries), err
}

func (w *worker) takeTurn(ctx context.Context, entry *store.Entry) {
	turn := &Turn{ID: entry.ID, agenda: w.Agenda, state: entry.State}
	task := Task{Spec: &turn.spec}
	if err := json.Unmarshal(entry.Payload, &task); err != nil {
		w.log.ErrorContext(ctx, "a stored task is damaged", "task", entry.ID, "error", err)
	}
	turn.Kind = task.Kind
	next, err := turn.run(ctx, w.Handlers, func() bool { return len(w.slots) == cap(w.slots) })
	if err != nil {
		w.log.WarnContext(ctx, "a task was not handed back; it goes on when its lease lapses", "task", entry.ID, "error", err)
		next = w.now().Add(turnLease)
	}
	if w.store.Shared() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.expected[entry.ID] = next
		if next.Sub(w.now()) > time.Hour {
			delete(w.expected, entry.ID)
		}
	}
}

// mayLeave reports whether a passing worker is not needed. If it is, it promises to stay.
func (w *worker) mayLeave(ctx context.Context) bool {
	now := w.now()
	next, err := w.store.NextDue(ctx, now, store.Selection{Lane: Lane, Priority: freePriority})
	if err != nil {
		return false
	}
	if expected := w.nextExpected(); expected.Before(next) {
		next = expected
	}
	needed := !next.After(now.Add(w.Stay))
	if next.Before(now) {
		next = now
	}
	until := next.Add(indexGrace)
	// A promise that outlasted this worker would send its successor away.
	if deadline, limited := ctx.Deadline(); limited && deadline.Before(until) {
		until = deadline
	}
	promise, err := w.watchers.Update(ctx, "", "agenda", func(promise *watcher) (*watcher, error) {
		if needed && (promise == nil || !promise.Until.After(next)) {
			return &watcher{Worker: w.name, Until: until}, nil
		}
		return promise, nil
	})
	return err == nil && (promise == nil || promise.Worker != w.name)
}
