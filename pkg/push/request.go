package push

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/store"
)

// The least and the most that a delivery waits for others, before it is stored.
const (
	minGather = 100 * time.Millisecond
	maxGather = time.Second
)

// destination is a subscription and its backlog, as they were when a request began.
type destination struct {
	sub     *model.Subscription
	backlog *lane.Lane
}

// start makes the requests of a batch in the background.
func (s *Shift) start(f *flow, via endpoint.Sender, batch []*attempt) {
	sub, size := batch[0].to.sub, 1
	if sub.Type == model.QueueEndpoint {
		size = len(batch)
	}
	byCrew := f.suitsCrew(sub)
	requests := make([]func(context.Context), 0, len(batch)/size)
	for attempts := range slices.Chunk(batch, size) {
		if sub.Timeout > longRequest {
			s.longRequests.Add(1)
		}
		requests = append(requests, func(ctx context.Context) { s.request(ctx, f, via, attempts, byCrew) })
	}
	if byCrew {
		s.crewOf(sub.Account).add(s, requests)
		return
	}
	for _, request := range requests {
		s.spawn(request)
	}
}

// request makes one request, and has its outcomes stored.
func (s *Shift) request(ctx context.Context, f *flow, via endpoint.Sender, attempts []*attempt, byCrew bool) {
	sub := attempts[0].to.sub
	if byCrew && s.changedSince(ctx, sub) {
		attempts[0].push.Postponed = true
	} else {
		s.send(ctx, sub, via, attempts...)
	}
	if sub.Timeout > longRequest {
		s.longRequests.Add(-1)
	}
	first := false
	for _, a := range attempts {
		s.conclude(sub, a)
		first = f.end(a, s.now(), byCrew) || first
	}
	switch {
	case first && byCrew:
		s.spawn(func(ctx context.Context) { s.storeEnded(ctx, f, s.precedence.busy(s.now())) })
	case first:
		s.storeEnded(ctx, f, false)
	}
}

// storeEnded stores the outcomes of a flow's requests until none is left. Those that end during one
// write share the next. If no turn is under way, it then wakes the task.
func (s *Shift) storeEnded(ctx context.Context, f *flow, thrifty bool) {
	for left := true; left; {
		if thrifty || s.catalog.Shared() {
			f.gather()
		}
		batch := f.takeEnded()
		news, err := s.storeBatch(ctx, f, batch)
		for _, a := range batch {
			s.scheduler.give(a.places)
		}
		var inTurn bool
		left, inTurn = f.stored(batch, news, err, s.now())
		if !inTurn {
			s.handOn(ctx, batch[0].to.sub, f)
		}
	}
}

// handOn lets the next turn, on any instance, use what the ended requests held.
func (s *Shift) handOn(ctx context.Context, sub *model.Subscription, f *flow) {
	reserving, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := s.reserveOpen(reserving, sub, f); err != nil {
		s.log.WarnContext(ctx, "requests that have ended count as open until their timeout", endpoint.LogAttr(sub), "error", err)
	}
	s.wake(ctx, f.task)
}

// gather lets the open requests end, so that one write deletes them all from their pack: a shared
// store bills each write. Unless the endpoint is slow, it waits half as long as the first to end took.
func (f *flow) gather() {
	var timeout <-chan time.Time
	for {
		f.mu.Lock()
		patience := min(max(f.ended[0].push.Latency/2, minGather), maxGather)
		if f.pace == slow {
			patience = maxGather
		}
		// A retry is to be scheduled, or the next message of a key waits.
		urgent := slices.ContainsFunc(f.ended, func(a *attempt) bool { return !a.delivered() || a.Key != "" })
		complete := f.open.Len() == 0 || len(f.ended) >= model.MaxBatch
		f.mu.Unlock()
		if urgent || complete {
			return
		}
		if timeout == nil {
			timeout = time.After(patience)
		}
		select {
		case <-f.gathered:
		case <-timeout:
			return
		}
	}
}

// takeEnded returns the first attempts that wait to be stored, as far as they have one destination.
func (f *flow) takeEnded() []*attempt {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := 1
	for n < min(len(f.ended), model.MaxBatch) && f.ended[n].to == f.ended[0].to {
		n++
	}
	batch := slices.Clone(f.ended[:n])
	f.ended = slices.Delete(f.ended, 0, n)
	return batch
}

// stored signals the end of a write. It reports whether more attempts wait, and whether a turn is under way.
func (f *flow) stored(batch []*attempt, news bool, err error, now time.Time) (left, inTurn bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range batch {
		next := a.outcome.Attempt.NextTry
		if !next.IsZero() && (next.Before(f.soonest) || !f.soonest.After(now)) {
			f.soonest = next
		}
	}
	f.news, f.storeErr = f.news || news, cmp.Or(f.storeErr, err)
	f.unstored -= len(batch)
	return f.unstored > 0, f.signalLocked()
}

// storeBatch reports whether its writes may have made other work due. An outcome that it cannot
// store is tried again when its lease lapses.
func (s *Shift) storeBatch(ctx context.Context, f *flow, batch []*attempt) (news bool, err error) {
	storing, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	sub, backlog := batch[0].to.sub, batch[0].to.backlog
	changes := make([]store.Change, 0, len(batch))
	var dead []lane.Letter
	deliveries := 0
	for _, a := range batch {
		news = news || !a.delivered() || a.Key != ""
		if a.delivered() {
			deliveries++
		}
		if a.dead() {
			dead = append(dead, a.letter())
		} else {
			changes = append(changes, a.change())
		}
	}
	s.precedence.count(deliveries, s.now())
	// A delivery is recorded before its entry goes, so that history always finds one of the two.
	s.recordOutcomes(ctx, sub, outcomesOf(batch, false))
	// The pause comes first, so that a retry is not made before it holds.
	pauseErr := s.pauseIfDue(storing, sub, batch)
	_, err = backlog.Apply(storing, changes)
	err = errors.Join(err, backlog.DeadLetter(storing, dead))
	s.recordOutcomes(ctx, sub, outcomesOf(slices.DeleteFunc(slices.Clone(batch), (*attempt).delivered), err == nil))
	changed, breakerErr := s.storeBreaker(storing, sub, f)
	err = errors.Join(pauseErr, err, breakerErr)
	return news || changed || err != nil, err
}
