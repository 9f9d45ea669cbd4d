// Package broker holds kurir's use cases: what can be done with queues, topics, subscriptions and
// groups, and by whom. Groups, backlogs and inspection have packages of their own. Every
// door calls it, and none adds a rule of its own.
//
// Failures that the caller can mend are *model.Error. Resources that a method returns may be shared
// and must not be changed.
package broker

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/broker/room"
	"github.com/kurir-mq/kurir/pkg/broker/schedule"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/event"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/once"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/share"
	"github.com/kurir-mq/kurir/pkg/store"
)

// DefaultMaxWaiting is the number of one account's receives that may wait at once in one process.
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
	// Disk measures the store's disk. It is nil for a store without one.
	Disk func() (model.Disk, error)
	// Alarm is event.Config.Alarm.
	Alarm func(context.Context, *model.Event) error
}

// Broker is one instance of the service. It starts no goroutine that outlives a call.
type Broker struct {
	// Keys authenticates callers and manages their keys.
	Keys      *auth.Keys
	Groups    *group.Groups
	Backlogs  *backlog.Backlogs
	Jobs      *agenda.Jobs
	Inspector *inspect.Inspector
	Events    *event.Events
	Scheduler *schedule.Scheduler
	// Once is for a door whose clients repeat requests that are not safe to repeat.
	Once *once.Ledger
	// Pusher and Agenda are for hosts, which relay and schedule, and for serving certificates.
	Pusher *push.Pusher
	Agenda *agenda.Agenda
	// History is for hosts too. One that records outside Work flushes it before it may be frozen.
	History *history.History

	dir     *resource.Directory
	rooms   *room.Rooms
	metrics metric.Recorder
	relayed bool

	accounts   *catalog.Table[model.AccountSettings]
	firstSends *catalog.Table[firstSend]

	waiting     *share.Pool
	stopping    context.Context // a signal for context.AfterFunc, not a request's context
	stopWaiting context.CancelFunc
}

// Page asks for a page of resources, in order of name. Lists return the After of the next page,
// which is empty on the last.
type Page = catalog.Page

// PutMode says what a Put expects to find.
type PutMode = resource.PutMode

// The modes of a Put, apart from resource.IfVersion.
var (
	Upsert = resource.Upsert
	Create = resource.Create
	Update = resource.Update
)

// New returns a Broker. It does not touch the store.
func New(config Config) *Broker {
	now, log := config.Now, cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if now == nil {
		now = time.Now
	}
	metrics, records := cmp.Or[metric.Recorder](config.Metrics, metric.Discard{}), catalog.New(config.Store, now)
	b := &Broker{
		Keys: auth.New(records, config.Root, now), Agenda: agenda.New(config.Store, records, now, log),
		rooms: room.New(cmp.Or(config.MaxBytesBack, model.MaxBytesBack), metrics), metrics: metrics,
		accounts:   catalog.NewTable[model.AccountSettings](records, "account"),
		firstSends: catalog.NewTable[firstSend](records, "first-send"),
		waiting:    share.Of(int64(cmp.Or(config.MaxWaiting, DefaultMaxWaiting))),
	}
	b.relayed = config.Push.Relayed
	b.stopping, b.stopWaiting = context.WithCancel(context.Background())
	b.Jobs = agenda.NewJobs(b.Agenda, records)
	b.Once = once.New(records, now)
	b.dir = &resource.Directory{
		Catalog: records, Lanes: lane.NewKeeper(config.Store, records, now, log, metrics), Agenda: b.Agenda, Jobs: b.Jobs,
		Lite: resource.NewLiteLives(records, now), Now: now, Log: log,
	}
	b.History = history.New(config.Store, records, b.dir.Lanes, now, log)
	b.dir.SendersOwn = b.History.SendersOwn
	b.Pusher = push.New(push.Config{
		History: b.History,
		Lanes:   b.dir.Lanes, Catalog: records, Agenda: b.Agenda, Now: now, Log: log, Metrics: metrics, Options: config.Push,
	})
	b.Backlogs = backlog.New(b.dir, b.History, b.Pusher)
	b.Groups = group.New(b.dir, b.Backlogs, b.Keys)
	b.Scheduler = schedule.New(b.dir, b.sendDue)
	b.Inspector = inspect.New(b.dir, b.rooms, b.Groups, b.Pusher, b.History)
	b.Inspector.Disk = config.Disk
	b.Events = event.New(event.Config{
		Dir: b.dir, Inspector: b.Inspector, Backlogs: b.Backlogs, Metrics: metrics, Accounts: b.Keys.Accounts, RootAccount: config.Root.Account,
		PublicURL: b.Pusher.PublicURL, Publish: b.publishEvent, Alarm: config.Alarm,
	})
	b.dir.Watch, b.dir.Lanes.OnDeadLetters, b.Pusher.Observer = b.Events.WatchSource, b.Events.DeadLettered, b.Events
	return b
}

// Work pushes messages, runs long jobs and raises events, holding up to maxTurns tasks at once,
// until ctx ends. Unless stay is zero, it also returns once nothing is due within that time. It
// lets the requests that are open finish.
func (b *Broker) Work(ctx context.Context, maxTurns int, stay time.Duration) {
	stopWriting := b.History.StartWriting(ctx)
	defer stopWriting()
	stopWatching := b.Events.WatchDisk(ctx)
	defer stopWatching()
	pushes := b.Pusher.NewShift(ctx)
	defer pushes.Finish()
	handlers := map[string]agenda.Handler{push.TaskKind: pushes.Drain, agenda.JobTask: b.Jobs.Resume, event.TaskKind: b.Events.Work}
	maps.Copy(handlers, b.Scheduler.Handlers())
	b.Agenda.Work(ctx, agenda.Shift{
		Handlers: handlers,
		MaxTurns: maxTurns, Stay: stay, Busy: pushes.Busy,
	})
}

// StopWaiting makes every receive, now and from now on, return instead of waiting. A host calls it
// as it begins to shut down.
func (b *Broker) StopWaiting() { b.stopWaiting() }

// Ready reports whether the store answers.
func (b *Broker) Ready(ctx context.Context) error {
	if _, err := b.dir.Lanes.Signer(ctx); err != nil {
		return err
	}
	return b.dir.Catalog.Ping(ctx)
}

// Secret is catalog.Catalog.Secret.
func (b *Broker) Secret(ctx context.Context, purpose string) ([]byte, error) {
	return b.dir.Catalog.Secret(ctx, purpose)
}

// Answering is room.Rooms.Answering.
func (b *Broker) Answering(ctx context.Context) (_ context.Context, answered func()) {
	return b.rooms.Answering(ctx)
}
