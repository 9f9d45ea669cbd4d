package cli

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type subscriptionCommands struct {
	Create createCommand[subscriptionKind, wire.SubscriptionSettings, wire.Subscription] `cmd:"" help:"Create a subscription."`
	Existing[subscriptionKind, wire.SubscriptionSettings, wire.Subscription]
	Deliveries   deliveriesCommand   `cmd:"" help:"List what became of its messages, newest first."`
	Attempts     attemptsCommand     `cmd:"" help:"List the failed pushes and their causes, newest first."`
	Pause        pauseCommand        `cmd:"" help:"Stop pushing. Messages wait, and spend no attempts."`
	Resume       resumeCommand       `cmd:"" help:"Push again."`
	RotateSecret rotateSecretCommand `cmd:"" help:"Replace the signing secret, and print the new one."`
}

type subscriptionKind struct {
	Filtering
	Header []string `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"Sent with each push. These replace all others; an empty one leaves none."`
}

func (f subscriptionKind) addTo(settings *wire.SubscriptionSettings) error {
	settings.Filter = f.filter()
	if f.Header != nil {
		settings.Headers = map[string]string{}
	}
	for _, header := range f.Header {
		if header == "" {
			continue
		}
		name, value, found := strings.Cut(header, ":")
		if _, repeated := settings.Headers[strings.TrimSpace(name)]; !found || repeated {
			return usage("write each header once, as 'NAME: VALUE'") // it may hold a secret
		}
		settings.Headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return nil
}

func (subscriptionKind) resource(api *client.Client, path string) (client.Resource[wire.SubscriptionSettings, wire.Subscription], error) {
	topic, name, err := splitName(api, path)
	return topic.Subscription(name).Resource, err
}

func (subscriptionKind) list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[wire.Subscription, error] {
	return listParts(ctx, api, options, client.Topic.Subscriptions)
}

func (subscriptionKind) layout() layout[wire.Subscription] {
	header := slices.Concat([]any{"SUBSCRIPTION", "TO", "STATE"}, statusHeader, []any{"LAST ERROR"})
	return layout[wire.Subscription]{header, func(s *wire.Subscription) []any {
		var status *wire.Status
		state, failure := "active", ""
		if s.Status != nil {
			status = &s.Status.Status
			if s.Status.Breaker != "closed" {
				state = "breaker " + s.Status.Breaker
			}
			if last := s.Status.LastError; last != nil {
				failure = showCell(last.At) + " " + brief(last.Error)
			}
		}
		if s.Paused {
			state = "paused"
		}
		return slices.Concat([]any{s.Topic + "/" + s.Name, brief(showCell(s.Endpoint)), state}, statusCells(status), []any{failure})
	}}
}

func (subscriptionKind) loss() string {
	return "delete the subscription %s with its backlog and dead letters"
}

// OneSubscription is the start of a command on a subscription.
type OneSubscription struct {
	Name string `arg:"" help:"${name}"`
	Remote
}

func (c *OneSubscription) with(do func(client.Subscription) error) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	topic, name, err := splitName(api, c.Name)
	if err != nil {
		return err
	}
	return do(topic.Subscription(name))
}

type attemptsCommand struct {
	Browsing
	OneSubscription
}

func (c *attemptsCommand) Run(ctx context.Context, streams Streams) error {
	shape := layout[wire.Attempt]{[]any{"AT", "MESSAGE", "ATTEMPT", "TOOK", "NEXT TRY", "ERROR", "RESPONSE"}, func(a *wire.Attempt) []any {
		return []any{a.At, a.MessageID, a.Attempt, fmt.Sprint(a.LatencyMillis, "ms"), a.NextTry, a.Error, brief(a.Response)}
	}}
	return c.with(func(sub client.Subscription) error {
		return printList(streams, c.JSON, sub.Attempts(c.options()).All(ctx), shape, c.Limit)
	})
}

type pauseCommand struct{ OneSubscription }

func (c *pauseCommand) Run(ctx context.Context) error {
	return c.with(func(sub client.Subscription) error { return sub.Pause(ctx) })
}

type resumeCommand struct{ OneSubscription }

func (c *resumeCommand) Run(ctx context.Context) error {
	return c.with(func(sub client.Subscription) error { return sub.Resume(ctx) })
}

type rotateSecretCommand struct {
	SigningSecret app.Secret    `placeholder:"whsec_..." help:"The new secret. By default it is generated."`
	Overlap       units.Seconds `default:"1d" help:"How long the old secret signs too."`
	Consent
	OneSubscription
}

func (c *rotateSecretCommand) Run(ctx context.Context, streams Streams) error {
	return c.with(func(sub client.Subscription) error {
		if err := c.confirm(ctx, streams, "stop signing the pushes of %s with the present secret in %v", c.Name, c.Overlap); err != nil {
			return err
		}
		secret, err := sub.RotateSecret(ctx, wire.SecretRotation{SigningSecret: string(c.SigningSecret), OverlapSeconds: (*int64)(&c.Overlap)})
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(streams.Out, wire.Secret{SigningSecret: secret})
		}
		_, err = fmt.Fprintln(streams.Out, plain(secret))
		return err
	})
}
