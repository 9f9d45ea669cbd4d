package server

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

type slowCounts struct {
	store.Store
	delay atomic.Int64
}

func (s *slowCounts) Count(ctx context.Context, now time.Time, lane model.ID) (model.Counts, error) {
	time.Sleep(time.Duration(s.delay.Load()))
	return s.Store.Count(ctx, now, lane)
}

func TestAScrapeGetsEveryBacklogOrAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queues = 100
		slow := &slowCounts{Store: embeddedtest.New(t)}
		b := brokertest.New(t, func(c *broker.Config) { c.Store = slow })
		for i := range queues {
			name := fmt.Sprint("q", i)
			_, _, err := b.PutQueue(t.Context(), brokertest.Root, name, broker.Create, func(s *model.QueueSettings) { s.Retention = time.Hour })
			require.NoError(t, err)
			_, err = b.Send(t.Context(), brokertest.Root, name, make([]model.Draft, 1), broker.AllOrNone)
			require.NoError(t, err)
		}
		counted, registry := newBacklogs(&app.App{Host: &api.Host{Broker: b}, Account: brokertest.Root.Account}), prometheus.NewRegistry()
		defer counted.close()
		registry.MustRegister(counted)
		scrape := func() (map[string]int, error) {
			families, err := registry.Gather()
			series := map[string]int{}
			for _, family := range families {
				series[family.GetName()] = len(family.GetMetric())
			}
			return series, err
		}

		slow.delay.Store(int64(2 * time.Second))
		_, err := scrape()
		require.ErrorContains(t, err, "still being counted")
		time.Sleep(time.Minute)
		series, err := scrape()
		require.NoError(t, err)
		assert.Equal(t, queues, series["kurir_backlog_oldest_seconds"], "the count before stands in for a slow one")

		slow.delay.Store(0)
		time.Sleep(time.Hour)
		series, err = scrape()
		require.NoError(t, err)
		assert.Equal(t, map[string]int{"kurir_messages_expired_total": queues, "kurir_backlog_counted_timestamp_seconds": 1}, series)
	})
}
