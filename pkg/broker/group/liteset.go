package group

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// ConsumerLife is how long a consumer's set is remembered after it was last heard from.
	ConsumerLife  = 3 * time.Minute
	consumerGrain = time.Minute
	// addGrace is how long an added name survives a resync that lacks it, which may have been overtaken.
	addGrace = 5 * time.Second
	// maxAdded keeps a consumer's record within what a store takes.
	maxAdded = 1000
	// regainEvery is how often a consumer checks whether the Lite topics that it lost are free again.
	regainEvery = 10 * time.Second
)

// LiteAction says how a LiteChange's names change a consumer's set.
type LiteAction int

const (
	// LiteAdd adds the names. In an exclusive group it takes them from their owners.
	LiteAdd LiteAction = iota
	// LiteRemove removes the names.
	LiteRemove
	// LiteResync replaces the set, taking nothing from anyone.
	LiteResync
	// LiteReplace replaces the set, and treats the names that are new in it as LiteAdd does.
	LiteReplace
	// LiteLeave forgets the consumer.
	LiteLeave
)

// LiteChange is a change to the set of Lite topics of one consumer.
type LiteChange struct {
	Action LiteAction
	Names  []string
	// Seek, with LiteAdd, moves the group's progress in each of the names.
	Seek *Seek
}

// LiteSet is a consumer's Lite topics. It names the Lost ones too, but another consumer owns them.
type LiteSet struct {
	Held []string `json:"held,omitempty"`
	Lost []string `json:"lost,omitempty"`
}

type liteConsumer struct {
	LiteSet
	// Key is the id of the access key that named the set. Format 1 has none.
	Key  string    `json:"key,omitempty"`
	Seen time.Time `json:"seen"`
	// Added holds the names that were added within addGrace.
	Added map[string]time.Time `json:"added,omitempty"`

	once        sync.Once
	held, named *store.KeySet
}

func (c *liteConsumer) Expiry() time.Time { return c.Seen.Add(ConsumerLife) }

// sets returns the held names and all names. A cached record builds them once.
func (c *liteConsumer) sets() (held, named *store.KeySet) {
	c.once.Do(func() {
		c.held = store.NewKeySet(c.Held)
		if c.named = c.held; len(c.Lost) > 0 {
			c.named = store.NewKeySet(slices.Concat(c.Held, c.Lost))
		}
	})
	return c.held, c.named
}

func checkLiteNames(names []string) error {
	if len(names) > model.MaxLiteTopicsPerConsumer {
		return model.Errorf(model.LimitExceeded, "a consumer may name %d Lite topics, not %d", model.MaxLiteTopicsPerConsumer, len(names))
	}
	for _, name := range names {
		if err := model.CheckLiteTopic(name); err != nil {
			return err
		}
	}
	return nil
}

// liteTopicsOf returns the names that a consumer holds, and keeps it from being forgotten.
func (gs *Groups) liteTopicsOf(ctx context.Context, group *model.Group, name string) (*store.KeySet, error) {
	consumer, err := gs.consumers.Get(ctx, group.ID.String(), name)
	if consumer == nil {
		return store.NewKeySet(nil), err
	}
	if unheard := gs.dir.Now().Sub(consumer.Seen); unheard >= consumerGrain || len(consumer.Lost) > 0 && unheard >= regainEvery {
		if consumer, err = gs.changeSet(ctx, "", group, name, LiteChange{Action: LiteAdd}); err != nil {
			return nil, err
		}
	}
	held, _ := consumer.sets()
	return held, nil
}

// ConsumerSet returns a consumer's set, which is empty for one that is not remembered. It is cheap.
func (gs *Groups) ConsumerSet(ctx context.Context, who model.Caller, topic, group, name string) (LiteSet, error) {
	src, err := gs.dir.Open(ctx, who, model.Consume, model.GroupRef(topic, group))
	if err != nil {
		return LiteSet{}, err
	}
	consumer, err := gs.consumers.Get(ctx, src.Group.ID.String(), name)
	if consumer == nil {
		return LiteSet{}, err
	}
	return consumer.LiteSet, nil
}

