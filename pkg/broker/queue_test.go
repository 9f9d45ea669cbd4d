package broker_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

var (
	active   = [3]int64{1, 0, 0}
	inactive = [3]int64{0, 1, 0}
	waiting  = [3]int64{0, 0, 1}
	none     = [3]int64{}
)

func TestMessageGoesFromActiveToInactiveAndBackThenIsDeleted(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		id := w.send(text("a"))[0].ID
		require.Equal(t, active, w.states(jobs))

		first := w.take(jobs)[0]
		require.Equal(t, inactive, w.states(jobs))
		time.Sleep(model.DefaultVisibility - time.Millisecond)
		require.Empty(t, w.take(jobs))
		time.Sleep(time.Millisecond)
		require.Equal(t, active, w.states(jobs))
		requireCode(t, model.StaleReceipt, w.ack(jobs, first.Receipt))

		second := w.take(jobs)[0]
		assert.Equal(t, []any{id, 2, first.FirstReceived.UnixMilli()}, []any{second.ID, second.Attempts, second.FirstReceived.UnixMilli()})
		require.NoError(t, w.ack(jobs, second.Receipt))
		requireCode(t, model.StaleReceipt, w.ack(jobs, second.Receipt))
		time.Sleep(time.Hour)
		require.Equal(t, none, w.states(jobs))
		require.Empty(t, w.take(jobs))
	})
}

func TestDelayEndsExactly(t *testing.T) {
	for name, c := range map[string]struct {
		queueDelay time.Duration
		draft      model.Draft
	}{
		"of the queue":          {10 * time.Second, text("a")},
		"of the message":        {0, delayed("a", 10*time.Second)},
		"the message's wins it": {time.Hour, delayed("a", 10*time.Second)},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				w.queue("jobs", func(s *model.QueueSettings) { s.Delay = c.queueDelay })
				w.send(c.draft)
				time.Sleep(10*time.Second - time.Millisecond)
				require.Equal(t, waiting, w.states(jobs))
				require.Empty(t, w.take(jobs))
				time.Sleep(time.Millisecond)
				require.Equal(t, active, w.states(jobs))
				w.take(jobs)
				require.Equal(t, inactive, w.states(jobs))
				time.Sleep(model.DefaultVisibility)
				require.Equal(t, []string{"a"}, w.drain(jobs, broker.ReceiveOptions{}))
			})
		})
	}
}

func TestMessageExpiresInEveryState(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", func(s *model.QueueSettings) { s.Retention, s.Visibility = time.Minute, time.Hour })
		w.send(text("inactive"))
		held := w.take(jobs)[0]
		sent := w.send(text("active"), delayed("delayed", time.Second))
		require.NoError(t, w.extend(jobs, sent[1].Receipt, broker.Extension{Visibility: time.Hour}).Err)

		time.Sleep(time.Minute - time.Millisecond)
		require.Equal(t, [3]int64{1, 1, 1}, w.states(jobs))
		time.Sleep(time.Millisecond)
		require.Equal(t, none, w.states(jobs))
		requireCode(t, model.StaleReceipt, w.ack(jobs, held.Receipt))
		time.Sleep(time.Hour)
		require.Empty(t, w.take(jobs))

		_, err := w.Send(w.ctx, root, "jobs", []model.Draft{delayed("never", time.Minute)}, broker.AllOrNone)
		require.ErrorContains(t, err, "outlasts")
	})
}

func TestExtendReplacesTheReceipt(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.send(text("a"))
		old := w.take(jobs)[0].Receipt
		renewed := w.extend(jobs, old, broker.Extension{Visibility: time.Hour})
		assert.WithinDuration(t, time.Now().Add(time.Hour), renewed.Visible, 0)
		requireCode(t, model.StaleReceipt, w.ack(jobs, old))
		time.Sleep(time.Hour - time.Second)
		require.Empty(t, w.take(jobs))

		require.NoError(t, w.extend(jobs, renewed.Receipt, broker.Extension{Refund: true}).Err)
		again := w.take(jobs)[0]
		require.Equal(t, 1, again.Attempts)
		backedOff := w.extend(jobs, again.Receipt, broker.Extension{Backoff: true})
		assert.WithinDuration(t, time.Now().Add(model.ConsumerBackoff(1)), backedOff.Visible, 0)
	})
}

