package agenda

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/share"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// indexGrace is how long a passing worker waits for a task that it knows of to show in the index.
	indexGrace = 2 * time.Second
	// maxClaimed bounds the tasks that the only worker of a store claims. It claims far more than it
	// can run, so that it finds one account's task behind thousands of another's.
	maxClaimed = 1 << 17
)

// Shift says how a worker works the agenda.
type Shift struct {
	Handlers map[string]Handler
	// MaxTurns bounds the turns of one account, and a quarter as many are kept for the others. While
	// tasks wait, turns end early so that all get one.
	MaxTurns int
	// Stay, unless zero, makes the worker a passing one: it leaves once it holds no task and none
	// is due within Stay, or another passing worker has promised to stay for it.
	Stay time.Duration
	// Busy, unless nil, keeps a passing worker while work that turns began is still going on.
	Busy func() bool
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
	name      uint64
	promised  bool
	running   *share.Pool
	lingering *semaphore.Weighted
	// claimed has an element for each task that runs or waits.
	claimed chan struct{}
	turns   sync.WaitGroup

	mu sync.Mutex
	// waiting holds the tasks that are claimed and do not run yet. queues lists them by account, oldest first.
	waiting map[model.ID]*Turn
	queues  map[string][]model.ID
	// expected are the times at which this worker left tasks due. The index may not show them yet.
	expected map[model.ID]time.Time
}

