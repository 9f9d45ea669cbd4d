package push

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

// gone reports whether the endpoint asked, as Standard Webhooks lets it, to be sent nothing more.
func gone(sub *model.Subscription, failure *transport.Failure) bool {
	return failure != nil && failure.Status == http.StatusGone && sub.Type == model.HTTPEndpoint && sub.Signing == model.WebhookSigning
}

// pauseIfDue pauses a subscription whose endpoint is gone, or has failed for longer than its owner allows.
func (p *Pusher) pauseIfDue(ctx context.Context, sub *model.Subscription, attempts []*attempt) error {
	var delivered bool
	var failed *attempt
	for _, a := range attempts {
		switch {
		case gone(sub, a.push.Failure):
			return p.pause(ctx, sub, "the endpoint answered 410 Gone")
		case a.delivered():
			delivered, failed = true, nil
		case a.push.Failure != nil:
			failed = a
		}
	}
	if sub.PauseAfter == 0 || !delivered && failed == nil {
		return nil
	}
	current, err := p.statuses.cached(ctx, sub)
	if err != nil {
		return err
	}
	now, since := p.now(), current.FailingSince
	switch {
	case failed == nil:
		since = time.Time{}
	case delivered || since.IsZero():
		since = now
	case now.Sub(since) >= sub.PauseAfter:
		return p.pause(ctx, sub, fmt.Sprintf("every push has failed since %s; the last error was: %s",
			since.UTC().Format(time.RFC3339), failed.outcome.Attempt.Error))
	}
	if since.Equal(current.FailingSince) {
		return nil
	}
	return p.statuses.update(ctx, sub, func(s *status) { s.FailingSince = since })
}

// pause does nothing if the subscription has been given another endpoint meanwhile.
func (p *Pusher) pause(ctx context.Context, sub *model.Subscription, reason string) error {
	var changed bool
	paused, err := p.catalog.Subscriptions.Update(ctx, sub.TopicID.String(), sub.Name, func(s *model.Subscription) (*model.Subscription, error) {
		changed = s != nil && s.ID == sub.ID && s.Endpoint == sub.Endpoint && !s.Paused
		if changed {
			s.Paused, s.PauseReason = true, reason
		}
		return s, nil
	})
	if err == nil && changed {
		p.RecordChange(ctx, paused, Change{Kind: Paused, Reason: reason})
	}
	return err
}
