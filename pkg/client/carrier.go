package client

import (
	"slices"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// carrier holds the acknowledgements that a consumer's next receive is to carry. It takes them only
// while that receive is near: none may wait for a long poll or a pause, since an order key waits too.
type carrier struct {
	mu      sync.Mutex
	open    bool
	waiting []*carried
}

// carried is one acknowledgement. Done is closed once result and sent are set.
type carried struct {
	receipt string
	done    chan struct{}
	// result is nil if the receipt needs a call of its own. Sent then says that it may be spent already.
	result *wire.Result
	sent   bool
}

// offer returns nil if no receive is near.
func (c *carrier) offer(receipt string) *carried {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open {
		return nil
	}
	ack := &carried{receipt: receipt, done: make(chan struct{})}
	c.waiting = append(c.waiting, ack)
	return ack
}

// await returns once a receive has carried the acknowledgement, or none has taken it in time.
func (c *carrier) await(ack *carried) {
	select {
	case <-ack.done:
		return
	case <-time.After(slowRequest):
	}
	c.mu.Lock()
	at := slices.Index(c.waiting, ack)
	if at >= 0 {
		c.waiting = slices.Delete(c.waiting, at, at+1)
		close(ack.done)
	}
	c.mu.Unlock()
	<-ack.done
}

// expectReceive starts to take acknowledgements.
func (c *carrier) expectReceive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open = true
}

// take returns as many as one receive carries.
func (c *carrier) take() (acks []*carried) {
	c.mu.Lock()
	defer c.mu.Unlock()
	count := min(len(c.waiting), model.MaxBatch)
	acks, c.waiting = c.waiting[:count:count], c.waiting[count:]
	return acks
}

// shut stops taking acknowledgements, and sends those that wait back to their owners.
func (c *carrier) shut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ack := range c.waiting {
		close(ack.done)
	}
	c.open, c.waiting = false, nil
}

// answerCarried gives the acknowledgements that a receive took its results, which are missing if it failed.
func answerCarried(acks []*carried, results []wire.Result) {
	for i, ack := range acks {
		ack.sent = true
		if len(results) == len(acks) {
			ack.result = &results[i]
		}
		close(ack.done)
	}
}
