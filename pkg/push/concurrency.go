package push

import (
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	defaultConcurrency = 64
	mailConcurrency    = 8 // mail servers turn away clients that open many connections
	// queueConcurrency counts messages. A batch of them is one append, and a few appends overlap.
	queueConcurrency = 4 * model.MaxBatch

	// requestMargin is how much longer than its timeout a request may stay open: it has to be signed,
	// or may have several receivers.
	requestMargin = 10 * time.Second
	// reserveAhead is how long a reservation serves before it has to be written again.
	reserveAhead = 5 * time.Second
)

// reservation says that an instance may have so many of a subscription's requests open until a time.
// Other instances leave it that part of the subscription's concurrency, even if it has been killed,
// since the endpoint may still be working. The JSON tags are the stored format.
type reservation struct {
	Instance uint64    `json:"instance"`
	Requests int       `json:"requests"`
	Until    time.Time `json:"until"`
}

func concurrency(sub *model.Subscription) int {
	switch {
	case sub.MaxConcurrency > 0:
		return sub.MaxConcurrency
	case sub.Type == model.MailEndpoint:
		return mailConcurrency
	case sub.Type == model.QueueEndpoint:
		return queueConcurrency
	}
	return defaultConcurrency
}

// reservedByOthers returns the requests that other instances may have open, and when the first of
// their reservations ends.
func (p *Pusher) reservedByOthers(s *status) (requests int, firstEnd time.Time) {
	now, firstEnd := p.now(), store.Never
	for _, r := range s.Reservations {
		if r.Instance != p.instance && r.Until.After(now) {
			requests, firstEnd = requests+r.Requests, model.Earlier(firstEnd, r.Until)
		}
	}
	return requests, firstEnd
}

// reserve makes sure that this instance's reservation covers more requests, which end by until. It
// reports false if that would pass the subscription's maxConcurrency. The default cap is not worth
// a write before the requests, so only reserveOpen holds it across instances.
func (p *Pusher) reserve(ctx context.Context, sub *model.Subscription, f *flow, more int, until time.Time) (fits bool, err error) {
	if sub.MaxConcurrency == 0 {
		return true, nil
	}
	f.reserving <- struct{}{}
	defer func() { <-f.reserving }()
	wanted := reservation{Instance: p.instance, Requests: f.load().open + more, Until: until}
	if wanted.Requests <= f.reserved.Requests && !until.After(f.reserved.Until) {
		return true, nil
	}
	wanted.Until = model.Later(until.Add(reserveAhead), f.reserved.Until)
	err = p.statuses.update(ctx, sub, func(s *status) {
		others, _ := p.reservedByOthers(s)
		fits = others+wanted.Requests <= sub.MaxConcurrency
		if fits {
			s.put(wanted, p.now())
		}
	})
	if err == nil && fits {
		f.reserved = wanted
	}
	return fits, err
}

// reserveOpen makes this instance's reservation equal to what it has open, unless a turn is under
// way here. It is called when a turn ends, and when requests end after that.
func (p *Pusher) reserveOpen(ctx context.Context, sub *model.Subscription, f *flow) error {
	f.reserving <- struct{}{}
	defer func() { <-f.reserving }()
	f.mu.Lock()
	wanted, inTurn := reservation{Instance: p.instance, Requests: f.open.Len(), Until: f.openUntil}, f.turns > 0
	f.mu.Unlock()
	if !p.catalog.Shared() && sub.MaxConcurrency == 0 {
		wanted.Requests = 0
	}
	if inTurn || wanted.Requests == f.reserved.Requests && (wanted.Requests == 0 || !wanted.Until.After(f.reserved.Until)) {
		return nil
	}
	// If the write fails it may still have been made, so the next request must not count on the old one.
	f.reserved.Until = time.Time{}
	err := p.statuses.update(ctx, sub, func(s *status) { s.put(wanted, p.now()) })
	if err == nil {
		f.reserved = wanted
	}
	return err
}

// put replaces an instance's reservation, and drops those that have ended.
func (s *status) put(r reservation, now time.Time) {
	s.Reservations = slices.DeleteFunc(s.Reservations, func(old reservation) bool {
		return old.Instance == r.Instance || !old.Until.After(now)
	})
	if r.Requests > 0 {
		s.Reservations = append(s.Reservations, r)
	}
}
