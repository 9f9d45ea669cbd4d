package broker_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

// clockedWorld is a world whose time can be skipped on either store.
type clockedWorld struct {
	*world
	// pass lets time go by, and now reads the broker's clock.
	pass func(time.Duration)
	now  func() time.Time
}

// onBothStores runs a test on the embedded store in simulated time, and on the DynamoDB stand-in
// with a clock that jumps.
func onBothStores(t *testing.T, test func(t *testing.T, w *clockedWorld)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		simulate(t, func(t *testing.T, w *world) { test(t, &clockedWorld{w, time.Sleep, time.Now}) })
	})
	t.Run("dynamodb", func(t *testing.T) {
		db := dynamotest.New(t)
		tables, err := dynamo.Open(t.Context(), dynamo.Config{Client: db.Client, TablePrefix: db.Prefix, CreateTables: true})
		require.NoError(t, err)
		var skipped atomic.Int64
		s, now := &hookedStore{Store: tables, shared: true}, func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
		b := brokertest.New(t, func(c *broker.Config) { c.Store, c.Now = s, now })
		test(t, &clockedWorld{&world{Broker: b, t: t, ctx: t.Context(), store: s}, func(d time.Duration) { skipped.Add(int64(d)) }, now})
	})
}

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		require.True(w.t, time.Now().Before(deadline), what)
	}
}

// collect receives and acknowledges until n messages have come, and returns their bodies.
func (w *world) collect(ref model.Ref, n int) (all []string) {
	w.t.Helper()
	w.eventually(strconv.Itoa(n)+" messages come", func() bool {
		all = append(all, w.drain(ref, broker.ReceiveOptions{})...)
		return len(all) >= n
	})
	return all
}

func (w *world) count(ref model.Ref) model.Counts {
	w.t.Helper()
	counts, err := w.Inspector.Count(w.ctx, root, ref)
	require.NoError(w.t, err)
	return counts
}

// kill makes dead letters of the next n messages, by letting their last lease go.
func (w *world) kill(ref model.Ref, n int) {
	w.t.Helper()
	w.eventually("the messages die", func() bool {
		for _, d := range w.take(ref) {
			require.NoError(w.t, w.extend(ref, d.Receipt, broker.Extension{}).Err)
			n--
		}
		return n <= 0
	})
	require.Empty(w.t, w.take(ref))
}

// crawl makes a job read one logged message a step, so slowly that it outlasts its call.
func (w *world) crawl() {
	w.store.logLimit.Store(1)
	w.store.readDelay.Store(int64(600 * time.Millisecond))
}

func (s *hookedStore) Scan(ctx context.Context, now time.Time, scan store.Scan) ([]store.Entry, string, error) {
	s.scans.Add(1)
	entries, next, err := s.Store.Scan(ctx, now, scan)
	if len(entries) > 0 {
		if hook := s.afterScan.Swap(nil); hook != nil {
			(*hook)()
		}
	}
	return entries, next, err
}

func numbered(n int, edit func(i int, d *model.Draft)) (drafts []model.Draft, bodies []string) {
	for i := range n {
		bodies = append(bodies, strconv.Itoa(i))
		drafts = append(drafts, with(text(bodies[i]), func(d *model.Draft) { edit(i, d) }))
	}
	return drafts, bodies
}
