package promises_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/promises/history"
	"github.com/kurir-mq/kurir/test/target"
)

// Both accounts have resources of the same names.
const rootAccount, otherAccount = target.Account, "other"

var (
	work = resource{queue: "work"}
	// fragile gives its dead letters to dead.
	fragile, dead = resource{queue: "fragile"}, resource{queue: "dead"}
	// perishable has the shortest retention there is.
	perishable = resource{queue: "perishable"}
	// events goes to readers, to an endpoint, and by a subscription to copies.
	events, readers, copies = resource{topic: "events"}, resource{topic: "events", group: "readers"}, resource{queue: "copies"}
	// news gains subscriptions as the run goes on, and the other two are deleted and made again.
	news, briefGroup, briefQueue = resource{topic: "news"}, resource{topic: "news", group: "brief"}, resource{queue: "brief"}
	// agents reads a topic of type lite.
	agents = resource{topic: "chats", group: "agents", liteTopics: "a,b,c,d"}

	sources = []resource{work, events, work, events, fragile, perishable, news, agents.source()}
	outlets = []resource{work, readers, copies, fragile, dead, perishable, agents}
)

const lateSubscriptions = 4

func (at resource) in(account string) string { return path.Join(account, at.queue, at.topic, at.group) }

// source returns where the messages of a queue or group are sent to.
func (at resource) source() resource {
	at.group = ""
	return at
}

func (r *run) addAccount() {
	var key wire.Key
	(&worker{run: r, random: r.random}).insist(rootAccount, func(ctx context.Context, c *client.Client) (err error) {
		key, err = c.CreateKey(ctx, wire.KeySettings{Role: new("admin"), Account: new(otherAccount)})
		return err
	})
	r.keys[otherAccount] = mnssign.Key{ID: key.ID, Secret: key.Secret}
}

func (r *run) createResources() {
	w := &worker{run: r, random: r.random}
	for account := range r.keys {
		w.openQueue(account, work, history.Place{Source: work.in(account)}, wire.QueueSettings{})
		w.openQueue(account, copies, history.Place{Source: events.in(account)}, wire.QueueSettings{})
		w.openQueue(account, dead, history.Place{Source: fragile.in(account), DeadLettersOf: fragile.in(account)}, wire.QueueSettings{})
		w.openQueue(account, fragile, history.Place{Source: fragile.in(account)},
			wire.QueueSettings{DeadLetterQueue: &dead.queue, MaxReceiveCount: new(2)})
		w.openQueue(account, perishable, history.Place{Source: perishable.in(account), Retention: time.Minute},
			wire.QueueSettings{RetentionSeconds: new(seconds(time.Minute))})
		for _, topic := range []resource{events, news} {
			w.insist(account, func(ctx context.Context, c *client.Client) error {
				return put(ctx, c.Topic(topic.topic).Resource, wire.TopicSettings{})
			})
		}
		w.insist(account, func(ctx context.Context, c *client.Client) error {
			return put(ctx, c.Topic(agents.topic).Resource, wire.TopicSettings{Type: new("lite")})
		})
		w.openGroup(account, agents, history.Place{})
		w.openGroup(account, readers, history.Place{})
		w.openEndpoint(account, events, "hook")
		w.insist(account, func(ctx context.Context, c *client.Client) error {
			return put(ctx, c.Topic(events.topic).Subscription("copy").Resource, wire.SubscriptionSettings{Type: new("queue"), Endpoint: &copies.queue})
		})
	}
	w.startTicking()
	w.subscribeInTraffic("first")
	w.subscribeInTraffic("second")
	require.False(r.t, r.t.Failed())
}

func put[S, R any](ctx context.Context, at client.Resource[S, R], settings S) error {
	_, _, err := at.Put(ctx, settings)
	return err
}

// insist repeats a change until it succeeds.
func (w *worker) insist(account string, change func(context.Context, *client.Client) error) {
	for began := time.Now(); w.ctx.Err() == nil; w.sleep(50 * time.Millisecond) {
		var err error
		w.call(account, viaJSON, func(ctx context.Context, d door) { err = change(ctx, d.(jsonDoor).Client) })
		if err == nil {
			return
		}
		if time.Since(began) > patience {
			w.t.Errorf("a change of configuration keeps failing: %v", err)
			w.stop()
		}
	}
}

func (w *worker) open(account, name string, place history.Place, create func(context.Context, *client.Client) error) {
	w.mu.Lock()
	w.seen.Places[name] = place
	w.mu.Unlock()
	began := time.Now()
	w.insist(account, create)
	w.record(began, viaJSON, w.ctx.Err(), history.Event{Kind: history.Open, Place: name})
}

func (w *worker) openQueue(account string, at resource, place history.Place, settings wire.QueueSettings) {
	settings.VisibilitySeconds = new(seconds(w.visibility))
	w.open(account, at.in(account), place, func(ctx context.Context, c *client.Client) error {
		return put(ctx, c.Queue(at.queue).Resource, settings)
	})
}

func (w *worker) openGroup(account string, at resource, place history.Place) {
	place.Source = at.source().in(account)
	w.open(account, at.in(account), place, func(ctx context.Context, c *client.Client) error {
		return put(ctx, c.Topic(at.topic).Group(at.group).Resource, wire.GroupSettings{MaxAttempts: new(1000), Filter: tagFilter(place.Tags)})
	})
}

