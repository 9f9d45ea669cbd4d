package console

import (
	"cmp"
	"net/url"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const keysPath = home + "keys"

func keysPage(c *call) (*page, error) {
	keys, next, err := c.broker.Keys.List(c.Context(), c.who, broker.Page{
		Prefix: strings.TrimSpace(c.query.Get("q")), After: c.query.Get("cursor"), Limit: listPageSize,
	})
	type col = column[model.Key]
	return &page{title: "Keys", content: g.Group{
		heading(h.H1(g.Text("Keys")), searchForm(c, "q", "Start of the id"), primaryButton(home+"new/key", "New key")),
		orEmpty(len(keys), next, "No keys.", table(keys,
			col{"Id", "", func(k model.Key) g.Node { return code(k.KeyID) }},
			col{"Role", "", func(k model.Key) g.Node { return g.Text(string(k.Role)) }},
			col{"Reaches", "", func(k model.Key) g.Node { return code(cmp.Or(k.Topic, k.Prefix+"*")) }},
			col{"Account", "", func(k model.Key) g.Node { return g.Text(k.Account) }},
			col{"Created", "", func(k model.Key) g.Node { return when(k.Created) }},
			col{"Actions", "number", func(k model.Key) g.Node {
				path := keysPath + "/" + url.PathEscape(k.KeyID)
				return g.Group{link(path+"/edit", "Edit"), g.Text(" · "), link(path+"/delete", "Revoke")}
			}},
		)),
		pager(c, next),
		h.P(h.Small(g.Text("The root key is part of the server's configuration, and is not listed."))),
	}}, err
}

func keyForm(c *call) (*form, error) {
	var in wire.KeySettings
	id := c.PathValue("key")
	f := &form{title: "Edit key " + id, button: "Save", back: keysPath}
	now := model.Caller{KeyID: auth.NewKeyID(), Role: model.Consumer}
	if id != "" {
		key, err := c.broker.Keys.Get(c.Context(), c.who, id)
		if err != nil {
			return nil, err
		}
		now = key.Caller
	} else {
		f.title, f.button = "New key", "Create"
		f.fields = []field{{name: "id", label: "Id", value: now.KeyID, required: true, read: into(&now.KeyID)}}
	}
	var without []string
	if id != "" || !c.who.Root {
		without = []string{"account"}
	}
	shown := translate.Key(model.Key{Caller: now}).KeySettings
	shown.Account = &c.who.Account
	addSettings(f, shown, &in, without...)
	f.submit = func() (*page, error) {
		if _, err := c.broker.Keys.Get(c.Context(), c.who, now.KeyID); id == "" && model.CodeOf(err) != model.NotFound {
			return nil, cmp.Or(err, model.Errorf(model.AlreadyExists, "the key id %q is taken", now.KeyID))
		}
		grant, err := translate.Grant(now, &in)
		if err != nil {
			return nil, err
		}
		key, err := c.broker.Keys.Put(c.Context(), c.who, grant)
		if key.Secret == "" {
			return goTo(keysPath, "Saved."), err
		}
		return secretPage("Your new key", "", keysPath, fact("Access key id", code(key.KeyID)), fact("Secret", code(key.Secret))), err
	}
	return f, nil
}

func revokeForm(c *call) (*form, error) {
	key, err := c.broker.Keys.Get(c.Context(), c.who, c.PathValue("key"))
	intro := "Whatever uses it is refused within a second. This cannot be undone."
	if key.KeyID == c.who.KeyID {
		intro += " You are signed in with it, and will be signed out."
	}
	return &form{
		title: "Revoke the key " + key.KeyID + "?", intro: intro, button: "Revoke", danger: true, back: keysPath,
		submit: func() (*page, error) {
			return goTo(keysPath, "Revoked the key %s.", key.KeyID), c.broker.Keys.Revoke(c.Context(), c.who, key.KeyID)
		},
	}, err
}
