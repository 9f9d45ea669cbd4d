package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// fillMargin reaches past the messages that a stale catalog, or a clock that is ahead, routed the old way.
const fillMargin = 5 * time.Second

// owe records that the group lacks what its filter passes, and its former filters did not, from FilterSince on.
func owe(group *model.Group, now time.Time) {
	group.FillHorizon = now.Add(fillMargin).UTC()
	var except []model.Coverage
	for i, former := range group.Former {
		if i == len(group.Former)-1 {
			// What both the last filter and this one pass is routed by whichever a publisher sees.
			former.To = group.FillHorizon
		} else if !former.To.After(group.FilterSince) {
			continue
		}
		except = append(except, former)
	}
	group.Fills = append(group.Fills, model.Fill{
		ID: model.NewID(now), From: group.FilterSince, To: group.FillHorizon, Filter: group.Filter, Except: except,
	})
}

// startLatestFill is for whoever recorded the fill, once the catalog has settled.
func (b *Broker) startLatestFill(ctx context.Context, who model.Caller, group *model.Group) error {
	if len(group.Fills) == 0 {
		return nil
	}
	src := source{Ref: model.GroupRef(group.Topic, group.Name), meta: &group.Meta}
	_, err := b.startJob(ctx, who, &src, job{Fill: &group.Fills[len(group.Fills)-1]})
	return err
}

// armFills makes sure that a group's fills go on, even if whoever recorded them has died.
func (b *Broker) armFills(ctx context.Context, who model.Caller, src *source) error {
	for _, fill := range src.group.Fills {
		j := job{Fill: &fill}.bind(who, src, b.now())
		// By then the catalog has settled, and a small fill has been done by the one who recorded it.
		if err := b.Agenda.Arm(ctx, model.Later(b.now(), fill.ID.Time().Add(2*inlineBudget)), j.task()); err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) fillStep(ctx context.Context, src *source, j *job) (messages int, next string, err error) {
	isThisFill := func(fill model.Fill) bool { return fill.ID == j.ID }
	if !slices.ContainsFunc(src.group.Fills, isThisFill) {
		return 0, "", nil
	}
	entries, next, err := b.store.ReadLog(ctx, b.now(), store.LogRead{
		Log: src.topic.ID, From: j.Fill.From, To: j.Fill.To,
		Page: store.Page{Cursor: j.Cursor, Limit: jobPage, MaxBytes: model.MaxBytesBack},
	})
	if err != nil {
		return 0, "", err
	}
	if messages, err = b.fillGroup(ctx, src.topic, src.group, j.Fill, entries); err != nil || next != "" {
		return messages, next, err
	}
	err = change(ctx, b.catalog.Groups, src.topic.ID.String(), src.Ref, func(group *model.Group) {
		group.Fills = slices.DeleteFunc(group.Fills, isThisFill)
	})
	return messages, "", cmp.Or(err, b.catalog.Settle(ctx))
}

// fillGroup gives a group the log entries that a fill wants, just as their publish would have.
func (b *Broker) fillGroup(ctx context.Context, topic *model.Topic, group *model.Group, fill *model.Fill, entries []store.LogEntry) (int, error) {
	held, err := b.deliverable(ctx, topic, entries, fill.Filter, fill.Except)
	if err != nil {
		return 0, err
	}
	items := make([]store.Item, len(held))
	for i, h := range held {
		items[i] = store.Item{
			ID: h.ID, Payload: h.Payload, Key: h.Key, Offset: h.Offset, KeepOffset: true,
			Targets: []store.Target{lane.NewTarget(group.Lane, &h.Message)},
		}
	}
	if err := b.appendRepeatably(ctx, items); err != nil {
		return 0, err
	}
	return len(items), b.settleCancelled(ctx, topic, group.Lane, held)
}