func TestRenewableReceiptLastsUntilAnotherGetsTheMessage(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.send(text("a"), text("b"))
		held := w.receive(jobs, broker.ReceiveOptions{Renewable: true})
		require.NoError(t, w.extend(jobs, held[0].Receipt, broker.Extension{Visibility: time.Hour, KeepReceipt: true}).Err)
		time.Sleep(time.Minute)
		require.Equal(t, []string{"b"}, bodies(w.take(jobs)))
		require.NoError(t, w.ack(jobs, held[0].Receipt))
		requireCode(t, model.StaleReceipt, w.ack(jobs, held[1].Receipt))
	})
}

func TestReceiptWorksOnlyForItsOwnQueue(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.queue("other", nil)
		w.send(text("a"))
		receipt := w.take(jobs)[0].Receipt
		requireCode(t, model.InvalidReceipt, w.ack(model.QueueRef("other"), receipt))
		requireCode(t, model.InvalidReceipt, w.ack(jobs.DeadLetters(), receipt))
		for i := range receipt {
			forged := receipt[:i] + map[bool]string{true: "B", false: "A"}[receipt[i] == 'A'] + receipt[i+1:]
			requireCode(t, model.InvalidReceipt, w.ack(jobs, forged))
		}
		require.NoError(t, w.ack(jobs, receipt))
	})
}

func TestPriorityComesBeforeAgeAndPeekLeasesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.send(text("second"), text("third"), with(text("first"), func(d *model.Draft) { d.Priority = 1 }), delayed("later", time.Hour))
		peeked, err := w.Inspector.Peek(w.ctx, root, jobs, 16)
		require.NoError(t, err)
		assert.Equal(t, []string{"first", "second", "third"}, bodies(peeked))
		assert.Equal(t, bodies(peeked), w.drain(jobs, broker.ReceiveOptions{Max: 1}))
	})
}

func TestBadDraftFailsAloneOrFailsTheBatch(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		drafts := []model.Draft{text("good"), text(strings.Repeat("x", model.DefaultBodyLimit+1)), tagged("bad", "a\r\nb")}
		_, err := w.Send(w.ctx, root, "jobs", drafts, broker.AllOrNone)
		requireCode(t, model.TooLarge, err)
		require.ErrorContains(t, err, "message 2 of 3")
		require.Equal(t, none, w.states(jobs))

		sent, err := w.Send(w.ctx, root, "jobs", drafts, broker.EachAlone)
		require.NoError(t, err)
		require.NoError(t, sent[0].Err)
		requireCode(t, model.TooLarge, sent[1].Err)
		requireCode(t, model.InvalidArgument, sent[2].Err)
		require.Equal(t, []string{"good"}, bodies(w.take(jobs)))
	})
}

func TestWaitingReceiveIsWokenNotPolled(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		synctest.Wait()
		started, claims := time.Now(), w.store.claims.Load()
		require.Empty(t, w.receive(jobs, broker.ReceiveOptions{Wait: 30 * time.Second}))
		assert.Equal(t, 30*time.Second, time.Since(started))
		assert.Equal(t, claims+1, w.store.claims.Load())

		started = time.Now()
		time.AfterFunc(7*time.Second+time.Millisecond, func() { w.send(delayed("a", 2*time.Second)) })
		require.Len(t, w.receive(jobs, broker.ReceiveOptions{Wait: 30 * time.Second}), 1)
		assert.Equal(t, 9*time.Second+time.Millisecond, time.Since(started))
	})
}

