package catalog_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

// distantStore is a shared store whose reads are slow and counted.
type distantStore struct {
	store.Store
	reads atomic.Int64
}

func (*distantStore) Shared() bool { return true }

func (s *distantStore) GetRecord(ctx context.Context, now time.Time, space, name string) (*store.Record, error) {
	s.reads.Add(1)
	time.Sleep(time.Millisecond)
	return s.Store.GetRecord(ctx, now, space, name)
}

func (s *distantStore) ListRecords(ctx context.Context, now time.Time, space, prefix, after string, limit int) ([]store.Record, error) {
	s.reads.Add(1)
	time.Sleep(time.Millisecond)
	return s.Store.ListRecords(ctx, now, space, prefix, after, limit)
}

func TestCallersWhoMissTogetherShareOneRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &distantStore{Store: embeddedtest.New(t)}
		table := catalog.NewTable[int](catalog.New(s, time.Now), "number")
		_, err := table.Ensure(t.Context(), "scope", "name", func() (*int, error) { return new(7), nil })
		require.NoError(t, err)
		time.Sleep(time.Second)

		s.reads.Store(0)
		var callers errgroup.Group
		for range 10 {
			callers.Go(func() error {
				one, getErr := table.Get(t.Context(), "scope", "name")
				all, allErr := table.All(t.Context(), "scope")
				assert.Equal(t, []*int{new(7), new(7)}, append([]*int{one}, all...))
				return errors.Join(getErr, allErr)
			})
		}
		require.NoError(t, callers.Wait())
		assert.EqualValues(t, 2, s.reads.Load())
	})
}

func TestNothingOfAForgottenTopicStaysCached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, topic := &distantStore{Store: embeddedtest.New(t)}, model.NewID(time.Now())
		c := catalog.New(s, time.Now)
		readsForRecipients := func() int64 {
			_, subsErr := c.Subscriptions.All(t.Context(), topic.String())
			_, groupsErr := c.Groups.All(t.Context(), topic.String())
			require.NoError(t, errors.Join(subsErr, groupsErr))
			return s.reads.Swap(0)
		}
		assert.EqualValues(t, 2, readsForRecipients())
		assert.Zero(t, readsForRecipients())
		c.ForgetTopic(topic)
		assert.EqualValues(t, 2, readsForRecipients())
	})
}
