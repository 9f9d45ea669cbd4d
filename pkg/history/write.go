package history

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	// writeGap is how long outcomes gather, and so about how much a crash loses.
	writeGap     = time.Second
	writeTimeout = 10 * time.Second
	// topicsAtOnce bounds how long a reader waits for the batches of other topics.
	topicsAtOnce = 2 * parallel.Limit
)

// StartWriting writes what is recorded in the background, even after ctx has ended. The function
// that it returns stops that, and writes the rest.
func (h *History) StartWriting(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var writing sync.WaitGroup
	writing.Go(func() { h.keepWriting(ctx) })
	return func() {
		cancel()
		writing.Wait()
		h.Flush(ctx)
	}
}

func (h *History) keepWriting(ctx context.Context) {
	for {
		select {
		case <-h.unwritten.added:
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(writeGap):
			h.Flush(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// Flush returns once what has been recorded is written. No push depends on history, so a failure is only
// logged.
func (h *History) Flush(ctx context.Context) {
	h.unwritten.mu.Lock()
	topics := slices.Collect(maps.Keys(h.unwritten.batches))
	h.unwritten.mu.Unlock()
	for len(topics) > topicsAtOnce {
		h.flush(ctx, topics[:topicsAtOnce]...)
		topics = topics[topicsAtOnce:]
	}
	h.flush(ctx, topics...)
}

// flush is Flush for some topics. A reader calls it first, and so sees all that this process knows.
func (h *History) flush(ctx context.Context, topics ...model.ID) {
	done := h.unwritten.beginWrite()
	defer done()
	batches := h.unwritten.take(topics)
	if len(batches) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	_ = parallel.Each(len(batches), func(i int) error {
		if err := h.write(ctx, batches[i]); err != nil {
			h.log.WarnContext(ctx, "some history was not written", "account", batches[i].account, "topic", batches[i].name, "error", err)
		}
		return nil
	})
}

func (h *History) write(ctx context.Context, b *batch) error {
	topic, err := h.catalog.Topics.Get(ctx, b.account, b.name)
	if topic != nil && topic.ID != b.id {
		topic, err = h.catalog.Topics.Latest(ctx, b.account, b.name)
	}
	if topic == nil || topic.ID != b.id {
		return err
	}
	now := h.now()
	var items []store.Item
	// Failures are kept without history too: a subscription's health rests on them.
	for sub, failures := range b.failures {
		for part := range slices.Chunk(failures, maxRecordTrails) {
			items = append(items, h.recordItem(topic, failureLog(sub), now.UnixMilli(), part))
		}
	}
	var tallyErr error
	if !topic.NoHistory {
		trails := b.newestFirst()
		// The tally comes first, so that it leads a search to every record that there is.
		tallyErr = h.addToTally(ctx, topic, tallyOf(trails))
		items = append(items, h.recordItems(topic, trailLog(topic.ID), trails)...)
	}
	if len(items) == 0 {
		return tallyErr
	}
	return errors.Join(tallyErr, h.store.Append(ctx, now, items))
}

// recordItems returns the records that hold trails, which are newest first.
func (h *History) recordItems(topic *model.Topic, log model.ID, trails []*trail) (items []store.Item) {
	for len(trails) > 0 {
		n := recordSize(trails)
		items, trails = append(items, h.recordItem(topic, log, trails[0].time(), trails[:n])), trails[n:]
	}
	return items
}

// recordSize returns how many of the trails, which are newest first, go into the next record.
func recordSize(trails []*trail) int {
	n, events := 1, len(trails[0].events)
	for ; n < min(len(trails), maxRecordTrails) && trails[0].time()-trails[n].time() <= maxRecordSpan; n++ {
		events += len(trails[n].events)
		if events > maxRecordEvents {
			break
		}
	}
	return n
}

func (h *History) recordItem(topic *model.Topic, log model.ID, at int64, trails []*trail) store.Item {
	body, last := encodeRecord(trails)
	return store.Item{
		ID: idAt(backwards(at)), Payload: h.wrap(last, body), Log: &store.LogTarget{Log: log, Expires: expiry(topic, last)},
		Drains: true, // pushes go on while the disk is nearly full, and so does their history
	}
}

func expiry(topic *model.Topic, last int64) time.Time {
	return time.UnixMilli(last).Add(topic.HistoryRetention())
}
