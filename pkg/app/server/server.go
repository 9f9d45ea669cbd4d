// Package server is kurir as one long-running process: listeners, a store and the agenda's worker.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
)

const (
	dynamoStore = "dynamodb"
	// maxTasks is the number of subscriptions and long jobs that are worked on at once.
	maxTasks = 1024
	// drainTimeout is how long a shutdown waits for requests.
	drainTimeout = 10 * time.Second
)

// Server is a running kurir.
type Server struct {
	*app.App
	// URL is where the HTTP doors listen.
	URL string
	// RocketMQAddress is empty if that door is off.
	RocketMQAddress string
	// OwnRoutes are served at URL by the binary alone.
	OwnRoutes []app.Route

	config Config
	log    *slog.Logger
	tls    *tls.Config // nil if TLS is off
	// facts are the attributes of the log line that says the server is ready.
	facts []any
	// failed holds the first error that ended a listener.
	failed chan error
	// doors stop together and first; then closers run, last first.
	doors   []func(context.Context)
	closers []func() error
	// stopWork makes the worker begin nothing more.
	stopWork context.CancelFunc
}

// Start opens the store and the listeners, and returns once requests are being served. The context
// only bounds the start.
func Start(ctx context.Context, config Config, log *slog.Logger) (*Server, error) {
	s := &Server{config: config, log: log, failed: make(chan error, 1)}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	log.InfoContext(ctx, "ready", s.facts...)
	return s, nil
}

func (s *Server) start(ctx context.Context) (err error) {
	if s.tls, err = s.config.tlsConfig(s.log); err != nil {
		return err
	}
	if err := s.config.complete(s.log); err != nil {
		return err
	}
	listener, err := s.listen(ctx, "--listen", s.config.Listen)
	if err != nil {
		return err
	}
	s.URL = baseURL(s.config.Listen, listener, s.tls != nil)
	s.facts = append(s.facts, "url", s.URL)
	opened, err := s.openStore(ctx)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, opened.Close)

	measures := newMeasures()
	s.App, err = app.New(ctx, app.Config{
		Settings: s.config.Settings, Store: opened, Log: s.log, Metrics: measures, History: measures, AWS: app.DefaultAWS,
		Memory:    debug.SetMemoryLimit(-1), // reads GOMEMLIMIT
		PublicURL: func(context.Context) (string, error) { return s.URL, nil },
	})
	if err != nil {
		return err
	}
	s.facts = append(s.facts, "account", s.Account)
	if s.config.PublicURL == "" && listensEverywhere(listener) {
		s.log.WarnContext(ctx, "receivers on other machines cannot fetch signing certificates until --public-url is set")
	}

	metrics := s.metricsHandler(measures, opened)
	if err := s.serveMetrics(ctx, metrics); err != nil {
		return err
	}
	if err := s.serveRocketMQ(ctx); err != nil {
		return err
	}
	if err := s.Broker.Agenda.Reclaim(ctx); err != nil {
		return err
	}
	s.Broker.Events.Start(ctx)
	s.work()
	s.OwnRoutes = []app.Route{
		{Path: metricsPath, Handler: s.RootOnly(metrics)},
		{Path: backupPath, Handler: s.RootOnly(s.backupHandler(opened))},
		{Path: profilePath, Handler: s.RootOnly(profiles())},
	}
	s.serveHTTP(listener, s.tls, s.Handler(s.OwnRoutes...))
	return nil
}

func (s *Server) openStore(ctx context.Context) (store.Store, error) {
	if s.config.Store == dynamoStore {
		s.facts = append(s.facts, "tables", s.config.TablePrefix+"-*")
		return app.DynamoDB(ctx, s.config.Settings)
	}
	dir, err := DataFolder(s.config.Data)
	if err != nil {
		return nil, err
	}
	s.facts = append(s.facts, "data", dir)
	return embedded.Open(dir, embedded.Options{Logger: s.log, Saturated: saturated})
}

func (s *Server) work() {
	ctx, stop := context.WithCancel(context.Background())
	s.stopWork = stop
	var working sync.WaitGroup
	working.Go(func() { s.Broker.Work(ctx, maxTasks, 0) })
	s.closers = append(s.closers, func() error {
		stop()
		working.Wait()
		s.Broker.Pusher.Close()
		return nil
	})
}

// serve runs a door until it is stopped. Stop must let requests finish until its context ends.
func (s *Server) serve(run func() error, stop func(context.Context)) {
	s.doors = append(s.doors, stop)
	go func() {
		if err := run(); err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			select {
			case s.failed <- err:
			default:
			}
		}
	}()
}

// Wait serves until ctx ends or a listener fails, then closes the server.
func (s *Server) Wait(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
	case err = <-s.failed:
	}
	s.log.InfoContext(ctx, "stopping")
	if err = errors.Join(err, s.Close()); err == nil {
		s.log.InfoContext(ctx, "stopped")
	}
	return err
}

// finishLongPushes begins no more pushes, and keeps the doors open while those that may take minutes end.
func (s *Server) finishLongPushes() {
	s.stopWork()
	open := s.Broker.Pusher.LongRequests()
	if open == 0 {
		return
	}
	s.log.Info("waiting for long pushes to end; messages are still accepted", "requests", open)
	for s.Broker.Pusher.LongRequests() > 0 {
		time.Sleep(100 * time.Millisecond)
	}
}

// Close answers waiting receives, lets requests and pushes finish, and closes the store.
func (s *Server) Close() (err error) {
	if s.stopWork != nil {
		s.finishLongPushes()
	}
	if s.App != nil {
		s.Broker.StopWaiting()
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	var draining sync.WaitGroup
	for _, stop := range s.doors {
		draining.Go(func() { stop(ctx) })
	}
	draining.Wait()
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	s.doors, s.closers = nil, nil
	return err
}