// Work gives tasks their turns until ctx ends or a passing worker may leave, and returns once the
// last turn has ended. It logs the store's failures and carries on.
func (a *Agenda) Work(ctx context.Context, shift Shift) {
	most := maxClaimed
	if a.store.Shared() {
		most = 2 * shift.MaxTurns // the rest is left to other instances
	}
	w := &worker{
		Agenda: a, Shift: shift, name: lane.NewToken(),
		running: share.Of(int64(shift.MaxTurns)), lingering: semaphore.NewWeighted(int64(shift.MaxTurns / 2)),
		claimed: make(chan struct{}, most), waiting: map[model.ID]*Turn{}, queues: map[string][]model.ID{},
		expected: map[model.ID]time.Time{},
	}
	defer w.withdrawPromise(ctx)
	defer w.turns.Wait()
	busy, checked := time.Now(), time.Now()
	for ctx.Err() == nil {
		claimed, err := w.claim(ctx)
		if claimed > 0 {
			busy = time.Now()
			continue
		}
		for ready := false; err == nil && !ready; {
			timeout := time.Hour
			if w.Stay > 0 {
				timeout = time.Second
				if time.Since(checked) >= indexGrace && len(w.claimed) == 0 && (w.Busy == nil || !w.Busy()) {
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
	if w.nextExpected().Sub(w.now()) < 2*time.Second {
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

// claim takes due tasks from the agenda, and returns how many.
func (w *worker) claim(ctx context.Context) (int, error) {
	select {
	case w.claimed <- struct{}{}:
		<-w.claimed
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	// A claim that was cut short might still be applied, and hold its tasks until their leases lapsed.
	claiming, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	now := w.now()
	entries, err := w.store.Claim(claiming, now, store.Claim{
		Selection: store.Selection{Lane: Lane},
		Max:       min(cap(w.claimed)-len(w.claimed), model.MaxBatch),
		Lease: func(state store.State) store.State {
			old := decodeNote(state.Note)
			held := note{holder: lane.NewToken(), progress: old.progress}
			held.interrupted = old.holder != 0
			if !old.poked {
				held.rechecked = old.rechecked
			}
			state.Priority, state.Note = heldPriority, held.encode()
			return lane.Leased(state, now, turnLease)
		},
	})
	for i := range entries {
		w.enqueue(ctx, w.newTurn(ctx, &entries[i]))
	}
	return len(entries), err
}

func (w *worker) newTurn(ctx context.Context, entry *store.Entry) *Turn {
	turn := &Turn{ID: entry.ID, Interrupted: decodeNote(entry.Note).interrupted, agenda: w.Agenda, worker: w, state: entry.State}
	task := Task{Spec: &turn.spec}
	if err := json.Unmarshal(entry.Payload, &task); err != nil {
		w.log.ErrorContext(ctx, "a stored task is damaged", "task", entry.ID, "error", err)
	}
	turn.Kind, turn.account = task.Kind, task.Account
	return turn
}

// enqueue starts a turn, or has it wait behind the others of its account.
func (w *worker) enqueue(ctx context.Context, turn *Turn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting[turn.ID] != nil {
		// It waited until its lease lapsed, and keeps its place.
		w.waiting[turn.ID] = turn
		return
	}
	w.claimed <- struct{}{}
	queue, served := w.queues[turn.account]
	if !served && w.running.TryTake(turn.account, 1) {
		w.start(ctx, turn)
		return
	}
	w.waiting[turn.ID], w.queues[turn.account] = turn, append(queue, turn.ID)
	if !served {
		w.turns.Go(func() { w.serve(ctx, turn.account) })
	}
}

// serve starts an account's waiting turns as there is room. Once ctx ends it hands them back.
func (w *worker) serve(ctx context.Context, account string) {
	var unserved []*Turn
	for more := true; more; {
		err := cmp.Or(ctx.Err(), w.running.Take(ctx, account, 1))
		var turn *Turn
		turn, more = w.dequeue(account)
		if err == nil {
			w.start(ctx, turn)
		} else {
			unserved = append(unserved, turn)
		}
	}
	err := parallel.Each(len(unserved), func(i int) error {
		<-w.claimed
		turn := unserved[i]
		return turn.change(ctx, func(change *store.Change, n *note) { turn.release(change, n, Outcome{Next: w.now()}) })
	})
	if err != nil {
		w.log.WarnContext(ctx, "tasks were not handed back; they go on when their leases lapse", "error", err)
	}
}

func (w *worker) dequeue(account string) (turn *Turn, more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	queue := w.queues[account]
	turn = w.waiting[queue[0]]
	delete(w.waiting, turn.ID)
	w.queues[account] = queue[1:]
	if len(queue) == 1 {
		delete(w.queues, account)
	}
	return turn, len(queue) > 1
}

func (w *worker) crowded() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.waiting) > 0
}

func (w *worker) start(ctx context.Context, turn *Turn) {
	w.turns.Go(func() {
		w.takeTurn(ctx, turn)
		if turn.lingers {
			w.lingering.Release(1)
		}
		w.running.Give(turn.account, 1)
		<-w.claimed
	})
}

func (w *worker) takeTurn(ctx context.Context, turn *Turn) {
	// A turn that waited may have too little of its lease left, or have lost it to another worker.
	if turn.state.Due.Sub(w.now()) < turnLease-time.Second && turn.renew(ctx) != nil {
		return
	}
	next, err := turn.run(ctx)
	if err != nil {
		w.log.WarnContext(ctx, "a task was not handed back; it goes on when its lease lapses", "task", turn.ID, "error", err)
		next = w.now().Add(turnLease)
	}
	if w.store.Shared() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.expected[turn.ID] = next
		if next.Sub(w.now()) > rechecks[earlyRechecks-1] {
			delete(w.expected, turn.ID)
		}
	}
}

// withdrawPromise lets a successor stay in the place of a worker that was stopped.
func (w *worker) withdrawPromise(ctx context.Context) {
	if !w.promised || ctx.Err() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	_, err := w.watchers.Update(ctx, "", "agenda", func(promise *watcher) (*watcher, error) {
		if promise != nil && promise.Worker == w.name {
			return nil, nil
		}
		return promise, nil
	})
	if err != nil {
		w.log.WarnContext(ctx, "work that is due soon may wait for the next sweep", "error", err)
	}
}

// mayLeave reports whether a passing worker is not needed. If it is, it promises to stay.
func (w *worker) mayLeave(ctx context.Context) bool {
	now := w.now()
	next, err := w.nextFree(ctx, now, now.Add(w.Stay))
	if err != nil {
		return false
	}
	next = model.Earlier(next, w.nextExpected())
	needed := !next.After(now.Add(w.Stay))
	if next.Before(now) {
		next = now
	}
	until := next.Add(indexGrace)
	// A successor would leave if it found a promise that outlasts this worker.
	if deadline, limited := ctx.Deadline(); limited && deadline.Before(until) {
		until = deadline
	}
	promise, err := w.watchers.Update(ctx, "", "agenda", func(promise *watcher) (*watcher, error) {
		if needed && (promise == nil || !promise.Until.After(next)) {
			w.promised = true
			return &watcher{Worker: w.name, Until: until}, nil
		}
		return promise, nil
	})
	return err == nil && (promise == nil || promise.Worker != w.name)
}
