// Package agenda lists background work, and gives each task to one worker at a time.
package agenda

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Lane is the lane that holds an entry for each task. An entry has token 0 unless a worker
// holds it, and a task without work is due store.Never, which costs nothing.
var Lane = model.ID{15: 1}

// Priorities tell the tasks that wait for a worker from those that have one.
const (
	heldPriority = 2
	// freePriority is the last that a store looks for unasked. One small read then shows whether any
	// task is due, however many wait: a store that met them first would have to read again behind them.
	freePriority = model.DefaultPriority
	// formerFreePriority is what a free task of format 1 has until its next turn.
	formerFreePriority = 1
)

// armMemory is how long an instance on a shared store does not arm a task again. What it appends
// meanwhile is found by the task's first recheck, so this must stay well below that.
const armMemory = 250 * time.Millisecond

// Task is background work that one worker at a time may do.
type Task struct {
	// ID is never used again once the task has finished.
	ID model.ID `json:"-"`
	// Kind chooses the Handler.
	Kind string `json:"kind"`
	// Spec is stored as JSON by the first Arm, for Turn.Spec.
	Spec any `json:"spec"`
	// Account is whose work it is. A worker shares its turns fairly among accounts.
	Account string `json:"account,omitempty"`
}

// Agenda lists the tasks that have work, and when.
type Agenda struct {
	store    store.Store
	now      func() time.Time
	log      *slog.Logger
	watchers *catalog.Table[watcher]

	mu    sync.Mutex
	armed map[model.ID]time.Time
}

// New returns the agenda of a store.
func New(s store.Store, c *catalog.Catalog, now func() time.Time, log *slog.Logger) *Agenda {
	return &Agenda{
		store: s, now: now, log: log,
		watchers: catalog.NewTable[watcher](c, "watcher"), armed: map[model.ID]time.Time{},
	}
}

// Arm makes sure that each task gets a turn by due that sees what was appended before the call.
// Whoever appends work arms its task before answering. A task that ended its last turn with
// Outcome.Firm keeps to the time that it named.
func (a *Agenda) Arm(ctx context.Context, due time.Time, tasks ...Task) error {
	if !a.store.Shared() {
		return a.arm(ctx, due, false, tasks)
	}
	started := time.Now()
	var unarmed []Task
	a.mu.Lock()
	for _, task := range tasks {
		if started.Sub(a.armed[task.ID]) >= armMemory {
			unarmed = append(unarmed, task)
		}
	}
	a.mu.Unlock()
	err := a.arm(ctx, due, false, unarmed)
	if err != nil || len(unarmed) == 0 || due.After(a.now()) {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.armed, func(_ model.ID, at time.Time) bool { return started.Sub(at) >= armMemory })
	for _, task := range unarmed {
		a.armed[task.ID] = started
	}
	return nil
}

// Wake gives each task a turn now, even one that is firm about waiting. It is for a change of settings.
func (a *Agenda) Wake(ctx context.Context, tasks ...Task) error {
	return a.arm(ctx, a.now(), true, tasks)
}

// arm loops until each task's entry is seen to be armed, since a worker may change it at any time.
func (a *Agenda) arm(ctx context.Context, due time.Time, force bool, tasks []Task) error {
	for first := true; len(tasks) > 0; first = false {
		now := a.now()
		entries, err := a.entries(ctx, now, tasks)
		if err != nil {
			return err
		}
		var added, changed []Task
		var changes []store.Change
		for i, entry := range entries {
			if entry == nil {
				// A task that is absent after this call added it has finished.
				if first {
					added = append(added, tasks[i])
				}
				continue
			}
			if state, needed := armedState(entry.State, now, due, force); needed {
				changes = append(changes, store.Change{Ref: entry.Ref, Token: entry.Token, State: state})
				changed = append(changed, tasks[i])
			}
		}
		if err := a.add(ctx, now, due, added); err != nil {
			return err
		}
		tasks = added
		if len(changes) == 0 {
			continue
		}
		applied, err := a.store.Swap(ctx, now, Lane, changes)
		if err != nil {
			return err
		}
		for i, task := range changed {
			if !applied[i] {
				tasks = append(tasks, task)
			}
		}
	}
	return nil
}

// armedState returns the state that arms an entry, unless it is armed already.
func armedState(state store.State, now, due time.Time, force bool) (armed store.State, needed bool) {
	note := decodeNote(state.Note)
	if state.Token != 0 {
		needed, note.poked = !note.poked, true
		state.Token, state.Note = lane.NewToken(), note.encode()
		return state, needed
	}
	if note.firm && !force || note.rechecked == 0 && !state.Due.After(due) {
		return state, false
	}
	// Every free entry has token 0, so the swap may replace a later state than the one that was read.
	// Due now is safe whichever it replaces.
	note.firm, note.idle, note.rechecked = false, false, 0
	return store.State{Due: now, Priority: freePriority, Note: note.encode()}, true
}

