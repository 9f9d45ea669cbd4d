package console_test

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
)

var keptStore = flag.String("store", "", "keep the benchmark's store in this folder, and fill it only once")

// BenchmarkPages renders every page over 1,000 queues and 10,000 subscriptions on disk, after a million
// real pushes. The pages are those of the topic that had nine tenths of them.
func BenchmarkPages(b *testing.B) {
	disk, err := embedded.Open(cmp.Or(*keptStore, b.TempDir()), embedded.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, disk.Close()) })
	user := signedIn(b, func(config *broker.Config) { config.Store = disk })
	if _, err := user.Broker.Keys.Get(b.Context(), root, "k"); err != nil {
		populate(b, user.Broker)
	}
	found, _, err := user.Broker.Inspector.Published(b.Context(), root, "t050", history.MessageQuery{SenderID: "order-4500"})
	require.NoError(b, err)

	const sub = "/topics/t050/subscriptions/s000"
	paths := []string{
		"/search?q=" + found[0].ID, "/search?q=order-4500", "/search?q=nowhere", "/search?q=" + model.NewID(time.Now()).String(),
		"/subscriptions?q=t099", "/topics/t050/messages?tag=rare", "/topics/t050?period=7d", sub + "/replay?from=2000-01-01",
	}
	for _, state := range history.States {
		paths = append(paths, sub+"/deliveries?state="+string(state))
	}
	fill := strings.NewReplacer(console.Prefix, "", "{queue}", "q050", "{topic}", "t050", "{subscription}", "s000", "{group}", "g", "{schedule}", "s000", "{key}", "k", "{message}", found[0].ID)
	for _, route := range console.Routes() {
		if route.Method == http.MethodGet && !route.Open {
			paths = append(paths, fill.Replace(route.Path))
		}
	}
	measure := func(name, path string, prepare func()) {
		b.Run(name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				prepare()
				started := time.Now()
				require.Less(b, user.get(path).status, http.StatusBadRequest)
				slowest = max(slowest, time.Since(started))
			}
			b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
		})
	}
	for _, path := range paths {
		measure(cmp.Or(strings.ReplaceAll(path[1:], found[0].ID, "ID"), "overview"), path, func() {})
	}
	measure("overview with nothing cached", "/", func() { user.Broker = broker.New(broker.Config{Store: disk, Root: brokertest.RootKey}) })
}

// populate leaves a backlog in every tenth queue, and in each topic's first subscription a dead letter
// for every hundredth message.
func populate(b *testing.B, core *broker.Broker) {
	ctx := b.Context()
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.URL.Path == "/s000" && string(body) == "rare" {
			w.Header().Set("Kurir-Retry", "never")
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer endpoint.Close()
	require.NoError(b, parallel.Each(1000, func(i int) error {
		name := fmt.Sprintf("q%03d", i)
		_, _, err := core.PutQueue(ctx, root, name, broker.Create, nil)
		if err == nil && i%10 == 0 {
			_, err = core.Send(ctx, root, name, []model.Draft{{}}, broker.AllOrNone)
		}
		return err
	}))
	require.NoError(b, parallel.Each(100, func(i int) error {
		topic := fmt.Sprintf("t%03d", i)
		_, _, err := core.PutTopic(ctx, root, topic, broker.Create, nil)
		for j := 0; j < model.MaxSubscriptions && err == nil; j++ {
			name := fmt.Sprintf("s%03d", j)
			_, _, err = core.PutSubscription(ctx, root, broker.SubscriptionPut{
				Topic: topic, Name: name, Defaults: model.WebhookSubscriptionDefaults(),
				Edit: func(s *model.SubscriptionSettings) { s.Endpoint = endpoint.URL + "/" + name },
			})
		}
		return err
	}))
	_, _, err := core.Groups.Put(ctx, root, "t050", "g", broker.Create, nil)
	require.NoError(b, err)

	publish := func(topic string, first, n int) {
		drafts := make([]model.Draft, n)
		for i := range drafts {
			word := map[bool]string{true: "rare", false: "usual"}[(first+i)%100 == 0]
			drafts[i] = model.Draft{Content: model.Content{Tag: word, Body: []byte(word)}, DeduplicationID: fmt.Sprint("order-", first+i)}
		}
		_, err := core.Publish(ctx, root, topic, drafts, broker.AllOrNone)
		require.NoError(b, err)
		require.Eventually(b, func() bool {
			subs, _, err := core.Inspector.List(ctx, root, inspect.Query{Kinds: []model.Kind{model.SubscriptionKind}, Topic: topic})
			var waiting int64
			for _, s := range subs {
				waiting += s.Backlog.Total()
			}
			return err == nil && waiting == 0
		}, time.Minute, 50*time.Millisecond)
	}
	for i := range 100 {
		publish(fmt.Sprintf("t%03d", i), 0, 10)
	}
	for i := range 90 {
		publish("t050", 10+i*model.MaxBatch, model.MaxBatch)
	}
	leaveForLater(b, core)
	_, err = core.Keys.Put(ctx, root, model.Caller{KeyID: "k", Role: model.Producer})
	require.NoError(b, err)
}

// leaveForLater gives the queue and the topic that are timed 10,000 held messages and 1,000 schedules
// each, and the topic 1,000 open transactions.
func leaveForLater(b *testing.B, core *broker.Broker) {
	ctx, open := b.Context(), make([]model.Draft, model.MaxBatch)
	held := slices.Repeat([]model.Draft{{DeliverAt: time.Now().Add(model.MaxHold)}}, model.MaxBatch)
	require.NoError(b, parallel.Each(1000, func(i int) (err error) {
		for _, to := range []model.Ref{model.QueueRef("q050"), model.TopicRef("t050")} {
			_, _, putErr := core.Scheduler.Put(ctx, root, to, fmt.Sprintf("s%03d", i), broker.Create, func(s *model.ScheduleSettings) {
				s.Cron, s.TimeZone, s.Message = "0 9 29 2 *", "Europe/Rome", &model.Content{}
			})
			err = cmp.Or(err, putErr)
		}
		if i%10 == 0 {
			_, sendErr := core.Send(ctx, root, "q050", held, broker.AllOrNone)
			_, publishErr := core.Publish(ctx, root, "t050", held, broker.AllOrNone)
			err = cmp.Or(err, sendErr, publishErr)
		}
		if i%100 == 0 && err == nil {
			_, err = core.Prepare(ctx, root, "t050", open, model.MaxFirstCheck)
		}
		return err
	}))
}
