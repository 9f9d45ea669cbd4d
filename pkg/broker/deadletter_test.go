package broker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

var failed = model.QueueRef("failed")

func toFailed(s *model.QueueSettings) { s.DeadLetterQueue, s.MaxReceiveCount = "failed", 2 }

// exhaust lets every lease lapse until nothing is received any more, and returns how often it could.
func (w *world) exhaust(ref model.Ref) (rounds int) {
	w.t.Helper()
	for ; len(w.take(ref)) > 0; rounds++ {
		time.Sleep(model.DefaultVisibility)
	}
	return rounds
}

func TestExhaustedMessageMovesToTheDeadLetterQueueAndIsRedriven(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("failed", nil)
		w.queue("jobs", toFailed)
		_, err := w.Send(w.ctx, root, "failed", []model.Draft{text("native")}, broker.AllOrNone)
		require.NoError(t, err)
		sent := w.send(keyed("a", "k"), text("b"))
		require.Equal(t, 2, w.exhaust(jobs))
		require.Equal(t, [3]int64{3, 0, 0}, w.states(failed))
		require.Equal(t, [3]int64{2, 0, 0}, w.states(jobs.DeadLetters()))

		dead, _, err := w.Inspector.Browse(w.ctx, root, jobs.DeadLetters(), inspect.MessagePage{MessageID: sent[0].ID})
		require.NoError(t, err)
		require.Len(t, dead, 1)
		assert.Equal(t, []any{"jobs", 2}, []any{dead[0].Origin.Name, dead[0].Origin.Attempts})

		progress, err := w.Backlogs.RedriveMessages(w.ctx, root, jobs, []string{sent[0].ID})
		require.NoError(t, err)
		require.Equal(t, backlog.Results{Errs: []error{nil}, Messages: 1}, progress)
		back := w.take(jobs)
		require.Len(t, back, 1)
		assert.Equal(t, []any{sent[0].ID, "k", 1}, []any{back[0].ID, back[0].OrderKey, back[0].Attempts})

		time.Sleep(model.DefaultVisibility)
		w.exhaust(jobs)
		require.Equal(t, [3]int64{2, 0, 0}, w.states(jobs.DeadLetters()), "a redriven message can die again")
		require.NoError(t, w.Backlogs.Purge(w.ctx, root, jobs.DeadLetters()))
		require.Equal(t, []string{"native"}, bodies(w.take(failed)))
	})
}

func TestDeadLettersStayWithTheQueueWhenTheirTargetIsGone(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("failed", nil)
		w.queue("jobs", toFailed)
		require.NoError(t, w.DeleteQueue(w.ctx, root, "failed"))
		w.send(text("a"))
		w.exhaust(jobs)
		require.Equal(t, []string{"a"}, bodies(w.take(jobs.DeadLetters())))
	})
}

func TestDeadLetterQueuesCannotLoop(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		point := func(from, to string) error {
			_, _, err := w.PutQueue(w.ctx, root, from, broker.Upsert, func(s *model.QueueSettings) { s.DeadLetterQueue, s.MaxReceiveCount = to, 1 })
			return err
		}
		require.ErrorContains(t, point("a", "missing"), "does not exist")
		w.queue("c", nil)
		require.NoError(t, point("b", "c"))
		require.NoError(t, point("a", "b"))
		require.ErrorContains(t, point("c", "a"), "c -> a -> b -> c")
		require.ErrorContains(t, point("c", "c"), "loop")
	})
}

func TestGroupDeadLettersUnblockTheirKey(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.group("team", func(s *model.GroupSettings) { s.MaxAttempts = 5 })
		w.publish(keyed("poison", "k"), keyed("next", "k"))
		require.NoError(t, w.Reject(w.ctx, root, team, w.receive(team, broker.ReceiveOptions{Max: 1})[0].Receipt))
		require.Equal(t, []string{"next"}, w.drain(team, broker.ReceiveOptions{Max: 1}))
		require.Equal(t, active, w.states(team.DeadLetters()))

		_, err := w.Backlogs.Redrive(w.ctx, root, team)
		require.NoError(t, err)
		require.Equal(t, 5, w.exhaust(team))
		time.Sleep(model.DeadLetterRetention - time.Second)
		require.Equal(t, active, w.states(team.DeadLetters()))
		time.Sleep(time.Second)
		require.Equal(t, none, w.states(team.DeadLetters()))
	})
}

func TestLastFailureDoesNotHoldUpItsOrderKey(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", func(s *model.QueueSettings) { s.MaxReceiveCount = 2 })
		w.send(keyed("bad", "k"), keyed("next", "k"))
		one, fail := broker.ReceiveOptions{Max: 1}, broker.Extension{Backoff: true}
		w.extend(jobs, w.receive(jobs, one)[0].Receipt, fail)
		require.Empty(t, w.receive(jobs, one))
		time.Sleep(model.ConsumerBackoff(1))
		w.extend(jobs, w.receive(jobs, one)[0].Receipt, fail)
		assert.Equal(t, []string{"next"}, bodies(w.receive(jobs, one)))
		assert.Equal(t, [3]int64{1, 0, 0}, w.states(jobs.DeadLetters()))
	})
}
