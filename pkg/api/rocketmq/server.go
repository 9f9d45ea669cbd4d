// Package rocketmq is the door for RocketMQ 5 clients: it serves their gRPC protocol and translates
// each call into one of the broker's.
package rocketmq

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// maxRequestBytes leaves room for properties beside the largest body.
	maxRequestBytes   = model.MaxBodyLimit + 2*model.MaxMetadataBytes
	maxHeaderBytes    = 16 << 10
	maxStreamsPerConn = 1024
	handshakeTimeout  = 10 * time.Second
	pingAfter         = 30 * time.Second
)

// Server serves RocketMQ clients.
type Server struct {
	host      *api.Host
	grpc      *grpc.Server
	consumers consumers
	producers producers
	// budgets holds a *budget for each account.
	budgets sync.Map

	stopping chan struct{}
	stop     func()
}

// New returns a Server that takes TLS and plaintext on one port. With a nil config it makes a
// self-signed certificate, which the clients that default to TLS accept.
func New(host *api.Host, config *tls.Config) (*Server, error) {
	credentials, err := newOptionalTLS(config)
	if err != nil {
		return nil, err
	}
	s := &Server{host: host, stopping: make(chan struct{})}
	s.stop = sync.OnceFunc(func() { close(s.stopping) })
	s.consumers = consumers{
		host: host, stopping: s.stopping, limit: maxConsumers, byClient: map[client]*consumer{}, byAccount: map[string]int{},
	}
	s.producers = producers{host: host, byAccount: map[string]*accountProducers{}}
	s.grpc = grpc.NewServer(
		grpc.Creds(credentials),
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(maxStreamsPerConn),
		grpc.InTapHandle(limitCallTime),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingAfter}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		// Windows of a fixed size save the ping with which gRPC would size them. gRPC still widens a
		// stream's window for a large request.
		grpc.StaticStreamWindowSize(128<<10),
		grpc.StaticConnWindowSize(8<<20),
		// Reusing goroutines saves growing a stack for each call. Calls mostly wait for the disk, so
		// each core needs many.
		grpc.NumStreamWorkers(uint32(64*runtime.GOMAXPROCS(0))),
	)
	s.grpc.RegisterService(s.service(), nil)
	return s, nil
}

// Serve accepts clients until Shutdown, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.grpc.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Shutdown ends Telemetry streams and the broker's waiting receives, lets other calls finish until
// ctx ends, and hands back what push consumers hold. The store must stay open until it returns.
func (s *Server) Shutdown(ctx context.Context) {
	s.stop()
	s.host.Broker.StopWaiting()
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
	s.consumers.watching.Wait()
	s.producers.watching.Wait()
}
