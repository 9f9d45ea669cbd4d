// Package lane holds the whole life of a stored message: put, claim, release, acknowledge, retry,
// dead-letter, move, scan and expire. Every backlog and every list of dead letters is a Lane, and
// they differ only in their Policy. A topic's messages are in a Log.
package lane

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// RepeatWindow is how long a copy between lanes stays safe to repeat. A repeat that comes later,
// after a crash, makes a duplicate.
const RepeatWindow = time.Hour

const receiptSecret = "receipts"

// Keeper opens the lanes and logs of a store. A process has one for each store.
type Keeper struct {
	// OnDeadLetters, unless nil, is told of dead letters before they leave their backlog, so a crash
	// may have it told twice but not never. It is set before use.
	OnDeadLetters func(context.Context, DeadLetters)

	store   store.Store
	catalog *catalog.Catalog
	now     func() time.Time
	log     *slog.Logger
	metrics metric.Recorder

	cancellations *catalog.Table[cancellation]
	watchers      []func(context.Context, Moves)
	signer        atomic.Pointer[Signer]
	// revisions holds the Revision of each lane that has been asked for it, and has not changed since.
	revisions sync.Map
}

// NewKeeper returns the Keeper of a store. It does not touch the store.
func NewKeeper(s store.Store, c *catalog.Catalog, now func() time.Time, log *slog.Logger, metrics metric.Recorder) *Keeper {
	return &Keeper{
		store: s, catalog: c, now: now, log: log, metrics: metrics,
		cancellations: catalog.NewTable[cancellation](c, "cancelled"),
	}
}

// NewItem returns the item that stores a message in the given places.
func NewItem(id model.ID, message *model.Message, targets ...store.Target) store.Item {
	return store.Item{ID: id, Payload: Encode(message), Key: message.Key(), Targets: targets}
}

// Put stores items in their logs and lanes, and sets the Offset of those that have a key.
func (k *Keeper) Put(ctx context.Context, now time.Time, items []store.Item) error {
	if len(items) == 0 {
		return nil
	}
	return k.store.Append(ctx, now, items)
}

// PutOnce is Put for items that an earlier try may have stored: it makes no second copy.
func (k *Keeper) PutOnce(ctx context.Context, items []store.Item) error {
	now := k.now()
	for i := range items {
		items[i].RepeatUntil = now.Add(RepeatWindow)
	}
	return k.Put(ctx, now, items)
}

// Drop frees lanes or logs that no resource names any more.
func (k *Keeper) Drop(ctx context.Context, ids ...model.ID) error {
	for _, id := range ids {
		k.revisions.Delete(id)
		if err := k.store.Drop(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// Signer returns what issues and checks receipts on every instance.
func (k *Keeper) Signer(ctx context.Context) (*Signer, error) {
	if signer := k.signer.Load(); signer != nil {
		return signer, nil
	}
	key, err := k.catalog.Secret(ctx, receiptSecret)
	if err != nil {
		return nil, err
	}
	signer := NewSigner(key)
	k.signer.Store(signer)
	return signer, nil
}

func (k *Keeper) tellOfDead(ctx context.Context, batch DeadLetters) {
	if k.OnDeadLetters != nil {
		k.OnDeadLetters(ctx, batch)
	}
}
