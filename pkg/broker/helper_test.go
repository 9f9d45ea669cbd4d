package broker_test

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
	"github.com/kurir-mq/kurir/pkg/store/lagtest"
)

var (
	root = brokertest.Root
	jobs = model.QueueRef("jobs")
	team = model.GroupRef("news", "team")
)

// world is a broker in simulated time, with helpers that fail the test on any error.
type world struct {
	*broker.Broker
	t     *testing.T
	ctx   context.Context // the test's own
	store *hookedStore
}

// hookedStore lets a test step in at the store's edge.
type hookedStore struct {
	store.Store
	shared       bool
	beforeAppend atomic.Pointer[func([]store.Item) error]
	readDelay    atomic.Int64
	appendDelay  atomic.Int64
	claims       atomic.Int64
	scans        atomic.Int64
	afterScan    atomic.Pointer[func()]
	// logLimit, unless 0, is the size of every page of a log.
	logLimit atomic.Int64
	// unreadable starts the names of the catalog spaces whose reads fail.
	unreadable atomic.Pointer[string]
}

var errStoreDown = errors.New("the store is down")

func (s *hookedStore) Shared() bool { return s.shared }

func (s *hookedStore) Append(ctx context.Context, now time.Time, items []store.Item) error {
	// These come from other goroutines at any moment, and must not take a hook that a test has set.
	ofHistory := len(items[0].Targets) == 0 && store.AccountOf(ctx) == ""
	if !ofHistory && !brokertest.ArmsEvents(items) {
		if hook := s.beforeAppend.Swap(nil); hook != nil {
			if err := (*hook)(items); err != nil {
				return err
			}
		}
	}
	time.Sleep(time.Duration(s.appendDelay.Load()))
	return s.Store.Append(ctx, now, items)
}

func (s *hookedStore) Claim(ctx context.Context, now time.Time, claim store.Claim) ([]store.Entry, error) {
	s.claims.Add(1)
	return s.Store.Claim(ctx, now, claim)
}

func (s *hookedStore) ReadLog(ctx context.Context, now time.Time, read store.LogRead) ([]store.LogEntry, string, error) {
	time.Sleep(time.Duration(s.readDelay.Load()))
	read.Limit = cmp.Or(int(s.logLimit.Load()), read.Limit)
	return s.Store.ReadLog(ctx, now, read)
}

func (s *hookedStore) GetRecord(ctx context.Context, now time.Time, space, name string) (*store.Record, error) {
	if prefix := s.unreadable.Load(); prefix != nil && strings.HasPrefix(space, *prefix) {
		return nil, errStoreDown
	}
	return s.Store.GetRecord(ctx, now, space, name)
}

func (s *hookedStore) PutRecord(ctx context.Context, now time.Time, space string, record store.Record) (uint64, error) {
	if len(record.Value) > 300<<10 {
		return 0, errors.New("the record is larger than a store need take")
	}
	return s.Store.PutRecord(ctx, now, space, record)
}

func (s *hookedStore) onNextAppend(hook func([]store.Item) error) { s.beforeAppend.Store(&hook) }

func simulate(t *testing.T, test func(t *testing.T, w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, &hookedStore{Store: embeddedtest.New(t)})) })
}

const indexLag = 10 * time.Millisecond

// simulatePair runs two instances on one shared store, whose index is indexLag behind.
func simulatePair(t *testing.T, test func(t *testing.T, a, b *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &hookedStore{Store: lagtest.New(embeddedtest.New(t), indexLag), shared: true}
		test(t, newWorld(t, s), newWorld(t, s))
	})
}

func newWorld(t *testing.T, s *hookedStore) *world {
	b := brokertest.New(t, func(c *broker.Config) { c.Store, c.MaxWaiting = s, 50 })
	return &world{Broker: b, t: t, ctx: t.Context(), store: s}
}

func (w *world) queue(name string, edit func(*model.QueueSettings)) {
	w.t.Helper()
	_, _, err := w.PutQueue(w.ctx, root, name, broker.Upsert, edit)
	require.NoError(w.t, err)
}

func (w *world) topic(edit func(*model.TopicSettings)) {
	w.t.Helper()
	_, _, err := w.PutTopic(w.ctx, root, "news", broker.Upsert, edit)
	require.NoError(w.t, err)
}

func (w *world) group(name string, edit func(*model.GroupSettings)) {
	w.t.Helper()
	_, _, err := w.Groups.Put(w.ctx, root, "news", name, broker.Upsert, edit)
	require.NoError(w.t, err)
}

func (w *world) subscribe(name, endpoint string) *model.Subscription {
	w.t.Helper()
	sub, _, err := w.PutSubscription(w.ctx, root, subscriptionTo(name, endpoint))
	require.NoError(w.t, err)
	return sub
}

