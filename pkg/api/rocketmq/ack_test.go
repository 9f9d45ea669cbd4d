package rocketmq_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

type throttledStore struct {
	store.Store
	throttled atomic.Bool
}

func (s *throttledStore) Swap(ctx context.Context, now time.Time, lane model.ID, changes []store.Change) ([]bool, error) {
	if s.throttled.Load() {
		return nil, model.Errorf(model.Busy, "throttled")
	}
	return s.Store.Swap(ctx, now, lane, changes)
}

func TestLeaseIsNotRenewedOnceItsClientHasTriedToEndIt(t *testing.T) {
	for name, end := range map[string]func(holding) *rmqpb.Status{
		"ack":   func(h holding) *rmqpb.Status { return h.holder.ack(h.held) },
		"retry": func(h holding) *rmqpb.Status { return h.holder.change(h.held, time.Second, false).GetStatus() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s := &throttledStore{Store: embeddedtest.New(t)}
				h := serve(t, brokertest.NewHost(t, func(config *broker.Config) { config.Store = s }), "127.0.0.1:1").hold()
				s.throttled.Store(true)
				requireCode(t, rmqpb.Code_TOO_MANY_REQUESTS, end(h))
				s.throttled.Store(false)
				pass(30 * time.Second)
				assert.Equal(t, []int32{2}, attempts(h.rival.receive(poll())))
			})
		})
	}
}
