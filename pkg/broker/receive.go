package broker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// recheckEvery is how often a waiting receive looks at its key and its resource, not at its lane.
	recheckEvery = time.Second
	// screenBudget is how long one take goes on disposing of messages that it cannot hand over.
	screenBudget = 2 * time.Second
	// replyMargin is left between the end of a wait and the caller's deadline.
	replyMargin = 500 * time.Millisecond
)

// ReceiveOptions shape a receive. The zero value takes one message without waiting.
type ReceiveOptions struct {
	Max int
	// Wait ends early enough to answer within the context's deadline.
	Wait time.Duration
	// QueueWait takes Wait from the queue's PollingWait.
	QueueWait bool
	// Visibility is the length of the lease. Zero leaves it to the queue, or model.DefaultVisibility.
	Visibility time.Duration
	// OnePerKey is for a consumer that works on a batch in parallel.
	OnePerKey bool
	// Renewable gives receipts that last model.MaxVisibility, for as long as nobody else gets the
	// message, so that a door can renew the lease with Extension.KeepReceipt.
	Renewable bool

	// The rest are as in group.Interest.
	Filter     *model.Filter
	LiteTopics []string
	Consumer   string
	NeedsSet   bool
}

func (o *ReceiveOptions) complete(ref model.Ref) error {
	o.Max = cmp.Or(o.Max, 1)
	if (ref.Kind != model.GroupKind || ref.Dead) && (o.Filter != nil || o.LiteTopics != nil) {
		return model.Errorf(model.InvalidArgument, "only a receive from a group takes a filter or Lite topics")
	}
	return cmp.Or(
		model.InRange("the number of messages", o.Max, 1, model.MaxBatch),
		model.SecondsInRange("the wait", o.Wait, 0, model.MaxWait),
		model.SecondsInRange("visibility", o.Visibility, 0, model.MaxVisibility),
		model.CheckLabel("the consumer name", o.Consumer),
	)
}

// receiver is one call of Receive.
type receiver struct {
	*Broker
	ReceiveOptions
	who   model.Caller
	began time.Time
	// src is the member's own Source if there is a member, so that it follows the group's changes.
	src *resource.Source
	// member is nil unless the receive is from a group's backlog.
	member *group.Consumer
}

// Receive leases messages of a queue or group, or of its dead letters. It returns none, and no
// error, if none came in time. A first receive registers a group.
func (b *Broker) Receive(ctx context.Context, who model.Caller, ref model.Ref, options ReceiveOptions) ([]model.Delivery, error) {
	r, err := b.newReceiver(ctx, who, ref, options)
	if err != nil {
		return nil, err
	}
	return r.receive(ctx)
}

// AckAndReceive is Ack and then Receive. A receive that is refused acknowledges nothing. One that
// fails once the receipts are spent returns no messages instead of an error, so that the caller
// learns their results; the next call meets the cause.
func (b *Broker) AckAndReceive(
	ctx context.Context, who model.Caller, ref model.Ref, receipts []string, options ReceiveOptions,
) ([]Result, []model.Delivery, error) {
	if err := checkReceiptCount(receipts); err != nil {
		return nil, nil, err
	}
	r, err := b.newReceiver(ctx, who, ref, options)
	if err != nil {
		return nil, nil, err
	}
	results, err := r.src.Lane().Ack(ctx, receipts)
	if err != nil {
		return nil, nil, err
	}
	deliveries, err := r.receive(ctx)
	if model.CodeOf(err) == model.Internal && ctx.Err() == nil {
		b.metrics.Add(who.Account, metric.Errors, 1)
		b.dir.Log.ErrorContext(ctx, "a receive failed after its acknowledgements", "error", err)
	}
	return results, deliveries, nil
}

func (b *Broker) newReceiver(ctx context.Context, who model.Caller, ref model.Ref, options ReceiveOptions) (r receiver, err error) {
	if err := options.complete(ref); err != nil {
		return r, err
	}
	r = receiver{Broker: b, ReceiveOptions: options, who: who, began: time.Now()}
	if ref.Kind != model.GroupKind || ref.Dead {
		src, err := b.openToConsume(ctx, who, ref)
		r.src = &src
		return r, err
	}
	r.member, err = b.Groups.Consume(ctx, who, ref, group.Interest{
		Filter: r.Filter, LiteTopics: r.LiteTopics, Consumer: r.Consumer, NeedsSet: r.NeedsSet,
	})
	if err == nil {
		r.src = &r.member.Source
	}
	return r, err
}

func (b *Broker) openToConsume(ctx context.Context, who model.Caller, ref model.Ref) (resource.Source, error) {
	src, err := b.dir.Open(ctx, who, model.Consume, ref)
	if src.Subscription != nil {
		err = ref.Unsuited()
	}
	return src, err
}

