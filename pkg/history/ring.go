package history

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Format 1 kept a subscription's latest failures in a page that grew, and a ring of the pages before
// it. Nothing writes those any more, and they are read until they expire.
const (
	ringSlots  = 50
	newestPage = "head"
	ringCursor = "%d.%d"
)

// ringPage holds failed attempts, oldest first. The JSON tags are the stored format.
type ringPage struct {
	Index    int             `json:"index"`
	Attempts []model.Attempt `json:"attempts"`
}

func (l *failureList) fromRing(ctx context.Context, cursor string) error {
	fromPage, fromItem := -1, -1
	if cursor != "" {
		if _, err := fmt.Sscanf(cursor, ringCursor, &fromPage, &fromItem); err != nil || fmt.Sprintf(ringCursor, fromPage, fromItem) != cursor {
			return model.ErrBadCursor
		}
	}
	newest, err := l.ring.Latest(ctx, l.sub.ID.String(), newestPage)
	if newest == nil {
		return err
	}
	index := newest.Index
	if cursor != "" {
		index = min(index, fromPage)
	}
	for ; index >= 0; index-- {
		page := newest
		if index != newest.Index {
			if page, err = l.ring.Latest(ctx, l.sub.ID.String(), strconv.Itoa(index%ringSlots)); page == nil || page.Index != index {
				return err
			}
		}
		for item, attempt := range slices.Backward(page.Attempts) {
			passed := index == fromPage && item > fromItem
			if !passed && !l.offer(attempt, func() string { return fmt.Sprintf(ringCursor, index, item) }) {
				return nil
			}
		}
	}
	return nil
}

func (h *History) dropRing(ctx context.Context, sub *model.Subscription) error {
	newest, err := h.ring.Delete(ctx, sub.ID.String(), newestPage)
	for slot := 0; err == nil && newest != nil && slot < min(newest.Index, ringSlots); slot++ {
		_, err = h.ring.Delete(ctx, sub.ID.String(), strconv.Itoa(slot))
	}
	return err
}
