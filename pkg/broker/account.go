package broker

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

// Account returns the settings of the caller's account.
func (b *Broker) Account(ctx context.Context, who model.Caller) (model.AccountSettings, error) {
	if err := who.MayReadAccount(); err != nil {
		return model.AccountSettings{}, err
	}
	settings, err := b.accounts.Latest(ctx, "", who.Account)
	return *cmp.Or(settings, &model.AccountSettings{}), err
}

// UpdateAccount changes the settings of the caller's account.
func (b *Broker) UpdateAccount(ctx context.Context, who model.Caller, edit func(*model.AccountSettings)) error {
	if err := who.MayManageAccount(); err != nil {
		return err
	}
	_, err := b.accounts.Update(ctx, "", who.Account, func(settings *model.AccountSettings) (*model.AccountSettings, error) {
		settings = cmp.Or(settings, &model.AccountSettings{})
		edit(settings)
		return settings, model.CheckLabel("the logging bucket", settings.LoggingBucket)
	})
	return err
}

// CertificatePrefix returns what the URL of each of the account's certificates starts with.
func (b *Broker) CertificatePrefix(ctx context.Context, who model.Caller) (string, error) {
	if err := who.MayReadAccount(); err != nil {
		return "", err
	}
	return b.Pusher.CertificatePrefix(ctx, who.Account)
}

// RotateSigningKey gives the account a new RSA key for pushes, and returns its certificate's URL.
func (b *Broker) RotateSigningKey(ctx context.Context, who model.Caller) (string, error) {
	if err := who.MayManageAccount(); err != nil {
		return "", err
	}
	url, err := b.Pusher.RotateKey(ctx, who.Account)
	return url, cmp.Or(err, b.dir.Catalog.Propagate(ctx))
}

// PutTemplate stores the text of an SMS template under its code.
func (b *Broker) PutTemplate(ctx context.Context, who model.Caller, code, text string) (template *model.Template, created bool, err error) {
	return b.EditTemplate(ctx, who, code, Upsert, func(stored *string) { *stored = text })
}

// EditTemplate creates or changes an SMS template. Edit may be called more than once.
func (b *Broker) EditTemplate(
	ctx context.Context, who model.Caller, code string, mode PutMode, edit func(text *string),
) (template *model.Template, created bool, err error) {
	if err := who.MayManageAccount(); err != nil {
		return nil, false, err
	}
	return resource.Put[model.Template, string]{
		Kind: model.TemplateKind, Table: b.dir.Catalog.Templates, Scope: who.Account, Name: code, Mode: mode, Edit: edit,
		Parts: func(t *model.Template) (*model.Meta, *string) { return &t.Meta, &t.Text },
		Blank: func() (*model.Template, error) {
			return &model.Template{Meta: model.NewMeta(who.Account, code, b.dir.Now())}, nil
		},
		Check: func(t *model.Template, _ *string) error { return endpoint.CheckTemplate(t.Text) },
	}.Apply(ctx, b.dir)
}

// Template returns an SMS template.
func (b *Broker) Template(ctx context.Context, who model.Caller, code string) (*model.Template, error) {
	if err := who.MayReadAccount(); err != nil {
		return nil, err
	}
	return resource.Find(ctx, b.dir.Catalog.Templates, model.TemplateKind, who.Account, code)
}

// Templates lists the account's SMS templates.
func (b *Broker) Templates(ctx context.Context, who model.Caller, page Page) ([]*model.Template, string, error) {
	if err := who.MayReadAccount(); err != nil {
		return nil, "", err
	}
	return b.dir.Catalog.Templates.List(ctx, who.Account, page)
}

// DeleteTemplate deletes an SMS template.
func (b *Broker) DeleteTemplate(ctx context.Context, who model.Caller, code string) error {
	if err := who.MayManageAccount(); err != nil {
		return err
	}
	return resource.Remove(ctx, b.dir, b.dir.Catalog.Templates, model.TemplateKind, who.Account, code,
		func(context.Context, *model.Template) error { return nil })
}
