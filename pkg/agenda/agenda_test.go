package agenda_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
	"github.com/kurir-mq/kurir/pkg/store/lagtest"
)

var (
	task = agenda.Task{ID: model.ID{1}, Kind: "test", Spec: "spec"}
	idle = agenda.Outcome{Next: store.Never}
)

// instance is one process's view of a store. Once cut off it can change nothing, as if it had died.
type instance struct {
	store.Store
	shared bool
	cutOff atomic.Bool
}

func (s *instance) Shared() bool { return s.shared }

func (s *instance) Swap(ctx context.Context, now time.Time, id model.ID, changes []store.Change) ([]bool, error) {
	if s.cutOff.Load() {
		return nil, errors.New("cut off")
	}
	return s.Store.Swap(ctx, now, id, changes)
}

func newAgenda(s store.Store) *agenda.Agenda {
	return agenda.New(s, catalog.New(s, time.Now), time.Now, slog.New(slog.DiscardHandler))
}

// turns records when, since it was made, each turn began.
type turns struct {
	started time.Time
	mu      sync.Mutex
	at      []time.Duration
}

func (r *turns) shift(handle func(ctx context.Context, n int, turn *agenda.Turn) (agenda.Outcome, error)) agenda.Shift {
	r.started = time.Now()
	return agenda.Shift{MaxTurns: 2, Handlers: map[string]agenda.Handler{"test": func(ctx context.Context, turn *agenda.Turn) (agenda.Outcome, error) {
		r.mu.Lock()
		r.at = append(r.at, time.Since(r.started))
		n := len(r.at)
		r.mu.Unlock()
		return handle(ctx, n, turn)
	}}}
}

func (r *turns) after(d time.Duration) []time.Duration {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.at
}

func work(t *testing.T, a *agenda.Agenda, shift agenda.Shift) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var working sync.WaitGroup
	working.Go(func() { a.Work(ctx, shift) })
	t.Cleanup(working.Wait)
	return cancel
}

func seconds(all ...int) (durations []time.Duration) {
	for _, n := range all {
		durations = append(durations, time.Duration(n)*time.Second)
	}
	return durations
}

func TestTaskArmedDuringItsTurnRunsAgainAndThenRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, seen := newAgenda(embeddedtest.New(t)), &turns{}
		work(t, a, seen.shift(func(context.Context, int, *agenda.Turn) (agenda.Outcome, error) {
			time.Sleep(time.Minute)
			return idle, nil
		}))
		require.NoError(t, a.Arm(t.Context(), time.Now().Add(time.Second), task))
		time.Sleep(30 * time.Second)
		require.NoError(t, a.Arm(t.Context(), time.Now(), task))
		require.Equal(t, seconds(1, 61), seen.after(time.Hour))
		due, err := a.Due(t.Context(), 365*model.Day)
		require.NoError(t, err)
		require.False(t, due)
	})
}

func TestTaskThatFormat1LeftWaitingIsSeenAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, seen := embeddedtest.New(t), &turns{}
		require.NoError(t, s.Append(t.Context(), time.Now(), []store.Item{{
			ID: task.ID, Payload: []byte(`{"kind":"test"}`),
			Targets: []store.Target{{Lane: agenda.Lane, Expires: store.Never, State: store.State{Due: time.Now().Add(time.Minute), Priority: 1}}},
		}}))
		a := newAgenda(s)
		for within, want := range map[time.Duration]bool{time.Second: false, time.Minute: true} {
			due, err := a.Due(t.Context(), within)
			require.NoError(t, err)
			assert.Equal(t, want, due)
		}
		shift := seen.shift(func(context.Context, int, *agenda.Turn) (agenda.Outcome, error) { return idle, nil })
		shift.Stay = time.Minute
		a.Work(t.Context(), shift)
		assert.Equal(t, seconds(60), seen.after(0))
	})
}

func TestFirmTaskComesEarlyOnlyWhenWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, seen := newAgenda(embeddedtest.New(t)), &turns{}
		require.NoError(t, a.Arm(t.Context(), time.Now(), task))
		work(t, a, seen.shift(func(_ context.Context, n int, _ *agenda.Turn) (agenda.Outcome, error) {
			return agenda.Outcome{Next: time.Now().Add(time.Minute), Firm: true, Finished: n == 3}, nil
		}))
		time.Sleep(10 * time.Second)
		require.NoError(t, a.Arm(t.Context(), time.Now(), task))
		time.Sleep(10 * time.Second)
		require.NoError(t, a.Wake(t.Context(), task))
		require.Equal(t, seconds(0, 20, 80), seen.after(time.Hour))
	})
}

func TestTaskOnASharedStoreGetsRechecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, seen := newAgenda(&instance{Store: embeddedtest.New(t), shared: true}), &turns{}
		require.NoError(t, a.Arm(t.Context(), time.Now(), task))
		work(t, a, seen.shift(func(context.Context, int, *agenda.Turn) (agenda.Outcome, error) { return idle, nil }))
		time.Sleep(10 * time.Second)
		require.NoError(t, a.Arm(t.Context(), time.Now().Add(time.Hour), task))
		require.Equal(t, seconds(0, 3, 10, 13, 28, 208), seen.after(10*time.Minute))
		pending, err := a.Pending(t.Context(), task.Kind, 10)
		require.NoError(t, err)
		assert.Empty(t, pending, "a task that waits for a late recheck has no work")
		require.Equal(t, seconds(0, 3, 10, 13, 28, 208, 1408, 23008), seen.after(7*model.Day))
	})
}

func TestAnotherWorkerGoesOnFromTheSavedProgressOfADeadOne(t *testing.T) {
	t.Run("when its lease lapses", func(t *testing.T) { takeOverFromTheDead(t, true, 15) })
	t.Run("at once if the store has one user", func(t *testing.T) { takeOverFromTheDead(t, false, 14) })
}

func takeOverFromTheDead(t *testing.T, shared bool, wantSecond int) {
	synctest.Test(t, func(t *testing.T) {
		s, seen := embeddedtest.New(t), &turns{}
		dying := &instance{Store: s}
		var progress, spec string
		shift := seen.shift(func(ctx context.Context, n int, turn *agenda.Turn) (agenda.Outcome, error) {
			if n == 2 {
				progress = string(turn.Progress())
				return idle, turn.Spec(&spec)
			}
			require.NoError(t, turn.Save(ctx, []byte("half")))
			dying.cutOff.Store(true)
			<-ctx.Done()
			assert.Less(t, time.Since(seen.started), 15*time.Second, "the handler must stop within its lease")
			return idle, nil
		})
		require.NoError(t, newAgenda(s).Arm(t.Context(), time.Now(), task))
		stop := work(t, newAgenda(dying), shift)
		time.Sleep(14 * time.Second)
		stop()
		require.NoError(t, newAgenda(&instance{Store: s, shared: shared}).Reclaim(t.Context()))
		work(t, newAgenda(s), shift)
		require.Equal(t, seconds(0, wantSecond), seen.after(time.Hour))
		assert.Equal(t, []string{"half", "spec"}, []string{progress, spec})
	})
}

func TestBusyTasksMakeRoomForWaitingOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, seen := newAgenda(embeddedtest.New(t)), &turns{}
		var served sync.Map
		work(t, a, seen.shift(func(ctx context.Context, _ int, turn *agenda.Turn) (agenda.Outcome, error) {
			served.Store(turn.ID, true)
			<-ctx.Done()
			return agenda.Outcome{Next: time.Now()}, nil
		}))
		for i := range byte(6) {
			require.NoError(t, a.Arm(t.Context(), time.Now(), agenda.Task{ID: model.ID{i}, Kind: "test"}))
		}
		seen.after(20 * time.Second)
		for i := range byte(6) {
			_, found := served.Load(model.ID{i})
			assert.True(t, found, "task %d", i)
		}
	})
}

func TestOnePassingWorkerStaysForWhatIsDueSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, seen := &instance{Store: embeddedtest.New(t), shared: true}, &turns{}
		shift := seen.shift(func(context.Context, int, *agenda.Turn) (agenda.Outcome, error) {
			return agenda.Outcome{Next: time.Now().Add(time.Hour), Firm: true}, nil
		})
		shift.Stay = time.Minute
		require.NoError(t, newAgenda(s).Arm(t.Context(), time.Now().Add(40*time.Second), task))
		left := make(chan time.Duration)
		for range 3 {
			go func() {
				newAgenda(s).Work(t.Context(), shift)
				left <- time.Since(seen.started)
			}()
		}
		assert.Less(t, <-left, 5*time.Second)
		assert.Less(t, <-left, 5*time.Second)
		assert.InDelta(t, 42, (<-left).Seconds(), 2)
		require.Equal(t, seconds(40), seen.after(0))
	})
}

