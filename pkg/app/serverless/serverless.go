// Package serverless wires kurir as the four Lambda functions of template.yaml. No state that
// matters lives in an instance, and nothing runs after a handler has returned.
package serverless

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/serverless/emf"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
)

// startTimeout is within the ten seconds that Lambda allows for starting, so that the cause is logged.
const startTimeout = 9 * time.Second

// maxPushes keeps the requests in flight within a function's 1,024 file descriptors. A quarter as many
// connections stay open unused, and DynamoDB has 128.
const maxPushes = 600

// coreMemory is the memory that Lambda gives a whole core with.
const coreMemory = 1769 << 20

// Handler answers a function's events.
type Handler[Event, Response any] func(context.Context, Event) (Response, error)

// Host is what every function starts from.
type Host struct {
	settings app.Settings
	aws      aws.Config
	store    *dynamo.Store
	log      *slog.Logger
	metrics  *emf.Recorder
	// local is true under sam local, which reads no stream and serves plain HTTP.
	local bool
}

// Run builds a function and serves its events. It does not return.
func Run[Event, Response any](build func(context.Context, *Host) (Handler[Event, Response], error)) {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stdout, nil)))
	// The rest is for the program itself, and for what the collector cannot free in time.
	debug.SetMemoryLimit(memory() * 3 / 4)
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	function, err := start(ctx, build)
	cancel()
	if err != nil {
		slog.Error("the function cannot start", "error", err)
		os.Exit(1)
	}
	lambda.Start(function.handle)
}

func start[Event, Response any](
	ctx context.Context, build func(context.Context, *Host) (Handler[Event, Response], error),
) (*reloader[Event, Response], error) {
	cloud, err := awsFromEnvironment()
	if err != nil {
		return nil, err
	}
	function := &reloader[Event, Response]{
		read: secretsReader(cloud),
		build: func(ctx context.Context, secrets []secret) (Handler[Event, Response], error) {
			host, err := newHost(ctx, cloud, secrets)
			if err != nil {
				return nil, err
			}
			handler, err := build(ctx, host)
			return func(ctx context.Context, event Event) (Response, error) {
				defer host.flushMetrics()
				return handler(ctx, event)
			}, err
		},
	}
	return function, function.load(ctx)
}

// awsFromEnvironment reads the variables that Lambda sets. The SDK's other sources of credentials,
// which no function uses, would add 1.4 MB to each.
func awsFromEnvironment() (aws.Config, error) {
	env, err := config.NewEnvConfig()
	cloud := aws.Config{Region: env.Region, Credentials: credentials.StaticCredentialsProvider{Value: env.Credentials}, ConfigSources: []any{env}}
	if env.BaseEndpoint != "" {
		cloud.BaseEndpoint = &env.BaseEndpoint
	}
	return cloud, err
}

func newHost(ctx context.Context, cloud aws.Config, secrets []secret) (h *Host, err error) {
	h = &Host{aws: cloud, local: os.Getenv("AWS_SAM_LOCAL") == "true"}
	if h.settings, err = settingsWith(secrets); err != nil {
		return nil, err
	}
	h.log = h.settings.JSONLogger(os.Stdout)
	slog.SetDefault(h.log)
	h.metrics = emf.New(os.Stdout, string(h.settings.TablePrefix))
	tables, err := app.DynamoDBConfigIn(cloud, h.settings)
	if err != nil {
		return nil, err
	}
	h.store, err = dynamo.Open(ctx, tables)
	return h, err
}

// memory returns the function's memory in bytes.
func memory() int64 { return int64(lambdacontext.MemoryLimitInMB) << 20 }

// busyTime returns how long the function's share of a core has taken for the CPU time used so far.
func busyTime() time.Duration {
	return time.Duration(float64(cpuTime()) * coreMemory / float64(memory()))
}

// appConfig is for a function that only pushes.
func (h *Host) appConfig() app.Config {
	return app.Config{
		Settings: h.settings, Store: h.store, Log: h.log, Metrics: h.metrics, Keyless: true, Relayed: !h.local, MaxPushes: maxPushes,
		Memory: memory(), BusyTime: busyTime,
		AWS: func(context.Context) (aws.Config, error) { return h.aws, nil },
	}
}

func (h *Host) flushMetrics() {
	if err := h.metrics.Flush(); err != nil {
		h.log.Warn("cannot write the metrics", "error", err)
	}
}

// leaving returns a context that ends a margin before the invocation's deadline.
func leaving(ctx context.Context, margin time.Duration) (context.Context, context.CancelFunc) {
	deadline, _ := ctx.Deadline()
	return context.WithDeadline(ctx, deadline.Add(-min(margin, time.Until(deadline)/2)))
}
