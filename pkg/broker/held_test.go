package broker_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

var newsTopic = model.TopicRef("news")

func heldUntil(draft model.Draft, at time.Time) model.Draft {
	return with(draft, func(d *model.Draft) { d.DeliverAt = at })
}

func (w *world) held(ref model.Ref) []model.Delivery {
	w.t.Helper()
	deliveries, _, err := w.Inspector.Held(w.ctx, root, ref, inspect.MessagePage{Limit: model.MaxPage})
	require.NoError(w.t, err)
	return deliveries
}

func (w *world) withdraw(ref model.Ref, receipt string) error {
	w.t.Helper()
	results, err := w.Cancel(w.ctx, root, ref, []string{receipt})
	require.NoError(w.t, err)
	return results[0].Err
}

// tasksOf counts the agenda's tasks of a kind, with or without work.
func (w *world) tasksOf(kind string) (n int) {
	w.t.Helper()
	entries, _, err := w.store.Scan(w.ctx, time.Now(), store.Scan{Lane: agenda.Lane, Page: store.Page{Limit: model.MaxPage}})
	require.NoError(w.t, err)
	for _, e := range entries {
		if prefix := `{"kind":"` + kind + `"`; len(e.Payload) > len(prefix) && string(e.Payload[:len(prefix)]) == prefix {
			n++
		}
	}
	return n
}

func TestHeldMessagesAreSentInOrderUnlessCancelled(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.queue("jobs", func(s *model.QueueSettings) { s.Retention, s.Delay = time.Hour, 30*time.Minute })
		w.topic(nil)
		due := w.now().Add(2 * time.Hour)
		drafts := []model.Draft{
			heldUntil(keyed("third", "k"), due.Add(time.Second)), heldUntil(keyed("first", "k"), due), heldUntil(keyed("second", "k"), due),
			heldUntil(text("cancelled"), due), heldUntil(text("later"), due.Add(model.Day)), heldUntil(text("plain"), due),
			heldUntil(text("packed"), due),
		}
		sent := map[model.Ref][]broker.Sent{jobs: w.send(drafts...), newsTopic: w.publish(drafts...)}
		w.group("team", nil)
		for ref, results := range sent {
			require.NoError(t, w.withdraw(ref, results[3].Receipt))
			requireCode(t, model.StaleReceipt, w.withdraw(ref, results[3].Receipt))
			w.eventually("they are listed", func() bool { return len(w.held(ref)) == 6 })
		}
		requireCode(t, model.InvalidReceipt, w.withdraw(jobs, sent[newsTopic][0].Receipt))
		requireCode(t, model.InvalidReceipt, w.ack(jobs, sent[jobs][0].Receipt))
		w.pass(2*time.Hour - 10*time.Minute)
		require.Empty(t, append(w.take(jobs), w.take(team)...))

		w.pass(11 * time.Minute)
		for ref, from := range map[model.Ref]model.Ref{jobs: jobs, newsTopic: team} {
			got := w.collect(from, 5)
			assert.ElementsMatch(t, []string{"first", "second", "third", "plain", "packed"}, got)
			var ordered []string
			for _, body := range got {
				if body[0] != 'p' {
					ordered = append(ordered, body)
				}
			}
			assert.Equal(t, []string{"first", "second", "third"}, ordered)
			requireCode(t, model.StaleReceipt, w.withdraw(ref, sent[ref][0].Receipt))
			w.eventually("one is left", func() bool { return len(w.held(ref)) == 1 })
			require.NoError(t, w.withdraw(ref, w.held(ref)[0].Receipt))
		}
	})
}

func TestAHeldMessageComesOnTimeAndStartsItsLifeThen(t *testing.T) {
	check := func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		due := time.Now().Add(10 * time.Minute).Truncate(time.Millisecond)
		w.send(heldUntil(text("far"), time.Now().Add(model.MaxHold)))
		time.Sleep(time.Minute)
		sent := w.send(heldUntil(text("near"), due))[0]
		time.Sleep(time.Until(due) - 10*time.Second)
		got := w.receive(jobs, broker.ReceiveOptions{Wait: 30 * time.Second})
		assert.WithinRange(t, time.Now(), due, due.Add(200*time.Millisecond))
		require.Len(t, got, 1)
		assert.Equal(t, sent.ID, got[0].ID)
		assert.True(t, got[0].Sent.Equal(due))
		assert.WithinDuration(t, due.Add(4*model.Day), got[0].Expires, time.Second)
	}
	simulate(t, check)
	simulatePair(t, func(t *testing.T, a, _ *world) { check(t, a) })
}

