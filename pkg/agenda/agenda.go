// Package agenda lists background work, and gives each task to one worker at a time.
package agenda

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Lane is the lane that holds an entry for each task. An entry has token 0 unless a worker
// holds it, and a task without work is due store.Never, which costs nothing.
var Lane = model.ID{15: 1}

// Priorities tell the tasks that wait for a worker from those that have one.
const (
	freePriority = 1
	heldPriority = 2
)

// armMemory is how long an instance on a shared store trusts that a task is about to run. It must
// stay well below the first of rechecks, which catches what is appended meanwhile.
const armMemory = 250 * time.Millisecond

const parallelReads = 16

// Task is background work that one worker at a time may do.
type Task struct {
	// ID is never used again once the task has finished.
	ID model.ID `json:"-"`
	// Kind chooses the Handler.
	Kind string `json:"kind"`
	// Spec is stored as JSON by the first Arm, for Turn.Spec.
	Spec any `json:"spec"`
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
	if err := a.arm(ctx, due, false, unarmed); err != nil || len(unarmed) == 0 || due.After(a.now()) {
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
				// Still absent after it was added, the task has finished.
				if first {
					added = append(added, tasks[i])
				}
			} else if state, needed := armedState(entry.State, now, due, force); needed {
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
	// Token 0 does not tell free states apart, so the new one must be right whichever it replaces.
	note.firm, note.rechecked = false, 0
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
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i := range tasks {
		read := func() (err error) {
			entries[i], err = a.store.Get(ctx, now, Lane, store.Ref{ID: tasks[i].ID})
			return err
		}
		if a.store.Shared() {
			reads.Go(read)
		} else if err := read(); err != nil {
			return nil, err
		}
	}
	return entries, reads.Wait()
}

// Due reports whether a task comes due within the given time, or has lost its worker.
func (a *Agenda) Due(ctx context.Context, within time.Duration) (bool, error) {
	now := a.now()
	next, err := a.store.NextDue(ctx, now, store.Selection{Lane: Lane, Priority: freePriority})
	if err != nil || !next.After(now.Add(within)) {
		return err == nil, err
	}
	lapses, err := a.store.NextDue(ctx, now, store.Selection{Lane: Lane, Priority: heldPriority})
	return err == nil && !lapses.After(now), err
}

// Pending returns the specs of the tasks of a kind that have work, among the first limit on the agenda.
func (a *Agenda) Pending(ctx context.Context, kind string, limit int) (specs []json.RawMessage, err error) {
	entries, _, err := a.store.Scan(ctx, a.now(), store.Scan{Lane: Lane, Page: store.Page{Limit: limit}})
	for _, entry := range entries {
		var spec json.RawMessage
		task := Task{Spec: &spec}
		if json.Unmarshal(entry.Payload, &task) == nil && task.Kind == kind && entry.Due.Before(store.Never) {
			specs = append(specs, spec)
		}
	}
	return specs, err
}

// Reclaim frees the tasks that were held when the last process to use the store died, which would
// otherwise wait for their leases. Call it before Work. On a shared store it does nothing.
func (a *Agenda) Reclaim(ctx context.Context) error {
	for page := (store.Page{Limit: model.MaxPage}); !a.store.Shared(); {
		now := a.now()
		entries, next, err := a.store.Scan(ctx, now, store.Scan{Lane: Lane, Page: page})
		if err != nil {
			return err
		}
		var changes []store.Change
		for _, entry := range entries {
			if entry.Token != 0 {
				free := store.State{Due: now, Priority: freePriority, Note: note{progress: decodeNote(entry.Note).progress}.encode()}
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

// note is what an agenda entry remembers. It is stored as poked (1 byte), firm (1), rechecked (1),
// holder (8) and progress.
type note struct {
	// poked says that the task was armed while a worker held it.
	poked bool
	firm  bool
	// rechecked counts the rechecks that have been scheduled since the task was last armed.
	rechecked uint8
	// holder names the turn that holds the entry. The token cannot: a poke replaces it.
	holder   uint64
	progress []byte
}

const noteFixedSize = 11

func (n note) encode() []byte {
	b := make([]byte, 3, noteFixedSize+len(n.progress))
	if n.poked {
		b[0] = 1
	}
	if n.firm {
		b[1] = 1
	}
	b[2] = n.rechecked
	return append(binary.BigEndian.AppendUint64(b, n.holder), n.progress...)
}

func decodeNote(b []byte) note {
	if len(b) < noteFixedSize {
		return note{}
	}
	return note{poked: b[0] != 0, firm: b[1] != 0, rechecked: b[2], holder: binary.BigEndian.Uint64(b[3:]), progress: b[noteFixedSize:]}
}