func subscriptionTo(name, endpoint string) broker.SubscriptionPut {
	return broker.SubscriptionPut{
		Topic: "news", Name: name, Defaults: model.WebhookSubscriptionDefaults(),
		Edit: func(s *model.SubscriptionSettings) { s.Endpoint = endpoint },
	}
}

func queueEndpoint(name string) string { return "acs:mns:local:" + root.Account + ":queues/" + name }

func (w *world) send(drafts ...model.Draft) []broker.Sent {
	w.t.Helper()
	sent, err := w.Send(w.ctx, root, "jobs", drafts, broker.AllOrNone)
	require.NoError(w.t, err)
	return sent
}

func (w *world) publish(drafts ...model.Draft) []broker.Sent {
	w.t.Helper()
	sent, err := w.Publish(w.ctx, root, "news", drafts, broker.AllOrNone)
	require.NoError(w.t, err)
	return sent
}

func (w *world) receive(ref model.Ref, options broker.ReceiveOptions) []model.Delivery {
	w.t.Helper()
	if options.Max == 0 {
		options.Max = model.MaxBatch
	}
	if _, lags := w.store.Store.(*lagtest.Store); lags {
		time.Sleep(indexLag)
	}
	deliveries, err := w.Receive(w.ctx, root, ref, options)
	require.NoError(w.t, err)
	return deliveries
}

func (w *world) take(ref model.Ref) []model.Delivery {
	w.t.Helper()
	return w.receive(ref, broker.ReceiveOptions{})
}

// drain receives and acknowledges until nothing comes, and returns the bodies.
func (w *world) drain(ref model.Ref, options broker.ReceiveOptions) (all []string) {
	w.t.Helper()
	for {
		deliveries := w.receive(ref, options)
		if len(deliveries) == 0 {
			return all
		}
		all = append(all, bodies(deliveries)...)
		for _, delivery := range deliveries {
			require.NoError(w.t, w.ack(ref, delivery.Receipt))
		}
	}
}

func (w *world) ack(ref model.Ref, receipt string) error {
	w.t.Helper()
	results, err := w.Ack(w.ctx, root, ref, []string{receipt})
	require.NoError(w.t, err)
	return results[0].Err
}

func (w *world) extend(ref model.Ref, receipt string, extension broker.Extension) broker.Result {
	w.t.Helper()
	results, err := w.Extend(w.ctx, root, ref, []string{receipt}, extension)
	require.NoError(w.t, err)
	return results[0]
}

// states returns the numbers of active, inactive and delayed messages.
func (w *world) states(ref model.Ref) [3]int64 {
	w.t.Helper()
	counts, err := w.Inspector.Count(w.ctx, root, ref)
	require.NoError(w.t, err)
	return [3]int64{counts.Active, counts.Inactive, counts.Delayed}
}

func (w *world) key(id string, role model.Role, account, prefix string) model.Caller {
	w.t.Helper()
	key, err := w.Keys.Put(w.ctx, root, model.Caller{KeyID: id, Role: role, Account: account, Prefix: prefix})
	require.NoError(w.t, err)
	return key.Caller
}

func text(body string) model.Draft { return model.Draft{Content: model.Content{Body: []byte(body)}} }

func with(draft model.Draft, edit func(*model.Draft)) model.Draft {
	edit(&draft)
	return draft
}

func delayed(body string, delay time.Duration) model.Draft {
	return with(text(body), func(d *model.Draft) { d.Delay = &delay })
}

func tagged(body, tag string) model.Draft {
	return with(text(body), func(d *model.Draft) { d.Tag = tag })
}

func keyed(body, key string) model.Draft {
	return with(text(body), func(d *model.Draft) { d.OrderKey = key })
}

func lite(body, liteTopic string) model.Draft {
	return with(text(body), func(d *model.Draft) { d.LiteTopic = liteTopic })
}

func once(body, id string) model.Draft {
	return with(text(body), func(d *model.Draft) { d.DeduplicationID = id })
}

func bodies(deliveries []model.Delivery) (all []string) {
	for _, delivery := range deliveries {
		all = append(all, string(delivery.Body))
	}
	return all
}

func requireCode(t *testing.T, code model.Code, err error) {
	t.Helper()
	require.Equal(t, code, model.CodeOf(err), "error: %v", err)
}

func (w *world) filterStatus() (group.FilterStatus, error) {
	found, err := w.Groups.Get(w.ctx, root, team.Topic, team.Name)
	require.NoError(w.t, err)
	return w.Groups.FilterStatus(w.ctx, found)
}
