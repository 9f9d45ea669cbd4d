// Package push delivers topics' messages to their subscriptions: it schedules the requests, and
// holds the rules of retries, breakers and rates. Package endpoint sends each push.
package push

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/time/rate"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

// The values of Options that are not set.
const (
	DefaultMaxRequests = 4096
	DefaultMaxBytes    = 128 << 20
)

// Config is what a Pusher is made of. Now, Log and Metrics may be nil.
type Config struct {
	Lanes   *lane.Keeper
	Catalog *catalog.Catalog
	Agenda  *agenda.Agenda
	History *history.History
	Now     func() time.Time
	Log     *slog.Logger
	Metrics metric.Recorder
	Options Options
}

// Options are the host's choices. The zero value pushes to queues and public HTTP addresses.
type Options struct {
	// PublicURL says where receivers reach this service, to fetch certificates. It is called for
	// each batch of MNS-signed pushes. Nil means http://127.0.0.1:7480.
	PublicURL func(context.Context) (string, error)
	// AllowEndpoints are the addresses that may be pushed to although they are not public.
	AllowEndpoints []netip.Prefix
	// AllowSubscriberEndpoints takes its place for the endpoints that subscribers choose.
	AllowSubscriberEndpoints []netip.Prefix
	// Resolver, Dial and TLS replace the system's for HTTP pushes. The guard still applies.
	Resolver transport.Resolver
	Dial     transport.DialFunc
	TLS      *tls.Config

	Mail, SMS, Mobile endpoint.Provider
	AWS               endpoint.AWS

	// Relayed lists plain pushes in the log entry, for Relay, instead of appending them to lanes.
	Relayed bool
	// BusyTime returns how long the host has had no CPU to spare, in all. Nil is for one that always has.
	BusyTime func() time.Duration
	// MaxRequests bounds the requests that are open, and MaxBytes the memory for their bodies.
	MaxRequests, MaxBytes int
}

// Pusher delivers pushes. It starts no goroutine that outlives a call or a Shift.
type Pusher struct {
	*endpoint.Endpoints
	// Observer may be nil. It is set before the first push.
	Observer Observer

	lanes   *lane.Keeper
	catalog *catalog.Catalog
	agenda  *agenda.Agenda
	history *history.History
	now     func() time.Time
	log     *slog.Logger
	metrics metric.Recorder
	options Options

	subscriberClient *transport.Client

	client     *transport.Client
	statuses   statuses
	lentRates  *catalog.Table[lentRates]
	flows      flows
	precedence precedence
	scheduler  *scheduler

	// instance tells this Pusher's reservations from those of others.
	instance      uint64
	longRequests  atomic.Int64
	socketWarning rate.Sometimes
}

// New returns a Pusher. A process has one for each catalog.
func New(config Config) *Pusher {
	options := config.Options
	options.MaxRequests = cmp.Or(options.MaxRequests, DefaultMaxRequests)
	if options.PublicURL == nil {
		options.PublicURL = func(context.Context) (string, error) { return "http://127.0.0.1:7480", nil }
	}
	if options.BusyTime == nil {
		options.BusyTime = func() time.Duration { return 0 }
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	guard := &transport.Guard{Allowed: options.AllowEndpoints, Resolver: options.Resolver, Dial: options.Dial}
	p := &Pusher{
		lanes: config.Lanes, catalog: config.Catalog, agenda: config.Agenda, history: config.History, now: config.Now,
		log:       cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		metrics:   cmp.Or[metric.Recorder](config.Metrics, metric.Discard{}),
		options:   options,
		client:    transport.NewClient(guard.DialContext, options.TLS, max(options.MaxRequests/4, 1)),
		statuses:  statuses{catalog.NewTable[status](config.Catalog, "push-status"), config.Now},
		lentRates: catalog.NewTable[lentRates](config.Catalog, "push-rate"),
		flows:     flows{byID: map[model.ID]*flow{}},
		scheduler: newScheduler(options.MaxRequests, cmp.Or(options.MaxBytes, DefaultMaxBytes)),
		instance:  lane.NewToken(), socketWarning: rate.Sometimes{Interval: time.Minute},
	}
	subscriberGuard := &transport.Guard{
		Allowed: options.AllowSubscriberEndpoints, Resolver: options.Resolver, Dial: options.Dial,
		Refusal: "the endpoint is not at a public address",
	}
	p.subscriberClient = transport.NewClient(subscriberGuard.DialContext, options.TLS, max(options.MaxRequests/4, 1))
	p.Endpoints = endpoint.New(endpoint.Config{
		SubscriberGuard: subscriberGuard, SubscriberClient: p.subscriberClient,
		Lanes: p.lanes, Catalog: p.catalog, Now: p.now, Log: p.log, PublicURL: options.PublicURL, Guard: guard, Client: p.client,
		Mail: options.Mail, SMS: options.SMS, Mobile: options.Mobile, AWS: options.AWS,
	})
	if proxy := httpproxy.FromEnvironment(); proxy.HTTPProxy != "" || proxy.HTTPSProxy != "" {
		p.log.Warn("HTTP_PROXY and HTTPS_PROXY do not apply to pushes: they connect directly, so that their addresses can be checked")
	}
	return p
}

// Close closes idle connections. Call it once every Shift has finished and every Relay has returned.
func (p *Pusher) Close() {
	p.client.Close()
	p.subscriberClient.Close()
}

// Forget removes what is kept about a subscription that was deleted, apart from its lanes.
func (p *Pusher) Forget(ctx context.Context, sub *model.Subscription) error {
	return errors.Join(p.statuses.update(ctx, sub, func(s *status) { *s = status{} }), p.history.ForgetSubscription(ctx, sub))
}

// Reset closes the subscription's breaker and forgets the failures that count towards it.
func (p *Pusher) Reset(ctx context.Context, sub *model.Subscription) error {
	var wasOpen bool
	err := p.statuses.update(ctx, sub, func(s *status) {
		wasOpen = s.open()
		*s = status{
			Closed: p.now(), Trial: wasOpen,
			LastPush: s.LastPush, RateLent: s.RateLent, RateBack: s.RateBack, Reservations: s.Reservations,
		}
	})
	if err == nil && wasOpen {
		p.RecordChange(ctx, sub, Change{Kind: BreakerClosed, ByOwner: true})
	}
	return err
}
