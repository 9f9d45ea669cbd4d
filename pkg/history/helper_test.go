package history_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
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
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

const topic = "orders"

var root = brokertest.Root

// world is a broker with one topic. Its endpoints refuse a message whose body is "bad" until they are mended.
type world struct {
	*broker.Broker
	t      testing.TB
	ctx    context.Context
	store  *testStore
	mended atomic.Bool
	pushes atomic.Int64
	// stop returns once the broker no longer works.
	stop func()
}

// testStore can refuse history's writes.
type testStore struct {
	store.Store
	refusing atomic.Bool
}

func (s *testStore) Append(ctx context.Context, now time.Time, items []store.Item) error {
	if s.refusing.Load() && items[0].Log != nil && items[0].Drains {
		return errors.New("the store is down")
	}
	return s.Store.Append(ctx, now, items)
}

func simulate(t *testing.T, test func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, embeddedtest.New(t))) })
}

func newWorld(tb testing.TB, s store.Store) *world {
	w := &world{t: tb, ctx: tb.Context(), store: &testStore{Store: s}}
	w.start()
	w.topic(func(*model.TopicSettings) {})
	return w
}

func (w *world) start() {
	b := broker.New(broker.Config{Store: w.store, Root: brokertest.RootKey, Push: push.Options{
		AllowEndpoints: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, Dial: w.dial,
	}})
	ctx, cancel := context.WithCancel(w.ctx)
	var working sync.WaitGroup
	working.Go(func() { b.Work(ctx, 1024, 0) })
	w.Broker, w.stop = b, func() {
		cancel()
		working.Wait()
		b.Pusher.Close()
	}
	w.t.Cleanup(w.stop)
}

// dial opens no socket.
func (w *world) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		for requests := bufio.NewReader(server); ; {
			request, err := http.ReadRequest(requests)
			if err != nil {
				return
			}
			body, _ := io.ReadAll(request.Body)
			w.pushes.Add(1)
			time.Sleep(3 * time.Millisecond)
			status, answer := "200 OK", "thanks"+request.Header.Get("X-Token")
			if string(body) == "bad" && !w.mended.Load() {
				status, answer = "409 Conflict", "no such order"
			}
			fmt.Fprintf(server, "HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s", status, len(answer), answer)
		}
	}()
	return client, nil
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		require.NoError(tb, err)
		return value
	}
}

func (w *world) topic(edit func(*model.TopicSettings)) *model.Topic {
	w.t.Helper()
	made, _, err := w.PutTopic(w.ctx, root, topic, broker.Upsert, edit)
	require.NoError(w.t, err)
	return made
}

func retention(d time.Duration) func(*model.TopicSettings) {
	return func(s *model.TopicSettings) { s.Retention = d }
}

type edit = func(*model.SubscriptionSettings)

func tags(expression string) edit {
	return func(s *model.SubscriptionSettings) { s.Filter = model.Filter{Expression: expression} }
}

func ref(name string) model.Ref { return model.SubscriptionRef(topic, name) }

// subscribe makes or changes a subscription, which gives up after four attempts within a minute.
func (w *world) subscribe(name string, edits ...edit) *model.Subscription {
	w.t.Helper()
	sub, _, err := w.PutSubscription(w.ctx, root, broker.SubscriptionPut{
		Topic: topic, Name: name, Defaults: model.WebhookSubscriptionDefaults(),
		Edit: func(s *model.SubscriptionSettings) {
			s.Endpoint, s.Retry = "http://127.0.0.1/"+name, model.BackoffRetry
			for _, edit := range edits {
				edit(s)
			}
		},
	})
	require.NoError(w.t, err)
	return sub
}

func (w *world) pause(name string) { require.NoError(w.t, w.Pause(w.ctx, root, topic, name, true)) }

func text(body string) model.Draft { return model.Draft{Content: model.Content{Body: []byte(body)}} }

func tagged(tag string) model.Draft { return model.Draft{Content: model.Content{Tag: tag}} }

func (w *world) publishAll(drafts ...model.Draft) (ids []string) {
	w.t.Helper()
	for batch := range slices.Chunk(drafts, model.MaxBatch) {
		for _, sent := range must(w.Publish(w.ctx, root, topic, batch, broker.AllOrNone))(w.t) {
			ids = append(ids, sent.ID)
		}
	}
	return ids
}

func (w *world) publish(draft model.Draft) string {
	w.t.Helper()
	return w.publishAll(draft)[0]
}

func (w *world) story(id string) *history.Story {
	w.t.Helper()
	return must(w.Inspector.Story(w.ctx, root, topic, id))(w.t)
}

func (w *world) storyCode(id string) model.Code {
	_, err := w.Inspector.Story(w.ctx, root, topic, id)
	return model.CodeOf(err)
}

// states returns a story in words, and requires that each subscription's lists agree with it.
func (w *world) states(id string) string {
	w.t.Helper()
	var words []string
	for _, d := range w.story(id).Deliveries {
		words = append(words, d.Subscription+" "+string(d.State))
		require.Contains(w.t, w.deliveries(d.Subscription, ""), id)
		for _, state := range history.States {
			require.Equal(w.t, state == d.State, slices.Contains(w.deliveries(d.Subscription, state), id), "%s, listed as %s", words, state)
		}
	}
	return strings.Join(words, ", ")
}

// listPage is small, and no divisor of any round number.
const listPage = 37

func (w *world) deliveries(name string, state history.State) (ids []string) {
	w.t.Helper()
	for query := (history.DeliveryQuery{State: state, Page: history.Page{Limit: listPage}}); ; {
		page, next, err := w.Inspector.Deliveries(w.ctx, root, topic, name, query)
		require.NoError(w.t, err)
		require.LessOrEqual(w.t, len(page), listPage)
		for _, d := range page {
			ids = append(ids, d.Message.ID)
		}
		query.Cursor = next
		if next == "" {
			return ids
		}
	}
}

func (w *world) published(query history.MessageQuery) (ids []string) {
	w.t.Helper()
	for query.Limit = listPage; ; {
		page, next, err := w.Inspector.Published(w.ctx, root, topic, query)
		require.NoError(w.t, err)
		for _, message := range page {
			ids = append(ids, message.ID)
		}
		query.Cursor = next
		if next == "" {
			return ids
		}
	}
}

// pass lets simulated time go by, and everything that is then due happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
