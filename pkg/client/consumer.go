package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const (
	defaultWait        = 20 * time.Second
	defaultStopTimeout = 30 * time.Second
	// receiveGrace lets a receive that has found messages answer, so that a stop can hand them back.
	receiveGrace = 500 * time.Millisecond
	// finishTimeout bounds an acknowledgement or a hand-back, which a stop does not cancel.
	finishTimeout = 15 * time.Second
	// resyncEvery is well within the time for which the server remembers a consumer's Lite topics.
	resyncEvery = 30 * time.Second
)

// Handler works on one message. Returning nil acknowledges it; an error or a panic releases it for
// a later attempt. The context ends if the lease is lost, or StopTimeout after a stop.
type Handler func(ctx context.Context, message *wire.Message) error

// ConsumerOptions shape a Consumer. The zero value handles one message at a time.
type ConsumerOptions struct {
	// Concurrency is how many handlers run at once. Messages with the same order key never do.
	Concurrency int
	// Visibility is the length of a lease, which is renewed while its handler runs. It is how long
	// a crashed consumer's messages stay hidden. The default is 30 s.
	Visibility time.Duration
	// Wait is the length of one long poll: by default 20 s, at most 30 s.
	Wait time.Duration
	// StopTimeout is how long handlers may go on after Run's context ends. The default is 30 s.
	StopTimeout time.Duration
	// Backoff says how long a message stays hidden after its attempt, counted from 1, has failed.
	// The default is the server's schedule: 1 s, 5 s, 10 s, 30 s and so on, up to 2 h.
	Backoff func(attempt int) time.Duration

	// Filter is for a CLUSTERING group. Nil takes the group's own.
	Filter *wire.Filter
	// LiteTopics is the first set of a consumer of a LITE_SELECTIVE group. It may be empty, but not nil.
	LiteTopics []string
	// Name tells this consumer of a LITE_SELECTIVE group from the others. The default is random.
	Name string
	// OnLost is told which Lite topics other consumers of an exclusive group own, whenever that changes.
	OnLost func(liteTopics []string)

	// OnError is told of each failure that the consumer outlives, perhaps from several goroutines at
	// once. The default logs it with slog.
	OnError func(error)
}

// Consumer receives messages and runs a handler for each.
type Consumer struct {
	source  Receiver
	handler Handler
	options ConsumerOptions
	acks    carrier

	// liteMu is held across the request that tells the server, so that sets arrive in order.
	liteMu     sync.Mutex
	liteTopics []string
	synced     time.Time
}

// NewConsumer returns a consumer of the queue or group. It does nothing until Run.
func (r Receiver) NewConsumer(handler Handler, options ConsumerOptions) *Consumer {
	options.Concurrency = max(options.Concurrency, 1)
	options.Visibility = cmp.Or(options.Visibility, model.DefaultVisibility)
	options.Wait = cmp.Or(options.Wait, defaultWait)
	options.StopTimeout = cmp.Or(options.StopTimeout, defaultStopTimeout)
	options.Name = cmp.Or(options.Name, rand.Text())
	if options.OnError == nil {
		options.OnError = func(err error) { slog.Warn("kurir consumer", "error", err) }
	}
	return &Consumer{source: r, handler: handler, options: options, liteTopics: slices.Clone(options.LiteTopics)}
}

// Run consumes until ctx ends, and then returns nil once each message that it holds is finished or
// handed back. It outlives outages and filter conflicts. It stops in the same way, but returns the
// error, if waiting cannot help: the key is refused, the queue is gone, an option is wrong.
func (c *Consumer) Run(ctx context.Context) error {
	running, stop := context.WithCancel(ctx)
	working, abort := outlive(running, c.options.StopTimeout)
	defer abort()
	var handlers sync.WaitGroup
	// A slot is taken for each message, from before it is received until its lease ends or
	// its acknowledgement waits for the next receive.
	slots := make(chan struct{}, c.options.Concurrency)
	err := c.poll(running, slots, func(message *wire.Message) {
		handlers.Go(func() {
			held := lease{Consumer: c, id: message.ID, receipt: message.Receipt, attempt: message.Attempt}
			held.freeSlot = sync.OnceFunc(func() { <-slots })
			held.run(running, working, message)
			held.freeSlot()
		})
	})
	stop()
	handlers.Wait()
	c.leave(ctx)
	return err
}

