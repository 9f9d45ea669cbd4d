package rest

import (
	"net/http"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func whoami(c *call) (wire.Identity, error) {
	return wire.Identity{
		ID: c.who.KeyID, Account: c.who.Account, Role: string(c.who.Role), Prefix: c.who.Prefix, Topic: c.who.Topic,
		ExpiresAt: c.who.ExpiresAt, Root: c.who.Root,
	}, nil
}

func createKey(c *call, in *wire.KeySettings) (wire.Key, error) {
	c.status = http.StatusCreated
	return c.grant(auth.NewKeyID(), broker.Create, in)
}

func putKey(c *call, mode broker.PutMode, in *wire.KeySettings) (wire.Key, bool, error) {
	key, err := c.grant(c.PathValue("key"), mode, in)
	return key, key.Secret != "", err
}

func (c *call) grant(id string, mode broker.PutMode, in *wire.KeySettings) (wire.Key, error) {
	key, err := c.broker.Keys.Edit(c.Context(), c.who, id, func(old *model.Key) (grant model.Caller, err error) {
		var version string
		switch {
		case old == nil && mode == broker.Update:
			return grant, model.Missing("key", id)
		case old != nil && mode == broker.Create:
			return grant, model.Errorf(model.AlreadyExists, "it already exists")
		case old != nil:
			grant, version = old.Caller, old.Version()
		}
		if err := mode.CheckVersion("key", id, version); err != nil {
			return grant, err
		}
		return translate.Grant(grant, in)
	})
	return translate.Key(key), err
}

func getKey(c *call) (wire.Key, error) {
	key, err := c.broker.Keys.Get(c.Context(), c.who, c.PathValue("key"))
	return translate.Key(key), err
}

func listKeys(c *call) (wire.Page[wire.Key], error) {
	return list(c, c.broker.Keys.List, translate.Key)
}

func deleteKey(c *call) error { return c.broker.Keys.Revoke(c.Context(), c.who, c.PathValue("key")) }

func getSigning(c *call) (wire.Signing, error) {
	prefix, err := c.broker.CertificatePrefix(c.Context(), c.who)
	return wire.Signing{CertificatePrefix: prefix}, err
}

func rotateSigningKey(c *call, _ *none) (wire.Signing, error) {
	signing, err := getSigning(c)
	if err == nil {
		signing.CertificateURL, err = c.broker.RotateSigningKey(c.Context(), c.who)
	}
	return signing, err
}

func putTemplate(c *call, mode broker.PutMode, in *wire.TemplateSettings) (wire.Template, bool, error) {
	template, created, err := c.broker.EditTemplate(c.Context(), c.who, c.PathValue("code"), mode, func(text *string) {
		if in.Text != nil {
			*text = *in.Text
		}
	})
	if err != nil {
		return wire.Template{}, false, err
	}
	return showTemplate(template), created, nil
}

func showTemplate(t *model.Template) wire.Template {
	return wire.Template{Meta: translate.Meta(&t.Meta), TemplateSettings: wire.TemplateSettings{Text: &t.Text}}
}

func getTemplate(c *call) (wire.Template, error) {
	template, err := c.broker.Template(c.Context(), c.who, c.PathValue("code"))
	if err != nil {
		return wire.Template{}, err
	}
	return showTemplate(template), nil
}

func listTemplates(c *call) (wire.Page[wire.Template], error) {
	return list(c, c.broker.Templates, showTemplate)
}

func deleteTemplate(c *call) error {
	return c.broker.DeleteTemplate(c.Context(), c.who, c.PathValue("code"))
}
