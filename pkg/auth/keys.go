// Package auth keeps access keys, and says who a request acts as.
package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"slices"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

var errUnknown = model.Errorf(model.Unauthenticated, "the access key is unknown, revoked or expired, or its secret is wrong")

// Keys holds the root key, which comes from the configuration, and the stored keys.
type Keys struct {
	root    model.Key
	catalog *catalog.Catalog
	stored  *catalog.Table[model.Key]
	now     func() time.Time
}

// Root is the operator's key.
type Root struct{ KeyID, Secret, Account string }

// New returns the keys of a catalog.
func New(c *catalog.Catalog, root Root, now func() time.Time) *Keys {
	return &Keys{
		root: model.Key{
			Caller: model.Caller{KeyID: root.KeyID, Account: root.Account, Role: model.Admin, Root: true},
			Secret: root.Secret,
		},
		catalog: c, stored: catalog.NewTable[model.Key](c, "key"), now: now,
	}
}

// NewKeyID returns a random access key id.
func NewKeyID() string { return "KR" + rand.Text()[:18] }

// NewSecret returns a random access key secret.
func NewSecret() string { return rand.Text() + rand.Text()[:14] }

// Find returns a key with its secret, for a door that checks a signature. The key must not be
// changed. The error for an unknown key is model.Unauthenticated.
func (k *Keys) Find(ctx context.Context, id string) (*model.Key, error) {
	if id == k.root.KeyID && k.root.Secret != "" {
		return &k.root, nil
	}
	if strings.HasPrefix(id, visitorPrefix) {
		return k.findVisitor(ctx, id)
	}
	key, err := k.stored.Get(ctx, "", id)
	if key == nil || key.Expired(k.now()) {
		return nil, cmp.Or(err, errUnknown)
	}
	if err := k.confirmTopic(ctx, key); err != nil {
		return nil, err
	}
	return key, nil
}

// Authenticate returns the caller whose id and secret these are.
func (k *Keys) Authenticate(ctx context.Context, id, secret string) (model.Caller, error) {
	key, err := k.Find(ctx, id)
	if err != nil {
		return model.Caller{}, err
	}
	if subtle.ConstantTimeCompare([]byte(secret), []byte(key.Secret)) != 1 {
		return model.Caller{}, errUnknown
	}
	return key.Caller, nil
}

// Confirm fails if the caller's key has been revoked or changed since it was authenticated.
func (k *Keys) Confirm(ctx context.Context, who model.Caller) error {
	key, err := k.Find(ctx, who.KeyID)
	if err == nil && key.Caller != who {
		return errUnknown
	}
	return err
}

// Put creates a key, or sets what one that exists may do and until when. An empty account is the
// caller's own. The key that it returns has a secret only if it is new.
func (k *Keys) Put(ctx context.Context, who, grant model.Caller) (model.Key, error) {
	return k.Edit(ctx, who, grant.KeyID, func(*model.Key) (model.Caller, error) { return grant, nil })
}

// Edit is Put for a grant that depends on the key as it is. Edit gets nil if the caller sees no such
// key, and runs again if another writer gets in between.
func (k *Keys) Edit(ctx context.Context, who model.Caller, id string, edit func(old *model.Key) (model.Caller, error)) (model.Key, error) {
	if err := cmp.Or(who.MayManageAccount(), model.CheckIdentity("key", id)); err != nil {
		return model.Key{}, err
	}
	secret, errTaken := NewSecret(), model.Errorf(model.AlreadyExists, "the key id %q is taken", id)
	key, err := k.stored.Update(ctx, "", id, func(key *model.Key) (*model.Key, error) {
		var old *model.Key
		if key != nil && sees(who, key) {
			old = key
			if err := k.dropDeletedTopic(ctx, old); err != nil {
				return nil, err
			}
		}
		grant, err := edit(old)
		if err = cmp.Or(err, checkGrant(who, grant)); err != nil {
			return nil, err
		}
		if key == nil {
			key = &model.Key{Secret: secret, Created: k.now().UTC()}
			key.Account, key.Serial = cmp.Or(grant.Account, who.Account), rand.Text()
		}
		if id == k.root.KeyID || !sees(who, key) || grant.Account != "" && grant.Account != key.Account {
			return nil, errTaken
		}
		if grant.Expired(k.now()) && !grant.ExpiresAt.Equal(key.ExpiresAt) {
			return nil, model.Errorf(model.InvalidArgument, "the expiry has passed: it is now %s", k.now().UTC().Format(time.RFC3339))
		}
		key.KeyID, key.Role, key.Prefix, key.ExpiresAt = id, grant.Role, grant.Prefix, grant.ExpiresAt.UTC()
		return key, k.setTopic(ctx, key, grant.Topic)
	})
	if err != nil {
		return model.Key{}, err
	}
	if key.Secret != secret {
		key.Secret = ""
	}
	return *key, k.catalog.Propagate(ctx)
}

