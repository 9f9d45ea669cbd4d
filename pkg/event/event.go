// Package event notices trouble while nobody is looking, and tells each account on model.EventsTopic.
//
// Whoever gives a backlog work leaves a watch for it in the catalog. One task on the agenda looks at
// each watched backlog when its time comes, and drops the watch once the backlog is empty, so nothing
// is read while nothing happens. That task alone raises and publishes events, and it stores each step
// before the next: an incident makes one event whichever instance sees it, and whenever one dies.
package event

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
)

// TaskKind is the kind of the task that Events.Work handles.
const TaskKind = "events"

// Retention is how long an event is listed.
const Retention = 7 * model.Day

var task = agenda.Task{ID: model.ID{15: 2}, Kind: TaskKind}

// Config is what Events are made of. Only Alarm may be nil.
type Config struct {
	Dir       *resource.Directory
	Inspector *inspect.Inspector
	Backlogs  *backlog.Backlogs
	Metrics   metric.Recorder
	// Accounts returns them all, in order.
	Accounts func(context.Context) ([]string, error)
	// RootAccount hears of the server's own trouble.
	RootAccount string
	PublicURL   func(context.Context) (string, error)
	// Publish stores one message in an account's model.EventsTopic.
	Publish func(context.Context, *model.Topic, model.Draft) error
	// Alarm gets what is published for any account, for the server's operator.
	Alarm func(context.Context, *model.Event) error
}

// Events watches backlogs, and raises, publishes and lists events.
type Events struct {
	config Config
	dir    *resource.Directory

	watches *catalog.Table[watch]
	recent  *catalog.Table[listed]
	untold  *catalog.Table[model.Event]
	paces   *catalog.Table[pace]

	memory memory
}

// listed is an event among its account's recent ones.
type listed struct{ model.Event }

func (l *listed) Expiry() time.Time { return l.At.Add(Retention) }

// New returns the Events of a broker. It does not touch the store.
func New(config Config) *Events {
	records := config.Dir.Catalog
	return &Events{
		config: config, dir: config.Dir,
		watches: catalog.NewTable[watch](records, "watch"),
		recent:  catalog.NewTable[listed](records, "event"),
		untold:  catalog.NewTable[model.Event](records, "event-untold"),
		paces:   catalog.NewTable[pace](records, "event-pace"),
		memory:  memory{trusted: map[concern]time.Time{}, deaths: map[string]*deaths{}},
	}
}

// Recent returns a page of the account's events that the caller can reach, newest first, whether or
// not anybody has subscribed. It has one for each incident, and no digests. Only an empty next cursor
// ends the list.
func (e *Events) Recent(ctx context.Context, who model.Caller, page catalog.Page) (events []model.Event, next string, err error) {
	if err := who.MayReadAccount(); err != nil {
		return nil, "", err
	}
	if page.After != "" {
		if _, err := model.ParseID(page.After); err != nil {
			return nil, "", model.ErrBadCursor
		}
	}
	stored, next, err := e.recent.List(ctx, who.Account, catalog.Page{After: page.After, Limit: page.Limit})
	for _, event := range stored {
		if who.May(model.Inspect, cmp.Or(event.Resource.Guarded(), model.EventsTopic)) == nil {
			events = append(events, event.Event)
		}
	}
	return events, next, err
}

// Test publishes an event that tells of nothing, to try the account's alerts.
func (e *Events) Test(ctx context.Context, who model.Caller) (model.Event, error) {
	if err := who.May(model.Manage, model.EventsTopic); err != nil {
		return model.Event{}, err
	}
	event := e.newEvent(ctx, who.Account, model.TestEvent, model.Ref{}, "the key "+who.KeyID+" asked for it")
	if err := e.publish(ctx, &event); err != nil {
		return model.Event{}, err
	}
	return event, e.list(ctx, &event)
}

// raise lists an event and leaves it to be told. It is safe to repeat.
func (e *Events) raise(ctx context.Context, event *model.Event) error {
	if known, err := e.recent.Latest(ctx, event.Account, newestFirst(event.ID)); known != nil || err != nil {
		return err
	}
	if err := put(ctx, e.untold, "", event.ID.String(), event); err != nil {
		return err
	}
	return e.list(ctx, event)
}

func (e *Events) list(ctx context.Context, event *model.Event) error {
	if err := put(ctx, e.recent, event.Account, newestFirst(event.ID), &listed{*event}); err != nil {
		return err
	}
	level := slog.LevelWarn
	if slices.Contains([]model.EventType{model.SubscriptionRecovered, model.TestEvent}, event.Type) {
		level = slog.LevelInfo
	}
	e.dir.Log.Log(ctx, level, "event", "type", event.Type, "id", event.ID, "account", event.Account, "resource", event.Resource.Path(), "text", event.Text)
	e.config.Metrics.Add(event.Account, metric.Events, 1)
	return nil
}

// newestFirst returns a name that sorts in the reverse order of id.
func newestFirst(id model.ID) string {
	for i := range id {
		id[i] = ^id[i]
	}
	return id.String()
}

func put[T any](ctx context.Context, table *catalog.Table[T], scope, name string, value *T) error {
	_, err := table.Update(ctx, scope, name, func(*T) (*T, error) { return value, nil })
	return err
}
