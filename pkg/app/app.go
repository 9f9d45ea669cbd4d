// Package app wires kurir together, for the binary and for the Lambda functions. It must not import
// what only the binary needs: Pebble, gRPC, Prometheus or the command line.
package app

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Config is what a host provides. Settings, Store, Log and Metrics are required.
type Config struct {
	Settings Settings
	Store    store.Store
	Log      *slog.Logger
	Metrics  metric.Recorder
	// Keyless is for a host that serves no door, and so need not be given the root key.
	Keyless bool
	// History is nil if the host keeps none.
	History metric.History
	// PublicURL says where the host can be reached. It is asked only if Settings do not say.
	PublicURL func(context.Context) (string, error)
	// AWS is asked only if Settings name a provider there. It is required then.
	AWS func(context.Context) (aws.Config, error)
	// Relayed, BusyTime and MaxPushes are push.Options.Relayed, BusyTime and MaxRequests.
	Relayed   bool
	BusyTime  func() time.Duration
	MaxPushes int
	// Memory is the bytes that the process may use, or 0 if it has no limit.
	Memory int64
	// Now is the broker's clock. Nil is the system's.
	Now func() time.Time
	// MaxBytesBack is broker.Config.MaxBytesBack.
	MaxBytesBack int
	// Alarm is broker.Config.Alarm.
	Alarm func(context.Context, *model.Event) error
}

// App is a broker with what its doors need. It starts no goroutine.
type App struct {
	*api.Host
	// Account is the root key's account.
	Account string

	settings Settings
}

// New checks the settings and builds the broker. It reads one record, and on a new store writes it.
func New(ctx context.Context, config Config) (*App, error) {
	settings := config.Settings
	check := settings.Check
	if config.Keyless {
		check = settings.checkOthers
	}
	if err := check(); err != nil {
		return nil, err
	}
	account, err := rootAccount(ctx, config.Store, config.Now, string(settings.AccountID))
	if err != nil {
		return nil, err
	}
	options, err := config.pushOptions(ctx, account)
	if err != nil {
		return nil, err
	}
	var disk func() (model.Disk, error)
	if local, has := config.Store.(interface{ Disk() (model.Disk, error) }); has {
		disk = local.Disk
	}
	b := broker.New(broker.Config{
		Store: config.Store, Push: options, Log: config.Log, Metrics: config.Metrics, MaxWaiting: settings.MaxWaiting, Now: config.Now,
		Root:         auth.Root{KeyID: string(settings.AccessKeyID), Secret: string(settings.AccessKeySecret), Account: account},
		MaxBytesBack: config.MaxBytesBack, Disk: disk, Alarm: config.Alarm,
	})
	return &App{Account: account, settings: settings, Host: &api.Host{
		Broker: b, Log: config.Log, Metrics: config.Metrics, History: config.History,
		Network: api.Network{TrustedProxies: settings.TrustedProxies, AllowPlaintext: settings.AllowPlaintext},
	}}, nil
}

func (c *Config) pushOptions(ctx context.Context, rootAccount string) (push.Options, error) {
	options := push.Options{
		AllowEndpoints: c.Settings.AllowEndpoints, AllowSubscriberEndpoints: c.Settings.AllowSubscriberEndpoints,
		PublicURL: c.publicURL, Relayed: c.Relayed, MaxRequests: c.MaxPushes,
		BusyTime: c.BusyTime,
	}
	if c.Memory > 0 {
		// The collector doubles what the bodies take, and claims, sockets and the store need the rest.
		options.MaxBytes = int(min(c.Memory/8, push.DefaultMaxBytes))
	}
	err := c.addProviders(ctx, &options, rootAccount)
	return options, err
}

func (c *Config) publicURL(ctx context.Context) (string, error) {
	switch {
	case c.Settings.PublicURL != "":
		return string(c.Settings.PublicURL), nil
	case c.PublicURL != nil:
		return c.PublicURL(ctx)
	}
	return "", errors.New("the address of the signing certificates is unknown: set KURIR_PUBLIC_URL")
}