// ChangeLiteTopics changes the set of a consumer of a LITE_SELECTIVE group, which it registers if
// need be, and returns the new set.
func (gs *Groups) ChangeLiteTopics(ctx context.Context, who model.Caller, topicName, group, name string, change LiteChange) (LiteSet, error) {
	topic, err := gs.dir.Topic(ctx, who, model.Consume, topicName)
	switch {
	case err != nil:
	case topic.Type != model.LiteTopic:
		err = topic.CheckLite()
	case name == "":
		err = model.Errorf(model.InvalidArgument, "the consumer needs a name")
	default:
		err = cmp.Or(model.CheckLabel("the consumer name", name), checkLiteNames(change.Names))
	}
	if err != nil {
		return LiteSet{}, err
	}
	var src resource.Source
	if change.Action == LiteLeave {
		src, err = gs.dir.Open(ctx, who, model.Consume, model.GroupRef(topicName, group))
	} else {
		src, err = gs.register(ctx, who, model.GroupRef(topicName, group), nil, nil)
	}
	if err != nil {
		return LiteSet{}, err
	}
	key, err := gs.keyToChangeAs(ctx, who, src.Group, name)
	if err != nil {
		return LiteSet{}, err
	}
	if change.Action == LiteLeave {
		_, err = gs.consumers.Delete(ctx, src.Group.ID.String(), name)
		return LiteSet{}, err
	}
	if change.Action == LiteAdd && change.Seek != nil {
		if err := parallel.Each(len(change.Names), func(i int) error { return gs.seek(ctx, who, &src, change.Names[i], *change.Seek) }); err != nil {
			return LiteSet{}, err
		}
	}
	consumer, err := gs.changeSet(ctx, key, src.Group, name, change)
	if err != nil {
		return LiteSet{}, err
	}
	return consumer.LiteSet, gs.dir.Catalog.Propagate(ctx)
}

// keyToChangeAs returns the key in whose name the caller may change a consumer's set. An admin may
// do so for the key that named it.
func (gs *Groups) keyToChangeAs(ctx context.Context, who model.Caller, group *model.Group, name string) (string, error) {
	consumer, err := gs.consumers.Get(ctx, group.ID.String(), name)
	switch {
	case consumer == nil:
		return who.KeyID, err
	case who.Role == model.Admin:
		return cmp.Or(consumer.Key, who.KeyID), nil
	}
	return who.KeyID, gs.checkKey(ctx, consumer, who.KeyID, name)
}

// checkKey keeps one access key from changing the set of another key's consumer by using its name.
// A key that has been revoked leaves its names free.
func (gs *Groups) checkKey(ctx context.Context, consumer *liteConsumer, key, name string) error {
	if key == "" || consumer.Key == "" || consumer.Key == key {
		return nil
	}
	_, err := gs.keys.Find(ctx, consumer.Key)
	if model.CodeOf(err) == model.Unauthenticated {
		return nil
	}
	return cmp.Or(err, model.Errorf(model.AlreadyExists,
		"another access key uses the consumer name %q: choose another, or wait until it has been silent for %.0f minutes", name, ConsumerLife.Minutes()))
}

// changeSet changes a consumer's set in the name of an access key. With no key it only keeps the set alive.
func (gs *Groups) changeSet(ctx context.Context, key string, group *model.Group, name string, change LiteChange) (*liteConsumer, error) {
	return gs.consumers.Update(ctx, group.ID.String(), name, func(old *liteConsumer) (*liteConsumer, error) {
		old = cmp.Or(old, &liteConsumer{})
		if err := gs.checkKey(ctx, old, key, name); err != nil {
			return nil, err
		}
		now := gs.dir.Now().UTC()
		next := &liteConsumer{Key: cmp.Or(key, old.Key), Seen: now, Added: map[string]time.Time{}}
		maps.Copy(next.Added, old.Added)
		maps.DeleteFunc(next.Added, func(_ string, at time.Time) bool { return now.Sub(at) >= addGrace })
		held, named := old.sets()
		given := store.NewKeySet(change.Names)
		names := next.apply(change.Action, named, given)
		if err := checkLiteNames(names); err != nil {
			return nil, err
		}
		if !group.Exclusive {
			next.Held = names
			return next, nil
		}
		var err error
		next.LiteSet, err = gs.acquire(ctx, group, name, names, func(liteTopic string) demand {
			switch {
			case given.Has(liteTopic) && (change.Action == LiteAdd || change.Action == LiteReplace && !named.Has(liteTopic)):
				return takeOver
			case held.Has(liteTopic):
				return keep
			default:
				return takeIfFree
			}
		})
		return next, err
	})
}

// apply returns the names that follow from an action, in order, and keeps Added up to date.
func (c *liteConsumer) apply(action LiteAction, named, given *store.KeySet) []string {
	names := given.Keys()
	switch action {
	case LiteAdd:
		if len(names) <= model.MaxBatch && len(c.Added) < maxAdded {
			for _, name := range names {
				c.Added[name] = c.Seen
			}
		}
		names = slices.Concat(named.Keys(), names)
	case LiteRemove:
		maps.DeleteFunc(c.Added, func(name string, _ time.Time) bool { return given.Has(name) })
		names = slices.DeleteFunc(slices.Clone(named.Keys()), given.Has)
	case LiteResync:
		names = slices.AppendSeq(slices.Clone(names), maps.Keys(c.Added))
	default:
	}
	return store.NewKeySet(names).Keys()
}
