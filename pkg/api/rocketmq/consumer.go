package rocketmq

import (
	"context"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// maxConsumers is for each account, so that none can shut out another.
	maxConsumers = 20000
	// silenceLimit is how long a consumer without an open stream is trusted. Clients send a heartbeat every 10 seconds.
	silenceLimit = 40 * time.Second
	// reconnectGrace is how long it has to be heard from again once its Telemetry stream has ended.
	reconnectGrace = 5 * time.Second
	watchEvery     = time.Second
)

// consumers are the consumers that this process is in touch with. Nothing here has to survive it.
type consumers struct {
	host     *api.Host
	stopping <-chan struct{}
	watching sync.WaitGroup
	limit    int

	mu        sync.RWMutex
	byClient  map[client]*consumer
	byAccount map[string]int
}

// consumer is one client that receives.
type consumer struct {
	client
	host *api.Host
	// joining is held while its Settings register its groups. A receive waits for that, since it
	// would register them without the FIFO setting.
	joining sync.Mutex

	mu sync.Mutex
	// streams counts open Telemetry streams and receives. Without one, it is gone after trustedUntil.
	streams      int
	trustedUntil time.Time
	gone         bool
	clientType   rmqpb.ClientType
	// inOrder is the FIFO setting in the first answer that it got. Clients ignore later ones.
	inOrder   *bool
	liteGroup *model.Ref
	// started is nil until its first resync of Lite topics, and closed shortly after the answer.
	started chan struct{}
	// connected is when it was first heard from.
	connected time.Time
	// subscribed holds when it first asked for each topic's route, or zero once it has its group there.
	subscribed map[string]time.Time
	leases     map[string]lease
	// lastReceives holds, for each topic, what the latest receive leased.
	lastReceives map[string]lastReceive
}

// find returns nil for a client that is not known.
func (all *consumers) find(id client) *consumer {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return all.byClient[id]
}

// open registers a consumer if need be, and counts one more open stream of it, until close.
func (all *consumers) open(id client) (*consumer, error) {
	if c := all.find(id); c != nil && c.open() {
		return c, nil
	}
	if err := id.who.May(model.Consume, id.who.Prefix+"*"); err != nil {
		return nil, err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if c := all.byClient[id]; c != nil && c.open() {
		return c, nil
	}
	if all.byAccount[id.who.Account] >= all.limit {
		return nil, model.Errorf(model.Busy, "%d consumers of this account are already connected, which is the limit", all.limit)
	}
	c := &consumer{
		client: id, host: all.host, connected: time.Now(),
		subscribed: map[string]time.Time{}, leases: map[string]lease{}, lastReceives: map[string]lastReceive{},
	}
	c.open()
	all.byClient[id] = c
	all.byAccount[id.who.Account]++
	all.watching.Go(func() {
		c.watch(all.stopping)
		all.mu.Lock()
		defer all.mu.Unlock()
		all.byAccount[id.who.Account]--
		if all.byClient[id] == c {
			delete(all.byClient, id)
		}
	})
	return c, nil
}

func (c *consumer) open() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams++
	c.trustedUntil = time.Now().Add(silenceLimit)
	return !c.gone
}

func (c *consumer) close(telemetry bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams--
	if !telemetry {
		return
	}
	c.trustedUntil = time.Now().Add(reconnectGrace)
	for topic, last := range c.lastReceives {
		last.doubtful = true
		c.lastReceives[topic] = last
	}
}

// watch renews the consumer's leases for as long as it lives.
func (c *consumer) watch(stopping <-chan struct{}) {
	ctx, ticker := context.Background(), time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-stopping:
			// The client is still at work. The pause lets it acknowledge through the next server.
			c.end(ctx, broker.Extension{Visibility: reconnectGrace, KeepReceipt: true, Refund: true})
			return
		case <-ticker.C:
		}
		if !c.alive() || !c.renew(ctx) {
			// The attempts stay spent, or a message that crashes its consumers would never be a dead letter.
			c.end(ctx, broker.Extension{KeepReceipt: true})
			return
		}
	}
}

func (c *consumer) alive() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.gone && (c.streams > 0 || time.Now().Before(c.trustedUntil))
}

func (c *consumer) noteKind(kind rmqpb.ClientType) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clientType = kind
}

// kind waits for Settings that are being answered.
func (c *consumer) kind() rmqpb.ClientType {
	c.joining.Lock()
	defer c.joining.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.clientType
}

func (c *consumer) noteOrder(fifo bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inOrder == nil {
		c.inOrder = &fifo
	}
}

// worksInOrder reports whether the consumer works through a batch one message at a time.
func (c *consumer) worksInOrder() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.inOrder != nil && *c.inOrder
}

// noteLiteGroup remembers where the consumer, which may be nil, has Lite topics.
func (c *consumer) noteLiteGroup(ref model.Ref) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.liteGroup = &ref
}

func (c *call) heartbeat(_ context.Context, request *rmqpb.HeartbeatRequest, _ *rmqpb.HeartbeatResponse) error {
	if consumer := c.consumers.find(c.client); consumer != nil {
		consumer.open()
		consumer.close(false)
		if isLite(request.GetClientType()) {
			consumer.noteKind(request.GetClientType())
		}
	}
	return nil
}

// terminate hands back what a consumer still holds, and frees its Lite topics.
func (c *call) terminate(ctx context.Context, _ *rmqpb.NotifyClientTerminationRequest, _ *rmqpb.NotifyClientTerminationResponse) error {
	consumer := c.consumers.find(c.client)
	if consumer == nil {
		return nil
	}
	consumer.end(ctx, broker.Extension{KeepReceipt: true, Refund: true})
	consumer.mu.Lock()
	joined := consumer.liteGroup
	consumer.mu.Unlock()
	if joined == nil {
		return nil
	}
	_, err := c.broker.Groups.ChangeLiteTopics(ctx, c.who, joined.Topic, joined.Name, c.id, group.LiteChange{Action: group.LiteLeave})
	if transient(err) {
		return err
	}
	return nil
}
