package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/metric"
)

const (
	maxHeaderBytes = 64 << 10
	// answerTimeout runs from a request's headers to the end of a small answer, so it must outlast
	// the slowest upload and the longest wait.
	answerTimeout = 5 * time.Minute
	// idleTimeout outlasts the idle time of the usual clients and load balancers, so that the server
	// does not close a connection just as they reuse it.
	idleTimeout = 2 * time.Minute
	// spareConnections are allowed beyond one for each request that can be admitted.
	spareConnections = 8192
)

// listen opens the address that a flag gave. It is closed with the server.
func (s *Server) listen(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", strings.TrimSpace(address))
	if err != nil {
		return nil, fmt.Errorf("%w; stop what uses that address, or give %s another HOST:PORT", err, flag)
	}
	s.closers = append(s.closers, func() error {
		listener.Close() // already closed if it was served
		return nil
	})
	return listener, nil
}

func listensEverywhere(listener net.Listener) bool {
	return listener.Addr().(*net.TCPAddr).IP.IsUnspecified()
}

// baseURL keeps the host as it was given, which a certificate may name, with the port that was bound.
func baseURL(address string, listener net.Listener, secure bool) string {
	host, _, _ := net.SplitHostPort(strings.TrimSpace(address))
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	if listensEverywhere(listener) {
		host = "127.0.0.1"
	}
	if secure {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}

func (s *Server) serveHTTP(listener net.Listener, secure *tls.Config, handler http.Handler) {
	// One account may have this many requests, and a quarter more are kept for the others.
	requests := s.config.MaxWaiting + 3*s.config.MaxRequests
	open := &connections{limit: int64(requests + requests/4 + spareConnections), metrics: s.Metrics}
	server := &http.Server{
		Handler: coalescing(handler), ConnContext: withConn, ConnState: open.track, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: app.ReadTimeout, WriteTimeout: answerTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	server.RegisterOnShutdown(open.closeUnused)
	listener = coalescingListener{listener.(*net.TCPListener)}
	if secure != nil {
		// This offers HTTP/1.1 alone, where one connection is one request and its limits are known.
		listener = tls.NewListener(listener, secure)
	}
	s.serve(func() error { return server.Serve(listener) }, func(ctx context.Context) {
		if err := server.Shutdown(ctx); err != nil {
			s.log.WarnContext(ctx, "cutting off requests that did not finish in time")
			server.Close()
		}
	})
}

// connections bounds a server's connections, and knows those that have not carried a request yet.
type connections struct {
	limit   int64
	metrics metric.Recorder
	count   atomic.Int64
	unused  sync.Map // of net.Conn
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		c.unused.Store(conn, nil)
		if c.count.Add(1) > c.limit {
			c.metrics.Add("", metric.Refused, 1)
			conn.Close()
		}
	case http.StateActive:
		c.unused.Delete(conn)
	case http.StateClosed, http.StateHijacked:
		c.unused.Delete(conn)
		c.count.Add(-1)
	case http.StateIdle:
	}
}

// closeUnused spares a shutdown the five seconds that net/http waits for a client's spare connections.
func (c *connections) closeUnused() {
	for conn := range c.unused.Range {
		conn.(net.Conn).Close()
	}
}
