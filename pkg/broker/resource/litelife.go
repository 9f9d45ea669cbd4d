package resource

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

// LiteLives tells which Lite topics have expired, in topics that have an idle time.
type LiteLives struct {
	lives *catalog.Table[liteLife]
	now   func() time.Time
}

// NewLiteLives returns the LiteLives of a catalog.
func NewLiteLives(c *catalog.Catalog, now func() time.Time) *LiteLives {
	return &LiteLives{catalog.NewTable[liteLife](c, "lite-life"), now}
}

// liteLife is one life of a Lite topic whose parent has an idle time. Expiry is derived from it:
// a message of an earlier life, or of one that has gone idle, is dropped wherever it is found.
type liteLife struct {
	Epoch uint64 `json:"epoch"`
	// Written is no earlier than the last message was due. It runs a little ahead, so that most
	// publishes need not write it.
	Written time.Time `json:"written"`
	Keep    time.Time `json:"keep"`
}

func (l *liteLife) Expiry() time.Time { return l.Keep }

func (l *liteLife) lasts(topic *model.Topic, now time.Time) bool {
	return l != nil && now.Before(l.Written.Add(topic.LiteIdle))
}

// LiteScope returns the scope of a record about one Lite topic of a topic or group.
func LiteScope(parent model.ID, name string) string { return parent.String() + "/" + name }

// Prolong stamps a message with the life of its Lite topic, which it begins or prolongs.
func (ll *LiteLives) Prolong(ctx context.Context, topic *model.Topic, message *model.Message, now time.Time) error {
	scope, written := LiteScope(topic.ID, message.LiteTopic), model.Later(now, message.Due)
	life, err := ll.lives.Get(ctx, scope, catalog.SoleRecord)
	if err == nil && (life == nil || life.Written.Before(written)) {
		life, err = ll.lives.Update(ctx, scope, catalog.SoleRecord, func(life *liteLife) (*liteLife, error) {
			if !life.lasts(topic, now) {
				life = &liteLife{Epoch: lane.NewToken()}
			}
			if life.Written.Before(written) {
				life.Written = written.Add(min(topic.LiteIdle/100, time.Minute)).UTC()
				life.Keep = model.Later(life.Keep, life.Written.Add(topic.LiteIdle+topic.Retention))
			}
			return life, nil
		})
	}
	if err == nil {
		message.LiteEpoch = life.Epoch
	}
	return err
}

// SplitLapsed returns the messages whose Lite topic has expired, and the others.
func (ll *LiteLives) SplitLapsed(ctx context.Context, topic *model.Topic, entries []lane.Entry) (lapsed, live []lane.Entry, err error) {
	if topic.LiteIdle == 0 {
		return nil, entries, nil
	}
	type life struct {
		name  string
		epoch uint64
	}
	var lives []life
	for i := range entries {
		if l := (life{entries[i].Message.LiteTopic, entries[i].Message.LiteEpoch}); l.epoch != 0 && !slices.Contains(lives, l) {
			lives = append(lives, l)
		}
	}
	over := make([]bool, len(lives))
	err = parallel.Each(len(lives), func(i int) error {
		scope := LiteScope(topic.ID, lives[i].name)
		current := func(l *liteLife) bool { return l.lasts(topic, ll.now()) && l.Epoch == lives[i].epoch }
		record, err := ll.lives.Get(ctx, scope, catalog.SoleRecord)
		if err == nil && !current(record) {
			// Messages are only dropped on the store's word, never on the cache's.
			record, err = ll.lives.Latest(ctx, scope, catalog.SoleRecord)
		}
		over[i] = !current(record)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	lapsed, live = lane.Split(entries, func(e *lane.Entry) bool {
		i := slices.Index(lives, life{e.Message.LiteTopic, e.Message.LiteEpoch})
		return i >= 0 && over[i]
	})
	return lapsed, live, nil
}
