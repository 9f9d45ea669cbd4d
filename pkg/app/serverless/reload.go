package serverless

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

const (
	// secretsLife is how long an instance trusts the secrets that it read, and so how long a
	// replaced root key can go on working.
	secretsLife = 5 * time.Minute
	// While the secrets cannot be read, one invocation in each rereadGap waits up to rereadTimeout.
	rereadGap     = 30 * time.Second
	rereadTimeout = 2 * time.Second
)

// reloader builds a function's handler anew when its secrets have changed. An instance has one
// invocation at a time, so it needs no lock.
type reloader[Event, Response any] struct {
	read  func(context.Context) ([]secret, error)
	build func(context.Context, []secret) (Handler[Event, Response], error)

	secrets []secret
	// handler is nil if the latest secrets gave none.
	handler  Handler[Event, Response]
	rereadAt time.Time
}

func (r *reloader[Event, Response]) handle(ctx context.Context, event Event) (response Response, err error) {
	if r.handler == nil || !time.Now().Before(r.rereadAt) {
		err = r.load(ctx)
	}
	if err != nil {
		return response, fmt.Errorf("the function cannot take its new settings: %w", err)
	}
	return r.handler(ctx, event)
}

// load keeps the handler through an outage of Secrets Manager, but not past a change: one that is
// faulty must not leave the old root key working.
func (r *reloader[Event, Response]) load(ctx context.Context) error {
	reading := ctx
	if r.handler != nil {
		var cancel context.CancelFunc
		reading, cancel = context.WithTimeout(ctx, rereadTimeout)
		defer cancel()
	}
	// The monotonic clock, which Round drops, may stand still while an instance is frozen.
	now := time.Now().Round(0)
	secrets, err := r.read(reading)
	if err != nil && r.handler != nil {
		slog.WarnContext(ctx, "the function keeps the settings that it has", "error", err)
		r.rereadAt = now.Add(rereadGap)
		return nil
	}
	if err != nil {
		return err
	}
	r.rereadAt = now.Add(secretsLife)
	if r.handler != nil && slices.Equal(secrets, r.secrets) {
		return nil
	}
	r.handler = nil
	handler, err := r.build(ctx, secrets)
	if err == nil {
		r.handler, r.secrets = handler, secrets
	}
	return err
}
