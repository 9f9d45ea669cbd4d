package console

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/auth"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const keysPath = home + "keys"

// findKeys returns the keys whose id, role, prefix, topic or account holds the text, in any letter case.
func (c *call) findKeys(text, cursor string) (found []model.Key, next string, err error) {
	text, limit := strings.ToLower(strings.TrimSpace(text)), model.MaxPage
	if text == "" {
		limit = listPageSize
	}
	keys, next, err := c.broker.Keys.List(c.Context(), c.who, broker.Page{After: cursor, Limit: limit})
	return slices.DeleteFunc(keys, func(k model.Key) bool {
		return !strings.Contains(strings.ToLower(strings.Join([]string{k.KeyID, string(k.Role), k.Prefix, k.Topic, k.Account}, " ")), text)
	}), next, err
}

func keysPage(c *call) (*page, error) {
	keys, next, err := c.findKeys(c.query.Get("q"), c.query.Get("cursor"))
	none := "No keys yet."
	if c.query.Get("q")+c.query.Get("cursor") != "" {
		none = "No key matches."
	}
	return &page{title: "Keys", content: g.Group{
		heading(h.H1(g.Text("Keys")), searchForm(c, "q", "Id, role, prefix or topic"), primaryButton(home+"new/key", "New key")),
		orEmpty(len(keys), next, none, keysTable(keys)),
		pager(c, next),
		h.P(h.Small(g.Text("The root key is part of the server's configuration, and is not listed."))),
	}}, err
}

func keysTable(keys []model.Key) g.Node {
	type col = column[model.Key]
	return table(keys,
		col{"Id", "", func(k model.Key) g.Node { return code(k.KeyID) }},
		col{"Role", "", func(k model.Key) g.Node { return g.Text(string(k.Role)) }},
		col{"Reaches", "", func(k model.Key) g.Node {
			if k.Role == model.Subscriber && k.Topic == "" {
				return badge(warn, "Its topic was deleted")
			}
			return code(cmp.Or(k.Topic, k.Prefix+"*"))
		}},
		col{"Account", "", func(k model.Key) g.Node { return g.Text(k.Account) }},
		col{"Created", "", func(k model.Key) g.Node { return when(k.Created) }},
		col{"Expires", "", func(k model.Key) g.Node {
			if k.ExpiresAt.IsZero() {
				return muted("never")
			}
			return g.Group{when(k.ExpiresAt), g.If(k.Expired(time.Now()), h.Small(badge(warn, "Expired")))}
		}},
		col{"Actions", "number", func(k model.Key) g.Node {
			path := keysPath + "/" + url.PathEscape(k.KeyID)
			return g.Group{link(path+"/edit", "Edit"), g.Text(" · "), link(path+"/delete", "Revoke")}
		}},
	)
}

func (f *form) aboutKey(key *model.Key) *form {
	f.subject, f.replaced = key.Serial+key.Created.Format(time.RFC3339Nano), "the key "+key.KeyID+" was revoked and made again"
	return f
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
		now, f.edits = key.Caller, true
		f.aboutKey(&key)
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
		// The console's own times end in UTC, which the API does not take.
		if in.ExpiresAt != nil && *in.ExpiresAt != "" {
			expiry, err := parseTime(*in.ExpiresAt)
			if err != nil {
				return nil, err
			}
			in.ExpiresAt = new(expiry.Format(time.RFC3339Nano))
		}
		key, err := c.broker.Keys.Edit(c.Context(), c.who, now.KeyID, func(stored *model.Key) (model.Caller, error) {
			switch {
			case !f.edits && stored != nil:
				return now, model.Errorf(model.AlreadyExists, "the key id %q is taken", now.KeyID)
			case f.edits && (stored == nil || stored.Caller != now):
				return now, model.Errorf(model.VersionConflict, "the key %q has just been changed", now.KeyID)
			}
			return translate.Grant(now, &in)
		})
		if key.Secret == "" {
			return c.goTo(keysPath, "Saved."), err
		}
		return secretPage(shownOnce{
			Title: "Your new key", KeyID: key.KeyID, Label: "Secret", Secret: key.Secret,
			IfLost: "If you did not copy it, revoke the key " + key.KeyID + " and make another.",
		}, keysPath), err
	}
	return f, nil
}

func revokeForm(c *call) (*form, error) {
	key, err := c.broker.Keys.Get(c.Context(), c.who, c.PathValue("key"))
	intro := "Whatever uses it is refused within a second. This cannot be undone."
	if key.KeyID == c.who.KeyID {
		intro += " You are signed in with it, and will be signed out."
	}
	f := &form{
		title: "Revoke the key " + key.KeyID + "?", intro: intro, button: "Revoke", danger: true, back: keysPath,
		submit: func() (*page, error) {
			return c.goTo(keysPath, "Revoked the key %s.", key.KeyID), c.broker.Keys.Revoke(c.Context(), c.who, key.KeyID)
		},
	}
	return f.aboutKey(&key), err
}
