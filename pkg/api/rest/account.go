package rest

import (
	"net/http"

	"github.com/kurir-mq/kurir/pkg/api"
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

// checkMode applies a PUT's precondition, given the error from reading what is there now.
func checkMode(mode broker.PutMode, readErr error) error {
	switch {
	case readErr == nil && mode == broker.Create:
		return model.Errorf(model.AlreadyExists, "it already exists")
	case api.Status(model.CodeOf(readErr)) == http.StatusNotFound && mode != broker.Update:
		return nil
	default:
		return readErr
	}
}

func createKey(c *call, in *wire.KeySettings) (wire.Key, error) {
	c.status = http.StatusCreated
	return c.grant(model.Caller{KeyID: auth.NewKeyID()}, in)
}

func putKey(c *call, mode broker.PutMode, in *wire.KeySettings) (wire.Key, bool, error) {
	id := c.PathValue("key")
	old, err := c.broker.Keys.Get(c.Context(), c.who, id)
	if err = checkMode(mode, err); err != nil {
		return wire.Key{}, false, err
	}
	old.KeyID = id
	key, err := c.grant(old.Caller, in)
	return key, key.Secret != "", err
}

func (c *call) grant(grant model.Caller, in *wire.KeySettings) (wire.Key, error) {
	grant, err := translate.Grant(grant, in)
	if err != nil {
		return wire.Key{}, err
	}
	key, err := c.broker.Keys.Put(c.Context(), c.who, grant)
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
	code := c.PathValue("code")
	old, err := c.broker.Template(c.Context(), c.who, code)
	if err = checkMode(mode, err); err != nil {
		return wire.Template{}, false, err
	}
	var text string
	if old != nil {
		text = old.Text
	}
	if in.Text != nil {
		text = *in.Text
	}
	template, created, err := c.broker.PutTemplate(c.Context(), c.who, code, text)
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