func TestSuccessorStaysForWhatAWorkerHadNoTimeToWaitFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, seen := &instance{Store: embeddedtest.New(t), shared: true}, &turns{}
		shift := seen.shift(func(context.Context, int, *agenda.Turn) (agenda.Outcome, error) {
			return agenda.Outcome{Next: time.Now().Add(time.Hour), Firm: true}, nil
		})
		shift.Stay = time.Minute
		require.NoError(t, newAgenda(s).Arm(t.Context(), time.Now().Add(40*time.Second), task))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		newAgenda(s).Work(ctx, shift)
		newAgenda(s).Work(t.Context(), shift)
		require.Equal(t, seconds(40), seen.after(0))
	})
}

// stoppedMidClaim stops its worker after a claim is applied and before it is answered.
type stoppedMidClaim struct {
	store.Store
	stop context.CancelFunc
}

func (s stoppedMidClaim) Claim(ctx context.Context, now time.Time, claim store.Claim) ([]store.Entry, error) {
	entries, err := s.Store.Claim(ctx, now, claim)
	if s.stop(); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return entries, err
}

func TestWorkerStoppedWhileClaimingLeavesNoTaskHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		a := newAgenda(stoppedMidClaim{embeddedtest.New(t), stop})
		require.NoError(t, a.Arm(ctx, time.Now(), task))
		a.Work(ctx, (&turns{}).shift(func(ctx context.Context, _ int, _ *agenda.Turn) (agenda.Outcome, error) {
			return idle, ctx.Err()
		}))
		due, err := a.Due(t.Context(), 0)
		require.NoError(t, err)
		assert.True(t, due)
	})
}

func TestOneAccountsTaskPassesThousandsOfAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, seen := newAgenda(embeddedtest.New(t)), &turns{}
		var served atomic.Bool
		stop := work(t, a, seen.shift(func(_ context.Context, _ int, turn *agenda.Turn) (agenda.Outcome, error) {
			if turn.ID == task.ID {
				served.Store(true)
			}
			time.Sleep(time.Second)
			return idle, nil
		}))
		crowd := make([]agenda.Task, 2000)
		for i := range crowd {
			crowd[i] = agenda.Task{ID: model.NewID(time.Now()), Kind: "test", Account: "busy"}
		}
		require.NoError(t, a.Arm(t.Context(), time.Now(), crowd...))
		time.Sleep(30500 * time.Millisecond)
		require.NoError(t, a.Arm(t.Context(), time.Now(), task))
		require.Len(t, seen.after(0), 2*31+1)
		assert.True(t, served.Load())

		stop()
		seen.after(2 * time.Second)
		due, err := a.Due(t.Context(), 0)
		require.NoError(t, err)
		assert.True(t, due, "the tasks that waited are handed back")
	})
}

func TestTasksGetOneTurnAtATimeAndEachArmIsSeenBehindALaggingIndex(t *testing.T) {
	for _, lag := range []time.Duration{time.Second, 20 * time.Second, 5 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			s, seen := lagtest.New(embeddedtest.New(t), lag), &turns{}
			var appended, found, running atomic.Int32
			shift := seen.shift(func(context.Context, int, *agenda.Turn) (agenda.Outcome, error) {
				assert.EqualValues(t, 1, running.Add(1))
				defer running.Add(-1)
				found.Store(appended.Load())
				time.Sleep(7 * time.Second)
				return idle, nil
			})
			work(t, newAgenda(s), shift)
			work(t, newAgenda(s), shift)
			for i := range 12 {
				appended.Add(1)
				require.NoError(t, newAgenda(s).Arm(t.Context(), time.Now(), task))
				time.Sleep(time.Duration(i*i) * time.Second)
			}
			seen.after(2*lag + 10*time.Second)
			assert.Equal(t, appended.Load(), found.Load(), "lag %v", lag)
		})
	}
}
