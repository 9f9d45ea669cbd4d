package event_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
	"github.com/kurir-mq/kurir/test/rig/transcript"
)

var (
	root = brokertest.Root
	jobs = model.QueueRef("jobs")
	hook = model.SubscriptionRef("shop", "hook")
)

// spy counts the calls that watching makes, and can fail one of its writes.
type spy struct {
	store.Store
	shared             bool
	counts, watchCalls atomic.Int64
	// failAt, counted down by each write about events, makes the one that reaches 0 fail. With
	// applied, that write takes effect all the same.
	failAt  atomic.Int64
	applied bool
	// dieAtDelete makes the next delete of an entry take effect, and its caller get no further.
	dieAtDelete atomic.Bool
}

func (s *spy) Swap(ctx context.Context, now time.Time, lane model.ID, changes []store.Change) ([]bool, error) {
	applied, err := s.Store.Swap(ctx, now, lane, changes)
	if len(changes) > 0 && changes[0].Delete && s.dieAtDelete.Swap(false) {
		return nil, errors.New("the process has died")
	}
	return applied, err
}

func (s *spy) Shared() bool { return s.shared }

func (s *spy) Count(ctx context.Context, now time.Time, lane model.ID) (model.Counts, error) {
	s.counts.Add(1)
	return s.Store.Count(ctx, now, lane)
}

func (s *spy) note(space string) (aboutEvents bool) {
	aboutEvents = strings.HasPrefix(space, "watch/") || strings.HasPrefix(space, "event") || strings.HasPrefix(space, "loss/")
	if aboutEvents {
		s.watchCalls.Add(1)
	}
	return aboutEvents
}

func (s *spy) write(space string, do func() error) error {
	if !s.note(space) || s.failAt.Add(-1) != 0 {
		return do()
	}
	if s.applied {
		_ = do()
	}
	return errors.New("the store is down")
}

func (s *spy) GetRecord(ctx context.Context, now time.Time, space, name string) (*store.Record, error) {
	s.note(space)
	return s.Store.GetRecord(ctx, now, space, name)
}

func (s *spy) ListRecords(ctx context.Context, now time.Time, space, prefix, after string, limit int) ([]store.Record, error) {
	s.note(space)
	return s.Store.ListRecords(ctx, now, space, prefix, after, limit)
}

func (s *spy) PutRecord(ctx context.Context, now time.Time, space string, record store.Record) (version uint64, err error) {
	err = s.write(space, func() (err error) {
		version, err = s.Store.PutRecord(ctx, now, space, record)
		return err
	})
	return version, err
}

func (s *spy) DeleteRecord(ctx context.Context, now time.Time, space, name string, version uint64) error {
	return s.write(space, func() error { return s.Store.DeleteRecord(ctx, now, space, name, version) })
}

// world is instances on one store in simulated time, with a mailbox that gets the root account's
// events, and an HTTP server in memory for every host name.
type world struct {
	*broker.Broker
	t      *testing.T
	ctx    context.Context
	store  *spy
	config broker.Config
	logs   transcript.Buffer
	stops  []func()
	conns  chan net.Conn

	mu       sync.Mutex
	answer   func(w http.ResponseWriter, host, body string)
	mails    []transport.Notice
	measured map[metric.Counter]int
}

// onEachStore runs a test on one instance, and on two that share a store.
func onEachStore(t *testing.T, test func(t *testing.T, w *world)) {
	for name, instances := range map[string]int{"alone": 1, "two instances": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, embeddedtest.New(t), instances)) })
		})
	}
}

func simulate(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, embeddedtest.New(t), 1)) })
}

func newWorld(t *testing.T, s store.Store, instances int, options ...func(*broker.Config)) *world {
	w := &world{t: t, ctx: t.Context(), store: &spy{Store: s, shared: instances > 1}, conns: make(chan net.Conn), measured: map[metric.Counter]int{}}
	w.answers(http.StatusOK)
	server := &http.Server{Handler: w}
	go func() { _ = server.Serve(w) }()
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	w.config = broker.Config{Store: w.store, Root: brokertest.RootKey, Log: slog.New(slog.NewTextHandler(&w.logs, nil)), Metrics: w, Push: push.Options{
		AllowEndpoints: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, Resolver: w, Dial: w.dial,
		PublicURL: func(context.Context) (string, error) { return "https://kurir.test/", nil },
		Mail:      endpoint.Provider{Sender: mailbox{w}, Accounts: []string{root.Account}},
	}}
	for _, option := range options {
		option(&w.config)
	}
	w.stops = make([]func(), instances)
	w.restart()
	t.Cleanup(w.stop)
	w.subscribe(model.SubscriptionRef(model.EventsTopic, "mail"), func(s *model.SubscriptionSettings) { s.Endpoint = "mailto:ops@example.com" })
	return w
}

// started lets the walk through existing backlogs pass, as it has on a server that has been started.
func (w *world) started() {
	w.Events.Start(w.ctx)
	time.Sleep(time.Minute)
	w.store.counts.Store(0)
	w.store.watchCalls.Store(0)
}

func (w *world) stop() {
	for _, stop := range w.stops {
		if stop != nil {
			stop()
		}
	}
}