func (w *worker) openEndpoint(account string, topic resource, name string) {
	place := path.Join(topic.in(account), name)
	w.open(account, place, history.Place{Source: topic.in(account), Endpoint: true}, func(ctx context.Context, c *client.Client) error {
		return put(ctx, c.Topic(topic.topic).Subscription(name).Resource, wire.SubscriptionSettings{Endpoint: new(w.endpoint.URL + "/" + place)})
	})
}

func (w *worker) remove(at resource, remove func(context.Context, *client.Client) error) {
	began := time.Now()
	w.insist(rootAccount, func(ctx context.Context, c *client.Client) error {
		if err := remove(ctx, c); !client.IsNotFound(err) {
			return err
		}
		return nil
	})
	w.record(began, viaJSON, w.ctx.Err(), history.Event{Kind: history.Remove, Place: at.in(rootAccount)})
}

// reconfigure sends on either side of each change, perhaps through different servers.
func (w *worker) reconfigure() {
	if w.subscriptions++; w.subscriptions <= lateSubscriptions {
		w.publishNews()
		w.openEndpoint(rootAccount, news, fmt.Sprint("late-", w.subscriptions))
		w.publishNews()
	}
	w.openQueue(rootAccount, briefQueue, history.Place{Source: briefQueue.in(rootAccount)}, wire.QueueSettings{})
	w.openGroup(rootAccount, briefGroup, history.Place{})
	w.receive(rootAccount, viaJSON, briefQueue, 0)
	w.receive(rootAccount, viaJSON, briefGroup, 0)
	w.send(rootAccount, viaJSON, briefQueue, []draft{{body: w.newBody()}})
	w.publishNews()
	w.remove(briefQueue, func(ctx context.Context, c *client.Client) error { return c.Queue(briefQueue.queue).Delete(ctx) })
	w.remove(briefGroup, func(ctx context.Context, c *client.Client) error {
		return c.Topic(briefGroup.topic).Group(briefGroup.group).Delete(ctx)
	})
	w.sleep(40 * w.pace)
}

// subscribeInTraffic keeps the servers' caches fresh during a Subscribe, and then publishes
// several times at once, so that each server is likely to be asked while it could be out of date.
func (w *worker) subscribeInTraffic(name string) {
	var publishers sync.WaitGroup
	defer publishers.Wait()
	subscribed := make(chan struct{})
	defer close(subscribed)
	for i := range 4 {
		publisher := w.fork()
		publishers.Go(func() {
			for {
				select {
				case <-subscribed:
					publisher.publishNews()
					return
				case <-time.After(time.Duration(1+i) * w.pace):
					publisher.publishNews()
				}
			}
		})
	}
	w.openEndpoint(rootAccount, news, name)
}

func (w *worker) publishNews() { w.send(rootAccount, viaJSON, news, []draft{{body: w.newBody()}}) }

// holdsMessages reports whether a queue or group may hold any.
func (w *worker) holdsMessages() bool {
	return w.anyAccount(func(ctx context.Context, c *client.Client) bool {
		return slices.ContainsFunc(outlets, func(at resource) bool {
			if at.group != "" {
				group, err := c.Topic(at.topic).Group(at.group).Get(ctx)
				return err != nil || group.Status.Backlog.Total > 0
			}
			queue, err := c.Queue(at.queue).Get(ctx)
			return err != nil || queue.Status.Backlog.Total > 0
		})
	})
}

// holdsPushes reports whether a subscription may have any to make.
func (w *worker) holdsPushes() bool {
	return w.streaming != nil && w.streaming() || w.anyAccount(func(ctx context.Context, c *client.Client) bool {
		for _, topic := range []client.Topic{c.Topic(events.topic), c.Topic(news.topic)} {
			for listed, err := range topic.Subscriptions(client.ListOptions{}).All(ctx) {
				if err == nil {
					listed, err = topic.Subscription(listed.Name).Get(ctx)
				}
				if err != nil || listed.Status.Backlog.Total > 0 {
					return true
				}
			}
		}
		return false
	})
}

func (w *worker) anyAccount(holds func(context.Context, *client.Client) bool) bool {
	return slices.ContainsFunc([]string{rootAccount, otherAccount}, func(account string) (found bool) {
		w.call(account, viaJSON, func(ctx context.Context, d door) { found = holds(ctx, d.(jsonDoor).Client) })
		return found
	})
}

// pushHandler is every endpoint. It turns some pushes down, with a status that opens no breaker.
func (r *run) pushHandler(random *rand.Rand) http.HandlerFunc {
	var mu sync.Mutex
	return func(w http.ResponseWriter, request *http.Request) {
		began := time.Now()
		body, err := io.ReadAll(request.Body)
		if err != nil { // the server has died
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		mu.Lock()
		if random.IntN(12) == 0 && !r.calm.Load() {
			err = errRefused
		}
		mu.Unlock()
		push := history.Event{
			Kind: history.Push, Place: strings.TrimPrefix(request.URL.Path, "/"), Message: nameOf(string(body)), ID: request.Header.Get("Webhook-Id"),
		}
		r.record(began, "endpoint", err, push)
		if hook := r.onPush.Load(); hook != nil {
			(*hook)(push)
		}
		if err != nil {
			w.WriteHeader(http.StatusConflict)
		}
	}
}
