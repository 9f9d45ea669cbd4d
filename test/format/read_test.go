package format_test

import (
	"encoding/base64"
	"net/http"
	"path"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// read uses all that write left, and returns the kinds of record and the fields of a message that
// it met. An older fixture lacks those that were added since.
func read(t *testing.T, s store.Store, h held) (met []string) {
	r, ctx := newRig(t, s), t.Context()
	r.elapsed.Store(int64(time.Second))
	assert.Equal(t, root.Account, r.rootAccount(""))
	assert.Equal(t, accountSettings, must(r.Account(ctx, root))(t))
	who := must(r.Keys.Authenticate(ctx, grant.KeyID, keySecret))(t)
	require.NoError(t, r.Keys.Confirm(ctx, who))
	who.Serial = "" // random, and absent from the oldest fixtures
	assert.Equal(t, grant, who)
	assert.Contains(t, string(must(r.Pusher.Certificate(ctx, h.Certificate))(t)), "BEGIN CERTIFICATE")
	r.readSettings()
	met = r.readMessages()
	r.readJobs()
	r.readHistory(h)
	if h.Posted != "" {
		assert.Equal(t, "result", string(must(r.Once.Result(ctx, h.Posted))(t)))
	}
	finishEvents := r.readEvents(h)
	if h.Capped {
		r.readLentRate()
	}
	r.useQueue(h)
	r.useGroups(h)
	r.finishWork(h)
	finishEvents()
	if h.Held != "" {
		r.useHeld(h)
	}
	for kind := range r.store.kept.Range {
		met = append(met, kind.(string))
	}
	return met
}

func (r *rig) readSettings() {
	t, ctx := r.t, r.t.Context()
	queue := must(r.Queue(ctx, root, orders.Name))(t)
	assert.Equal(t, queueSettings, queue.QueueSettings)
	assert.Equal(t, model.Meta{ID: queue.ID, Account: root.Account, Name: orders.Name, Created: epoch.UTC(), Modified: epoch.UTC()}, queue.Meta)
	assert.Equal(t, topicSettings, must(r.Topic(ctx, root, agents.Topic))(t).TopicSettings)
	assert.Equal(t, lateSettings, must(r.Groups.Get(ctx, root, late.Topic, late.Name))(t).GroupSettings)
	assert.True(t, must(r.Groups.Get(ctx, root, agents.Topic, agents.Name))(t).Exclusive)
	// The broker would mask the secrets.
	subscription := func(topic, name string) *model.Subscription {
		scope := must(r.Topic(ctx, root, topic))(t).ID.String()
		return must(catalog.New(r.store, func() time.Time { return epoch }).Subscriptions.Get(ctx, scope, name))(t)
	}
	assert.Equal(t, hookSettings, subscription("hooks", "failing").SubscriptionSettings)
	paused := subscription("idle", "paused")
	assert.Equal(t, []any{true, oldSecret, newSecret, epoch.Add(time.Hour).UTC()}, []any{paused.Paused, paused.OldSecret, paused.Secret, paused.OldSecretUntil.UTC()})
}

func (r *rig) readJobs() {
	jobs, _, err := r.Jobs.List(r.t.Context(), root, broker.Page{})
	require.NoError(r.t, err)
	titles := map[model.Ref]string{orders: "redrive", replayed: "replay", late: "backfill"}
	for _, job := range jobs {
		assert.Equal(r.t, titles[job.Ref], job.Title)
	}
}

// readMessages returns the fields that some stored message has.
func (r *rig) readMessages() (fields []string) {
	t := r.t
	byID := map[string]model.Delivery{}
	for _, d := range slices.Concat(r.browse(orders), r.browse(orders.DeadLetters()), r.browse(agents)) {
		byID[d.ID] = d
		for _, field := range messageFields {
			if !reflect.ValueOf(d.Message).FieldByIndex(field.Index).IsZero() {
				fields = append(fields, field.Name)
			}
		}
	}
	require.Len(t, byID, 7)
	assert.Equal(t, model.Message{
		Content: content, ID: "full", Sent: epoch, Due: epoch, Expires: epoch.Add(queueSettings.Retention), Offset: 1,
	}, byID["full"].Message)
	leased, delayed := byID["leased"], byID["delayed"]
	assert.Equal(t, []any{model.Inactive, 1, epoch, epoch.Add(time.Hour)}, []any{leased.State, leased.Attempts, leased.FirstReceived, leased.Visible})
	assert.Equal(t, []any{model.Delayed, epoch.Add(queueSettings.Delay)}, []any{delayed.State, delayed.Visible})
	assert.Equal(t, &model.Origin{
		Source: must(r.Queue(t.Context(), root, orders.Name))(t).ID, Name: orders.Name, Attempts: 1, At: epoch,
		Reason: "not acknowledged within its limit of 1 attempts",
	}, r.browse(orders.DeadLetters())[0].Origin)
	return fields
}

func (r *rig) useQueue(h held) {
	t, ctx := r.t, r.t.Context()
	again := must(r.Broker.Send(ctx, root, orders.Name, []model.Draft{{Delay: now, DeduplicationID: "once"}}, broker.AllOrNone))(t)
	assert.Equal(t, []broker.Sent{{ID: "full", Offset: 1, Duplicate: true}}, again)
	require.NoError(t, must(r.Ack(ctx, root, orders, []string{h.Lease}))(t)[0].Err)
	require.NoError(t, must(r.Cancel(ctx, root, orders, []string{h.Delayed}))(t)[0].Err)
}

func (r *rig) useGroups(h held) {
	t, ctx := r.t, r.t.Context()
	status := must(r.Groups.FilterStatus(ctx, must(r.Groups.Get(ctx, root, "alerts", "contested"))(t)))(t)
	require.Len(t, status.Rivals, 1)
	assert.Equal(t, rivalFilter, status.Rivals[0].Filter)
	assert.Equal(t, model.StaleReceipt, model.CodeOf(must(r.Cancel(ctx, root, model.TopicRef("alerts"), []string{h.Cancelled}))(t)[0].Err))

	assert.Equal(t, []string{"room"}, must(r.Groups.ConsumerSet(ctx, root, agents.Topic, agents.Name, "first"))(t).Held)
	got := r.receive(agents, broker.ReceiveOptions{Consumer: "first"})
	require.Len(t, got, 1)
	assert.Equal(t, "room", got[0].LiteTopic)
	assert.Equal(t, int64(1), r.publish(agents.Topic, model.Draft{Content: model.Content{LiteTopic: "room"}})[0].Offset)
}

// finishWork lets the jobs and the pushes go on from where they stood.
func (r *rig) finishWork(h held) {
	t, ctx := r.t, r.t.Context()
	health := must(r.Inspector.Health(ctx, root, "hooks", "failing"))(t)
	assert.Equal(t, model.BreakerOpen, health.Breaker)
	require.NotNil(t, health.LastFailure)
	assert.Equal(t, http.StatusBadGateway, health.LastFailure.Status)
	assert.Contains(t, health.LastFailure.Response, "stocktaking")
	hook := model.SubscriptionRef("hooks", "failing")
	require.Len(t, r.browse(hook), failing)
	require.Len(t, r.browse(late), 1)
	require.Len(t, r.browse(replayed), 1)

	r.workUntil("the last worker's promise to stay is found", func() bool {
		_, found := r.store.kept.Load("watcher")
		return found || h.Subscriber != "" || h.Held != "" || h.Traced != "" // by that fixture's time, a worker that was stopped withdrew it
	})
	r.workUntil("the jobs finish and the pushes arrive", func() bool {
		r.elapsed.Add(int64(time.Second))
		return len(r.browse(late)) == logged && len(r.browse(replayed)) == logged && len(r.browse(orders.DeadLetters())) == 0 &&
			len(r.browse(hook)) == 0 && len(r.browse(model.SubscriptionRef("texts", "sms"))) == 0
	})
	assert.Len(t, r.browse(orders), 4, "the full message and the redriven ones")
	assert.Len(t, r.requests, failing)
	assert.Equal(t, h.Certificate, path.Base(certificateURL(t, r.requests[0])))
	require.Len(t, r.notices, 1, "the first receiver has had its SMS")
	assert.Equal(t, []string{secondPhone, "Your code is 42"}, []string{r.notices[0].To, r.notices[0].Text})
}

func certificateURL(t *testing.T, header http.Header) string {
	return string(must(base64.StdEncoding.DecodeString(header.Get("X-Mns-Signing-Cert-Url")))(t))
}
