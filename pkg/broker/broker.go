// Package broker holds kurir's use cases: what can be done with queues, topics, subscriptions and
// groups, and by whom. Every door calls it, and none adds a rule of its own.
//
// Failures that the caller can mend are *model.Error. Resources that a method returns may be shared
// and must not be changed.
package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store"
)

// DefaultMaxWaiting is the number of receives that may wait at once in one process.
const DefaultMaxWaiting = 20000

// Config is what a Broker needs. Only Store and Root have no default.
type Config struct {
	Store      store.Store
	Root       auth.Root
	Push       push.Options
	Now        func() time.Time
	Log        *slog.Logger
	Metrics    metric.Recorder
	MaxWaiting int
	// MaxBytesBack is for a host that cannot carry an answer of model.MaxBytesBack.
	MaxBytesBack int
}

// Broker is one instance of the service. It starts no goroutine that outlives a call.
type Broker struct {
	// Keys authenticates callers and manages their keys.
	Keys *auth.Keys
	// Pusher and Agenda are for hosts, which relay and schedule, and for serving certificates.
	Pusher *push.Pusher
	Agenda *agenda.Agenda

	store   store.Store
	catalog *catalog.Catalog
	now     func() time.Time
	log     *slog.Logger
	metrics metric.Recorder

	accounts   *catalog.Table[model.AccountSettings]
	secrets    *catalog.Table[secret]
	firstSends *catalog.Table[firstSend]
	cancelled  *catalog.Table[cancellation]
	filterUses *catalog.Table[filterUse]
	liteLives  *catalog.Table[liteLife]
	consumers  *catalog.Table[liteConsumer]
	owners     *catalog.Table[liteOwner]

	signer      atomic.Pointer[lane.Signer]
	waiting     atomic.Int64
	maxWaiting  int64
	bytesBack   int
	answerRoom  *semaphore.Weighted
	fanOut      *semaphore.Weighted
	stopping    context.Context // a signal for context.AfterFunc, not a request's context
	stopWaiting context.CancelFunc
}

// New returns a Broker. It does not touch the store.
func New(config Config) *Broker {
	b := &Broker{
		store: config.Store, now: config.Now, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		metrics: config.Metrics, maxWaiting: int64(cmp.Or(config.MaxWaiting, DefaultMaxWaiting)),
		bytesBack: cmp.Or(config.MaxBytesBack, model.MaxBytesBack), answerRoom: semaphore.NewWeighted(answerRoomBytes),
		fanOut: semaphore.NewWeighted(fanOutRoom),
	}
	if b.now == nil {
		b.now = time.Now
	}
	if b.metrics == nil {
		b.metrics = metric.Discard{}
	}
	b.stopping, b.stopWaiting = context.WithCancel(context.Background())
	b.catalog = catalog.New(b.store, b.now)
	b.accounts = catalog.NewTable[model.AccountSettings](b.catalog, "account")
	b.secrets = catalog.NewTable[secret](b.catalog, "secret")
	b.firstSends = catalog.NewTable[firstSend](b.catalog, "first-send")
	b.cancelled = catalog.NewTable[cancellation](b.catalog, "cancelled")
	b.filterUses = catalog.NewTable[filterUse](b.catalog, "filter-use")
	b.liteLives = catalog.NewTable[liteLife](b.catalog, "lite-life")
	b.consumers = catalog.NewTable[liteConsumer](b.catalog, "lite-consumer")
	b.owners = catalog.NewTable[liteOwner](b.catalog, "lite-owner")
	b.Keys = auth.New(b.catalog, config.Root, b.now)
	b.Agenda = agenda.New(b.store, b.catalog, b.now, b.log)
	b.Pusher = push.New(push.Config{
		Store: b.store, Catalog: b.catalog, Agenda: b.Agenda,
		Now: b.now, Log: b.log, Metrics: b.metrics, Options: config.Push,
	})
	return b
}

// Work pushes messages and runs long jobs, holding up to maxTurns subscriptions and jobs at once,
// until ctx ends. Unless stay is zero, it also returns once nothing is due within that time.
func (b *Broker) Work(ctx context.Context, maxTurns int, stay time.Duration) {
	b.Agenda.Work(ctx, agenda.Shift{
		Handlers: map[string]agenda.Handler{push.TaskKind: b.Pusher.Drain, jobKind: b.resumeJob},
		MaxTurns: maxTurns, Stay: stay,
	})
}

// StopWaiting makes every receive, now and from now on, return instead of waiting. A host calls it
// as it begins to shut down.
func (b *Broker) StopWaiting() { b.stopWaiting() }

// Ready reports whether the store answers.
func (b *Broker) Ready(ctx context.Context) error {
	_, err := b.Secret(ctx, receiptSecret)
	if err == nil {
		_, err = b.secrets.Latest(ctx, "", receiptSecret)
	}
	return err
}

const receiptSecret = "receipts"

type secret struct {
	Value []byte `json:"value"`
}

// Secret returns 32 random bytes that every instance shares for one purpose, such as signing cookies.
func (b *Broker) Secret(ctx context.Context, purpose string) ([]byte, error) {
	stored, err := b.secrets.Ensure(ctx, "", purpose, func() (*secret, error) {
		value := make([]byte, 32)
		_, err := rand.Read(value)
		return &secret{value}, err
	})
	if err != nil {
		return nil, err
	}
	return stored.Value, nil
}

func (b *Broker) receiptSigner(ctx context.Context) (*lane.Signer, error) {
	if signer := b.signer.Load(); signer != nil {
		return signer, nil
	}
	key, err := b.Secret(ctx, receiptSecret)
	if err != nil {
		return nil, err
	}
	signer := lane.NewSigner(key)
	b.signer.Store(signer)
	return signer, nil
}

// inParallel calls do for each index below n, so that their store calls share round trips and fsyncs.
func inParallel(n int, do func(i int) error) error {
	if n == 1 {
		return do(0)
	}
	var calls errgroup.Group
	calls.SetLimit(32)
	for i := range n {
		calls.Go(func() error { return do(i) })
	}
	return calls.Wait()
}