func TestWaitEndsEarly(t *testing.T) {
	wait := func(ctx context.Context, w *world, who model.Caller) (time.Duration, error) {
		started := time.Now()
		_, err := w.Receive(ctx, who, jobs, broker.ReceiveOptions{Wait: 30 * time.Second})
		return time.Since(started), err
	}
	t.Run("before the caller's deadline", func(t *testing.T) {
		simulate(t, func(t *testing.T, w *world) {
			w.queue("jobs", nil)
			ctx, cancel := context.WithTimeout(w.ctx, 10*time.Second)
			defer cancel()
			waited, err := wait(ctx, w, root)
			require.NoError(t, err)
			assert.Less(t, waited, 10*time.Second)
		})
	})
	t.Run("at shutdown", func(t *testing.T) {
		simulate(t, func(t *testing.T, w *world) {
			w.queue("jobs", nil)
			time.AfterFunc(time.Second/2, w.StopWaiting)
			waited, err := wait(w.ctx, w, root)
			require.NoError(t, err)
			assert.Equal(t, time.Second/2, waited)
		})
	})
	t.Run("when the key is revoked through another instance", func(t *testing.T) {
		simulatePair(t, func(t *testing.T, a, b *world) {
			a.queue("jobs", nil)
			who := a.key("worker", model.Consumer, "", "")
			time.AfterFunc(time.Second/2, func() {
				require.NoError(t, b.Keys.Revoke(b.ctx, root, "worker"))
				b.send(text("secret"))
			})
			waited, err := wait(a.ctx, a, who)
			requireCode(t, model.Unauthenticated, err)
			assert.Less(t, waited, time.Second)
			assert.Equal(t, active, a.states(jobs))
		})
	})
	t.Run("at once past the limit of waiters", func(t *testing.T) {
		simulate(t, func(t *testing.T, w *world) {
			w.queue("jobs", nil)
			results := make(chan error)
			for range 51 {
				go func() {
					_, err := wait(w.ctx, w, root)
					results <- err
				}()
			}
			requireCode(t, model.Busy, <-results)
			for range 50 {
				require.NoError(t, <-results)
			}
		})
	})
}

func TestPutModes(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		slow := func(s *model.QueueSettings) { s.Visibility = time.Hour }
		_, _, err := w.PutQueue(w.ctx, root, "jobs", broker.Update, slow)
		requireCode(t, model.QueueNotFound, err)
		for _, first := range []bool{true, false} {
			_, created, err := w.PutQueue(w.ctx, root, "jobs", broker.Create, slow)
			require.NoError(t, err)
			require.Equal(t, first, created)
		}
		_, _, err = w.PutQueue(w.ctx, root, "jobs", broker.Create, nil)
		requireCode(t, model.AlreadyExists, err)

		time.Sleep(time.Second)
		queue, _, err := w.PutQueue(w.ctx, root, "jobs", broker.Update, func(s *model.QueueSettings) { s.Delay = time.Second })
		require.NoError(t, err)
		assert.Equal(t, time.Hour, queue.Visibility)
		assert.Equal(t, time.Second, queue.Modified.Sub(queue.Created))

		_, _, err = w.PutQueue(w.ctx, root, "jobs", broker.Update, func(s *model.QueueSettings) { s.Visibility = model.Seconds(1 << 62) })
		requireCode(t, model.InvalidArgument, err)
		_, _, err = w.PutQueue(w.ctx, root, "a/b", broker.Upsert, nil)
		requireCode(t, model.InvalidName, err)
	})
}

func TestQueueMadeAgainOrPurgedIsEmptyOnEveryInstance(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, b *world) {
		a.queue("jobs", nil)
		b.send(text("old"))
		require.NoError(t, a.DeleteQueue(a.ctx, root, "jobs"))
		a.queue("jobs", nil)
		require.Empty(t, b.take(jobs))

		b.send(text("purged"))
		receipt := b.take(jobs)[0].Receipt
		require.NoError(t, a.Backlogs.Purge(a.ctx, root, jobs))
		requireCode(t, model.StaleReceipt, b.ack(jobs, receipt))
		b.send(text("new"))
		time.Sleep(time.Minute)
		require.Equal(t, []string{"new"}, bodies(a.take(jobs)))
	})
}

func TestBrowsePagesThroughEveryState(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.send(text("held"))
		w.take(jobs)
		sent := w.send(text("ready"), delayed("later", time.Hour))
		seen := map[string]model.State{}
		for page := (inspect.MessagePage{Limit: 2}); ; {
			messages, next, err := w.Inspector.Browse(w.ctx, root, jobs, page)
			require.NoError(t, err)
			for _, message := range messages {
				seen[string(message.Body)] = message.State
			}
			if page.Cursor = next; next == "" {
				break
			}
		}
		assert.Equal(t, map[string]model.State{"held": model.Inactive, "ready": model.Active, "later": model.Delayed}, seen)

		found, _, err := w.Inspector.Browse(w.ctx, root, jobs, inspect.MessagePage{Limit: 1, MessageID: strings.ToLower(sent[1].ID)})
		require.NoError(t, err)
		assert.Equal(t, []string{"later"}, bodies(found))
		_, _, err = w.Inspector.Browse(w.ctx, root, jobs, inspect.MessagePage{Cursor: "nonsense"})
		requireCode(t, model.InvalidArgument, err)
	})
}
