// Package endpoint knows each type of endpoint: how its address is read and checked, and how a
// message is rendered, signed and sent to it. It knows nothing of retries, breakers or rates.
package endpoint

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

const storeTimeout = 10 * time.Second

// Config is what Endpoints are made of. All but the providers are required.
type Config struct {
	Lanes   *lane.Keeper
	Catalog *catalog.Catalog
	Now     func() time.Time
	Log     *slog.Logger
	// PublicURL says where receivers fetch certificates.
	PublicURL func(context.Context) (string, error)
	// Client dials through Guard.
	Guard  *transport.Guard
	Client *transport.Client
	// These two serve the endpoints that subscribers choose. They share no connection with the others.
	SubscriberGuard  *transport.Guard
	SubscriberClient *transport.Client

	Mail, SMS, Mobile Provider
	AWS               AWS
}

// Endpoints reaches the endpoints that one server is able and allowed to.
type Endpoints struct {
	config  Config
	lanes   *lane.Keeper
	catalog *catalog.Catalog
	now     func() time.Time
	log     *slog.Logger
	guard   *transport.Guard
	client  *transport.Client
	keys    *keyring
}

// New returns the Endpoints of a server. It does not touch the store.
func New(config Config) *Endpoints {
	return &Endpoints{
		config: config, lanes: config.Lanes, catalog: config.Catalog, now: config.Now, log: config.Log,
		guard: config.Guard, client: config.Client, keys: newKeyring(config.Catalog, config.Now),
	}
}

// Push is one try to deliver one message. A Sender fills in how it went.
type Push struct {
	// Entry is the ID of the message's entry in the subscription's backlog.
	Entry   model.ID
	Message *model.Message
	// Attempt counts from 1.
	Attempt int
	// Served holds a hash of each receiver that a provider has reached, in this try or an earlier one.
	Served []byte

	// Failure is nil if the message arrived or the push was postponed.
	Failure *transport.Failure
	// Answer is set if an HTTP endpoint took the message.
	Answer  transport.Answer
	Latency time.Duration
	// Postponed says that the push is not done through no fault of the endpoint. It spends no attempt.
	Postponed bool
}

// Sender delivers for one subscription, as that was configured at one moment.
type Sender interface {
	// Send tries each push, and fills in how it went.
	Send(ctx context.Context, batch []*Push)
}

// NewSender does what may be slow, such as making a key, before any push is timed.
func (e *Endpoints) NewSender(ctx context.Context, sub *model.Subscription) (Sender, error) {
	to, err := parse(&sub.SubscriptionSettings)
	switch {
	case err != nil:
		return nil, err
	case to.kind == model.HTTPEndpoint:
		return e.newHTTPSender(ctx, sub, to.url)
	case to.kind == model.QueueEndpoint:
		return &queueSender{e, sub, to.name}, nil
	case to.kind == model.LambdaEndpoint || to.kind == model.SQSEndpoint:
		return &awsSender{e, sub, to.name}, nil
	default:
		return &providerSender{e, sub, to.name}, nil
	}
}

// PublicURL returns where this service is reached from outside, without a final slash.
func (e *Endpoints) PublicURL(ctx context.Context) (string, error) {
	base, err := e.config.PublicURL(ctx)
	return strings.TrimRight(base, "/"), err
}

// LogAttr names a subscription in a log line.
func LogAttr(sub *model.Subscription) slog.Attr {
	return slog.Group("subscription", "account", sub.Account, "topic", sub.Topic, "name", sub.Name)
}
