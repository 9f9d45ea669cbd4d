package push

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// journalGap spaces the writes to a subscription's attempts log.
	journalGap = 250 * time.Millisecond
	// maxUnrecorded is the most failures that wait for the log. In a storm the oldest are left out.
	maxUnrecorded = journalSlots * fullPage
)

// settler stores the outcomes of a turn's attempts. Those that end during one write share the next.
type settler struct {
	*Pusher
	sub     *model.Subscription
	backlog *lane.Lane

	outcomes chan *attempt
	pending  atomic.Int64
	// changed signals a write that may have made work for the turn, or that the breaker should see.
	changed  chan struct{}
	settling sync.WaitGroup
	broken   atomic.Bool
	// err and soonest belong to the settling goroutine.
	err     error
	soonest time.Time

	recording sync.WaitGroup
	stopped   chan struct{}
	mu        sync.Mutex
	failures  []model.Attempt
	recorder  bool
}

func startSettler(ctx context.Context, p *Pusher, sub *model.Subscription, backlog *lane.Lane) *settler {
	s := &settler{
		Pusher: p, sub: sub, backlog: backlog, soonest: store.Never,
		outcomes: make(chan *attempt, model.MaxBatch), changed: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	s.settling.Go(func() {
		for a := range s.outcomes {
			batch := []*attempt{a}
			for len(s.outcomes) > 0 && len(batch) < model.MaxBatch {
				batch = append(batch, <-s.outcomes)
			}
			s.settle(ctx, batch)
		}
	})
	return s
}

// add blocks while the store is behind, which holds back further claims.
func (s *settler) add(a *attempt) {
	s.pending.Add(1)
	s.outcomes <- a
}

func (s *settler) busy() bool   { return s.pending.Load() > 0 }
func (s *settler) failed() bool { return s.broken.Load() }

// stop returns once all that was added is stored, with the earliest retry that is still to come.
func (s *settler) stop() (time.Time, error) {
	close(s.outcomes)
	s.settling.Wait()
	close(s.stopped)
	s.recording.Wait()
	return s.soonest, s.err
}

func (s *settler) settle(ctx context.Context, batch []*attempt) {
	now, notable := s.now(), false
	if !s.soonest.After(now) {
		s.soonest = store.Never
	}
	changes := make([]store.Change, 0, len(batch))
	var dead []lane.Letter
	for _, a := range batch {
		notable = notable || !a.delivered() || a.Key != ""
		if a.push.Failure != nil {
			s.record(ctx, a.note.Last)
		}
		if a.dead() {
			dead = append(dead, a.letter())
			continue
		}
		if changes = append(changes, a.change()); !a.delivered() {
			s.soonest = model.Earlier(s.soonest, a.Due)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	_, err := s.backlog.Apply(ctx, changes)
	// An outcome that is not stored is tried again when its lease lapses.
	if err = errors.Join(err, s.backlog.DeadLetter(ctx, dead)); err != nil {
		s.err = err
		s.broken.Store(true)
	}
	if s.pending.Add(-int64(len(batch))); notable || err != nil {
		signal(s.changed)
	}
}

// record has a failure logged in the background, so that the log never slows the pushes.
func (s *settler) record(ctx context.Context, failure *model.Attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures = append(s.failures[max(len(s.failures)-maxUnrecorded+1, 0):], *failure)
	if s.recorder {
		return
	}
	s.recorder = true
	s.recording.Go(func() {
		for failures := s.takeFailures(); len(failures) > 0; failures = s.takeFailures() {
			s.recordFailures(ctx, s.sub, failures)
			select {
			case <-time.After(journalGap):
			case <-s.stopped:
			}
		}
	})
}

func (s *settler) takeFailures() []model.Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	failures := s.failures
	s.failures, s.recorder = nil, len(failures) > 0
	return failures
}

// recordFailures writes to the attempts log. No push depends on it, so an error is only logged.
func (p *Pusher) recordFailures(ctx context.Context, sub *model.Subscription, failures []model.Attempt) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := p.journal.record(ctx, sub, failures); err != nil {
		p.log.WarnContext(ctx, "cannot write to the attempts log", endpoint.LogAttr(sub), "error", err)
	}
}
