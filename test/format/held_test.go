package format_test

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

var (
	reminders        = model.QueueRef("reminders")
	scheduleSettings = model.ScheduleSettings{Cron: "0 9 1 * *", TimeZone: "Asia/Jakarta", Message: &content}
)

func (r *rig) writeHeld(h *held) {
	t, ctx := r.t, r.t.Context()
	put(r.PutQueue(ctx, root, reminders.Name, broker.Create, nil))(t)
	put(r.Scheduler.Put(ctx, root, reminders, "monthly", broker.Create, set(scheduleSettings)))(t)
	due := epoch.Add(10 * model.Day)
	drafts := []model.Draft{{DeliverAt: due}, {ID: "kept", DeliverAt: due, Content: content}}
	h.Held = must(r.Broker.Send(ctx, root, reminders.Name, drafts, broker.AllOrNone))(t)[0].Receipt
	must(r.EnsureTopic(ctx, root, "ledger", model.NormalTopic))(t)
	halves := must(r.Prepare(ctx, root, "ledger", []model.Draft{{ID: "open"}, {ID: "rolled back"}}, time.Hour))(t)
	h.Open, h.RolledBack = halves[0].Receipt, halves[1].Receipt
	require.NoError(t, must(r.Cancel(ctx, root, model.TopicRef("ledger"), []string{h.RolledBack}))(t)[0].Err)
}

func (r *rig) useHeld(h held) {
	t, ctx := r.t, r.t.Context()
	assert.Equal(t, scheduleSettings, must(r.Scheduler.Get(ctx, root, reminders, "monthly"))(t).ScheduleSettings)
	require.NoError(t, must(r.Cancel(ctx, root, reminders, []string{h.Held}))(t)[0].Err)
	if h.Open != "" {
		results := must(r.Commit(ctx, root, "ledger", []string{h.Open, h.RolledBack}))(t)
		assert.Equal(t, []model.Code{"", model.StaleReceipt}, []model.Code{model.CodeOf(results[0].Err), model.CodeOf(results[1].Err)})
		assert.Equal(t, "open", must(r.Inspector.Story(ctx, root, "ledger", "open"))(t).ID)
	}
	r.elapsed.Store(int64(17 * model.Day))
	r.workUntil("the held message and the tick are sent", func() bool { return len(r.browse(reminders)) == 2 })
	var sent []string
	for _, d := range r.browse(reminders) {
		assert.Equal(t, content, d.Content)
		sent = append(sent, d.Sent.UTC().Format(time.DateTime))
	}
	assert.ElementsMatch(t, []string{"2025-06-25 15:06:40", "2025-07-01 02:00:00"}, sent)
}