func TestAHeldMessageIsNotKeptWaitingByOneThatIsDueJustAfterIt(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, _ *world) {
		a.queue("jobs", nil)
		second := time.Now().Add(time.Minute)
		a.send(heldUntil(text("second"), second))
		time.Sleep(time.Until(second) - 1400*time.Millisecond)
		first := time.Now().Add(50 * time.Millisecond)
		a.send(heldUntil(text("first"), first))
		assert.Equal(t, []string{"first"}, bodies(a.receive(jobs, broker.ReceiveOptions{Wait: 10 * time.Second})))
		assert.Less(t, time.Since(first), 700*time.Millisecond)
	})
}

func TestAMessageIsHeldForAYearThroughAPurge(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", func(s *model.QueueSettings) { s.Retention = time.Minute })
		w.send(heldUntil(text("far"), time.Now().Add(model.MaxHold)))
		require.NoError(t, w.Backlogs.Purge(w.ctx, root, jobs))
		time.Sleep(model.MaxHold - time.Second)
		assert.Len(t, w.held(jobs), 1)
		assert.Empty(t, w.take(jobs))
		time.Sleep(2 * time.Second)
		assert.Equal(t, []string{"far"}, bodies(w.take(jobs)))
	})
}

func TestAHeldMessageIsFoundByItsIDWithoutAScan(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		sent := w.send(heldUntil(text("other"), time.Now().Add(time.Hour)), heldUntil(text("wanted"), time.Now().Add(time.Hour)))
		found, _, err := w.Inspector.Held(w.ctx, root, jobs, inspect.MessagePage{MessageID: sent[1].ID})
		require.NoError(t, err)
		assert.Equal(t, []string{"wanted"}, bodies(found))
		assert.Zero(t, w.store.scans.Load())
	})
}

func TestDeliverAtIsChecked(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		for _, bad := range []model.Draft{
			heldUntil(text("x"), time.Now().Add(model.MaxHold+time.Second)), heldUntil(delayed("x", 0), time.Now().Add(time.Hour)),
		} {
			_, err := w.Send(w.ctx, root, "jobs", []model.Draft{heldUntil(text("good"), time.Now().Add(time.Hour)), bad}, broker.AllOrNone)
			requireCode(t, model.InvalidArgument, err)
		}
		assert.Empty(t, w.held(jobs))
		assert.False(t, w.send(heldUntil(text("past"), time.Now().Add(-time.Hour)))[0].Held)
		assert.Equal(t, []string{"past"}, bodies(w.take(jobs)))
	})
}

func TestARepeatedHeldSendIsOneMessage(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.group("team", nil)
		draft := heldUntil(once("x", "id"), time.Now().Add(time.Minute))
		first := w.publish(draft, text("now"), once("twin", "id"))
		assert.Equal(t, []any{first[0].ID, true, true}, []any{first[2].ID, first[2].Held, first[2].Duplicate})
		assert.Equal(t, []string{"now"}, w.drain(team, broker.ReceiveOptions{}))
		time.Sleep(2 * time.Minute)
		assert.Equal(t, []string{"x"}, w.drain(team, broker.ReceiveOptions{}))
		again := w.publish(draft)[0]
		assert.Equal(t, []any{first[0].ID, true}, []any{again.ID, again.Duplicate})
		time.Sleep(time.Minute)
		assert.Empty(t, w.take(team))
		found, _, err := w.Inspector.Published(w.ctx, root, "news", history.MessageQuery{SenderID: "id"})
		require.NoError(t, err)
		assert.Len(t, found, 1)
	})
}

func TestAHeldMessageWhoseSendSeemedToFailComesOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		sent := w.send(heldUntil(text("x"), time.Now().Add(time.Minute)))[0]
		w.store.onNextAppend(func(items []store.Item) error {
			assert.NoError(t, w.store.Store.Append(w.ctx, time.Now(), items))
			return errStoreDown
		})
		time.Sleep(61 * time.Second)
		requireCode(t, model.StaleReceipt, w.withdraw(jobs, sent.Receipt))
		assert.Equal(t, []string{"x"}, w.drain(jobs, broker.ReceiveOptions{}))
		time.Sleep(time.Minute)
		assert.Empty(t, append(w.take(jobs), w.held(jobs)...))
	})
}

func TestManyHeldMessagesDueTogetherKeepTheirOrder(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		due := time.Now().Add(time.Hour)
		var want []string
		for range 25 {
			var drafts []model.Draft
			for range model.MaxBatch {
				want = append(want, strconv.Itoa(len(want)))
				drafts = append(drafts, heldUntil(keyed(want[len(want)-1], "k"), due))
			}
			w.send(drafts...)
		}
		time.Sleep(time.Minute)
		scans := w.store.scans.Load()
		time.Sleep(58 * time.Minute)
		assert.Equal(t, scans, w.store.scans.Load(), "nothing is read before its time")
		time.Sleep(61 * time.Second)
		assert.Equal(t, want, w.drain(jobs, broker.ReceiveOptions{}))
	})
}

