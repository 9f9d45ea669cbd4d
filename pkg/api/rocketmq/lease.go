package rocketmq

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Push consumers never renew a lease, so the door does it for them.
const (
	// pushLease is how long their messages stay hidden after this process has crashed.
	pushLease  = 30 * time.Second
	renewAfter = pushLease / 2
	// maxLeases is far above the 1,024 messages that clients cache by default.
	maxLeases     = 1 << 16
	extendTimeout = 5 * time.Second
)

type lease struct {
	from    model.Ref
	renewed time.Time
}

type lastReceive struct {
	attemptID string
	from      model.Ref
	receipts  []string
	// doubtful says that the connection broke before the client's next receive.
	doubtful bool
}

// hold starts to renew the leases of a batch, unless the consumer has gone meanwhile.
func (c *consumer) hold(topic, attemptID string, got *batch) bool {
	now, receipts := time.Now(), got.receipts()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gone {
		return false
	}
	for _, receipt := range receipts {
		c.leases[receipt] = lease{from: got.from, renewed: now}
	}
	c.lastReceives[topic] = lastReceive{attemptID: attemptID, from: got.from, receipts: receipts}
	return true
}

func (c *consumer) holdsTooMuch() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.leases) >= maxLeases
}

// forget stops renewing leases. The consumer may be nil.
func (c *consumer) forget(receipts ...string) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, receipt := range receipts {
		delete(c.leases, receipt)
	}
}

// releaseLost hands back a batch that never arrived, which a client shows by repeating its attempt id.
// After a broken connection not every client does. That batch is no longer renewed, and so comes
// again if it was lost.
func (c *consumer) releaseLost(ctx context.Context, topic, attemptID string) {
	c.mu.Lock()
	last := c.lastReceives[topic]
	delete(c.lastReceives, topic)
	c.mu.Unlock()
	if attemptID != "" && attemptID == last.attemptID {
		c.extend(ctx, last.from, last.receipts, broker.Extension{})
	} else if last.doubtful {
		c.forget(last.receipts...)
	}
}

// renew extends the leases that need it, and reports false if the consumer's key no longer works.
func (c *consumer) renew(ctx context.Context) bool {
	due := c.leasesRenewedBefore(time.Now().Add(-renewAfter))
	if len(due) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, extendTimeout)
	defer cancel()
	if model.CodeOf(c.host.Broker.Keys.Confirm(ctx, c.who)) == model.Unauthenticated {
		return false
	}
	c.extendAll(ctx, due, broker.Extension{Visibility: pushLease, KeepReceipt: true})
	return true
}

// end records that the consumer has gone, and ends its leases as the extension says.
func (c *consumer) end(ctx context.Context, extension broker.Extension) {
	c.mu.Lock()
	ended := c.gone
	c.gone = true
	c.mu.Unlock()
	if !ended {
		c.extendAll(ctx, c.leasesRenewedBefore(time.Now()), extension)
	}
}

func (c *consumer) leasesRenewedBefore(limit time.Time) map[model.Ref][]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := map[model.Ref][]string{}
	for receipt, lease := range c.leases {
		if !lease.renewed.After(limit) {
			found[lease.from] = append(found[lease.from], receipt)
		}
	}
	return found
}

func (c *consumer) extendAll(ctx context.Context, receipts map[model.Ref][]string, extension broker.Extension) {
	var calls errgroup.Group
	calls.SetLimit(16)
	for from, all := range receipts {
		for some := range slices.Chunk(all, model.MaxBatch) {
			calls.Go(func() error {
				c.extend(ctx, from, some, extension)
				return nil
			})
		}
	}
	_ = calls.Wait() // extend deals with failures
}

// extend changes leases on the consumer's behalf, even if ctx has ended. After any change but a
// renewal, they are no longer renewed. A renewal that fails for a passing reason is tried again by watch.
func (c *consumer) extend(ctx context.Context, from model.Ref, receipts []string, extension broker.Extension) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), extendTimeout)
	defer cancel()
	now, renewal := time.Now(), extension.Visibility == pushLease
	results, err := c.host.Broker.Extend(ctx, c.who, from, receipts, extension)
	if transient(err) {
		c.host.Log.WarnContext(ctx, "the leases of a RocketMQ consumer could not be changed", "group", from.Name, "topic", from.Topic, "error", err)
		if renewal {
			return
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, receipt := range receipts {
		if _, held := c.leases[receipt]; held && renewal && err == nil && results[i].Err == nil {
			c.leases[receipt] = lease{from: from, renewed: now}
		} else {
			delete(c.leases, receipt)
		}
	}
}
