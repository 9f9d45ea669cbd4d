package push

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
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
}

func startSettler(ctx context.Context, p *Pusher, sub *model.Subscription, backlog *lane.Lane) *settler {
	s := &settler{
		Pusher: p, sub: sub, backlog: backlog, soonest: store.Never,
		outcomes: make(chan *attempt, model.MaxBatch), changed: make(chan struct{}, 1),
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
	s.flushOutcomes(s.sub)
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
		if a.dead() {
			dead = append(dead, a.letter())
			continue
		}
		if changes = append(changes, a.change()); !a.delivered() {
			s.soonest = model.Earlier(s.soonest, a.Due)
		}
	}
	storing, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	_, err := s.backlog.Apply(storing, changes)
	// An outcome that is not stored is tried again when its lease lapses.
	if err = errors.Join(err, s.backlog.DeadLetter(storing, dead)); err != nil {
		s.err = err
		s.broken.Store(true)
	}
	s.recordOutcomes(ctx, s.sub, outcomesOf(batch, err == nil))
	s.pending.Add(-int64(len(batch)))
	if notable || err != nil {
		signal(s.changed)
	}
}
