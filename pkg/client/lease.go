package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// ErrLeaseLost is the cause with which a handler's context ends when its lease could not be
// renewed. Another consumer may have the message by then.
var ErrLeaseLost = errors.New("the message's lease is lost")

// renewalsPerLease leaves time for a second renewal if the first fails.
const renewalsPerLease = 3

// lease is one message that a consumer holds.
type lease struct {
	*Consumer
	id, receipt string
	attempt     int
	freeSlot    func()
}

// run handles the message, and then acknowledges or releases it. The context running ends when the
// consumer is told to stop, and working ends StopTimeout later.
func (l *lease) run(running, working context.Context, message *wire.Message) {
	if running.Err() != nil {
		l.release(working, wire.Extend{Untried: true})
		return
	}
	failure, lost := l.work(working, message)
	switch {
	case lost != nil:
		l.report("renew", lost)
	case failure == nil:
		l.acknowledge(working)
	case working.Err() != nil:
		l.release(working, wire.Extend{Untried: true})
	case l.options.Backoff != nil:
		l.report("handle", failure)
		l.release(working, wire.Extend{Failed: true, VisibilitySeconds: new(wholeSeconds(l.options.Backoff(l.attempt)))})
	default:
		l.report("handle", failure)
		l.release(working, wire.Extend{Backoff: true})
	}
}

// Handle runs a handler on one message that was just received with the given visibility, and renews
// its lease meanwhile. It returns nil once the message is acknowledged. After a failure the message
// is released as a Consumer would release it.
func (r Receiver) Handle(ctx context.Context, message *wire.Message, visibility time.Duration, handler Handler) error {
	held := lease{Consumer: r.NewConsumer(handler, ConsumerOptions{Visibility: visibility}), id: message.ID, receipt: message.Receipt}
	failure, lost := held.work(ctx, message)
	if lost != nil {
		return lost
	}
	stopped := ctx.Err() != nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	if failure == nil {
		_, err := only(r.Ack(ctx, held.receipt))
		return err
	}
	_, err := only(r.Extend(ctx, wire.Extend{Receipts: []string{held.receipt}, Untried: stopped, Backoff: !stopped}))
	return errors.Join(failure, err)
}

// work runs the handler under the lease, and returns its result, or why the lease was lost.
func (l *lease) work(working context.Context, message *wire.Message) (failure, lost error) {
	ctx, cancel := context.WithCancelCause(working)
	defer cancel(nil)
	done := make(chan error, 1)
	go l.handle(ctx, message, done)
	failure, lost = l.renewUntil(context.WithoutCancel(working), done)
	if lost != nil {
		cancel(ErrLeaseLost)
		return nil, errors.Join(ErrLeaseLost, lost, <-done)
	}
	return failure, nil
}

func (l *lease) handle(ctx context.Context, message *wire.Message, done chan<- error) {
	err := errors.New("the handler ended its goroutine")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		done <- err
	}()
	err = l.handler(ctx, message)
}

// renewUntil keeps the lease until the handler is done, and returns its result, or why the lease was lost.
func (l *lease) renewUntil(ctx context.Context, done <-chan error) (failure, lost error) {
	length := time.Duration(wholeSeconds(l.options.Visibility)) * time.Second
	expires := time.Now().Add(length)
	for {
		select {
		case failure := <-done:
			return failure, nil
		case <-time.After(min(length/renewalsPerLease, time.Until(expires))):
		}
		asked := time.Now()
		switch err := l.renew(ctx, expires); {
		case err == nil:
			expires = asked.Add(length)
		case transient(err) && time.Now().Before(expires):
			l.report("renew", err)
		default:
			return nil, err
		}
	}
}

func (l *lease) renew(ctx context.Context, expires time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, expires)
	defer cancel()
	result, err := only(l.source.Extend(ctx, wire.Extend{
		Receipts: []string{l.receipt}, VisibilitySeconds: new(wholeSeconds(l.options.Visibility)),
	}))
	if err == nil {
		l.receipt = result.Receipt
	}
	return err
}

// acknowledge leaves the receipt to the next receive if it can, and otherwise makes a call for it.
func (l *lease) acknowledge(ctx context.Context) {
	ack := l.acks.offer(l.receipt)
	if ack != nil {
		l.freeSlot()
		l.acks.await(ack)
	}
	if ack != nil && ack.result != nil {
		if err := ack.result.Err(); err != nil {
			l.report("acknowledge", err)
		}
		return
	}
	l.finish(ctx, "acknowledge", func(ctx context.Context) ([]wire.Result, error) {
		results, err := l.source.Ack(ctx, l.receipt)
		if err == nil && ack != nil && ack.sent && results[0].Code == model.StaleReceipt {
			results[0] = wire.Result{OK: true} // the receive got as far as its acknowledgements
		}
		return results, err
	})
}

func (l *lease) release(ctx context.Context, how wire.Extend) {
	how.Receipts = []string{l.receipt}
	l.finish(ctx, "release", func(ctx context.Context) ([]wire.Result, error) { return l.source.Extend(ctx, how) })
}

func (l *lease) finish(ctx context.Context, step string, request func(context.Context) ([]wire.Result, error)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	if _, err := only(request(ctx)); err != nil {
		l.report(step, err)
	}
}

func (l *lease) report(step string, err error) {
	l.options.OnError(fmt.Errorf("%s message %s: %w", step, l.id, err))
}

func only(results []wire.Result, err error) (wire.Result, error) {
	if err != nil {
		return wire.Result{}, err
	}
	return results[0], results[0].Err()
}
