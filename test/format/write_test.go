package format_test

import (
	"bytes"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// What the fixtures hold. Old fixtures are read against these values, so add to them and change none.
var (
	accountSettings = model.AccountSettings{LoggingBucket: "bucket", TraceEnabled: true}
	grant           = model.Caller{KeyID: "worker", Account: "other", Role: model.Consumer, Prefix: "or"}
	queueSettings   = model.QueueSettings{
		Visibility: time.Hour, Delay: 2 * time.Hour, Retention: 3 * model.Day, MaxBytes: 8 << 10,
		PollingWait: 3 * time.Second, Logging: true, DeadLetterQueue: "failed", MaxReceiveCount: 1,
	}
	topicSettings = model.TopicSettings{Type: model.LiteTopic, Retention: 2 * model.Day, MaxBytes: 4 << 10, LiteIdle: time.Hour, Logging: true}
	sqlFilter     = model.Filter{Type: model.SQLFilter, Expression: "TAGS IS NULL"}
	rivalFilter   = model.Filter{Type: model.TagFilter, Expression: "rival"}
	lateSettings  = model.GroupSettings{Mode: model.Clustering, Filter: sqlFilter, Start: epoch.Add(-time.Hour).UTC(), MaxAttempts: 5, FIFO: true}
	hookSettings  = model.SubscriptionSettings{
		Endpoint: "http://127.0.0.1:7000", Type: model.HTTPEndpoint, DefaultPath: "/notifications", Format: model.SimplifiedFormat,
		ContentType: "text/plain", Retry: model.BackoffRetry, Filter: sqlFilter, Signing: model.MNSSigning,
		Headers: map[string]string{"X-Shop": "north"}, MaxRate: 1000, RatePeriod: time.Second, Timeout: 20 * time.Second,
	}
	content = model.Content{
		Body: bytes.Repeat([]byte("\x00\xff é"), 500), Tag: "tag", OrderKey: "customer", Priority: 3,
		Attributes: map[string]string{"DirectMail": `{"Subject":"hello"}`},
		Properties: []model.Property{
			{Name: "text", Value: "é"}, {Name: "number", Value: "1.5", Type: model.NumberProperty},
			{Name: "flag", Value: "true", Type: model.BooleanProperty}, {Name: "bytes", Value: "AP8=", Type: model.BinaryProperty},
			{Name: "KEYS", Value: "k", System: true},
		},
	}
	now = new(time.Duration(0))

	orders, late, replayed = model.QueueRef("orders"), model.GroupRef("news", "late"), model.GroupRef("news", "replayed")
	agents                 = model.GroupRef("chat", "agents")
)

const (
	firstPhone, secondPhone = "+12025550100", "+12025550101"
	// The signing secrets are 24 bytes of 0 and of 255.
	oldSecret, newSecret = "whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA", "whsec_////////////////////////////////"
	logged, failing      = 3, 24
)

// held is what clients know.
type held struct {
	// Traced is the id of a message that was delivered.
	Traced string `json:"traced,omitempty"`
	// Posted is the key of an action that was done once.
	Posted string `json:"posted,omitempty"`
	// Held is the receipt of a held message. Such a fixture has a second one, and a schedule.
	Held string `json:"held,omitempty"`
	// Open and RolledBack are the ids of two transactions.
	Open       string `json:"open,omitempty"`
	RolledBack string `json:"rolledBack,omitempty"`

	// Subscriber is the id of a subscriber's key. A fixture that has one also has events.
	Subscriber string `json:"subscriber,omitempty"`

	// Capped says that the relay has just used up a subscription's rate.
	Capped bool `json:"capped,omitempty"`

	Lease       string `json:"lease"`
	Delayed     string `json:"delayed"`
	Cancelled   string `json:"cancelled"`
	Certificate string `json:"certificate"`
}

func write(t *testing.T, s store.Store) (h held) {
	r, ctx := newRig(t, s), t.Context()
	r.rootAccount(root.Account)
	require.NoError(t, r.UpdateAccount(ctx, root, set(accountSettings)))
	must(r.Keys.Put(ctx, root, grant))(t)
	h.Certificate = path.Base(must(r.RotateSigningKey(ctx, root))(t))
	r.writeLentRate(&h)
	r.writePushes()
	r.writeHistory(&h)
	r.writeQueue(&h)
	r.writeGroups(&h)
	r.writeHeld(&h)
	h.Posted = "form"
	require.NoError(t, r.Once.Put(ctx, h.Posted, time.Hour, []byte("result")))

	r.writeEvents(&h)

	r.store.crawl.Store(true)
	require.False(t, must(r.Backlogs.Redrive(ctx, root, orders))(t).Done)
	require.False(t, must(r.Backlogs.Replay(ctx, root, replayed, backlog.Range{From: epoch.Add(-time.Hour), To: epoch.Add(time.Second)}))(t).Done)
	put(r.Groups.Put(ctx, root, late.Topic, late.Name, broker.Create, set(lateSettings)))(t)
	r.History.Flush(ctx)
	return h
}

func (r *rig) writeQueue(h *held) {
	t, ctx := r.t, r.t.Context()
	put(r.PutQueue(ctx, root, "failed", broker.Create, func(*model.QueueSettings) {}))(t)
	put(r.PutQueue(ctx, root, orders.Name, broker.Create, set(queueSettings)))(t)
	send := func(drafts ...model.Draft) []broker.Sent {
		return must(r.Broker.Send(ctx, root, orders.Name, drafts, broker.AllOrNone))(t)
	}
	for _, id := range []string{"dead1", "dead2", "dead3"} {
		send(model.Draft{ID: id, Delay: now})
		lease := r.receive(orders, broker.ReceiveOptions{})[0].Receipt
		require.NoError(t, must(r.Extend(ctx, root, orders, []string{lease}, broker.Extension{Failed: true}))(t)[0].Err)
		require.Empty(t, r.receive(orders, broker.ReceiveOptions{}))
	}
	send(model.Draft{ID: "leased", Delay: now, Content: model.Content{OrderKey: content.OrderKey}})
	h.Lease = r.receive(orders, broker.ReceiveOptions{})[0].Receipt
	send(model.Draft{ID: "full", Delay: now, Content: content, DeduplicationID: "once"})
	h.Delayed = send(model.Draft{ID: "delayed"})[0].Receipt
}

func (r *rig) writeGroups(h *held) {
	t, ctx := r.t, r.t.Context()
	must(r.EnsureTopic(ctx, root, "news", model.NormalTopic))(t)
	r.publish("news", slices.Repeat([]model.Draft{{}}, logged)...)
	r.elapsed.Store(int64(time.Millisecond))
	put(r.Groups.Put(ctx, root, replayed.Topic, replayed.Name, broker.Create, func(*model.GroupSettings) {}))(t)

	must(r.EnsureTopic(ctx, root, "alerts", model.NormalTopic))(t)
	contested := model.GroupRef("alerts", "contested")
	r.receive(contested, broker.ReceiveOptions{Filter: &sqlFilter})
	_, err := r.Receive(ctx, root, contested, broker.ReceiveOptions{Filter: &rivalFilter})
	require.Equal(t, model.FilterConflict, model.CodeOf(err))
	h.Cancelled = r.publish("alerts", model.Draft{Delay: new(time.Hour)})[0].Receipt
	require.NoError(t, must(r.Cancel(ctx, root, model.TopicRef("alerts"), []string{h.Cancelled}))(t)[0].Err)

	put(r.PutTopic(ctx, root, agents.Topic, broker.Create, set(topicSettings)))(t)
	put(r.Groups.Put(ctx, root, agents.Topic, agents.Name, broker.Create, func(s *model.GroupSettings) { s.Exclusive = true }))(t)
	r.receive(agents, broker.ReceiveOptions{Consumer: "first", LiteTopics: []string{"room"}})
	r.publish(agents.Topic, model.Draft{ID: "lite", Content: model.Content{LiteTopic: "room"}})
}

func (r *rig) writePushes() {
	t, ctx := r.t, r.t.Context()
	subscribe := func(topic, name string, edit func(*model.SubscriptionSettings)) {
		must(r.EnsureTopic(ctx, root, topic, model.NormalTopic))(t)
		put(r.PutSubscription(ctx, root, broker.SubscriptionPut{Topic: topic, Name: name, Defaults: model.WebhookSubscriptionDefaults(), Edit: edit}))(t)
	}
	subscribe("hooks", "failing", set(hookSettings))
	subscribe("idle", "paused", func(s *model.SubscriptionSettings) { s.Endpoint, s.Secret = hookSettings.Endpoint, oldSecret })
	must(r.RotateSecret(ctx, root, "idle", "paused", newSecret, time.Hour))(t)
	require.NoError(t, r.Pause(ctx, root, "idle", "paused", true))
	subscribe("texts", "sms", func(s *model.SubscriptionSettings) { s.Endpoint = "sms:directsms:anonymous" })
	put(r.PutTemplate(ctx, root, "code", "Your code is ${code}"))(t)

	r.down.Store(true)
	r.publish("hooks", slices.Repeat([]model.Draft{{}}, failing)...)
	r.publish("texts", model.Draft{Content: model.Content{Attributes: map[string]string{
		"DirectSMS": `{"TemplateCode":"code","Type":"singleContent","Receiver":"` + firstPhone + "," + secondPhone + `","SmsParams":"{\"code\":\"42\"}"}`,
	}}})
	r.workUntil("the pushes fail", func() bool {
		hook, sms := must(r.Inspector.Health(ctx, root, "hooks", "failing"))(t), must(r.Inspector.Health(ctx, root, "texts", "sms"))(t)
		_, watched := r.store.written.Load("watcher")
		return hook.Breaker == model.BreakerOpen && hook.LastFailure != nil && sms.LastFailure != nil && watched
	})
}

func (r *rig) publish(topic string, drafts ...model.Draft) []broker.Sent {
	r.t.Helper()
	return must(r.Publish(r.t.Context(), root, topic, drafts, broker.AllOrNone))(r.t)
}

func set[T any](settings T) func(*T) { return func(s *T) { *s = settings } }

func put[T any](resource T, _ bool, err error) func(*testing.T) T { return must(resource, err) }
