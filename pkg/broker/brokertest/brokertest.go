// Package brokertest starts a Broker for a test, in real time or inside a synctest bubble.
package brokertest

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

// RootKey is the root key of a test's broker.
var RootKey = auth.Root{KeyID: "testid", Secret: "testsecret", Account: "1234567890"}

// Root is the caller that RootKey authenticates as.
var Root = model.Caller{KeyID: RootKey.KeyID, Account: RootKey.Account, Role: model.Admin, Root: true}

// New returns a broker that works its agenda until the test ends. Unless an option changes that, it
// has an embedded store of its own and may push to loopback.
func New(t testing.TB, options ...func(*broker.Config)) *broker.Broker {
	t.Helper()
	config := broker.Config{Root: RootKey, Log: logger(t)}
	config.Push.AllowEndpoints = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	config.Push.AllowSubscriberEndpoints, config.Push.Resolver = config.Push.AllowEndpoints, localNames{}
	config.Push.PublicURL = func(context.Context) (string, error) { return "http://127.0.0.1", nil }
	for _, option := range options {
		option(&config)
	}
	if config.Store == nil {
		config.Store = embeddedtest.New(t)
	}
	b := broker.New(config)
	var working sync.WaitGroup
	ctx := t.Context() // a fuzz test forbids this call once its target runs
	working.Go(func() { b.Work(ctx, 1024, 0) })
	t.Cleanup(func() {
		working.Wait()
		b.Pusher.Close()
	})
	return b
}

// NewHost returns what a door needs, around a broker from New.
func NewHost(t testing.TB, options ...func(*broker.Config)) *api.Host {
	t.Helper()
	return &api.Host{Broker: New(t, options...), Log: logger(t), Metrics: metric.Discard{}}
}

func logger(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
}

// localNames knows only localhost, so that no test asks a name server.
type localNames struct{}

func (localNames) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if host != "localhost" {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}
