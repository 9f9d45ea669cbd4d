package check

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const pollEvery = 250 * time.Millisecond

// pass sends a draft, and returns the receipt with which it came out of the queue.
func (r *run) pass(ctx context.Context, to client.Sender, draft wire.Draft) (receipt string, err error) {
	word := randomWord()
	draft.Body = fmt.Sprintf(`{"check":"%s <é> & +"}`, word)
	if _, err := to.Send(ctx, draft); err != nil {
		return "", err
	}
	for {
		got, err := r.api.Queue(r.name).Receive(ctx, wire.Receive{WaitSeconds: 1})
		if err != nil {
			return "", err
		}
		if len(got.Messages) > 0 && got.Messages[0].Text() == draft.Body {
			return got.Messages[0].Receipt, nil
		}
	}
}

func (r *run) roundTrip(ctx context.Context, to client.Sender, draft wire.Draft) error {
	receipt, err := r.pass(ctx, to, draft)
	if err != nil {
		return err
	}
	results, err := r.api.Queue(r.name).Ack(ctx, receipt)
	if err != nil {
		return err
	}
	return results[0].Err()
}

func (r *run) jsonRoundTrip(ctx context.Context) error {
	return r.roundTrip(ctx, r.api.Queue(r.name).Sender, wire.Draft{})
}

// deliverNow goes by the table stream and the relay function, on Lambda.
func (r *run) deliverNow(ctx context.Context) error {
	return r.roundTrip(ctx, r.api.Topic(r.name).Sender, wire.Draft{})
}

// deliverLater goes by the agenda and the push function, on Lambda.
func (r *run) deliverLater(ctx context.Context) error {
	return r.roundTrip(ctx, r.api.Topic(r.name).Sender, wire.Draft{DelaySeconds: new(int64(1))})
}

// push pauses the subscription until the message is counted in its backlog. Counts may lag, so only
// then does an empty backlog show that it was delivered.
func (r *run) push(ctx context.Context) error {
	topic := r.api.Topic(r.name)
	sub := topic.Subscription("http")
	if _, err := sub.Create(ctx, wire.SubscriptionSettings{Endpoint: &r.PushTo}); err != nil {
		return err
	}
	if err := sub.Pause(ctx); err != nil {
		return err
	}
	if _, err := topic.Send(ctx, wire.Draft{Body: `{"check":"kurir"}`, DelaySeconds: new(int64(1))}); err != nil {
		return err
	}
	if err := awaitBacklog(ctx, sub, 1); err != nil {
		return err
	}
	if err := sub.Resume(ctx); err != nil {
		return err
	}
	return awaitBacklog(ctx, sub, 0)
}

func awaitBacklog(ctx context.Context, sub client.Subscription, size int64) error {
	for {
		got, err := sub.Get(ctx)
		switch {
		case err != nil:
			return err
		case got.Status == nil:
			return errors.New("the answer has no status")
		case got.Status.LastError != nil:
			return fmt.Errorf("the push failed: %s", got.Status.LastError.Error)
		case got.Status.Backlog.Total == size:
			return nil
		}
		select {
		case <-time.After(pollEvery):
		case <-ctx.Done():
		}
	}
}