func checkGrant(who, grant model.Caller) error {
	account := cmp.Or(grant.Account, who.Account)
	if account != who.Account && !who.Root {
		return model.Errorf(model.Forbidden, "only the root key makes keys for other accounts")
	}
	if grant.Prefix != "" {
		if err := model.CheckName("prefix", grant.Prefix); err != nil {
			return err
		}
	}
	return cmp.Or(model.CheckIdentity("account", account), grant.Role.Check(), checkTopic(grant))
}

// Get returns a stored key without its secret.
func (k *Keys) Get(ctx context.Context, who model.Caller, id string) (model.Key, error) {
	if err := who.MayManageAccount(); err != nil {
		return model.Key{}, err
	}
	key, err := k.stored.Latest(ctx, "", id)
	if key == nil || !sees(who, key) {
		return model.Key{}, cmp.Or(err, notFound(id))
	}
	shown := model.Key{Caller: key.Caller, Created: key.Created}
	err = k.dropDeletedTopic(ctx, &shown)
	return shown, err
}

// List returns a page of the account's stored keys, or for the root key everyone's, without secrets.
func (k *Keys) List(ctx context.Context, who model.Caller, page catalog.Page) ([]model.Key, string, error) {
	keys, next, err := k.list(ctx, who, page)
	if err == nil {
		err = parallel.Each(len(keys), func(i int) error { return k.dropDeletedTopic(ctx, &keys[i]) })
	}
	return keys, next, err
}

func (k *Keys) list(ctx context.Context, who model.Caller, page catalog.Page) (keys []model.Key, next string, err error) {
	limit := cmp.Or(page.Limit, model.MaxPage)
	if err := cmp.Or(who.MayManageAccount(), model.InRange("the page size", limit, 1, model.MaxPage)); err != nil {
		return nil, "", err
	}
	// The cursor is always one of the caller's own keys, so it names no other account's.
	for page.Limit = 0; ; {
		stored, after, err := k.stored.List(ctx, "", page)
		if err != nil {
			return nil, "", err
		}
		for _, key := range stored {
			if !sees(who, key) {
				continue
			}
			if len(keys) == limit {
				return keys, keys[limit-1].KeyID, nil
			}
			keys = append(keys, model.Key{Caller: key.Caller, Created: key.Created})
		}
		if page.After = after; after == "" {
			return keys, "", nil
		}
	}
}

// Accounts returns, in order, the accounts that have a key. It is for kurir's own work, not for a caller.
func (k *Keys) Accounts(ctx context.Context) ([]string, error) {
	keys, err := k.stored.Every(ctx, "")
	accounts := []string{k.root.Account}
	for _, key := range keys {
		accounts = append(accounts, key.Account)
	}
	slices.Sort(accounts)
	return slices.Compact(accounts), err
}

// Revoke deletes a key. Once it returns, no instance accepts the key.
func (k *Keys) Revoke(ctx context.Context, who model.Caller, id string) error {
	if err := who.MayManageAccount(); err != nil {
		return err
	}
	if who.Root && id == k.root.KeyID {
		return model.Errorf(model.InvalidArgument, "the root key is part of the server's configuration: replace it there")
	}
	_, err := k.stored.Update(ctx, "", id, func(key *model.Key) (*model.Key, error) {
		if key == nil || !sees(who, key) {
			return nil, notFound(id)
		}
		return nil, nil
	})
	return cmp.Or(k.catalog.Propagate(ctx), err)
}

func sees(who model.Caller, key *model.Key) bool { return who.Root || who.Account == key.Account }

func notFound(id string) error {
	return model.Errorf(model.NotFound, "there is no stored key %.64q", id)
}
