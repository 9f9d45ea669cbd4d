package history_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Bursts and silences of every length put the edges of records, pages and tallies everywhere.
func TestListsAgreeWithWhatWasPublished(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("hook", tags("usual||rare"), func(s *model.SubscriptionSettings) { s.MaxAttempts = 2 })
		w.subscribe("paused")
		w.pause("paused")
		type message struct {
			id, tag string
			state   history.State
			sent    time.Time
		}
		var all []message
		random := rand.New(rand.NewPCG(1, 2))
		for range 150 {
			drafts := make([]model.Draft, 1+random.IntN(1+random.IntN(2)*random.IntN(60)))
			for i := range drafts {
				m := message{tag: "usual", state: history.Delivered, sent: time.Now()}
				switch random.IntN(60) {
				case 0:
					m.tag = "rare"
				case 1:
					m.tag, m.state = "unwanted", history.Filtered
				case 2:
					drafts[i].Body, m.state = []byte("bad"), history.Dead
				}
				drafts[i].Tag, all = m.tag, append(all, m)
			}
			for i, id := range w.publishAll(drafts...) {
				all[len(all)-len(drafts)+i].id = id
			}
			pass(time.Millisecond << random.IntN(20))
		}
		pass(time.Hour)
		newestFirst := func(wanted func(message) bool) (ids []string) {
			for _, m := range slices.Backward(all) {
				if wanted(m) {
					ids = append(ids, m.id)
				}
			}
			return ids
		}
		every := newestFirst(func(message) bool { return true })
		assert.Equal(t, every, w.published(history.MessageQuery{}))
		assert.Equal(t, every, w.deliveries("hook", ""))
		assert.Equal(t, every, w.deliveries("paused", history.Waiting))
		for _, state := range history.States {
			assert.Equal(t, newestFirst(func(m message) bool { return m.state == state }), w.deliveries("hook", state), state)
		}
		for range 10 {
			from, to := all[random.IntN(len(all)/2)].sent, all[len(all)/2+random.IntN(len(all)/2)].sent
			for _, tag := range []string{"", "usual", "rare", "Rare"} {
				assert.Equal(t,
					newestFirst(func(m message) bool { return (tag == "" || m.tag == tag) && !m.sent.Before(from) && m.sent.Before(to) }),
					w.published(history.MessageQuery{Tag: tag, From: from, To: to}))
			}
		}

		var delivered, failed int64
		for _, count := range must(w.Inspector.PushCounts(w.ctx, root, ref("hook"), history.Period{Step: history.CountStep, Steps: 288}))(t) {
			delivered, failed = delivered+count.Delivered, failed+count.Failed
		}
		assert.Len(t, w.deliveries("hook", history.Delivered), int(delivered))
		assert.Equal(t, w.pushes.Load(), delivered+failed)
	})
}

func TestPushesAreCountedWhenTheyAreMade(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("hook")
		began := time.Now()
		w.publishAll(text("good"), text("good"), text("bad"))
		pass(65 * time.Minute)
		w.mended.Store(true)
		must(w.Backlogs.Redrive(w.ctx, root, ref("hook")))(t)
		pass(time.Minute)
		at := func(minutes int) time.Time { return time.UnixMilli(began.UnixMilli() + int64(minutes)*60_000) }
		assert.Equal(t,
			[]history.Count{{At: at(-30)}, {At: at(0), Delivered: 2, Failed: 4}, {At: at(30)}, {At: at(60), Delivered: 1}},
			must(w.Inspector.PushCounts(w.ctx, root, ref("hook"), history.Period{Step: 30 * time.Minute, Steps: 4}))(t))
	})
}

func TestDeduplicationIDListsEachMessageThatHadIt(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		var ids []string
		for range 2 * listPage {
			id := w.publishAll(model.Draft{DeduplicationID: "daily/1"}, model.Draft{DeduplicationID: "daily/2"})[0]
			assert.Equal(t, id, w.publish(model.Draft{DeduplicationID: "daily/1"}))
			ids = slices.Insert(ids, 0, id)
			pass(time.Hour)
		}
		assert.Equal(t, ids, w.published(history.MessageQuery{SenderID: "daily/1"}))
		assert.Equal(t, ids[:2], w.published(history.MessageQuery{SenderID: "daily/1", From: time.Now().Add(-2 * time.Hour)}))
		assert.Empty(t, w.published(history.MessageQuery{SenderID: "daily/1", Tag: "other"}))
	})
}

func TestAttemptsOfOneMessageComeInPages(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("hook")
		id := w.publishAll(text("bad"), text("bad"))[0]
		pass(2 * time.Minute)
		var numbers []int
		for page := (inspect.MessagePage{MessageID: id, Limit: 3}); len(numbers) == 0 || page.Cursor != ""; {
			attempts, next, err := w.Inspector.Attempts(w.ctx, root, topic, "hook", page)
			require.NoError(t, err)
			for _, attempt := range attempts {
				numbers = append(numbers, attempt.Number)
			}
			page.Cursor = next
		}
		assert.Equal(t, []int{4, 3, 2, 1}, numbers)
	})
}

func TestBadQueriesAreRefused(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("hook")
		refused := func(complaint string, err error) {
			assert.Equal(t, model.InvalidArgument, model.CodeOf(err), complaint)
			assert.ErrorContains(t, err, complaint)
		}
		for complaint, query := range map[string]history.MessageQuery{
			"cursor": {Page: history.Page{Cursor: "x"}}, "page size": {Page: history.Page{Limit: 1001}},
			"before": {From: time.Now(), To: time.Now()}, "tag": {Tag: fmt.Sprintf("%0257d", 0)},
		} {
			_, _, err := w.Inspector.Published(w.ctx, root, topic, query)
			refused(complaint, err)
		}
		_, _, err := w.Inspector.Deliveries(w.ctx, root, topic, "hook", history.DeliveryQuery{State: "failed"})
		refused("delivered waiting retrying", err)
		for _, cursor := range []string{"t1", "r", "rx.1", "x"} {
			_, _, err = w.Inspector.Attempts(w.ctx, root, topic, "hook", inspect.MessagePage{Cursor: cursor})
			refused("cursor", err)
		}
		_, err = w.Inspector.PushCounts(w.ctx, root, ref("hook"), history.Period{Step: time.Minute, Steps: 1})
		refused("multiple", err)
	})
}
