package rocketmq

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// deadLetterWait is how long a receive waits on one topic's dead letters before it tries the next.
	deadLetterWait = time.Second
	// unknownGroupWait is how long a receive waits before its client asks again for a group that is not there yet.
	unknownGroupWait = 2 * time.Second
)

func checkDeadLetterFilter(wanted *model.Filter) error {
	if wanted == nil {
		return nil
	}
	normal, err := filter.Normalize(*wanted)
	if err == nil && normal != (model.Filter{}) {
		err = model.Errorf(model.InvalidFilter, "dead letters cannot be filtered: subscribe to them with *")
	}
	return err
}

// receiveDeadLetters receives from the dead letters that a group has on any topic of the caller's namespace.
func (c *call) receiveDeadLetters(ctx context.Context, group string, options broker.ReceiveOptions) (batch, error) {
	if err := cmp.Or(c.who.May(model.Consume, c.who.Prefix+"*"), checkGroupName(group), checkDeadLetterFilter(options.Filter)); err != nil {
		return batch{}, err
	}
	groups, err := c.broker.Groups.Named(ctx, c.who, group)
	if err != nil {
		return batch{}, err
	}
	var refs []model.Ref
	for _, found := range groups {
		if name, ours := strings.CutPrefix(found.Topic, c.topicPrefix()); ours && !strings.Contains(name, namespaceSeparator) {
			refs = append(refs, model.GroupRef(found.Topic, group).DeadLetters())
		}
	}
	options.Filter = nil
	if deadline, limited := ctx.Deadline(); limited {
		options.Wait = max(min(options.Wait, time.Until(deadline)-time.Second), 0)
	}
	switch len(refs) {
	case 0:
		select {
		case <-time.After(min(options.Wait, unknownGroupWait)):
		case <-ctx.Done():
		case <-c.stopping:
		}
		return batch{}, nil
	case 1:
		deliveries, err := c.broker.Receive(ctx, c.who, refs[0], options)
		return batch{from: refs[0], deliveries: deliveries}, err
	default:
		return c.receiveFromAny(ctx, refs, options)
	}
}

// receiveFromAny first tries every ref without waiting, and then waits on one after another. It
// starts at a random one, so that none starves.
func (c *call) receiveFromAny(ctx context.Context, refs []model.Ref, options broker.ReceiveOptions) (batch, error) {
	end, first := time.Now().Add(options.Wait), rand.IntN(len(refs)) //nolint:gosec // only spreads the load
	for try := 0; ; try++ {
		options.Wait = 0
		if try >= len(refs) {
			options.Wait = min(time.Until(end), deadLetterWait)
			if options.Wait <= 0 || closed(c.stopping) {
				return batch{}, nil
			}
		}
		ref := refs[(first+try)%len(refs)]
		if deliveries, err := c.broker.Receive(ctx, c.who, ref, options); len(deliveries) > 0 || err != nil {
			return batch{from: ref, deliveries: deliveries}, err
		}
	}
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
