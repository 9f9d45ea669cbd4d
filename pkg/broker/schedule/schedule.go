// Package schedule sends messages later. Each gets an ID that no repeat changes, and is handed to the
// broker when its moment has come. Sending an ID again makes no second copy, so a crash at any step
// is mended by repeating it.
package schedule

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// sharedLead is how much before its time a task is due on a shared store, where a worker that is idle
// polls the agenda once a second.
const sharedLead = 1500 * time.Millisecond

// Due is a message whose moment has come. The time in its ID is that moment.
type Due struct {
	ID              model.ID
	Message         model.Message
	DeduplicationID string
}

// Send stores up to model.MaxBatch messages in a queue or topic, in order. It is safe to repeat.
type Send func(ctx context.Context, to resource.Destination, messages []Due) error

// Scheduler keeps what is to be sent later, and sends it.
type Scheduler struct {
	dir  *resource.Directory
	send Send
	// schedules are scoped by the ID of their queue or topic.
	schedules *catalog.Table[model.Schedule]
}

// New returns a Scheduler. It does not touch the store.
func New(dir *resource.Directory, send Send) *Scheduler {
	s := &Scheduler{dir: dir, send: send, schedules: catalog.NewTable[model.Schedule](dir.Catalog, "schedule")}
	dir.Jobs.Register(func() agenda.Work { return &forgetting{scheduler: s} })
	return s
}

// Handlers returns the handler of each kind of task that the Scheduler arms.
func (s *Scheduler) Handlers() map[string]agenda.Handler {
	return map[string]agenda.Handler{heldTask: s.sendHeld, tickTask: s.tick, transactionTask: s.review}
}

// Forget frees all that waited for a queue or topic which has been deleted.
func (s *Scheduler) Forget(ctx context.Context, to resource.Destination) error {
	tasks := []agenda.Task{newTask(heldTask, s.dir.HeldOf(to).ID, addressOf(to))}
	if to.Topic != nil {
		tasks = append(tasks, s.reviewTask(to.Topic))
	}
	err := s.forgetSchedules(ctx, to)
	for _, task := range tasks {
		err = cmp.Or(err, s.dir.Lanes.Drop(ctx, task.ID))
	}
	return cmp.Or(err, s.dir.Agenda.Dismiss(ctx, tasks...))
}

// address is the spec of a task. The JSON tags are the stored format.
type address struct {
	Account string    `json:"account"`
	Ref     model.Ref `json:"ref"`
	// Resource is the ID that Ref had when the task was made.
	Resource model.ID `json:"resource"`
	// Schedule names the one whose ticks the task sends.
	Schedule string `json:"schedule,omitempty"`
}

func addressOf(to resource.Destination) address {
	return address{Account: to.Meta().Account, Ref: to.Ref(), Resource: to.Meta().ID}
}

func newTask(kind string, id model.ID, at address) agenda.Task {
	return agenda.Task{ID: id, Kind: kind, Spec: at, Account: at.Account}
}

// open returns a task's queue or topic, or nil if it has been deleted, even if it was made again.
func (s *Scheduler) open(ctx context.Context, at address) (*resource.Destination, error) {
	queue, topic := s.dir.Catalog.Queues.Get, s.dir.Catalog.Topics.Get
	// A task is ended only on the store's word, never on the cache's.
	for range 2 {
		var to resource.Destination
		var err error
		if at.Ref.Kind == model.QueueKind {
			to.Queue, err = queue(ctx, at.Account, at.Ref.Name)
		} else {
			to.Topic, err = topic(ctx, at.Account, at.Ref.Name)
		}
		if to == (resource.Destination{}) {
			return nil, err
		}
		if to.Meta().ID == at.Resource {
			return &to, nil
		}
		queue, topic = s.dir.Catalog.Queues.Latest, s.dir.Catalog.Topics.Latest
	}
	return nil, nil
}

// early returns when a task must be due, to act at the given time.
func (s *Scheduler) early(at time.Time) time.Time {
	if lead := at.Add(-sharedLead); s.dir.Catalog.Shared() && at.Before(store.Never) && lead.After(s.dir.Now()) {
		return lead
	}
	return at
}

// await waits for the given time within a turn that came early, but no longer than most. It reports
// whether it did.
func (s *Scheduler) await(ctx context.Context, turn *agenda.Turn, at time.Time, most time.Duration) bool {
	began := s.dir.Now()
	wait := at.Sub(began)
	if !s.dir.Catalog.Shared() || wait <= 0 || wait > sharedLead || !turn.MayLinger() {
		return false
	}
	wait = min(wait, most)
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait):
		return s.dir.Now().Sub(began) >= wait
	}
}
