package push_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
	"github.com/kurir-mq/kurir/pkg/store/lagtest"
	"github.com/kurir-mq/kurir/test/rig/transcript"
)

const (
	topic     = "news"
	publicURL = "https://kurir.test"
	indexLag  = 50 * time.Millisecond
)

var root = brokertest.Root

// request is a push as an endpoint saw it.
type request struct {
	*http.Request
	at   time.Time
	body string
}

// receiver is an endpoint on the test's network.
type receiver struct {
	mu       sync.Mutex
	answer   func(http.ResponseWriter, request)
	requests []request
}

func (e *receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	seen := request{Request: r, at: time.Now(), body: string(body)}
	e.mu.Lock()
	e.requests = append(e.requests, seen)
	answer := e.answer
	e.mu.Unlock()
	answer(w, seen)
}

func (e *receiver) answers(answer func(http.ResponseWriter, request)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.answer = answer
}

func (e *receiver) seen() []request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.requests)
}

func (e *receiver) bodies() []string {
	var bodies []string
	for _, r := range e.seen() {
		bodies = append(bodies, r.body)
	}
	return bodies
}

func (e *receiver) gaps() []time.Duration {
	var gaps []time.Duration
	for seen := e.seen(); len(seen) > 1; seen = seen[1:] {
		gaps = append(gaps, seen[1].at.Sub(seen[0].at))
	}
	return gaps
}

func status(code int) func(http.ResponseWriter, request) {
	return func(w http.ResponseWriter, _ request) { w.WriteHeader(code) }
}

func hang(_ http.ResponseWriter, r request) { <-r.Context().Done() }

// network is DNS and an HTTP server in memory. It opens no socket, whatever address is dialled.
type network struct {
	endpoints sync.Map // host name to *receiver
	answer    atomic.Pointer[netip.Addr]
	// wire, if set, gets the bytes of every request.
	wire   *transcript.Buffer
	conns  chan net.Conn
	closed chan struct{}
}

func newNetwork(tb testing.TB) *network {
	n := &network{conns: make(chan net.Conn), closed: make(chan struct{})}
	n.answer.Store(new(netip.MustParseAddr("127.0.0.1")))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		found, _ := n.endpoints.Load(r.Host)
		found.(*receiver).ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(n) }()
	tb.Cleanup(func() { require.NoError(tb, server.Shutdown(context.Background())) })
	return n
}

func (n *network) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if _, found := n.endpoints.Load(host); !found {
		return nil, &net.DNSError{Name: host, IsNotFound: true}
	}
	return []netip.Addr{*n.answer.Load()}, nil
}

type tappedConn struct {
	net.Conn
	wire *transcript.Buffer
}

func (c tappedConn) Write(p []byte) (int, error) { return io.MultiWriter(c.wire, c.Conn).Write(p) }

func (n *network) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case n.conns <- server:
	case <-n.closed:
		return nil, net.ErrClosed
	}
	if n.wire != nil {
		return tappedConn{client, n.wire}, nil
	}
	return client, nil
}

func (n *network) Accept() (net.Conn, error) {
	select {
	case conn := <-n.conns:
		return conn, nil
	case <-n.closed:
		return nil, net.ErrClosed
	}
}

func (n *network) Close() error   { close(n.closed); return nil }
func (n *network) Addr() net.Addr { return &net.TCPAddr{} }

// testStore can fail.
type testStore struct {
	store.Store
	failAppends atomic.Bool
	appends     atomic.Int64
}

var errStoreDown = errors.New("the store is down")

func (s *testStore) Append(ctx context.Context, now time.Time, items []store.Item) error {
	if s.failAppends.Load() {
		return errStoreDown
	}
	if !brokertest.ArmsEvents(items) {
		s.appends.Add(1)
	}
	return s.Store.Append(ctx, now, items)
}

// world is a broker with one topic, whose helpers fail the test on any error.
type world struct {
	*broker.Broker
	t     testing.TB
	ctx   context.Context
	net   *network
	store *testStore
	// index is set if the store is shared.
	index  *lagtest.Store
	logs   *transcript.Buffer
	config broker.Config
	// stopWork returns once the broker no longer works the agenda.
	stopWork func()
}

func simulate(t *testing.T, test func(t *testing.T, w *world), options ...func(*broker.Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, false, options...)) })
}

func newWorld(tb testing.TB, shared bool, options ...func(*broker.Config)) *world {
	w := &world{t: tb, ctx: tb.Context(), net: newNetwork(tb), logs: &transcript.Buffer{}}
	w.store = &testStore{Store: embeddedtest.New(tb)}
	if shared {
		w.index = lagtest.New(w.store.Store, indexLag)
		w.store.Store = w.index
	}
	w.config = broker.Config{Store: w.store, Root: brokertest.RootKey, Log: slog.New(slog.NewTextHandler(w.logs, nil)), Push: push.Options{
		AllowEndpoints: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, Resolver: w.net, Dial: w.net.dial,
		PublicURL: func(context.Context) (string, error) { return publicURL + "/", nil },
	}}
	for _, option := range options {
		option(&w.config)
	}
	w.start()
	w.topic(func(*model.TopicSettings) {})
	return w
}

