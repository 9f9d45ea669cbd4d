package broker

import (
	"context"
	"fmt"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
)

// buryExhausted dead-letters the claimed messages that had used up their attempts, and returns the rest.
func (b *Broker) buryExhausted(ctx context.Context, src *source, held []lane.Held) ([]lane.Held, error) {
	limit := src.attemptLimit()
	if limit == 0 {
		return held, nil
	}
	exhausted, rest := split(held, func(h *lane.Held) bool { return h.Attempts > limit })
	err := b.bury(ctx, src, exhausted)
	// Those that were not moved are met again when their leases lapse. The others must not wait for
	// that: on a full disk, only taking them makes room.
	switch {
	case err == nil || model.CodeOf(err) == model.Busy:
	case len(rest) == 0:
		return nil, err
	default:
		b.log.WarnContext(ctx, "dead letters were not moved, and wait for a later receive", "kind", src.Kind, "name", src.Name, "error", err)
	}
	return rest, nil
}

func (b *Broker) bury(ctx context.Context, src *source, held []lane.Held) error {
	if len(held) == 0 {
		return nil
	}
	target, err := b.deadLetterQueue(ctx, src)
	if err != nil {
		return err
	}
	now, moves := b.now(), make([]lane.Move, len(held))
	for i := range held {
		message := &held[i].Message
		// The claim that found it exhausted reached no consumer.
		origin := model.Origin{Source: src.meta.ID, Name: src.Name, Attempts: held[i].Attempts - 1, At: now}
		origin.Reason = fmt.Sprintf("not acknowledged within its limit of %d attempts", src.attemptLimit())
		to, expires := src.lanes.DeadLane, now.Add(model.DeadLetterRetention)
		// Two queues can only point at each other if they were set to at the same moment.
		if target != nil && (message.Origin == nil || message.Origin.Source != target.ID) {
			to, expires = target.Lane, model.Later(message.Expires, message.Sent.Add(target.Retention))
		}
		moves[i] = lane.DeadLetter(&held[i], origin, to, expires)
	}
	if err := lane.Carry(ctx, b.store, now, src.lane(), moves); err != nil {
		return err
	}
	b.metrics.Add(src.meta.Account, metric.DeadLettered, len(held))
	return nil
}

// deadLetterQueue returns the queue that takes the dead letters of src, or nil if it keeps its own.
func (b *Broker) deadLetterQueue(ctx context.Context, src *source) (*model.Queue, error) {
	if src.queue == nil || src.queue.DeadLetterQueue == "" {
		return nil, nil
	}
	return b.catalog.Queues.Get(ctx, src.meta.Account, src.queue.DeadLetterQueue)
}

// Reject spends the remaining attempts of a received message, for a consumer that has given up on
// it. The next receive makes it a dead letter.
func (b *Broker) Reject(ctx context.Context, who model.Caller, ref model.Ref, receipt string) error {
	src, from, err := b.leased(ctx, who, ref, []string{receipt})
	if err != nil {
		return err
	}
	if src.attemptLimit() == 0 {
		return model.Errorf(model.InvalidArgument, "there is no limit of attempts here, so no message becomes a dead letter")
	}
	results, err := from.Extend(ctx, b.now(), []string{receipt}, Extension{MinAttempts: src.attemptLimit()})
	if err != nil {
		return err
	}
	return results[0].Err
}

// attemptLimit returns how often a message may be received, or 0 for no limit.
func (s *source) attemptLimit() int {
	switch {
	case s.Dead:
		return 0
	case s.queue != nil:
		return s.queue.MaxReceiveCount
	default:
		return s.group.MaxAttempts
	}
}
