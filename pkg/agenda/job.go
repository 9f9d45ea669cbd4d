package agenda

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
)

// JobTask is the kind of the tasks that Jobs.Resume handles.
const JobTask = "job"

// InlineBudget is the longest that a request works on its job before leaving the rest to the agenda.
const InlineBudget = time.Second

// Where a step costs no round trip, a request stops after soleInlineBudget.
const soleInlineBudget = 50 * time.Millisecond

// A job of fewer than smallJob messages is done by its answer on a busy server too. It may take a few
// steps, but steps are cheap when they find so little.
const smallJob, smallJobSteps = 250, 8

const pausedLife = 5 * time.Minute

// stoppedCursor is saved for a job that was stopped, before the record that says so is removed. A
// worker that fails between the two could otherwise leave the next to go on with the job.
const stoppedCursor = "\x00stopped"

// ErrStopped ends a job, as one that has nothing left to do.
var ErrStopped = errors.New("the job has been stopped")

// Job is long work on one resource, done a step at a time. The JSON tags are the stored format, in
// which Work is one more field, named by its Kind.
type Job struct {
	ID model.ID `json:"id"`
	// Who may reach whatever the caller who started the job could.
	Who model.Caller `json:"who"`
	Ref model.Ref    `json:"ref"`
	// Resource is the ID that Ref had when the job began.
	Resource model.ID `json:"resource"`
	// Feeds is the backlog that the job adds to, or zero. A purge of that backlog stops the job.
	Feeds model.ID `json:"feeds,omitzero"`
	// Cursor is the Work's own. It is saved after each step, but a crash may bring back an earlier one.
	Cursor string `json:"cursor,omitempty"`
	Work   Work   `json:"-"`
}

// Work is what one kind of job does. It is a pointer. Its exported fields are stored as JSON when the
// job starts, and the others last only while the job stays in one process.
type Work interface {
	// Kind is the name under which the work was registered.
	Kind() string
	// Title names the job in lists. A job without one is neither listed nor can it be stopped.
	Title() string
	// Step does a bounded part of the job, and is safe to repeat. ErrStopped, or a resource that is
	// missing, ends the job.
	Step(ctx context.Context, job *Job) (Step, error)
}

// Stopper is Work that has something to undo when its job is stopped.
type Stopper interface {
	Stop(ctx context.Context, job *Job) error
}

// Step says what one step did.
type Step struct {
	Messages int
	Done     bool
}

// Progress says how far a job got before the call that started it returned.
type Progress struct {
	Job      model.ID
	Messages int
	// Done is false if the rest goes on in the background. That survives a restart.
	Done bool
}

// Jobs runs, lists and stops jobs.
type Jobs struct {
	agenda  *Agenda
	kinds   map[string]func() Work
	running *catalog.Table[Running]
	// paused holds, by ID, the Work of jobs that are between turns, with what it has not stored.
	paused sync.Map
}

// NewJobs returns the jobs of an agenda.
func NewJobs(a *Agenda, c *catalog.Catalog) *Jobs {
	return &Jobs{agenda: a, kinds: map[string]func() Work{}, running: catalog.NewTable[Running](c, "job")}
}

// Register makes a kind of work known. Blank returns one for a stored job to be read into. All
// kinds are registered before the first job runs.
func (js *Jobs) Register(blank func() Work) { js.kinds[blank().Kind()] = blank }

// InlineSpent reports whether a request that started at the given time should leave the rest.
func (js *Jobs) InlineSpent(started time.Time) bool {
	spent := time.Since(started)
	return spent >= InlineBudget || spent >= soleInlineBudget && !js.agenda.store.Shared()
}

