// Package serverless wires kurir as the four Lambda functions of template.yaml. No state that
// matters lives in an instance, and nothing runs after a handler has returned.
package serverless

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/serverless/emf"
	"github.com/kurir-mq/kurir/pkg/store/dynamo"
)

// startTimeout is within the ten seconds that Lambda allows for starting, so that the cause is logged.
const startTimeout = 9 * time.Second

// maxPushes keeps the requests in flight within a function's 1,024 file descriptors.
const maxPushes = 400

// Handler answers a function's events.
type Handler[Event, Response any] func(context.Context, Event) (Response, error)

// Host is what every function starts from.
type Host struct {
	settings app.Settings
	aws      aws.Config
	store    *dynamo.Store
	log      *slog.Logger
	metrics  *emf.Recorder
}

// Run builds a function and serves its events. It does not return.
func Run[Event, Response any](build func(context.Context, *Host) (Handler[Event, Response], error)) {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stdout, nil)))
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	var handler Handler[Event, Response]
	host, err := newHost(ctx)
	if err == nil {
		handler, err = build(ctx, host)
	}
	cancel()
	if err != nil {
		slog.Error("the function cannot start", "error", err)
		os.Exit(1)
	}
	lambda.Start(func(ctx context.Context, event Event) (Response, error) {
		defer host.flushMetrics()
		return handler(ctx, event)
	})
}

func newHost(ctx context.Context) (h *Host, err error) {
	h = &Host{}
	if h.aws, err = config.LoadDefaultConfig(ctx); err != nil {
		return nil, err
	}
	if h.settings, err = readSettings(ctx, h.aws); err != nil {
		return nil, err
	}
	h.log = h.settings.JSONLogger(os.Stdout)
	slog.SetDefault(h.log)
	h.metrics = emf.New(os.Stdout, string(h.settings.TablePrefix))
	h.store, err = app.DynamoDB(ctx, h.settings)
	return h, err
}

// appConfig is for a function that only pushes.
func (h *Host) appConfig() app.Config {
	return app.Config{
		Settings: h.settings, Store: h.store, Log: h.log, Metrics: h.metrics, Keyless: true, Relayed: true, MaxPushes: maxPushes,
		Memory: int64(lambdacontext.MemoryLimitInMB) << 20,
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