func (a *Agenda) add(ctx context.Context, now, due time.Time, tasks []Task) error {
	if len(tasks) == 0 {
		return nil
	}
	items := make([]store.Item, len(tasks))
	for i, task := range tasks {
		payload, err := json.Marshal(task)
		if err != nil {
			return err
		}
		items[i] = store.Item{
			ID: task.ID, Payload: payload, RepeatUntil: now.Add(time.Minute), Drains: true,
			Targets: []store.Target{{Lane: Lane, Expires: store.Never, State: store.State{Due: due, Priority: freePriority}}},
		}
	}
	return a.store.Append(ctx, now, items)
}

func (a *Agenda) entries(ctx context.Context, now time.Time, tasks []Task) ([]*store.Entry, error) {
	entries := make([]*store.Entry, len(tasks))
	atOnce := 1 // a local read takes less time than starting a goroutine
	if a.store.Shared() {
		atOnce = parallel.Limit
	}
	return entries, parallel.AtMost(atOnce, len(tasks), func(i int) (err error) {
		entries[i], err = a.store.Get(ctx, now, Lane, store.Ref{ID: tasks[i].ID})
		return err
	})
}

// Due reports whether a task comes due within the given time, or has lost its worker.
func (a *Agenda) Due(ctx context.Context, within time.Duration) (bool, error) {
	now := a.now()
	by := now.Add(within)
	next, err := a.store.NextDue(ctx, now, store.Selection{Lane: Lane})
	if err == nil && next.After(now) && !next.After(by) { // it may only be the end of a lease
		next, err = a.nextFree(ctx, now, by)
	}
	return err == nil && !next.After(by), err
}

// nextFree returns when a task that no worker holds is due: by the given time, if any is.
func (a *Agenda) nextFree(ctx context.Context, now, by time.Time) (time.Time, error) {
	next, err := a.store.NextDue(ctx, now, store.Selection{Lane: Lane, Priority: freePriority})
	if err != nil || !next.After(by) {
		return next, err
	}
	former, err := a.store.NextDue(ctx, now, store.Selection{Lane: Lane, Priority: formerFreePriority})
	return model.Earlier(next, former), err
}

// AllHeld reports whether a worker holds each of the tasks now.
func (a *Agenda) AllHeld(ctx context.Context, ids []model.ID) (bool, error) {
	now := a.now()
	for _, id := range ids {
		entry, err := a.store.Get(ctx, now, Lane, store.Ref{ID: id})
		if err != nil || entry == nil || entry.Token == 0 || !entry.Due.After(now) {
			return false, err
		}
	}
	return true, nil
}

// Pending returns the specs of the tasks of a kind that have work, among the first limit on the agenda.
func (a *Agenda) Pending(ctx context.Context, kind string, limit int) (specs []json.RawMessage, err error) {
	entries, _, err := a.store.Scan(ctx, a.now(), store.Scan{Lane: Lane, Page: store.Page{Limit: limit}})
	for _, entry := range entries {
		var spec json.RawMessage
		task := Task{Spec: &spec}
		err := json.Unmarshal(entry.Payload, &task)
		if err == nil && task.Kind == kind && entry.Due.Before(store.Never) && !decodeNote(entry.Note).resting() {
			specs = append(specs, spec)
		}
	}
	return specs, err
}

// Reclaim makes due the tasks that were held, or firm about waiting, when the last process to use the
// store ended. What they wait for may have ended with it. Call it before Work. On a shared
// store it does nothing.
func (a *Agenda) Reclaim(ctx context.Context) error {
	for page := (store.Page{Limit: model.MaxPage}); !a.store.Shared(); {
		now := a.now()
		entries, next, err := a.store.Scan(ctx, now, store.Scan{Lane: Lane, Page: page})
		if err != nil {
			return err
		}
		var changes []store.Change
		for _, entry := range entries {
			old := decodeNote(entry.Note)
			if entry.Token != 0 || old.firm {
				free := store.State{Due: now, Priority: freePriority, Note: note{holder: old.holder, progress: old.progress}.encode()}
				changes = append(changes, store.Change{Ref: entry.Ref, Token: entry.Token, State: free})
			}
		}
		if _, err := a.store.Swap(ctx, now, Lane, changes); err != nil || next == "" {
			return err
		}
		page.Cursor = next
	}
	return nil
}