func (r *receiver) receive(ctx context.Context) ([]model.Delivery, error) {
	deliveries, err := r.take(ctx)
	if len(deliveries) > 0 || err != nil {
		return deliveries, err
	}
	if r.QueueWait && r.src.Queue != nil {
		r.Wait = r.src.Queue.PollingWait
	}
	if deadline, limited := ctx.Deadline(); limited {
		r.Wait = min(r.Wait, time.Until(deadline)-replyMargin)
	}
	if r.Wait <= 0 {
		return nil, nil
	}
	deliveries, err = r.await(ctx)
	if len(deliveries) == 0 && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		// The wait was over, and only its last look outlasted replyMargin.
		return nil, nil
	}
	return deliveries, err
}

func (r *receiver) await(ctx context.Context) ([]model.Delivery, error) {
	if !r.waiting.TryTake(r.who.Account, 1) {
		r.metrics.Add(r.who.Account, metric.Refused, 1)
		return nil, model.Errorf(model.Busy, "%d receives of this account are already waiting, which is the limit; try again",
			r.waiting.Held(r.who.Account))
	}
	defer r.waiting.Give(r.who.Account, 1)
	waitCtx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(r.stopping, stop)()

	for started := time.Now(); ; {
		idle := time.Since(started)
		if idle >= r.Wait {
			return nil, nil
		}
		ready, err := r.pause(waitCtx, min(r.Wait-idle, recheckEvery), idle)
		if waitCtx.Err() != nil {
			return nil, ctx.Err()
		}
		if err = cmp.Or(err, r.recheck(ctx)); err != nil {
			return nil, err
		}
		if ready {
			if deliveries, err := r.take(ctx); len(deliveries) > 0 || err != nil {
				return deliveries, err
			}
		}
	}
}

func (r *receiver) pause(ctx context.Context, timeout, idle time.Duration) (ready bool, err error) {
	if r.served() {
		return r.src.Lane().Wait(ctx, r.selection(), timeout, idle)
	}
	select {
	case <-time.After(min(timeout, recheckEvery/10)):
	case <-ctx.Done():
	}
	return true, nil
}

func (r *receiver) served() bool { return r.member == nil || r.member.Served() }

func (r *receiver) selection() lane.Selection {
	if r.member == nil {
		return lane.Selection{}
	}
	return lane.Selection{Keys: r.member.Keys}
}

// recheck applies what changed during a wait, such as a revoked key or a purge.
func (r *receiver) recheck(ctx context.Context) (err error) {
	if err := r.Keys.Confirm(ctx, r.who); err != nil {
		return err
	}
	if r.member != nil {
		return r.member.Recheck(ctx)
	}
	*r.src, err = r.dir.Open(ctx, r.who, model.Consume, r.src.Ref)
	return err
}

// take claims until it has something to hand over, the lane has no more or its time is up.
func (r *receiver) take(ctx context.Context) ([]model.Delivery, error) {
	want := lane.Want{Max: r.Max, MaxBytes: r.rooms.BytesBack, Lease: cmp.Or(r.Visibility, model.DefaultVisibility)}
	if r.src.Queue != nil {
		want.Lease = cmp.Or(r.Visibility, r.src.Queue.Visibility)
	}
	if r.OnePerKey {
		want.MaxPerKey = 1
	}
	reserved, err := r.rooms.Reserve(ctx, r.who.Account, r.Max, r.src.MaxBytes(), r.began.Add(r.Wait))
	if err != nil {
		return nil, err
	}
	size := 0
	defer func() { reserved.Keep(size) }()
	for started := time.Now(); r.served() && time.Since(started) < screenBudget; {
		from := r.src.Lane()
		want.Selection = r.selection()
		entries, claimed, err := from.Claim(ctx, want)
		if claimed == 0 || err != nil {
			return nil, err
		}
		fit, deliveries, err := r.handOver(ctx, from, entries)
		if err != nil {
			// No consumer has seen them, so they must lose neither an attempt nor a lease's time.
			return nil, cmp.Or(err, from.Release(context.WithoutCancel(ctx), entries))
		}
		if len(fit) > 0 {
			size = lane.Size(fit)
			return deliveries, nil
		}
	}
	return nil, nil
}

// handOver returns the claimed entries that may reach this consumer, and their deliveries.
func (r *receiver) handOver(ctx context.Context, from *lane.Lane, entries []lane.Entry) (_ []lane.Entry, _ []model.Delivery, err error) {
	if r.member != nil {
		entries, err = r.member.Screen(ctx, entries)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, nil, err
	}
	deliveries, err := from.HandOver(ctx, entries, r.Renewable)
	return entries, deliveries, err
}
