package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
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

	// Filter is the consumer's, for a CLUSTERING group. Nil is the group's own.
	Filter *model.Filter
	// LiteTopics is the consumer's set, for a LITE_SELECTIVE group. With a Consumer name the set is
	// remembered, and nil means the set as it is. An exclusive group needs the name.
	LiteTopics []string
	Consumer   string
	// NeedsSet makes it model.NotFound, not an empty set, if none is given and none is remembered.
	NeedsSet bool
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
	src   source
	began time.Time
	// keys is nil unless the receive is limited to Lite topics.
	keys *store.KeySet
}

// Receive leases messages of a queue or group, or of its dead letters. It returns none, and no
// error, if none came in time. A first receive registers a group.
func (b *Broker) Receive(ctx context.Context, who model.Caller, ref model.Ref, options ReceiveOptions) ([]model.Delivery, error) {
	if err := options.complete(ref); err != nil {
		return nil, err
	}
	r := receiver{Broker: b, ReceiveOptions: options, who: who, began: time.Now()}
	if err := r.join(ctx, ref); err != nil {
		return nil, err
	}
	deliveries, err := r.take(ctx)
	if len(deliveries) > 0 || err != nil {
		return deliveries, err
	}
	if r.QueueWait && r.src.queue != nil {
		r.Wait = r.src.queue.PollingWait
	}
	if deadline, limited := ctx.Deadline(); limited {
		r.Wait = min(r.Wait, time.Until(deadline)-replyMargin)
	}
	if r.Wait <= 0 {
		return nil, nil
	}
	return r.await(ctx)
}

func (r *receiver) join(ctx context.Context, ref model.Ref) (err error) {
	if ref.Kind == model.GroupKind && !ref.Dead {
		return r.joinGroup(ctx, ref)
	}
	r.src, err = r.open(ctx, r.who, model.Consume, ref)
	return err
}

func (r *receiver) await(ctx context.Context) ([]model.Delivery, error) {
	defer r.waiting.Add(-1)
	if r.waiting.Add(1) > r.maxWaiting {
		r.metrics.Add(r.who.Account, metric.Refused, 1)
		return nil, model.Errorf(model.Busy, "%d receives are already waiting, which is the limit; try again", r.maxWaiting)
	}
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
		return r.store.Wait(ctx, r.now(), store.Selection{Lane: r.src.lane(), Keys: r.keys}, timeout, idle)
	}
	select {
	case <-time.After(min(timeout, recheckEvery/10)):
	case <-ctx.Done():
	}
	return true, nil
}

// served reports whether the lane may be claimed from. While a new group is filled, its lines have gaps.
func (r *receiver) served() bool {
	if r.keys != nil && len(r.keys.Keys()) == 0 {
		return false
	}
	return r.src.group == nil || r.src.Dead || !r.src.group.Starting()
}

// recheck applies what changed during a wait: a revoked key, a purge, another filter or set.
func (r *receiver) recheck(ctx context.Context) (err error) {
	if err := r.Keys.Confirm(ctx, r.who); err != nil {
		return err
	}
	if r.src, err = r.open(ctx, r.who, model.Consume, r.src.Ref); err != nil || r.src.group == nil || r.src.Dead {
		return err
	}
	return r.stayInGroup(ctx)
}

// take claims until it has something to hand over, the lane has no more or its time is up.
func (r *receiver) take(ctx context.Context) ([]model.Delivery, error) {
	from, err := r.leasable(ctx, &r.src)
	if err != nil {
		return nil, err
	}
	want := lane.Want{Max: r.Max, MaxBytes: r.bytesBack, Visibility: cmp.Or(r.Visibility, model.DefaultVisibility)}
	if r.src.queue != nil {
		want.Visibility = cmp.Or(r.Visibility, r.src.queue.Visibility)
	}
	if r.OnePerKey {
		want.MaxPerKey = 1
	}
	room, err := r.reserve(ctx, &r.src, r.Max, r.began.Add(r.Wait))
	if err != nil {
		return nil, err
	}
	size := 0
	defer func() { room.keep(size) }()
	for started := time.Now(); r.served() && time.Since(started) < screenBudget; {
		want.Keys = r.keys
		held, err := from.Claim(ctx, r.now(), want)
		if len(held) == 0 {
			return nil, err
		}
		fit, err := r.screen(ctx, from, held)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			// No consumer has seen them, so they must lose neither an attempt nor a lease's time.
			return nil, cmp.Or(err, from.Unclaim(context.WithoutCancel(ctx), r.now(), held))
		}
		if len(fit) > 0 {
			size = payloadBytes(fit)
			return r.handOver(from, fit), nil
		}
	}
	return nil, nil
}

// screen disposes of the claimed messages that must not reach this consumer, and returns the rest.
func (r *receiver) screen(ctx context.Context, from *lane.Lane, held []lane.Held) (_ []lane.Held, err error) {
	if r.keys != nil {
		if held, err = r.dropLapsedLiteTopics(ctx, held); err != nil {
			return nil, err
		}
		if held, err = r.returnOthersLiteTopics(ctx, from, held); err != nil {
			return nil, err
		}
	}
	return r.buryExhausted(ctx, &r.src, held)
}

func (r *receiver) handOver(from *lane.Lane, held []lane.Held) []model.Delivery {
	deliveries := make([]model.Delivery, len(held))
	for i := range held {
		receipt := lane.Receipt{Ref: held[i].Ref, State: held[i].State, Deadline: held[i].Due}
		if r.Renewable {
			receipt.Deadline = r.now().Add(model.MaxVisibility)
		}
		deliveries[i] = held[i].Delivery(time.Time{})
		deliveries[i].Receipt = from.Signer.Sign(from.Scope, &receipt)
	}
	r.metrics.Add(r.who.Account, metric.Received, len(held))
	return deliveries
}

// split returns the entries for which test holds, and the others, each in their order. It leaves
// held as it is.
func split(held []lane.Held, test func(*lane.Held) bool) (chosen, others []lane.Held) {
	others = held
	for i := range held {
		if test(&held[i]) {
			if chosen == nil {
				others = slices.Clone(held[:i])
			}
			chosen = append(chosen, held[i])
		} else if chosen != nil {
			others = append(others, held[i])
		}
	}
	return chosen, others
}
