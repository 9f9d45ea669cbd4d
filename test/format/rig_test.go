package format_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/store"
)

// epoch is when all in a fixture happened.
var epoch = time.UnixMilli(1_750_000_000_000)

var root = brokertest.Root

// rig is a broker whose clock stands still, with receivers for its pushes.
type rig struct {
	*broker.Broker
	t       *testing.T
	store   *spy
	elapsed atomic.Int64
	// down makes the webhook fail, and the second receiver of an SMS.
	down atomic.Bool

	mu       sync.Mutex
	notices  []transport.Notice
	requests []http.Header
}

func newRig(t *testing.T, s store.Store) *rig { return newHostRig(t, s, false) }

// newHostRig leaves plain pushes to the relay if relayed is set, as Lambda does.
func newHostRig(t *testing.T, s store.Store, relayed bool) *rig {
	r := &rig{t: t, store: &spy{Store: s}}
	webhook := httptest.NewServer(r)
	t.Cleanup(webhook.Close)
	r.Broker = broker.New(broker.Config{
		Store: r.store, Root: brokertest.RootKey,
		Now: r.now,
		Push: push.Options{
			AllowEndpoints: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
			SMS:            endpoint.Provider{Sender: r, Accounts: []string{root.Account}},
			Relayed:        relayed,
			// The stored endpoint cannot name this run's port.
			Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, webhook.Listener.Addr().String())
			},
		},
	})
	t.Cleanup(r.Pusher.Close)
	return r
}

func (r *rig) now() time.Time { return epoch.Add(time.Duration(r.elapsed.Load())) }

// rootAccount starts as a host does.
func (r *rig) rootAccount(wanted string) string {
	settings := must(app.SettingsFrom(map[string]string{"KURIR_ACCOUNT_ID": wanted}))(r.t)
	// A call at the real time would let the store's janitor free all that the fixture holds.
	config := app.Config{Settings: settings, Store: r.store, Metrics: metric.Discard{}, Keyless: true, Now: r.now}
	return must(app.New(r.t.Context(), config))(r.t).Account
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.requests = append(r.requests, request.Header); r.down.Load() {
		http.Error(w, "closed for stocktaking", http.StatusBadGateway)
	}
}

func (r *rig) Send(_ context.Context, notice *transport.Notice) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.notices = append(r.notices, *notice); r.down.Load() && notice.To == secondPhone {
		return net.ErrClosed
	}
	return nil
}

// workUntil works the agenda as a passing worker does, until done.
func (r *rig) workUntil(what string, done func() bool) {
	r.t.Helper()
	ctx, stop := context.WithCancel(r.t.Context())
	var working sync.WaitGroup
	defer working.Wait()
	defer stop()
	working.Go(func() {
		for ctx.Err() == nil {
			r.Work(ctx, 16, time.Minute)
			time.Sleep(20 * time.Millisecond)
		}
	})
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), what)
	}
}

func (r *rig) browse(ref model.Ref) []model.Delivery {
	r.t.Helper()
	deliveries, next, err := r.Inspector.Browse(r.t.Context(), root, ref, inspect.MessagePage{Limit: 100})
	require.NoError(r.t, err)
	require.Empty(r.t, next)
	return deliveries
}

func (r *rig) receive(ref model.Ref, options broker.ReceiveOptions) []model.Delivery {
	r.t.Helper()
	return must(r.Receive(r.t.Context(), root, ref, options))(r.t)
}

// spy notes the kinds of record that are written, and those that are read as an earlier run left them.
type spy struct {
	store.Store
	// crawl makes a job do one message and run out of time, so that the rest stays on the agenda.
	crawl         atomic.Bool
	written, kept sync.Map
}

const keySecret = "not-a-secret"

var secretField = regexp.MustCompile(`"secret":"[^"]*"`)

func kindOf(space string) string {
	kind, _, _ := strings.Cut(space, "/")
	return kind
}

func (s *spy) PutRecord(ctx context.Context, now time.Time, space string, record store.Record) (uint64, error) {
	if kindOf(space) == "key" {
		record.Value = secretField.ReplaceAll(record.Value, []byte(`"secret":"`+keySecret+`"`))
	}
	version, err := s.Store.PutRecord(ctx, now, space, record)
	s.written.Store(kindOf(space), true)
	return version, err
}

func (s *spy) found(space string) {
	if _, rewritten := s.written.Load(kindOf(space)); !rewritten {
		s.kept.Store(kindOf(space), true)
	}
}

func (s *spy) GetRecord(ctx context.Context, now time.Time, space, name string) (*store.Record, error) {
	record, err := s.Store.GetRecord(ctx, now, space, name)
	if record != nil {
		s.found(space)
	}
	return record, err
}

func (s *spy) ListRecords(ctx context.Context, now time.Time, space, prefix, after string, limit int) ([]store.Record, error) {
	records, err := s.Store.ListRecords(ctx, now, space, prefix, after, limit)
	if len(records) > 0 {
		s.found(space)
	}
	return records, err
}

func (s *spy) slow(page *store.Page) {
	if s.crawl.Load() {
		page.Limit = 1
		time.Sleep(time.Second)
	}
}

func (s *spy) Scan(ctx context.Context, now time.Time, scan store.Scan) ([]store.Entry, string, error) {
	s.slow(&scan.Page)
	return s.Store.Scan(ctx, now, scan)
}

func (s *spy) ReadLog(ctx context.Context, now time.Time, read store.LogRead) ([]store.LogEntry, string, error) {
	s.slow(&read.Page)
	return s.Store.ReadLog(ctx, now, read)
}
