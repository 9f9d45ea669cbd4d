package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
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

func (r *receiver) checkLiteOptions(topic *model.Topic) error {
	switch {
	case topic.Type != model.LiteTopic && r.LiteTopics != nil:
		return notLite(topic)
	case topic.Type == model.LiteTopic && r.LiteTopics == nil && r.Consumer == "":
		return model.Errorf(model.TypeConflict, "the topic %q is of type lite, so a receive must name its Lite topics", topic.Name)
	}
	return checkLiteNames(r.LiteTopics)
}

func notLite(topic *model.Topic) error {
	return model.Errorf(model.TypeConflict, "the topic %q is of type %s, and has no Lite topics", topic.Name, topic.Type)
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

// nameLiteTopics takes the set that the receive came with into use.
func (r *receiver) nameLiteTopics(ctx context.Context) error {
	group := r.src.group
	if r.LiteTopics == nil {
		return r.checkRemembered(ctx)
	}
	r.keys = store.NewKeySet(r.LiteTopics)
	if r.Consumer == "" {
		if group.Exclusive {
			return model.Errorf(model.InvalidArgument, "the group %q is exclusive, so a receive must give its consumer's name", group.Name)
		}
		return nil
	}
	consumer, err := r.consumers.Get(ctx, group.ID.String(), r.Consumer)
	if err != nil {
		return err
	}
	if consumer != nil {
		if _, named := consumer.sets(); named.Digest() == r.keys.Digest() {
			return nil
		}
	}
	_, err = r.changeSet(ctx, group, r.Consumer, LiteChange{Action: LiteReplace, Names: r.LiteTopics})
	return cmp.Or(err, r.catalog.Settle(ctx))
}

func (r *receiver) checkRemembered(ctx context.Context) error {
	if !r.NeedsSet {
		return nil
	}
	consumer, err := r.consumers.Get(ctx, r.src.group.ID.String(), r.Consumer)
	if consumer != nil || err != nil {
		return err
	}
	return model.Errorf(model.NotFound,
		"the consumer %q has named no Lite topics, or was silent for %.0f minutes and is forgotten: name them", r.Consumer, ConsumerLife.Minutes())
}

// liteTopicsOf returns the names that a consumer holds, and keeps it from being forgotten.
func (b *Broker) liteTopicsOf(ctx context.Context, group *model.Group, name string) (*store.KeySet, error) {
	consumer, err := b.consumers.Get(ctx, group.ID.String(), name)
	if consumer == nil {
		return store.NewKeySet(nil), err
	}
	if unheard := b.now().Sub(consumer.Seen); unheard >= consumerGrain || len(consumer.Lost) > 0 && unheard >= regainEvery {
		if consumer, err = b.changeSet(ctx, group, name, LiteChange{Action: LiteAdd}); err != nil {
			return nil, err
		}
	}
	held, _ := consumer.sets()
	return held, nil
}

// ConsumerSet returns a consumer's set, which is empty for one that is not remembered. It is cheap.
func (b *Broker) ConsumerSet(ctx context.Context, who model.Caller, topic, group, name string) (LiteSet, error) {
	src, err := b.open(ctx, who, model.Consume, model.GroupRef(topic, group))
	if err != nil {
		return LiteSet{}, err
	}
	consumer, err := b.consumers.Get(ctx, src.group.ID.String(), name)
	if consumer == nil {
		return LiteSet{}, err
	}
	return consumer.LiteSet, nil
}

// ChangeLiteTopics changes the set of a consumer of a LITE_SELECTIVE group, which it registers if
// need be, and returns the new set.
func (b *Broker) ChangeLiteTopics(ctx context.Context, who model.Caller, topicName, group, name string, change LiteChange) (LiteSet, error) {
	topic, err := b.topic(ctx, who, model.Consume, topicName)
	switch {
	case err != nil:
	case topic.Type != model.LiteTopic:
		err = notLite(topic)
	case name == "":
		err = model.Errorf(model.InvalidArgument, "the consumer needs a name")
	default:
		err = cmp.Or(model.CheckLabel("the consumer name", name), checkLiteNames(change.Names))
	}
	if err != nil {
		return LiteSet{}, err
	}
	if change.Action == LiteLeave {
		src, err := b.open(ctx, who, model.Consume, model.GroupRef(topicName, group))
		if err == nil {
			_, err = b.consumers.Delete(ctx, src.group.ID.String(), name)
		}
		return LiteSet{}, err
	}
	src, err := b.register(ctx, who, model.GroupRef(topicName, group), nil, nil)
	if err != nil {
		return LiteSet{}, err
	}
	if change.Action == LiteAdd && change.Seek != nil {
		if err := inParallel(len(change.Names), func(i int) error { return b.seek(ctx, who, &src, change.Names[i], *change.Seek) }); err != nil {
			return LiteSet{}, err
		}
	}
	consumer, err := b.changeSet(ctx, src.group, name, change)
	if err != nil {
		return LiteSet{}, err
	}
	return consumer.LiteSet, b.catalog.Settle(ctx)
}

func (b *Broker) changeSet(ctx context.Context, group *model.Group, name string, change LiteChange) (*liteConsumer, error) {
	return b.consumers.Update(ctx, group.ID.String(), name, func(old *liteConsumer) (*liteConsumer, error) {
		old = cmp.Or(old, &liteConsumer{})
		now := b.now().UTC()
		next := &liteConsumer{Seen: now, Added: map[string]time.Time{}}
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
		next.LiteSet, err = b.acquire(ctx, group, name, names, func(liteTopic string) demand {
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