func (c *Consumer) poll(ctx context.Context, slots chan struct{}, start func(*wire.Message)) error {
	receiving, abort := outlive(ctx, receiveGrace)
	defer abort()
	defer c.acks.shut()
	var lost []string
	filled := false
	for pauses := newBackoff(); ; {
		c.acks.expectReceive()
		room := reserve(ctx, slots)
		if ctx.Err() != nil {
			return nil
		}
		// While there is a backlog, no receive waits, so that the next can carry the acknowledgements of
		// the handlers that are still running.
		received, err := c.receiveAndAck(receiving, room, !filled || len(slots) == room)
		filled = len(received.Messages) == room
		c.acks.expectReceive()
		for i := range received.Messages {
			start(&received.Messages[i])
		}
		for range room - len(received.Messages) {
			<-slots
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			pauses.Reset()
			if c.options.OnLost != nil && !slices.Equal(lost, received.LostLiteTopics) {
				lost = received.LostLiteTopics
				c.options.OnLost(slices.Clone(lost))
			}
		case transient(err) || CodeOf(err) == model.FilterConflict:
			c.acks.shut()
			c.options.OnError(fmt.Errorf("receive: %w", err))
			select {
			case <-time.After(pauses.NextBackOff()):
			case <-ctx.Done():
			}
		default:
			return err
		}
	}
}

// reserve waits for one free slot, and takes as many more as there are and one receive can fill.
func reserve(ctx context.Context, slots chan struct{}) (taken int) {
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		return 0
	}
	taken = 1
	for yieldedAt := 0; taken < model.MaxBatch; {
		select {
		case slots <- struct{}{}:
			taken++
			continue
		default:
		}
		if taken == yieldedAt || taken == cap(slots) {
			break
		}
		// Quick handlers end within a yield, and their slots then need no receive of their own.
		yieldedAt = taken
		runtime.Gosched()
	}
	return taken
}

func (c *Consumer) receiveAndAck(ctx context.Context, room int, waits bool) (wire.Received, error) {
	// With one message for each key, the server's leases keep the order, and nothing queues up here.
	options := wire.Receive{Max: room, OnePerKey: true, Filter: c.options.Filter, VisibilitySeconds: wholeSeconds(c.options.Visibility)}
	acks := c.acks.take()
	for _, ack := range acks {
		options.Ack = append(options.Ack, ack.receipt)
	}
	if waits {
		options.WaitSeconds = wholeSeconds(c.options.Wait)
		c.acks.shut()
	}
	received, err := c.receive(ctx, options)
	answerCarried(acks, received.AckResults)
	return received, err
}

func (c *Consumer) receive(ctx context.Context, options wire.Receive) (wire.Received, error) {
	if c.options.LiteTopics == nil {
		return c.source.Receive(ctx, options)
	}
	options.Consumer = c.options.Name
	if err := c.resync(ctx, resyncEvery); err != nil {
		return wire.Received{}, err
	}
	received, err := c.source.Receive(ctx, options)
	if CodeOf(err) == model.NotFound { // the server has forgotten this consumer
		return wire.Received{}, c.resync(ctx, 0)
	}
	return received, err
}

// SetLiteTopics replaces the consumer's Lite topics, before Run or during it, from a handler too.
// If it fails, the consumer keeps the set that it had.
func (c *Consumer) SetLiteTopics(ctx context.Context, names ...string) error {
	if c.options.LiteTopics == nil {
		return errors.New("this consumer was made without ConsumerOptions.LiteTopics")
	}
	c.liteMu.Lock()
	defer c.liteMu.Unlock()
	return c.sendLiteTopics(ctx, slices.Clone(names))
}

func (c *Consumer) resync(ctx context.Context, after time.Duration) error {
	c.liteMu.Lock()
	defer c.liteMu.Unlock()
	if time.Since(c.synced) < after {
		return nil
	}
	return c.sendLiteTopics(ctx, c.liteTopics)
}

func (c *Consumer) sendLiteTopics(ctx context.Context, names []string) error {
	c.synced = time.Time{}
	_, err := setLiteTopics(ctx, c.source.from.consumer(c.options.Name), names)
	if err == nil {
		c.liteTopics, c.synced = names, time.Now()
	}
	return err
}

// leave frees the consumer's Lite topics now, and not only once the server has forgotten it.
func (c *Consumer) leave(ctx context.Context) {
	if c.options.LiteTopics == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	c.liteMu.Lock()
	c.synced = time.Time{}
	err := c.source.from.consumer(c.options.Name).delete(ctx)
	c.liteMu.Unlock()
	if err != nil && transient(err) {
		c.options.OnError(fmt.Errorf("leave the group: %w", err))
	}
}

// outlive returns a context that ends a while after its parent does.
func outlive(parent context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	detach := context.AfterFunc(parent, func() {
		select {
		case <-time.After(by):
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		detach()
		cancel()
	}
}

func wholeSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
