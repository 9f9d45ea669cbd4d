package push

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

const (
	// receiversTime is how long one attempt goes on to further receivers. It is within leaseMargin.
	receiversTime = 10 * time.Second
	// servedSize is how much of a notice's ID an entry's note keeps.
	servedSize = 10
)

// providerSender sends one subscription's mail, SMS or mobile pushes.
type providerSender struct {
	*Pusher
	sub     *model.Subscription
	address string
}

func (s *providerSender) send(ctx context.Context, batch []*attempt) {
	for _, a := range batch {
		started := time.Now()
		s.try(ctx, a)
		a.latency = time.Since(started)
	}
}

func (s *providerSender) try(ctx context.Context, a *attempt) {
	// The operator may have taken the provider away since Subscribe.
	provider, err := s.provider(s.sub)
	if err != nil {
		a.failure = transport.AsFailure(err)
		return
	}
	reading, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	notices, err := s.notices(reading, &a.Message)
	if failure, ok := errors.AsType[*transport.Failure](err); ok {
		a.failure = failure
	} else if err != nil {
		s.log.ErrorContext(ctx, "cannot read an SMS template", subscriptionAttr(s.sub), "error", err)
		a.postponed = true
	} else {
		s.serve(ctx, provider, a, notices)
	}
}

// serve sends the notices of the receivers that no earlier attempt reached. The attempt fails for
// good only if all who are left were refused for good.
func (s *providerSender) serve(ctx context.Context, provider transport.Provider, a *attempt, notices []transport.Notice) {
	started, served := time.Now(), len(a.note.Served)
	for i := range notices {
		notice := &notices[i]
		if wasServed(&a.note, notice) {
			continue
		}
		if time.Since(started) > receiversTime {
			// A refusal for good will be met again at the end. While others are reached, it costs no attempt.
			if a.failure == nil || a.failure.Fault == transport.Permanent && len(a.note.Served) > served {
				a.failure, a.postponed = nil, true
			} else {
				a.failure.Fault = min(a.failure.Fault, transport.Rejected)
			}
			return
		}
		ctx, cancel := context.WithTimeout(ctx, s.sub.Timeout)
		failure := transport.AsFailure(provider.Send(ctx, notice))
		cancel()
		if failure == nil {
			a.note.Served = append(a.note.Served, notice.ID[:servedSize]...)
		} else if a.failure == nil || failure.Fault < a.failure.Fault {
			named := *failure
			named.Reason = receiverOf(notice) + ": " + failure.Reason
			a.failure = &named
		}
	}
}

func wasServed(n *lane.PushNote, notice *transport.Notice) bool {
	for id := range slices.Chunk(n.Served, servedSize) {
		if string(id) == notice.ID[:servedSize] {
			return true
		}
	}
	return false
}

func receiverOf(notice *transport.Notice) string {
	if notice.TargetValue == "" {
		return notice.To
	}
	return notice.To + " " + notice.TargetValue[:min(len(notice.TargetValue), 16)]
}
