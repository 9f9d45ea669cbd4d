package push

import (
	"context"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

const (
	// journalGap spaces the writes to a subscription's attempts log.
	journalGap = 250 * time.Millisecond
	// maxUnlogged is the most failures of a subscription that wait for the log. In a storm the oldest are left out.
	maxUnlogged = journalSlots * fullPage
)

// unlogged holds the failures that are on their way to the attempts log, which must not slow the pushes.
type unlogged struct {
	mu      sync.Mutex
	writers map[model.ID]*journalWriter
}

type journalWriter struct {
	failures    []model.Attempt
	hurry, done chan struct{}
}

func (u *unlogged) add(ctx context.Context, p *Pusher, sub *model.Subscription, failures []model.Attempt) {
	u.mu.Lock()
	defer u.mu.Unlock()
	w := u.writers[sub.ID]
	if w == nil {
		w = &journalWriter{hurry: make(chan struct{}), done: make(chan struct{})}
		u.writers[sub.ID] = w
		go u.write(context.WithoutCancel(ctx), p, sub, w)
	}
	w.failures = append(w.failures, failures...)
	w.failures = w.failures[max(len(w.failures)-maxUnlogged, 0):]
}

func (u *unlogged) write(ctx context.Context, p *Pusher, sub *model.Subscription, w *journalWriter) {
	defer close(w.done)
	for failures := u.take(sub, w); len(failures) > 0; failures = u.take(sub, w) {
		writing, cancel := context.WithTimeout(ctx, storeTimeout)
		if err := p.journal.record(writing, sub, failures); err != nil {
			p.log.WarnContext(ctx, "cannot write to the attempts log", endpoint.LogAttr(sub), "error", err)
		}
		cancel()
		select {
		case <-time.After(journalGap):
		case <-w.hurry:
		}
	}
}

func (u *unlogged) take(sub *model.Subscription, w *journalWriter) []model.Attempt {
	u.mu.Lock()
	defer u.mu.Unlock()
	failures := w.failures
	w.failures = nil
	if len(failures) == 0 {
		delete(u.writers, sub.ID)
	}
	return failures
}

func (u *unlogged) wait(sub *model.Subscription) {
	u.mu.Lock()
	w := u.writers[sub.ID]
	u.mu.Unlock()
	for w != nil {
		select {
		case w.hurry <- struct{}{}:
		case <-w.done:
			return
		}
	}
}
