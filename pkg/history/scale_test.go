package history_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
)

var (
	messages      = flag.Int("messages", 100_000, "the messages on the benchmark's busy topic")
	subscriptions = flag.Int("subscriptions", 10, "the subscriptions of that topic")
	otherTopics   = flag.Int("topics", 10_000, "the benchmark's other topics, each with a subscription")
)

// deliver records a first push of a message, which the subscriptions' filters kept out of their lanes.
func (w *world) deliver(subs []*model.Subscription, ids []model.ID, messageIDs []string, response func() string) {
	pushes := make([]history.Push, len(ids))
	for _, sub := range subs {
		for i := range pushes {
			pushes[i] = history.Push{Entry: ids[i], Message: &model.Message{ID: messageIDs[i]}, Delivered: true, Attempt: model.Attempt{
				At: time.Now(), Number: 1, Status: 200, Latency: rand.N(100 * time.Millisecond), Endpoint: sub.Endpoint, Response: response(),
			}}
		}
		w.History.Pushed(w.ctx, sub, pushes)
	}
}

func (w *world) publishDelivered(subs []*model.Subscription, n int, response func() string) []string {
	texts := w.publishAll(slices.Repeat([]model.Draft{tagged("usual")}, n)...)
	ids := make([]model.ID, n)
	for i := range ids {
		ids[i] = must(model.ParseID(texts[i]))(w.t)
	}
	w.deliver(subs, ids, texts, response)
	return texts
}

func ok() string { return "ok" }

func TestSpaceIsGivenBackAsHistoryExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := vfs.NewMem()
		s := must(embedded.Open("data", embedded.Options{FS: disk}))(t)
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		w := newWorld(t, s)
		w.topic(retention(time.Minute))
		subs := []*model.Subscription{w.subscribe("hook", tags("rare"))}
		noise := rand.NewChaCha8([32]byte{})
		for range 60 {
			w.publishDelivered(subs, 500, func() string {
				answer := make([]byte, 400)
				_, _ = noise.Read(answer)
				return string(answer)
			})
			pass(time.Second)
		}
		tablesAfter := func(d time.Duration) (size int64) {
			pass(d)
			for range 30 {
				w.topic(nil) // the store tidies up while calls arrive
				pass(2 * time.Minute)
			}
			for _, name := range must(disk.List("data/db"))(t) {
				if ext := filepath.Ext(name); ext == ".sst" || ext == ".blob" {
					size += must(disk.Stat("data/db/" + name))(t).Size()
				}
			}
			return size
		}
		assert.Greater(t, tablesAfter(6*model.Day), int64(4<<20))
		assert.Less(t, tablesAfter(model.Day), int64(100<<10))
	})
}

func TestOnDynamoDBAStoryTakesAHandfulOfReads(t *testing.T) {
	db := dynamotest.New(t)
	s := must(dynamo.Open(t.Context(), dynamo.Config{Client: db.Client, TablePrefix: db.Prefix, CreateTables: true}))(t)
	w := newWorld(t, s)
	made, subs := w.topic(nil), []*model.Subscription{w.subscribe("hook", tags("rare"))}
	w.stop()
	id := w.publishDelivered(subs, 40, ok)[17]
	own := w.publish(model.Draft{ID: "own"})
	w.History.Flush(w.ctx)
	reads := func(id string) dynamotest.Usage {
		time.Sleep(300 * time.Millisecond) // the cached settings lapse
		db.ResetUsage()
		assert.Len(t, w.story(id).Deliveries, 1)
		return db.Usage()
	}
	alone := reads(id)
	assert.LessOrEqual(t, alone.Requests, 6)
	assert.LessOrEqual(t, reads(own).Requests, 8)

	// Records of other times are not read, however many there are.
	for i := range 400 {
		other := model.NewID(time.Now().Add(time.Duration(i%2*2-1) * time.Duration(1+i) * time.Minute))
		w.deliver(subs, []model.ID{other}, []string{other.String()}, ok)
	}
	w.History.Flush(w.ctx)
	crowded := reads(id)
	assert.Equal(t, []any{alone.Requests, alone.ReadUnits}, []any{crowded.Requests, crowded.ReadUnits})
	t.Logf("a story takes %d requests and %.1f read units", crowded.Requests, crowded.ReadUnits)
	assert.Len(t, w.deliveries("hook", history.Delivered), 440)

	later := time.Now().Add(model.MinHistoryRetention + model.Day)
	for _, log := range history.Logs(made, subs) {
		assert.Zero(t, must(s.CountLog(w.ctx, later, log))(t).Active)
	}
}