// start gives the world a new broker on the same store.
func (w *world) start() { w.work(broker.New(w.config)) }

// work makes b the world's broker.
func (w *world) work(b *broker.Broker) {
	ctx, cancel := context.WithCancel(w.ctx)
	var working sync.WaitGroup
	working.Go(func() { b.Work(ctx, 1024, 0) })
	w.Broker, w.stopWork = b, func() {
		cancel()
		working.Wait()
		b.Pusher.Close()
	}
	w.t.Cleanup(w.stopWork)
}

func (w *world) topic(edit func(*model.TopicSettings)) *model.Topic {
	w.t.Helper()
	made, _, err := w.PutTopic(w.ctx, root, topic, broker.Upsert, edit)
	require.NoError(w.t, err)
	return made
}

func (w *world) queue(name string, edit func(*model.QueueSettings)) {
	w.t.Helper()
	_, _, err := w.PutQueue(w.ctx, root, name, broker.Upsert, edit)
	require.NoError(w.t, err)
}

type edit = func(*model.SubscriptionSettings)

func (w *world) put(name string, edits ...edit) (*model.Subscription, error) {
	sub, _, err := w.PutSubscription(w.ctx, root, broker.SubscriptionPut{
		Topic: topic, Name: name, Defaults: model.WebhookSubscriptionDefaults(),
		Edit: func(s *model.SubscriptionSettings) {
			for _, edit := range edits {
				edit(s)
			}
		},
	})
	return sub, err
}

func (w *world) subscribe(name string, edits ...edit) *model.Subscription {
	w.t.Helper()
	sub, err := w.put(name, edits...)
	require.NoError(w.t, err)
	return sub
}

func to(endpoint string) edit { return func(s *model.SubscriptionSettings) { s.Endpoint = endpoint } }

func backoff(s *model.SubscriptionSettings) { s.Retry = model.BackoffRetry }

func mns(format model.Format) edit {
	return func(s *model.SubscriptionSettings) {
		endpoint := s.Endpoint
		*s = model.MNSSubscriptionDefaults()
		s.Endpoint, s.Format = endpoint, format
	}
}

// host puts an endpoint on the network, at NAME.test.
func (w *world) host(name string, answer func(http.ResponseWriter, request)) *receiver {
	e := &receiver{answer: answer}
	w.net.endpoints.Store(name+".test", e)
	return e
}

// receiver makes an endpoint, and a subscription of the same name that pushes to it.
func (w *world) receiver(name string, answer func(http.ResponseWriter, request), edits ...edit) *receiver {
	w.t.Helper()
	e := w.host(name, answer)
	w.subscribe(name, append([]edit{to("http://" + name + ".test")}, edits...)...)
	return e
}

func (w *world) publish(contents ...model.Content) (ids []string) {
	w.t.Helper()
	for batch := range slices.Chunk(contents, model.MaxBatch) {
		drafts := make([]model.Draft, len(batch))
		for i := range batch {
			drafts[i].Content = batch[i]
		}
		sent, err := w.Publish(w.ctx, root, topic, drafts, broker.AllOrNone)
		require.NoError(w.t, err)
		for _, one := range sent {
			ids = append(ids, one.ID)
		}
	}
	return ids
}

func text(body string) model.Content { return model.Content{Body: []byte(body)} }

// numbered returns n messages whose bodies count from first.
func numbered(first, n int) []model.Content {
	contents := make([]model.Content, n)
	for i := range contents {
		contents[i] = text(strconv.Itoa(first + i))
	}
	return contents
}

func (w *world) browse(ref model.Ref) []model.Delivery {
	w.t.Helper()
	found, _, err := w.Inspector.Browse(w.ctx, root, ref, inspect.MessagePage{Limit: model.MaxPage})
	require.NoError(w.t, err)
	return found
}

func (w *world) deadLetters(name string) []model.Delivery {
	w.t.Helper()
	return w.browse(model.SubscriptionRef(topic, name).DeadLetters())
}

func (w *world) count(ref model.Ref) int {
	w.t.Helper()
	counts, err := w.Inspector.Count(w.ctx, root, ref)
	require.NoError(w.t, err)
	return int(counts.Total())
}

func (w *world) backlog(name string) int { return w.count(model.SubscriptionRef(topic, name)) }

func (w *world) attempts(name, messageID string) []model.Attempt {
	w.t.Helper()
	found, _, err := w.Inspector.Attempts(w.ctx, root, topic, name, inspect.MessagePage{MessageID: messageID, Limit: model.MaxPage})
	require.NoError(w.t, err)
	return found
}

func (w *world) health(name string) model.Health {
	w.t.Helper()
	health, err := w.Inspector.Health(w.ctx, root, topic, name)
	require.NoError(w.t, err)
	return health
}

// pass lets simulated time go by, and everything that is then due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