func TestRechecksScanNoHeldMessagesThatAreNotDue(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, b *world) {
		a.queue("jobs", nil)
		a.send(heldUntil(text("later"), time.Now().Add(2*model.Day)))
		time.Sleep(time.Second)
		a.send(heldUntil(text("sooner"), time.Now().Add(model.Day)))
		time.Sleep(23 * time.Hour)
		assert.Zero(t, a.store.scans.Load()+b.store.scans.Load())
		time.Sleep(time.Hour + time.Second)
		assert.Equal(t, []string{"sooner"}, bodies(b.take(jobs)))
	})
}

func TestHeldMessagesGoWithTheirResource(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.queue("jobs", nil)
		w.send(heldUntil(text("x"), time.Now().Add(time.Hour)))
		require.Equal(t, 1, w.tasksOf("held"))
		require.NoError(t, w.DeleteQueue(w.ctx, root, "jobs"))
		w.queue("jobs", nil)
		time.Sleep(time.Second)
		assert.Zero(t, w.tasksOf("held"))
		time.Sleep(2 * time.Hour)
		assert.Empty(t, append(w.take(jobs), w.held(jobs)...))
	})
}

func TestHistoryShowsAHeldMessageAsWaiting(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		w.queue("jobs", nil)
		w.subscribe("copy", queueEndpoint("jobs"))
		due := time.Now().Add(time.Hour)
		own := with(text("y"), func(d *model.Draft) { d.ID = "01" + model.NewID(due).String() })
		sent := w.publish(heldUntil(text("x"), due), heldUntil(own, due))
		for _, want := range []history.State{history.Waiting, history.Delivered} {
			for _, m := range sent {
				story, err := w.Inspector.Story(w.ctx, root, "news", m.ID)
				require.NoError(t, err)
				require.Len(t, story.Deliveries, 1)
				assert.Equal(t, want, story.Deliveries[0].State)
			}
			time.Sleep(61 * time.Minute)
		}
	})
}

func TestASubscriberSeesAHeldMessageOnlyOnceItIsPublished(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		reader := model.Caller{Account: root.Account, Role: model.Subscriber, Topic: "news"}
		id := w.publish(heldUntil(text("x"), time.Now().Add(time.Hour)))[0].ID
		_, err := w.Inspector.Story(w.ctx, reader, "news", id)
		requireCode(t, model.NotFound, err)
		time.Sleep(61 * time.Minute)
		story, err := w.Inspector.Story(w.ctx, reader, "news", id)
		require.NoError(t, err)
		assert.Equal(t, "x", string(story.Message.Body))
	})
}

func TestADeduplicationIDFindsAHeldMessageThroughoutItsLife(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.topic(nil)
		subscriber := model.Caller{Account: root.Account, Role: model.Subscriber, Topic: "news"}
		search := func(who model.Caller, name string) (found []history.Summary) {
			found, _, err := w.Inspector.Published(w.ctx, who, "news", history.MessageQuery{SenderID: name})
			require.NoError(t, err)
			matches, err := w.Inspector.FindMessage(w.ctx, who, name)
			require.NoError(t, err)
			require.Len(t, matches, len(found))
			return found
		}
		// expect is given whether the message is held, and whether it was cancelled.
		expect := func(name, id string, held, cancelled bool) {
			t.Helper()
			found := search(root, name)
			require.Len(t, found, 1, name)
			assert.Equal(t, []any{id, held, cancelled}, []any{found[0].ID, found[0].Held, found[0].Cancelled}, name)
			story, err := w.Inspector.Story(w.ctx, root, "news", id)
			require.NoError(t, err, name)
			assert.Equal(t, found[0], story.Summary)
			assert.Equal(t, held || cancelled, len(search(subscriber, name)) == 0, name)
		}
		due, names := w.now().Add(30*model.Day), []string{"kept", "kept, own id", "cancelled", "cancelled, own id"}
		drafts := make([]model.Draft, len(names))
		for i, name := range names {
			drafts[i] = heldUntil(model.Draft{DeduplicationID: name}, due)
		}
		drafts[1].ID, drafts[3].ID = "first", "second"
		sent := w.publish(drafts...)
		w.pass(20 * model.Day)
		for i, name := range names {
			expect(name, sent[i].ID, true, false)
		}
		_, err := w.Cancel(w.ctx, root, newsTopic, []string{sent[2].Receipt, sent[3].Receipt})
		require.NoError(t, err)
		w.pass(11 * model.Day)
		w.eventually("the others are published", func() bool { return len(w.held(newsTopic)) == 0 })
		for i, name := range names {
			expect(name, sent[i].ID, false, i >= 2)
		}
	})
}