func TestInstancesThatCountAtOnceLoseNoPush(t *testing.T) {
	db := dynamotest.New(t)
	s := must(dynamo.Open(t.Context(), dynamo.Config{Client: db.Client, TablePrefix: db.Prefix, CreateTables: true}))(t)
	w := newWorld(t, s)
	subs := []*model.Subscription{w.subscribe("hook")}
	const instances, writes = 8, 5
	var counting sync.WaitGroup
	for range instances {
		instance := &world{Broker: broker.New(broker.Config{Store: s}), t: t, ctx: w.ctx}
		counting.Go(func() {
			for range writes {
				id := model.NewID(time.Now())
				instance.deliver(subs, []model.ID{id}, []string{id.String()}, ok)
				instance.History.Flush(w.ctx)
			}
		})
	}
	counting.Wait()
	counts := must(w.Inspector.PushCounts(w.ctx, root, ref("hook"), history.Period{Step: time.Hour, Steps: 2}))(t)
	assert.Equal(t, int64(instances*writes), counts[0].Delivered+counts[1].Delivered)
	assert.Len(t, w.deliveries("hook", history.Delivered), instances*writes)
}

// BenchmarkPages reports the median and the slowest of 50 reads of each kind, on the disk. The rare
// messages are 20, spread evenly. Run it with -benchtime 1x.
func BenchmarkPages(b *testing.B) {
	dir := b.TempDir()
	s := must(embedded.Open(dir, embedded.Options{}))(b)
	b.Cleanup(func() { require.NoError(b, s.Close()) })
	w := newWorld(b, s)
	require.NoError(b, parallel.Each(*otherTopics, func(i int) error {
		name := fmt.Sprint("customer-", i)
		must(w.EnsureTopic(w.ctx, root, name, model.NormalTopic))(b)
		_, _, err := w.PutSubscription(w.ctx, root, broker.SubscriptionPut{
			Topic: name, Name: "hook", Defaults: model.WebhookSubscriptionDefaults(),
			Edit: func(s *model.SubscriptionSettings) { s.Endpoint = "http://127.0.0.1" },
		})
		return err
	}))
	var subs []*model.Subscription
	for i := range *subscriptions {
		subs = append(subs, w.subscribe(fmt.Sprint("s", i), tags("rare"), func(s *model.SubscriptionSettings) { s.MaxAttempts = 1 }))
	}
	var ids, own []string
	const batch = 1000
	for i := range *messages / batch {
		if i%max(*messages/batch/20, 1) == 0 {
			w.publish(model.Draft{Content: model.Content{Tag: "rare", Body: []byte("bad")}})
		}
		ids = append(ids, w.publishDelivered(subs, batch-1, ok)[rand.N(batch-1)])
		own = append(own, w.publish(model.Draft{ID: model.NewID(time.Now()).String() + "00"}))
	}
	time.Sleep(2 * time.Second)
	deliveries := func(state history.State) func() int {
		return func() int {
			page, _, err := w.Inspector.Deliveries(w.ctx, root, topic, "s0", history.DeliveryQuery{State: state, Page: history.Page{Limit: 50}})
			return len(must(page, err)(b))
		}
	}
	published := func(tag string) func() int {
		return func() int {
			page, _, err := w.Inspector.Published(w.ctx, root, topic, history.MessageQuery{Tag: tag, Page: history.Page{Limit: 50}})
			return len(must(page, err)(b))
		}
	}
	for name, read := range map[string]func() int{
		"story":         func() int { return len(w.story(ids[rand.N(len(ids))]).Deliveries) },
		"story-by-own":  func() int { return len(w.story(own[rand.N(len(own))]).Deliveries) },
		"find":          func() int { return len(must(w.Inspector.FindMessage(w.ctx, root, ids[rand.N(len(ids))]))(b)) },
		"messages":      published(""),
		"messages-rare": published("rare"),
		"delivered":     deliveries(history.Delivered),
		"dead":          deliveries(history.Dead),
		"discarded":     deliveries(history.Discarded),
		"unknown":       deliveries(history.Unknown),
		"counts": func() int {
			return len(must(w.Inspector.PushCounts(w.ctx, root, ref("s0"), history.Period{Step: time.Hour, Steps: 168}))(b))
		},
	} {
		b.Run(name, func(b *testing.B) {
			var times []time.Duration
			var items int
			for b.Loop() {
				for range 50 {
					began := time.Now()
					items = read()
					times = append(times, time.Since(began))
				}
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(times[len(times)-1].Seconds()*1000, "slowest-ms")
			b.ReportMetric(float64(items), "items")
		})
	}
}
