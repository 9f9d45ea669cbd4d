package wide_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/server"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/test/target"
)

// size is that of a store, which holds:
//
//   - resources each of queues, topics, subscriptions, groups, keys and schedules. Every tenth queue has
//     a small backlog, and has the queue parked as its dead-letter queue.
//   - messages in the queue big, and in the topic busy with its group g and its paused subscription s.
//   - a tenth as many dead letters in each of big, g and parked (those of the queue failing), held messages
//     in big and in busy, and ordered, leased or delayed messages in the queue mixed.
//   - a twentieth as many deliveries of s, and as many dead letters.
//   - nearly as many subscriptions and groups on busy as a topic can have, and half the schedules on each
//     of big and busy.
type size struct{ resources, messages int }

// facts are what operations need to know of a filled store, by the names of their placeholders.
type facts map[string]string

const bodyBytes = 256

func settings(b *testing.B, namesAndValues ...string) app.Settings {
	variables := map[string]string{
		"KURIR_ACCESS_KEY_ID": target.KeyID, "KURIR_ACCESS_KEY_SECRET": target.Secret, "KURIR_ACCOUNT_ID": target.Account,
		"KURIR_ALLOW_ENDPOINTS": "127.0.0.1",
	}
	for pair := range slices.Chunk(namesAndValues, 2) {
		variables[pair[0]] = pair[1]
	}
	parsed, err := app.SettingsFrom(variables)
	require.NoError(b, err)
	return parsed
}

// startReceiver returns the URL of an endpoint. At /picky it refuses for good the messages with odd numbers.
func startReceiver(b *testing.B, address string) string {
	listener, err := net.Listen("tcp", address)
	require.NoError(b, err)
	receiver := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/picky" && bytes.HasPrefix(body, []byte("odd")) {
			w.Header().Set("Kurir-Retry", "never")
			w.WriteHeader(http.StatusBadRequest)
		}
	})}}
	receiver.Start()
	b.Cleanup(receiver.Close)
	return receiver.URL
}

type filler struct {
	*broker.Broker
	size
	b     *testing.B
	ctx   context.Context
	root  model.Caller
	known facts
}

// fill goes through the core, and leaves the store closed.
func fill(b *testing.B, config server.Config, s size, receiver string) facts {
	config.Listen = "127.0.0.1:0"
	running, err := server.Start(b.Context(), config, slog.New(slog.DiscardHandler))
	require.NoError(b, err)
	defer func() { require.NoError(b, running.Close()) }()
	f := filler{running.Broker, s, b, b.Context(), model.Caller{Account: target.Account, Role: model.Admin, Root: true}, facts{"receiver": receiver}}
	started := time.Now()
	for _, step := range []func(){f.busyTopic, f.queues, f.crowd, f.oneOfEach} {
		step()
		fmt.Printf("filling: %.0f s\n", time.Since(started).Seconds())
	}
	return f.known
}

func (f *filler) each(n int, do func(i int) error) { require.NoError(f.b, parallel.Each(n, do)) }

type sender func(context.Context, model.Caller, string, []model.Draft, broker.BatchMode) ([]broker.Sent, error)

// send stores n messages, and returns the id of the last.
func (f *filler) send(store sender, to string, n int, edit func(i int, d *model.Draft)) (last string) {
	f.each((n+model.MaxBatch-1)/model.MaxBatch, func(batch int) error {
		first := batch * model.MaxBatch
		drafts := make([]model.Draft, min(model.MaxBatch, n-first))
		for j := range drafts {
			i := first + j
			drafts[j].Body = fmt.Appendf(nil, "%-*s", bodyBytes, fmt.Sprint([]string{"even ", "odd "}[i%2], i))
			drafts[j].Tag = map[bool]string{true: "rare", false: "usual"}[i%100 == 0]
			if edit != nil {
				edit(i, &drafts[j])
			}
		}
		sent, err := store(f.ctx, f.root, to, drafts, broker.AllOrNone)
		for ; model.CodeOf(err) == model.Busy; sent, err = store(f.ctx, f.root, to, drafts, broker.AllOrNone) {
			time.Sleep(100 * time.Millisecond)
		}
		if err == nil && first+len(drafts) == n {
			last = sent[len(sent)-1].ID
		}
		return err
	})
	return last
}

