package cli

import (
	"context"
	"iter"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type keyCommands struct {
	Create createKeyCommand `cmd:"" help:"Create a key, and print its secret once."`
	Existing[keyKind, wire.KeySettings, wire.Key]
}

type keyKind struct {
	ExpiresAt *expiry `placeholder:"TIME|DURATION|never" help:"When the key stops working. A duration, such as 30d, counts from now."`
}

func (f keyKind) addTo(settings *wire.KeySettings) error { //nolint:unparam // it implements ownFlags
	settings.ExpiresAt = (*string)(f.ExpiresAt)
	return nil
}

func (keyKind) resource(api *client.Client, id string) (client.Resource[wire.KeySettings, wire.Key], error) {
	return api.Key(id), nil
}

func (keyKind) list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[wire.Key, error] {
	return api.Keys(options).All(ctx)
}

func (keyKind) layout() layout[wire.Key] {
	return layout[wire.Key]{[]any{"KEY", "ACCOUNT", "ROLE", "PREFIX", "TOPIC", "EXPIRES", "CREATED"}, func(k *wire.Key) []any {
		return []any{k.ID, k.Account, k.Role, k.Prefix, k.Topic, k.ExpiresAt, k.Created}
	}}
}

func (keyKind) loss() string { return "revoke the key %s" }

type createKeyCommand struct {
	ID string `arg:"" optional:"" help:"The key's id. By default it is generated."`
	Settings[keyKind, wire.KeySettings, wire.Key]
	Remote
}

func (c *createKeyCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	create := api.CreateKey
	if c.ID != "" {
		create = api.Key(c.ID).Create
	}
	settings, err := c.settings()
	if err != nil {
		return err
	}
	key, err := create(ctx, settings)
	if err != nil {
		return err
	}
	return c.printPut(streams, &key)
}

// printPut prints a resource that was just made or changed, and warns of a secret in it.
func (r *Remote) printPut(streams Streams, resource any) error {
	var secret bool
	switch made := resource.(type) {
	case *wire.Key:
		secret = made.Secret != ""
	case *wire.Subscription:
		secret = made.SigningSecret != nil
	}
	if secret && !r.JSON {
		defer streams.say("Save the secret: it is not shown again.")
	}
	return r.printFields(streams.Out, resource)
}

type templateCommands struct {
	Create createCommand[templateKind, wire.TemplateSettings, wire.Template] `cmd:"" help:"Create a template."`
	Existing[templateKind, wire.TemplateSettings, wire.Template]
}

type templateKind struct{}

func (templateKind) resource(api *client.Client, code string) (client.Resource[wire.TemplateSettings, wire.Template], error) {
	return api.Template(code), nil
}

func (templateKind) list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[wire.Template, error] {
	return api.Templates(options).All(ctx)
}

func (templateKind) layout() layout[wire.Template] {
	return layout[wire.Template]{[]any{"TEMPLATE", "TEXT"}, func(t *wire.Template) []any {
		return []any{t.Name, brief(showCell(t.Text))}
	}}
}

func (templateKind) loss() string { return "delete the SMS template %s" }

type whoamiCommand struct{ Remote }

func (c *whoamiCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	var who struct {
		wire.Identity
		wire.Signing
	}
	if who.Identity, err = api.WhoAmI(ctx); err != nil {
		return err
	}
	if who.Role == string(model.Subscriber) {
		return c.printFields(streams.Out, &who.Identity)
	}
	if who.Signing, err = api.Signing(ctx); err != nil {
		return err
	}
	return c.printFields(streams.Out, &who)
}
