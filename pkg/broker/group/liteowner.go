package group

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

// ownerLife only bounds the space that records take. An owner whose record is gone takes it again.
const ownerLife = 7 * model.Day

// liteOwner decides who gets a Lite topic of an exclusive group. The consumers' sets follow it, and
// since they can lag, every claim is checked against it.
type liteOwner struct {
	Consumer string    `json:"consumer"`
	Since    time.Time `json:"since"`
}

func (o *liteOwner) Expiry() time.Time { return o.Since.Add(ownerLife) }

// demand says how much a consumer wants a Lite topic.
type demand int

const (
	keep demand = iota
	takeIfFree
	takeOver
)

// acquire sorts names into those that the consumer now owns and those that another does.
func (gs *Groups) acquire(ctx context.Context, group *model.Group, consumer string, names []string, want func(string) demand) (set LiteSet, err error) {
	owners, losers := make([]string, len(names)), make([]string, len(names))
	err = parallel.Each(len(names), func(i int) (err error) {
		owners[i], losers[i], err = gs.own(ctx, group, consumer, names[i], want(names[i]))
		return err
	})
	if err != nil {
		return set, err
	}
	taken := map[string][]string{}
	for i, name := range names {
		if owners[i] == consumer {
			set.Held = append(set.Held, name)
		} else {
			set.Lost = append(set.Lost, name)
		}
		if losers[i] != "" {
			taken[losers[i]] = append(taken[losers[i]], name)
		}
	}
	for loser, lost := range taken {
		err = cmp.Or(err, gs.fenceOff(ctx, group, loser, lost))
	}
	return set, err
}

// own returns who owns a Lite topic after the consumer's demand, and whom it was taken from.
func (gs *Groups) own(ctx context.Context, group *model.Group, consumer, name string, want demand) (owner, loser string, err error) {
	if want == keep {
		return consumer, "", nil
	}
	record, err := gs.owners.Update(ctx, resource.LiteScope(group.ID, name), catalog.SoleRecord, func(old *liteOwner) (*liteOwner, error) {
		loser = ""
		if old == nil {
			return &liteOwner{Consumer: consumer, Since: gs.dir.Now().UTC()}, nil
		}
		if old.Consumer == consumer {
			return old, nil
		}
		if want == takeIfFree {
			if inUse, err := gs.stillOwns(ctx, group, old, name); inUse || err != nil {
				return old, err
			}
		}
		loser = old.Consumer
		return &liteOwner{Consumer: consumer, Since: gs.dir.Now().UTC()}, nil
	})
	if err != nil {
		return "", "", err
	}
	return record.Consumer, loser, nil
}

func (gs *Groups) stillOwns(ctx context.Context, group *model.Group, owner *liteOwner, name string) (bool, error) {
	// A new owner writes its set after this record.
	if gs.dir.Now().Sub(owner.Since) < addGrace {
		return true, nil
	}
	consumer, err := gs.consumers.Get(ctx, group.ID.String(), owner.Consumer)
	if consumer == nil {
		return false, err
	}
	_, named := consumer.sets()
	return named.Has(name), nil
}

// fenceOff records that a consumer has lost names, which are in order.
func (gs *Groups) fenceOff(ctx context.Context, group *model.Group, name string, lost []string) error {
	_, err := gs.consumers.Update(ctx, group.ID.String(), name, func(consumer *liteConsumer) (*liteConsumer, error) {
		if consumer != nil {
			consumer.Held = slices.DeleteFunc(consumer.Held, func(held string) bool {
				_, isLost := slices.BinarySearch(lost, held)
				if isLost {
					consumer.Lost = append(consumer.Lost, held)
				}
				return isLost
			})
		}
		return consumer, nil
	})
	return err
}
