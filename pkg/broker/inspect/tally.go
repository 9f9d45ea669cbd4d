package inspect

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// A dead-letter queue is read to tell its sources apart. A call reads tallyPages of it and then, unless
// reads are billed, goes on for the rest of its time.
const (
	tallyPages         = 10
	tallyTime          = 80 * time.Millisecond
	unhurriedTallyTime = 2 * time.Second
	// tallyLife is how long the tally of a longer queue serves further calls, if the queue stays the
	// same. They go on from where it stopped.
	tallyLife = 30 * time.Second
)

// tally is a dead-letter queue's messages by the queue that each came from.
type tally struct {
	bySource map[model.ID]model.Counts
	// next is the cursor of what has not been read, or empty.
	next string
	// of and revision are the queue's own when the tally was begun.
	of       model.Counts
	revision lane.Revision
	begun    time.Time
}

func (c *counter) tallyOnce(ctx context.Context, queue *lane.Lane) (tally, error) {
	read, _ := c.tallies.LoadOrStore(queue.ID, sync.OnceValues(func() (tally, error) { return c.tally(ctx, queue) }))
	return read.(func() (tally, error))()
}

func (c *counter) tally(ctx context.Context, queue *lane.Lane) (t tally, err error) {
	t = tally{bySource: map[model.ID]model.Counts{}, begun: time.Now()}
	if c.dir.Catalog.Shared() {
		return t, c.readInto(ctx, &t, queue, time.Time{})
	}
	until := t.begun.Add(tallyTime)
	if c.unhurried {
		until = t.begun.Add(unhurriedTallyTime)
	}
	if t.of, err = queue.Count(ctx); err != nil {
		return t, err
	}
	if t.of.Total() <= tallyPages*model.MaxPage {
		err = c.readInto(ctx, &t, queue, until)
		return t, err
	}
	t.revision = queue.Revision()
	stored, _ := c.longTallies.Load(queue.ID)
	if earlier, known := stored.(*tally); known && earlier.of == t.of && earlier.revision == t.revision && time.Since(earlier.begun) < tallyLife {
		if earlier.next == "" {
			return *earlier, nil
		}
		t = *earlier
		t.bySource = maps.Clone(t.bySource)
	}
	if err = c.readInto(ctx, &t, queue, until); err == nil {
		kept, all := new(t), &c.longTallies
		all.Store(queue.ID, kept)
		time.AfterFunc(tallyLife, func() { all.CompareAndDelete(queue.ID, kept) })
	}
	return t, err
}

func (c *counter) readInto(ctx context.Context, t *tally, queue *lane.Lane, until time.Time) error {
	for page, pages := countPage, 0; pages < tallyPages || time.Now().Before(until); pages++ {
		page.Cursor = t.next
		entries, next, err := queue.Scan(ctx, page, false)
		now := c.dir.Now()
		for i := range entries {
			if origin := entries[i].Message.Origin; origin != nil {
				counts := t.bySource[origin.Source]
				counts.Add(entries[i].Delivery(now).State, origin.At)
				t.bySource[origin.Source] = counts
			}
		}
		t.next = next
		if err != nil || next == "" {
			return err
		}
	}
	return nil
}