func TestHistoryShowsACancelledHeldMessageAsDiscarded(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.topic(nil)
		w.queue("jobs", nil)
		w.subscribe("copy", queueEndpoint("jobs"))
		picky := subscriptionTo("picky", "")
		picky.Edit = func(s *model.SubscriptionSettings) {
			s.Endpoint, s.Filter = queueEndpoint("jobs"), model.Filter{Type: model.TagFilter, Expression: "other"}
		}
		_, _, err := w.PutSubscription(w.ctx, root, picky)
		require.NoError(t, err)
		due := w.now().Add(30 * model.Day)
		own := with(tagged("y", "renew"), func(d *model.Draft) { d.ID = "01" + model.NewID(due).String() })
		sent := w.publish(heldUntil(tagged("x", "renew"), due), heldUntil(own, due.Add(time.Minute)))
		results, err := w.Cancel(w.ctx, root, newsTopic, []string{sent[0].Receipt, "forged", sent[1].Receipt})
		require.NoError(t, err)
		requireCode(t, model.InvalidReceipt, results[1].Err)
		w.subscribe("late", queueEndpoint("jobs"))
		for _, wait := range []time.Duration{0, 36 * model.Day} {
			w.pass(wait)
			for _, m := range sent {
				story, err := w.Inspector.Story(w.ctx, root, "news", m.ID)
				require.NoError(t, err)
				assert.Equal(t, []any{m.ID, true, "renew"}, []any{story.ID, story.Cancelled, story.Tag})
				require.Len(t, story.Deliveries, 2)
				assert.Equal(t, []history.State{history.Discarded, history.Filtered}, []history.State{story.Deliveries[0].State, story.Deliveries[1].State})
			}
			listed, _, err := w.Inspector.Published(w.ctx, root, "news", history.MessageQuery{})
			require.NoError(t, err)
			assert.Empty(t, listed)
		}
		_, err = w.Inspector.Story(w.ctx, model.Caller{Account: root.Account, Role: model.Subscriber, Topic: "news"}, "news", sent[0].ID)
		requireCode(t, model.NotFound, err)
		w.pass(2 * model.Day)
		_, err = w.Inspector.Story(w.ctx, root, "news", sent[0].ID)
		requireCode(t, model.NotFound, err)
	})
}

func TestACommitThatWasInterruptedIsFinishedOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *clockedWorld) {
		w.topic(nil)
		w.group("team", nil)
		halves, err := w.Prepare(w.ctx, root, "news", []model.Draft{text("lost"), text("stored"), text("open")}, time.Hour)
		require.NoError(t, err)
		for i, stored := range []bool{false, true} {
			w.store.onNextAppend(func(items []store.Item) error {
				if stored {
					assert.NoError(t, w.store.Store.Append(w.ctx, w.now(), items))
				}
				return errStoreDown
			})
			_, err = w.Commit(w.ctx, root, "news", []string{halves[i].Receipt})
			require.ErrorIs(t, err, errStoreDown)
			requireCode(t, model.StaleReceipt, w.withdraw(newsTopic, halves[i].Receipt))
		}
		assert.Equal(t, []string{"stored"}, w.collect(team, 1))
		w.pass(2 * time.Minute)
		w.eventually("only the open one is left", func() bool {
			open, _, err := w.Inspector.Transactions(w.ctx, root, newsTopic, inspect.MessagePage{})
			return err == nil && len(open) == 1
		})
		assert.Equal(t, []string{"lost"}, w.collect(team, 1))
	})
}

func TestATransactionThatWasCheckedInVainBecomesADeadLetter(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.topic(nil)
		_, err := w.Prepare(w.ctx, root, "news", []model.Draft{text("orphan")}, 0)
		require.NoError(t, err)
		orphans, err := w.Scheduler.Orphans(w.ctx, root, "news")
		require.NoError(t, err)
		require.Len(t, orphans, 1)
		time.Sleep(model.MaxTransaction + 2*time.Minute)
		halves, _, err := w.Inspector.Transactions(w.ctx, root, newsTopic, inspect.MessagePage{})
		require.NoError(t, err)
		require.Len(t, halves, 1)
		require.NotNil(t, halves[0].Origin)
		assert.Equal(t, 1, halves[0].Origin.Attempts)
	})
}

func TestTheAgendaRestsOnceTransactionsHaveEnded(t *testing.T) {
	simulatePair(t, func(t *testing.T, a, _ *world) {
		a.topic(nil)
		halves, err := a.Prepare(a.ctx, root, "news", []model.Draft{text("x")}, time.Minute)
		require.NoError(t, err)
		require.NoError(t, a.withdraw(newsTopic, halves[0].Receipt))
		time.Sleep(7 * time.Hour)
		due, err := a.Agenda.Due(a.ctx, model.Day)
		require.NoError(t, err)
		assert.False(t, due)
	})
}
