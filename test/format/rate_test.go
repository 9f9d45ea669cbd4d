package format_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store"
)

var capped = model.Caller{Account: "capped", Role: model.Admin}

// relayOne publishes to the capped topic, and returns how many messages the relay then stores.
func (r *rig) relayOne(t *testing.T) (stored int) {
	ctx := t.Context()
	log := must(r.Topic(ctx, capped, "t"))(t).ID
	must(r.Publish(ctx, capped, "t", []model.Draft{{}}, broker.AllOrNone))(t)
	entries, _, err := r.store.ReadLog(ctx, r.now(), store.LogRead{Log: log, From: r.now(), To: store.Never, Page: store.Page{Limit: 1}})
	require.NoError(t, err)
	stored, failures := r.Pusher.Relay(ctx, []push.Record{{Log: log, Entry: entries[0]}})
	require.NoError(t, failures[0])
	return stored
}

func (r *rig) writeLentRate(h *held) {
	t, ctx := r.t, r.t.Context()
	lambda := newHostRig(t, r.store, true)
	lambda.elapsed.Store(int64(-time.Minute))
	put(lambda.PutTopic(ctx, capped, "t", broker.Create, func(*model.TopicSettings) {}))(t)
	put(lambda.PutSubscription(ctx, capped, broker.SubscriptionPut{
		Topic: "t", Name: "s", Defaults: model.WebhookSubscriptionDefaults(),
		Edit: func(s *model.SubscriptionSettings) { s.Endpoint, s.MaxRate = hookSettings.Endpoint, 1 },
	}))(t)
	require.Equal(t, 1, lambda.relayOne(t))
	lambda.workUntil("the rate to be lent", func() bool {
		_, lent := lambda.store.written.Load("push-status")
		return lent
	})
	lambda.elapsed.Store(int64(time.Second / 2))
	require.Zero(t, lambda.relayOne(t))
	h.Capped = true
}

func (r *rig) readLentRate() {
	lambda := newHostRig(r.t, r.store, true)
	lambda.elapsed.Store(int64(3 * time.Second / 2))
	require.Zero(r.t, lambda.relayOne(r.t), "the rate is still lent, and a second has passed")
}
