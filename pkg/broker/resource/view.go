package resource

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// View is the messages that a Ref names. The dead letters of a queue are in its own dead lane and,
// among those of other queues, in its dead-letter queue.
type View struct {
	*Source
	// Own is the lane that Ref names, and Shared the dead-letter queue, or nil.
	Own, Shared *lane.Lane
	// DueOnly leaves out the messages that are leased or delayed.
	DueOnly bool
	// sole says that no message has a second copy here, so a search ends at the first.
	sole bool

	lite *LiteLives
	// stems, unless nil, leaves out the entries whose IDs have the stem of none of them.
	stems []model.ID
}

// View opens the messages that ref names, as far as the caller can reach them.
func (d *Directory) View(ctx context.Context, who model.Caller, action model.Action, ref model.Ref) (View, error) {
	src, err := d.Open(ctx, who, action, ref)
	if err != nil {
		return View{}, err
	}
	return d.ViewOf(ctx, who, action, src)
}

// ViewOf is View for a source that is open.
func (d *Directory) ViewOf(ctx context.Context, who model.Caller, action model.Action, src Source) (v View, err error) {
	v = View{Source: &src, Own: src.Lane(), lite: d.Lite}
	if src.Ref.Dead && who.May(action, src.Backlog.DeadLetterQueue) == nil {
		v.Shared, err = src.Backlog.DeadQueue(ctx)
	}
	return v, err
}

// Part is some messages of a view, and the lane that holds them.
type Part struct {
	Lane    *lane.Lane
	Entries []lane.Entry
}

// Read returns one page of the store, less what is not in the view. Only an empty next cursor ends the view.
func (v *View) Read(ctx context.Context, page store.Page) (part Part, next string, err error) {
	// A cursor is the index of a lane, a dot, and the store's cursor in that lane.
	place, within, _ := strings.Cut(cmp.Or(page.Cursor, "0"), ".")
	index, err := strconv.Atoi(place)
	if err != nil || index < 0 {
		return part, "", model.ErrBadCursor
	}
	lanes := v.lanes()
	if index >= len(lanes) {
		return Part{Lane: v.Own}, "", nil
	}
	page.Cursor = within
	entries, within, err := v.scan(ctx, lanes[index], page)
	if err != nil {
		return part, "", err
	}
	if within != "" {
		next = place + "." + within
	} else if index+1 < len(lanes) {
		next = strconv.Itoa(index + 1)
	}
	part, err = v.part(ctx, lanes[index], entries)
	return part, next, err
}

func (v *View) scan(ctx context.Context, from *lane.Lane, page store.Page) ([]lane.Entry, string, error) {
	if v.stems != nil {
		return from.ScanStems(ctx, page, v.stems)
	}
	return from.Scan(ctx, page, v.DueOnly)
}

// Reads reports whether a lane is still part of the view, which it is not after a purge.
func (v *View) Reads(from *lane.Lane) bool {
	return slices.ContainsFunc(v.lanes(), func(l *lane.Lane) bool { return l.ID == from.ID })
}

func (v *View) lanes() []*lane.Lane {
	if v.Shared == nil {
		return []*lane.Lane{v.Own}
	}
	return []*lane.Lane{v.Own, v.Shared}
}

// part keeps those of a lane's entries that are in the view.
func (v *View) part(ctx context.Context, from *lane.Lane, entries []lane.Entry) (_ Part, err error) {
	if from == v.Shared {
		entries = slices.DeleteFunc(entries, func(e lane.Entry) bool {
			return e.Message.Origin == nil || e.Message.Origin.Source != v.Meta.ID
		})
	}
	if v.Group != nil && !v.Ref.Dead {
		_, entries, err = v.lite.SplitLapsed(ctx, v.Topic, entries)
	}
	return Part{from, entries}, err
}
