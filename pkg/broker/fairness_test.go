package broker_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

type hangKey struct{}

// hangingStore never answers the claims and appends of messages for a context that has hangKey.
type hangingStore struct {
	store.Store
	hanging atomic.Int64
}

func (s *hangingStore) hang(ctx context.Context) error {
	if ctx.Value(hangKey{}) != nil {
		s.hanging.Add(1)
		<-ctx.Done()
	}
	return ctx.Err()
}

func (s *hangingStore) Claim(ctx context.Context, now time.Time, claim store.Claim) ([]store.Entry, error) {
	if err := s.hang(ctx); err != nil {
		return nil, err
	}
	return s.Store.Claim(ctx, now, claim)
}

func (s *hangingStore) Append(ctx context.Context, now time.Time, items []store.Item) error {
	if len(items[0].Targets) > 0 && items[0].Targets[0].Lane == agenda.Lane {
		return s.Store.Append(ctx, now, items)
	}
	if err := s.hang(ctx); err != nil {
		return err
	}
	return s.Store.Append(ctx, now, items)
}

var quietAccount = model.Caller{Account: "quiet", Role: model.Admin}

func withHangingStore(t *testing.T) (_ *broker.Broker, _ *hangingStore, slow context.Context) {
	s := &hangingStore{Store: embeddedtest.New(t)}
	return brokertest.New(t, func(c *broker.Config) { c.Store = s }), s, context.WithValue(t.Context(), hangKey{}, true)
}

func TestOneAccountsSlowClaimsDoNotDelayAnothersReceive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, s, slow := withHangingStore(t)
		receive := func(ctx context.Context, who model.Caller) error {
			ctx, answered := b.Answering(ctx)
			defer answered()
			_, err := b.Receive(ctx, who, model.QueueRef("q"), broker.ReceiveOptions{Max: model.MaxBatch})
			return err
		}
		for _, who := range []model.Caller{brokertest.Root, quietAccount} {
			_, _, err := b.PutQueue(t.Context(), who, "q", broker.Create, nil)
			require.NoError(t, err)
		}
		for range 100 {
			go func() { _ = receive(slow, brokertest.Root) }()
			synctest.Wait()
		}
		require.EqualValues(t, 32, s.hanging.Load())
		began := time.Now()
		require.NoError(t, receive(t.Context(), quietAccount))
		require.Zero(t, time.Since(began))

		time.Sleep(600 * time.Millisecond)
		began = time.Now()
		require.Equal(t, model.Busy, model.CodeOf(receive(t.Context(), brokertest.Root)))
		require.Zero(t, time.Since(began), "behind a standing queue, the refusal comes at once")
	})
}

func TestOneAccountsSlowPublishesDoNotDelayAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, s, slow := withHangingStore(t)
		publish := func(ctx context.Context, who model.Caller) error {
			_, err := b.Publish(ctx, who, "t", make([]model.Draft, model.MaxBatch), broker.AllOrNone)
			return err
		}
		for _, who := range []model.Caller{brokertest.Root, quietAccount} {
			_, _, err := b.PutTopic(t.Context(), who, "t", broker.Create, nil)
			require.NoError(t, err)
			for i := range 19 {
				_, _, err := b.Groups.Put(t.Context(), who, "t", fmt.Sprint("g", i), broker.Create, nil)
				require.NoError(t, err)
			}
		}
		for range 60 {
			go func() { _ = publish(slow, brokertest.Root) }()
			synctest.Wait()
		}
		require.EqualValues(t, 50, s.hanging.Load())
		began := time.Now()
		require.NoError(t, publish(t.Context(), quietAccount))
		require.Less(t, time.Since(began), 100*time.Millisecond)
	})
}
