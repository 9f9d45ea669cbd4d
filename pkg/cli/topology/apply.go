package topology

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Applied is a change that was made.
type Applied struct {
	*Change
	// SigningSecret is set if the server generated one. It is never shown again.
	SigningSecret string `json:"signingSecret,omitzero"`
}

// Apply makes the changes, many at a time, and reports each, one at a time. After a failure or the
// end of ctx it starts no more and lets the others finish. Deletions come after all else has worked.
func (p *Plan) Apply(ctx context.Context, api *client.Client, report func(Applied)) error {
	var reporting sync.Mutex
	for left := p.Changes; len(left) > 0; {
		group, going := errgroup.WithContext(ctx)
		group.SetLimit(parallel)
		for first := left[0]; len(left) > 0 && compareStages(first, left[0]) == 0; left = left[1:] {
			change := &left[0]
			group.Go(func() error {
				if going.Err() != nil {
					return going.Err()
				}
				secret, err := change.apply(context.WithoutCancel(ctx), api)
				if err != nil {
					return fmt.Errorf("%s the %v: %w", change.Action, change.Ref, err)
				}
				reporting.Lock()
				defer reporting.Unlock()
				report(Applied{change, secret})
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Change) apply(ctx context.Context, api *client.Client) (secret string, err error) {
	switch c.Kind {
	case model.QueueKind:
		_, err = applyTo(ctx, api.Queue(c.Name).Resource, c)
	case model.TopicKind:
		_, err = applyTo(ctx, api.Topic(c.Name).Resource, c)
	case model.GroupKind:
		_, err = applyTo(ctx, api.Topic(c.Topic).Group(c.Name).Resource, c)
	case model.ScheduleKind:
		_, err = applyTo(ctx, senderOf(api, c.parent()).Schedule(c.Name), c)
	case model.TemplateKind:
		_, err = applyTo(ctx, api.Template(c.Name), c)
	case model.SubscriptionKind:
		var sub wire.Subscription
		sub, err = applyTo(ctx, api.Topic(c.Topic).Subscription(c.Name).Resource, c)
		if sub.SigningSecret != nil {
			secret = *sub.SigningSecret
		}
	}
	return secret, err
}

var errOvertaken = errors.New("someone else has changed it since the plan was made, so it was left as it is")

type versioned interface{ ETag() string }

// applyTo makes a change only if the resource is still as the plan saw it.
func applyTo[S any, R versioned](ctx context.Context, to client.Resource[S, R], c *Change) (result R, err error) {
	switch {
	case c.Action == Create && c.Ref == topicRef(model.EventsTopic):
		result, _, err = to.Put(ctx, *c.settings.(*S)) // it may exist without being listed
	case c.Action == Create:
		result, err = to.Create(ctx, *c.settings.(*S))
	case c.Action == Delete:
		err = deleteUnchanged(ctx, to, c.version)
	default:
		result, err = to.UpdateIf(ctx, c.version, *c.settings.(*S))
	}
	if code := client.CodeOf(err); code == model.VersionConflict || code == model.AlreadyExists {
		err = errOvertaken
	}
	return result, err
}

// deleteUnchanged looks first, since a DELETE takes no condition. That covers the wait for consent.
func deleteUnchanged[S any, R versioned](ctx context.Context, doomed client.Resource[S, R], version string) error {
	now, err := doomed.Get(ctx)
	if err == nil && now.ETag() != (wire.Meta{Version: version}).ETag() {
		return errOvertaken
	}
	if err == nil {
		err = doomed.Delete(ctx)
	}
	if client.IsNotFound(err) {
		return nil
	}
	return err
}
