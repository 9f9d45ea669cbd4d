// Package catalog keeps typed records in a store's catalog, behind a short-lived cache.
package catalog

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// SharedCacheLife is how long, from its start, a read of a shared store is trusted.
const SharedCacheLife = 250 * time.Millisecond

// Every change to a store that is not shared passes through here and evicts what it outdates, so
// this only bounds memory.
const soleCacheLife = time.Minute

// resourceCacheLife replaces it for queues, topics, subscriptions and groups. The console goes through all
// of them for one page, and decoding them is most of its time.
const resourceCacheLife = model.Day

// Catalog holds the tables that several packages read. A process has one for each store.
type Catalog struct {
	// Queues and Topics are scoped by account.
	Queues *Table[model.Queue]
	Topics *Table[model.Topic]
	// Subscriptions and Groups are scoped by their topic's ID.
	Subscriptions *Table[model.Subscription]
	Groups        *Table[model.Group]
	// Templates are scoped by account.
	Templates *Table[model.Template]
	// Losses are scoped by the ID of their queue or group, and named SoleRecord.
	Losses *Table[model.Loss]

	secrets *Table[secret]
	store   store.Store
	now     func() time.Time
}

// New returns the catalog of a store.
func New(s store.Store, now func() time.Time) *Catalog {
	c := &Catalog{store: s, now: now}
	c.Queues = NewTable[model.Queue](c, "queue").ofResources()
	c.Topics = NewTable[model.Topic](c, "topic").ofResources()
	c.Subscriptions = NewTable[model.Subscription](c, "subscription").ofResources()
	c.Groups = NewTable[model.Group](c, "group").ofResources()
	c.Templates = NewTable[model.Template](c, "template")
	c.Losses = NewTable[model.Loss](c, "loss")
	c.secrets = NewTable[secret](c, "secret")
	return c
}

// Propagate returns once every instance sees the changes made before the call. A change of
// configuration waits for it before it is acknowledged, even if it changed nothing: it may be the
// repeat of one that is still on its way.
func (c *Catalog) Propagate(ctx context.Context) error {
	if !c.store.Shared() {
		return nil
	}
	select {
	case <-time.After(SharedCacheLife):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ForgetTopic frees what is cached for a deleted topic, even if that is only that it had no recipients.
func (c *Catalog) ForgetTopic(id model.ID) {
	c.Subscriptions.scopes.evict(cacheKey{scope: id.String()})
	c.Groups.scopes.evict(cacheKey{scope: id.String()})
}

// Shared reports whether other instances may change the catalog, so that a cached read can be behind.
func (c *Catalog) Shared() bool { return c.store.Shared() }

func (c *Catalog) cacheLife() time.Duration {
	if c.store.Shared() {
		return SharedCacheLife
	}
	return soleCacheLife
}