// consume receives n messages, and passes on the receipts of each batch. It returns the id of one of the last.
func (f *filler) consume(from model.Ref, n int, then func(receipts []string) error) (last string) {
	var mu sync.Mutex
	const consumers = 4
	f.each(consumers, func(int) error {
		for left := n / consumers; left > 0; {
			got, err := f.Receive(f.ctx, f.root, from, broker.ReceiveOptions{Max: min(left, model.MaxBatch), Wait: time.Second, Visibility: model.MaxVisibility})
			if err != nil {
				return err
			}
			var receipts []string
			mu.Lock()
			for _, d := range got {
				receipts, last, left = append(receipts, d.Receipt), d.ID, left-1
			}
			mu.Unlock()
			if len(got) > 0 && then != nil {
				if err := then(receipts); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return last
}

// kill makes dead letters of n messages, and returns the id of one of the last.
func (f *filler) kill(from model.Ref, n int) string {
	return f.consume(from, n, func(receipts []string) error {
		_, err := f.Extend(f.ctx, f.root, from, receipts, broker.Extension{Rejected: true})
		return err
	})
}

func (f *filler) putQueue(name, deadLetterQueue string) error {
	_, _, err := f.PutQueue(f.ctx, f.root, name, broker.Create, func(s *model.QueueSettings) {
		s.MaxReceiveCount, s.DeadLetterQueue = 5, deadLetterQueue
	})
	return err
}

func (f *filler) subscribe(topic, name, path string) error {
	_, _, err := f.PutSubscription(f.ctx, f.root, broker.SubscriptionPut{
		Topic: topic, Name: name, Defaults: model.WebhookSubscriptionDefaults(),
		Edit: func(s *model.SubscriptionSettings) { s.Endpoint, s.MaxRate = f.known["receiver"]+path, 20_000 },
	})
	return err
}

func (f *filler) putGroup(topic, name, tags string) error {
	_, _, err := f.Groups.Put(f.ctx, f.root, topic, name, broker.Create, func(s *model.GroupSettings) {
		if tags != "" {
			s.Filter = model.Filter{Type: model.TagFilter, Expression: tags}
		}
	})
	return err
}

func (f *filler) putTopic(name string, kind model.TopicType) error {
	_, _, err := f.PutTopic(f.ctx, f.root, name, broker.Create, func(s *model.TopicSettings) { s.Type = kind })
	return err
}

func (f *filler) awaitPushes(topic, name string) {
	require.Eventually(f.b, func() bool {
		left, err := f.Inspector.Count(f.ctx, f.root, model.SubscriptionRef(topic, name))
		return err == nil && left.Total() == 0
	}, 5*time.Minute, 50*time.Millisecond)
}

func held(_ int, d *model.Draft) { d.DeliverAt = time.Now().Add(30 * model.Day) }

func (f *filler) queues() {
	tenth := f.messages / 10
	for _, name := range []string{"big", "parked", "mixed", "empty"} {
		require.NoError(f.b, f.putQueue(name, ""))
	}
	require.NoError(f.b, f.putQueue("failing", "parked"))
	f.send(f.Send, "big", tenth, nil)
	f.known["deadInQueue"] = f.kill(model.QueueRef("big"), tenth)
	f.known["queued"] = f.send(f.Send, "big", f.messages, nil)
	f.known["heldInQueue"] = f.send(f.Send, "big", tenth, held)
	f.send(f.Send, "failing", tenth, nil)
	f.known["parked"] = f.kill(model.QueueRef("failing"), tenth)

	f.send(f.Send, "mixed", tenth/4, nil)
	f.consume(model.QueueRef("mixed"), tenth/4, nil)
	f.send(f.Send, "mixed", tenth/4, func(_ int, d *model.Draft) { d.Delay = new(2 * model.Day) })
	f.known["ordered"] = f.send(f.Send, "mixed", tenth/2, func(i int, d *model.Draft) { d.OrderKey = fmt.Sprint(i / 10) })
}

func (f *filler) busyTopic() {
	tenth := f.messages / 10
	require.NoError(f.b, f.putTopic("busy", model.NormalTopic))
	require.NoError(f.b, f.putGroup("busy", "g", ""))
	require.NoError(f.b, f.subscribe("busy", "s", "/picky"))
	f.known["refused"] = f.send(f.Publish, "busy", tenth, func(i int, d *model.Draft) { d.DeduplicationID = fmt.Sprint("order-", i) })
	f.known["deadInGroup"] = f.kill(model.GroupRef("busy", "g"), tenth)
	f.awaitPushes("busy", "s")
	require.NoError(f.b, f.Pause(f.ctx, f.root, "busy", "s", true))
	f.send(f.Publish, "busy", f.messages-tenth, nil)
	f.known["heldInTopic"] = f.send(f.Publish, "busy", tenth, held)
	f.known["half"] = f.send(func(ctx context.Context, who model.Caller, to string, drafts []model.Draft, _ broker.BatchMode) ([]broker.Sent, error) {
		return f.Prepare(ctx, who, to, drafts, model.MaxFirstCheck)
	}, "busy", tenth/10, nil)

	// Room is left for an operation to add one of each.
	others := min(f.resources, model.MaxSubscriptions-2)
	f.each(others, func(i int) error { return f.subscribe("busy", fmt.Sprint("s", i), "/") })
	f.each(others, func(i int) error { return f.putGroup("busy", fmt.Sprint("g", i), "rare") })
	f.known["published"] = f.send(f.Publish, "busy", f.messages/1000, nil)
	for i := range others {
		f.awaitPushes("busy", fmt.Sprint("s", i))
	}
}

func (f *filler) crowd() {
	f.each(f.resources, func(i int) error {
		queue, topic := fmt.Sprintf("q%05d", i), fmt.Sprintf("t%05d", i)
		if err := f.putQueue(queue, map[bool]string{true: "parked"}[i%10 == 0]); err != nil {
			return err
		}
		if i%10 == 0 {
			f.send(f.Send, queue, 10, nil)
		}
		return f.putTopic(topic, model.NormalTopic)
	})
	f.each(f.resources, func(i int) error { return f.subscribe(fmt.Sprintf("t%05d", i), "s", "/") })
	f.each(f.resources, func(i int) error { return f.putGroup(fmt.Sprintf("t%05d", i), "g", "") })
	f.each(f.resources, func(i int) error {
		_, err := f.Keys.Put(f.ctx, f.root, model.Caller{KeyID: fmt.Sprintf("k%05d", i), Role: model.Producer})
		return err
	})
	f.each(f.resources, func(i int) error {
		of := []model.Ref{model.QueueRef("big"), model.TopicRef("busy")}[i%2]
		_, _, err := f.Scheduler.Put(f.ctx, f.root, of, fmt.Sprintf("c%05d", i/2), broker.Create, func(s *model.ScheduleSettings) {
			s.Cron, s.Message = "0 0 29 2 *", &model.Content{Body: []byte(strings.Repeat("x", bodyBytes))}
		})
		return err
	})
}

func (f *filler) oneOfEach() {
	require.NoError(f.b, f.putTopic("lite", model.LiteTopic))
	require.NoError(f.b, f.putGroup("lite", "g", ""))
	require.NoError(f.b, f.subscribe(model.EventsTopic, "alert", "/"))
	_, _, err := f.PutTemplate(f.ctx, f.root, "otp", "${code}")
	require.NoError(f.b, err)
}