// Start works on a job for a moment, so that a small one is done when its caller gets the answer.
func (js *Jobs) Start(ctx context.Context, job *Job) (Progress, error) {
	progress := Progress{Job: job.ID}
	for started, steps := time.Now(), 0; time.Since(started) < InlineBudget; steps++ {
		// Nobody is told whether a job without a title is done.
		small := steps == 0 || job.Work.Title() != "" && progress.Messages < smallJob && steps < smallJobSteps
		if !small && js.InlineSpent(started) {
			break
		}
		step, err := job.Work.Step(ctx, job)
		if errors.Is(err, ErrStopped) {
			step.Done = true
		} else if err != nil {
			return progress, err
		}
		progress.Messages += step.Messages
		if step.Done {
			progress.Done = true
			return progress, nil
		}
	}
	if _, err := js.report(ctx, job, progress.Messages); err != nil {
		return progress, err
	}
	js.pause(job)
	return progress, js.Schedule(ctx, job, js.agenda.now())
}

// pause keeps a job's Work for its next turn, in case that is in this process.
func (js *Jobs) pause(job *Job) {
	js.paused.Store(job.ID, job.Work)
	time.AfterFunc(pausedLife, func() { js.paused.CompareAndDelete(job.ID, job.Work) })
}

// Schedule leaves a job to the agenda, from due on. It is safe to repeat.
func (js *Jobs) Schedule(ctx context.Context, job *Job, due time.Time) error {
	return js.agenda.Arm(ctx, due, Task{ID: job.ID, Kind: JobTask, Spec: storedJob{job}, Account: job.Who.Account})
}

// Resume is the Handler of JobTask.
func (js *Jobs) Resume(ctx context.Context, turn *Turn) (Outcome, error) {
	job, err := js.read(turn)
	if err != nil {
		return Outcome{}, err
	}
	if saved := turn.Progress(); len(saved) > 0 {
		job.Cursor = string(saved)
	}
	step := Step{Done: job.Cursor == stoppedCursor}
	for !step.Done && ctx.Err() == nil {
		step, err = js.advance(ctx, turn, job, step.Messages)
		if model.IsMissing(err) || errors.Is(err, ErrStopped) {
			step.Done = true
		} else if err != nil {
			return Outcome{}, err
		}
	}
	if !step.Done {
		js.pause(job)
		return Outcome{Next: js.agenda.now()}, nil
	}
	return Outcome{Finished: true}, js.unlist(ctx, job)
}

// advance reports the messages of the last step, and then takes the next unless the job was stopped.
func (js *Jobs) advance(ctx context.Context, turn *Turn, job *Job, messages int) (Step, error) {
	stopped, err := js.report(ctx, job, messages)
	if err != nil {
		return Step{}, err
	}
	if stopped {
		if stopper, ok := job.Work.(Stopper); ok {
			err = stopper.Stop(ctx, job)
		}
		if err == nil {
			err = turn.Save(ctx, []byte(stoppedCursor))
		}
		return Step{Done: true}, err
	}
	saved := job.Cursor
	step, err := job.Work.Step(ctx, job)
	if errors.Is(err, model.ErrBadCursor) && saved != "" {
		// The job was restored from the other kind of store, so it starts again.
		job.Cursor = ""
		step, err = job.Work.Step(ctx, job)
	}
	if err != nil || step.Done || job.Cursor == saved {
		return step, err
	}
	return step, turn.Save(ctx, []byte(job.Cursor))
}

type storedJob struct{ *Job }

// MarshalJSON implements json.Marshaler.
func (s storedJob) MarshalJSON() ([]byte, error) {
	var fields map[string]any
	common, err := json.Marshal(s.Job)
	if err == nil {
		err = json.Unmarshal(common, &fields)
	}
	if err != nil {
		return nil, err
	}
	fields[s.Work.Kind()] = s.Work
	return json.Marshal(fields)
}

func (js *Jobs) read(turn *Turn) (*Job, error) {
	var job Job
	var fields map[string]json.RawMessage
	if err := turn.Spec(&job); err != nil {
		return nil, err
	}
	if err := turn.Spec(&fields); err != nil {
		return nil, err
	}
	if work, found := js.paused.LoadAndDelete(job.ID); found {
		job.Work = work.(Work)
		return &job, nil
	}
	for kind, blank := range js.kinds {
		if stored, found := fields[kind]; found {
			job.Work = blank()
			return &job, json.Unmarshal(stored, job.Work)
		}
	}
	return nil, fmt.Errorf("this version does not know the kind of the job %s", job.ID)
}
