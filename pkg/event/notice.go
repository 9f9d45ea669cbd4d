package event

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/push"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

const (
	// writeTimeout bounds how long a send or a push waits for its watch to be stored.
	writeTimeout = 5 * time.Second
	// lookMargin is how long before a watch's last look an instance stops trusting it. It covers a
	// slow send, a clock that is behind and an index that lags.
	lookMargin = time.Minute
	// deliveredGap is how often an instance records that a failing subscription has delivered.
	deliveredGap = time.Minute
)

// concern is a reason to have a backlog looked at within some time.
type concern struct {
	account string
	ref     model.Ref
	within  time.Duration
	// delivered says that the reason is a push that worked.
	delivered bool
}

// memory spares an instance the store for the concerns that it has lately seen to.
type memory struct {
	mu      sync.RWMutex
	trusted map[concern]time.Time
	pruneAt int

	// deaths holds, by the name of their watch, the dead letters that are on their way to it.
	deaths map[string]*deaths
}

type deaths struct {
	writing sync.Mutex
	count   int64
}

// take reports whether the caller must see to the concern. Others are then spared it while that takes.
func (m *memory) take(c concern, now time.Time) bool {
	m.mu.RLock()
	until := m.trusted[c]
	m.mu.RUnlock()
	if now.Before(until) {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if now.Before(m.trusted[c]) {
		return false
	}
	if len(m.trusted) >= m.pruneAt {
		maps.DeleteFunc(m.trusted, func(_ concern, until time.Time) bool { return until.Before(now) })
		m.pruneAt = 2*len(m.trusted) + 1000
	}
	m.trusted[c] = now.Add(writeTimeout)
	return true
}

func (m *memory) trust(c concern, until time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trusted[c] = until
}

// Watch sees that a backlog which is being given messages is looked at. It nearly always does nothing,
// and otherwise works beside the caller, who calls wait before answering.
func (e *Events) Watch(ctx context.Context, account string, retention time.Duration, refs ...model.Ref) (wait func()) {
	var unseen []concern
	now := e.dir.Now()
	for _, ref := range refs {
		c := concern{account: account, ref: ref, within: gapFor(retention / 4 * 3)}
		if ref.Topic != model.EventsTopic && e.memory.take(c, now) {
			unseen = append(unseen, c)
		}
	}
	if len(unseen) == 0 {
		return func() {}
	}
	return e.storeBeside(ctx, unseen, now)
}

func (e *Events) storeBeside(ctx context.Context, concerns []concern, now time.Time) (wait func()) {
	var storing sync.WaitGroup
	storing.Go(func() {
		_ = parallel.Each(len(concerns), func(i int) error {
			e.store(ctx, concerns[i], now)
			return nil
		})
	})
	return storing.Wait
}

// WatchSource is Watch for an open backlog, and returns once it is done.
func (e *Events) WatchSource(ctx context.Context, src *resource.Source) {
	e.Watch(ctx, src.Meta.Account, src.Backlog.Retention.Length, src.Ref.Backlog())()
}

func gapFor(expiringAge time.Duration) time.Duration { return min(max(expiringAge, leastGap), mostGap) }

func (e *Events) see(ctx context.Context, c concern) {
	if now := e.dir.Now(); e.memory.take(c, now) {
		e.store(ctx, c, now)
	}
}

// store writes only if no other instance has lately seen to the same.
func (e *Events) store(ctx context.Context, c concern, now time.Time) {
	by := now.Add(c.within)
	w := e.update(ctx, c.account, c.ref, func(w *watch) {
		if w.Until.Before(now.Add(c.within / 2)) {
			w.Until = by.UTC()
		}
		w.lookBy(by)
		if c.delivered {
			w.Delivered = now.UTC()
			w.lookBy(now)
		}
	})
	if w == nil {
		return
	}
	until := model.Earlier(w.Until.Add(-lookMargin), w.Next)
	if c.delivered {
		until = now.Add(deliveredGap)
	}
	e.memory.trust(c, model.Later(until, now.Add(writeTimeout)))
}

// update edits a watch and arms the task for it. A failure must not fail a send or a push, so it is
// only logged, and nil returned.
func (e *Events) update(ctx context.Context, account string, ref model.Ref, edit func(*watch)) *watch {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	w, err := e.watches.Update(ctx, "", watchName(account, ref), func(w *watch) (*watch, error) {
		w = cmp.Or(w, &watch{Account: account, Ref: ref})
		edit(w)
		return w, nil
	})
	switch {
	case err != nil:
	case w.due().After(e.dir.Now().Add(time.Second)):
		err = e.dir.Agenda.Arm(ctx, w.due(), task)
	default:
		err = e.dir.Agenda.Wake(ctx, task)
	}
	if err != nil {
		e.dir.Log.WarnContext(ctx, "a backlog may go unwatched until it is next used", "account", account, "resource", ref.Path(), "error", err)
		return nil
	}
	return w
}

// Pushed implements push.Observer. A subscription that delivers on time is not watched.
func (e *Events) Pushed(ctx context.Context, sub *model.Subscription, outcomes []push.Outcome) {
	var delivered, troubled bool
	for i := range outcomes {
		o := &outcomes[i]
		delivered = delivered || o.Result == push.Delivered
		troubled = troubled || o.Result != push.Delivered || o.Attempt.At.Sub(o.Message.Due) >= leastGap
	}
	if sub.Topic == model.EventsTopic {
		return
	}
	if troubled {
		e.see(ctx, concern{account: sub.Account, ref: sub.Ref(), within: FailingAge})
	}
	if delivered && sub.Alerted != "" {
		e.see(ctx, concern{account: sub.Account, ref: sub.Ref(), within: leastGap, delivered: true})
	}
	if queue, isQueue := endpoint.QueueName(sub); isQueue && delivered {
		e.see(ctx, concern{account: sub.Account, ref: model.QueueRef(queue), within: mostGap})
	}
}

// Changed implements push.Observer.
func (e *Events) Changed(ctx context.Context, sub *model.Subscription, change push.Change) {
	cause := cmp.Or(change.Reason, "the endpoint is not taking pushes")
	switch {
	case sub.Topic == model.EventsTopic:
	case change.Kind == push.BreakerOpened && sub.Alerted == "":
		e.update(ctx, sub.Account, sub.Ref(), func(w *watch) { w.BreakerCause = cause })
	case change.Kind == push.Paused && !change.ByOwner:
		e.update(ctx, sub.Account, sub.Ref(), func(w *watch) { w.PauseCause = cause })
	case change.Kind == push.Paused:
		e.see(ctx, concern{account: sub.Account, ref: sub.Ref(), within: mostGap})
	}
}

// DeadLettered counts new dead letters towards an event.
func (e *Events) DeadLettered(ctx context.Context, batch lane.DeadLetters) {
	if batch.From.Topic == model.EventsTopic {
		return
	}
	if batch.Queue != "" {
		e.see(ctx, concern{account: batch.Account, ref: model.QueueRef(batch.Queue), within: mostGap})
	}
	e.memory.countDead(watchName(batch.Account, batch.From), int64(batch.Count), func(count int64) {
		e.update(ctx, batch.Account, batch.From, func(w *watch) { w.Dead, w.DeadCause = w.Dead+count, batch.Reason })
	})
}

// countDead calls write for one watch at a time, with all that has been counted since the last call.
func (m *memory) countDead(name string, n int64, write func(count int64)) {
	m.mu.Lock()
	d := m.deaths[name]
	if d == nil {
		d = &deaths{}
		m.deaths[name] = d
	}
	d.count += n
	m.mu.Unlock()

	d.writing.Lock()
	defer d.writing.Unlock()
	m.mu.Lock()
	count := d.count
	d.count = 0
	m.mu.Unlock()
	if count > 0 {
		write(count)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if d.count == 0 && m.deaths[name] == d {
		delete(m.deaths, name)
	}
}
