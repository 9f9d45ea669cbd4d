package inspect

import (
	"cmp"
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	defaultMessagePage = 50
	// maxReadsPerPage bounds the search for a page's messages among others that do not belong on it.
	maxReadsPerPage = 100
)

// MessagePage asks for a page of messages or attempts. Only an empty next cursor ends the list.
type MessagePage struct {
	Cursor string
	Limit  int
	// MessageID, unless empty, leaves out all other messages.
	MessageID string
}

func (p *MessagePage) complete() error {
	p.Limit = cmp.Or(p.Limit, defaultMessagePage)
	return model.InRange("the page size", p.Limit, 1, model.MaxPage)
}

// Browse returns a page of the messages of a queue, group or subscription, or of its dead letters,
// in any state and without leasing them.
func (in *Inspector) Browse(ctx context.Context, who model.Caller, ref model.Ref, page MessagePage) ([]model.Delivery, string, error) {
	v, err := in.dir.View(ctx, who, model.Consume, ref)
	if err != nil {
		return nil, "", err
	}
	return in.browse(ctx, &v, page)
}

func (in *Inspector) browse(ctx context.Context, v *resource.View, page MessagePage) ([]model.Delivery, string, error) {
	if err := page.complete(); err != nil {
		return nil, "", err
	}
	if page.MessageID == "" {
		return in.page(ctx, v, page)
	}
	copies, next, err := in.copies(ctx, v, page.MessageID, page.Cursor)
	return copies[:min(len(copies), page.Limit)], next, err
}

// copies returns the entries of one message, as many as fit in an answer, or else the cursor from which
// the search goes on.
func (in *Inspector) copies(ctx context.Context, v *resource.View, id, cursor string) (copies []model.Delivery, next string, err error) {
	search, err := in.dir.NewSearch([]string{id})
	if err != nil {
		return nil, "", err
	}
	reserved, err := in.rooms.Reserve(ctx, v.Meta.Account, model.MaxPage, v.MaxBytes(), time.Time{})
	if err != nil {
		return nil, "", err
	}
	size := 0
	defer func() { reserved.Keep(size) }()
	if next, err = search.InViewFrom(ctx, v, cursor); err != nil {
		return nil, "", err
	}
	for _, part := range search.Parts {
		for i := range part.Entries {
			size += lane.Size(part.Entries[i : i+1])
			if size <= in.rooms.BytesBack || len(copies) == 0 {
				copies = append(copies, part.Entries[i].Delivery(in.dir.Now()))
			}
		}
	}
	return copies, next, nil
}

// Peek returns up to n active messages without leasing them.
func (in *Inspector) Peek(ctx context.Context, who model.Caller, ref model.Ref, n int) ([]model.Delivery, error) {
	v, err := in.dir.View(ctx, who, model.Consume, ref)
	if err = cmp.Or(err, model.InRange("the number of messages", n, 1, model.MaxBatch)); err != nil {
		return nil, err
	}
	v.DueOnly = true
	deliveries, _, err := in.page(ctx, &v, MessagePage{Limit: n})
	return deliveries, err
}

func (in *Inspector) page(ctx context.Context, v *resource.View, page MessagePage) ([]model.Delivery, string, error) {
	reserved, err := in.rooms.Reserve(ctx, v.Meta.Account, page.Limit, v.MaxBytes(), time.Time{})
	if err != nil {
		return nil, "", err
	}
	var deliveries []model.Delivery
	size, cursor := 0, page.Cursor
	defer func() { reserved.Keep(size) }()
	for range maxReadsPerPage {
		part, next, err := v.Read(ctx, store.Page{Cursor: cursor, Limit: page.Limit - len(deliveries), MaxBytes: in.rooms.BytesBack})
		if err != nil {
			return nil, "", err
		}
		entries := part.Entries
		size += lane.Size(entries)
		// The page ends before a read that would make it too large, and the next one repeats that read.
		if size > in.rooms.BytesBack && len(deliveries) > 0 {
			break
		}
		for i := range entries {
			deliveries = append(deliveries, entries[i].Delivery(in.dir.Now()))
		}
		cursor = next
		if next == "" || len(deliveries) == page.Limit {
			break
		}
	}
	return deliveries, cursor, nil
}