// restart replaces every instance with one that remembers nothing.
func (w *world) restart() {
	w.stop()
	for i := range w.stops {
		b := broker.New(w.config)
		ctx, cancel := context.WithCancel(w.ctx)
		var working sync.WaitGroup
		working.Go(func() { b.Work(ctx, 1024, 0) })
		w.Broker, w.stops[i] = b, func() {
			cancel()
			working.Wait()
			b.Pusher.Close()
		}
	}
}

func (w *world) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

func (w *world) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case w.conns <- server:
		return client, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (w *world) Accept() (net.Conn, error) {
	select {
	case conn := <-w.conns:
		return conn, nil
	case <-w.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (w *world) Close() error   { return nil }
func (w *world) Addr() net.Addr { return &net.TCPAddr{} }

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answer(out, r.Host, string(body))
}

func (w *world) answersWith(answer func(out http.ResponseWriter, host, body string)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answer = answer
}

func (w *world) answers(status int) {
	w.answersWith(func(out http.ResponseWriter, _, _ string) { out.WriteHeader(status) })
}

type mailbox struct{ *world }

func (m mailbox) Send(_ context.Context, notice *transport.Notice) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mails = append(m.mails, *notice)
	return nil
}

func (w *world) Add(_ string, counter metric.Counter, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.measured[counter] += n
}

func (w *world) Observe(string, metric.Timer, time.Duration) {}

func (w *world) metric(counter metric.Counter) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.measured[counter]
}

// mailAfter waits, and returns the mail that has come since the last call.
func (w *world) mailAfter(wait time.Duration) (mails []transport.Notice) {
	time.Sleep(wait)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	mails, w.mails = w.mails, nil
	return mails
}

// toldAfter is mailAfter for the subjects, less their prefix.
func (w *world) toldAfter(wait time.Duration) (subjects []string) {
	for _, mail := range w.mailAfter(wait) {
		subjects = append(subjects, strings.TrimPrefix(mail.Title, "[kurir] "))
	}
	return subjects
}

// expect waits, and requires exactly the given subjects.
func (w *world) expect(wait time.Duration, subjects ...string) {
	w.t.Helper()
	require.Equal(w.t, subjects, w.toldAfter(wait))
}

func (w *world) queue(name string, edit func(*model.QueueSettings)) {
	w.t.Helper()
	_, _, err := w.PutQueue(w.ctx, root, name, broker.Upsert, edit)
	require.NoError(w.t, err)
}

func (w *world) subscribe(ref model.Ref, edit func(*model.SubscriptionSettings)) {
	w.t.Helper()
	_, err := w.EnsureTopic(w.ctx, root, ref.Topic, model.NormalTopic)
	require.NoError(w.t, err)
	defaults := model.WebhookSubscriptionDefaults()
	defaults.Endpoint = "http://" + ref.Name + ".test/"
	if edit == nil {
		edit = func(*model.SubscriptionSettings) {}
	}
	_, _, err = w.PutSubscription(w.ctx, root, broker.SubscriptionPut{Topic: ref.Topic, Name: ref.Name, Defaults: defaults, Edit: edit})
	require.NoError(w.t, err)
}

func drafts(bodies []string) (all []model.Draft) {
	for _, body := range bodies {
		all = append(all, model.Draft{Content: model.Content{Body: []byte(body)}})
	}
	return all
}

func many(n int) []string { return slices.Repeat([]string{"m"}, n) }

func (w *world) send(queue string, bodies ...string) {
	w.t.Helper()
	_, err := w.Send(w.ctx, root, queue, drafts(bodies), broker.AllOrNone)
	require.NoError(w.t, err)
}

func (w *world) publish(topic string, bodies ...string) {
	w.t.Helper()
	_, err := w.Publish(w.ctx, root, topic, drafts(bodies), broker.AllOrNone)
	require.NoError(w.t, err)
}

// drain receives all that is due, and acknowledges it or hands it back as failed.
func (w *world) drain(ref model.Ref, succeed bool) (bodies []string) {
	w.t.Helper()
	got, err := w.Receive(w.ctx, root, ref, broker.ReceiveOptions{Max: model.MaxBatch})
	require.NoError(w.t, err)
	var receipts []string
	for _, d := range got {
		receipts, bodies = append(receipts, d.Receipt), append(bodies, string(d.Body))
	}
	switch {
	case len(got) == 0:
	case succeed:
		_, err = w.Ack(w.ctx, root, ref, receipts)
	default:
		_, err = w.Extend(w.ctx, root, ref, receipts, broker.Extension{Failed: true})
	}
	require.NoError(w.t, err)
	return bodies
}

func (w *world) recent(who model.Caller) (all []model.Event) {
	w.t.Helper()
	for page := (broker.Page{}); ; {
		events, next, err := w.Events.Recent(w.ctx, who, page)
		require.NoError(w.t, err)
		if all = append(all, events...); next == "" {
			return all
		}
		page.After = next
	}
}

func (w *world) standing(ref model.Ref) *inspect.Standing {
	w.t.Helper()
	s, err := w.Inspector.Standing(w.ctx, root, ref)
	require.NoError(w.t, err)
	return &s
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}

func numbered(prefix string, i int) string { return fmt.Sprintf("%s%04d", prefix, i) }
