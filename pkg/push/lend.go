package push

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// A subscription's maxRate is spent either by its task or by the relay, never by both. A task that
// has emptied its backlog lends the rate to the relay, and takes it back before it pushes again. The
// relay's instances share one limiter for each subscription, in one record for the whole topic, so
// a batch costs one write however many subscriptions have a rate.

const (
	// loanLife only bounds the space that statuses take. After it, the next push renews the loan.
	loanLife = 30 * model.Day
	// tokenLife is how soon the relay must begin a push that it has counted. Later, it would join others' bursts.
	tokenLife = 500 * time.Millisecond
	// quickWrite is how long a write of the status usually takes at most.
	quickWrite = 50 * time.Millisecond
)

// lentRates holds the limiters of one topic. The JSON tags are the stored format.
type lentRates struct {
	// EmptyAt is flow.emptyAt by subscription, in Unix microseconds. Full limiters are left out.
	EmptyAt map[model.ID]int64 `json:"emptyAt"`
	Spent   time.Time          `json:"spent"`
}

// longestRefill is how long a limiter can take to fill, and more for the clocks' skew.
const longestRefill = 5 * time.Second

// Expiry implements catalog.Expiring.
func (r *lentRates) Expiry() time.Time { return r.Spent.Add(longestRefill) }

// spend takes a token for each of a parcel's pushes, or reports false and takes none.
func (r *lentRates) spend(part *parcel, now time.Time) bool {
	limiter := newLimiter(limitOf(part.sub))
	full := now.Add(-tokenTime(limiter, float64(limiter.Burst())))
	emptyAt := model.Later(full, model.Later(part.rateLent, time.UnixMicro(r.EmptyAt[part.sub.ID])))
	emptyAt = emptyAt.Add(tokenTime(limiter, float64(len(part.attempts))))
	if emptyAt.After(now) {
		return false
	}
	r.EmptyAt[part.sub.ID], r.Spent, part.counted = emptyAt.UnixMicro(), now, now
	return true
}

// spendLentRates leaves each parcel to its backlog whose subscription's rate does not allow all of it now.
func (p *Pusher) spendLentRates(ctx context.Context, parcels []*parcel) {
	byTopic := map[model.ID][]*parcel{}
	for _, part := range parcels {
		if part.via != nil && part.sub.MaxRate > 0 {
			byTopic[part.sub.TopicID] = append(byTopic[part.sub.TopicID], part)
		}
	}
	for topic, capped := range byTopic {
		var allowed []*parcel
		_, err := p.lentRates.Update(ctx, topic.String(), catalog.SoleRecord, func(stored *lentRates) (*lentRates, error) {
			now, next := p.now(), &lentRates{EmptyAt: map[model.ID]int64{}}
			if stored != nil {
				maps.Copy(next.EmptyAt, stored.EmptyAt)
			}
			maps.DeleteFunc(next.EmptyAt, func(_ model.ID, at int64) bool { return now.Sub(time.UnixMicro(at)) > longestRefill })
			allowed = slices.DeleteFunc(slices.Clone(capped), func(part *parcel) bool { return !next.spend(part, now) })
			if len(allowed) == 0 {
				return stored, nil
			}
			return next, nil
		})
		if err != nil {
			p.log.WarnContext(ctx, "cannot count pushes against their rates, so they are stored", "topic", capped[0].sub.Topic, "error", err)
		}
		for _, part := range capped {
			if err != nil || !slices.Contains(allowed, part) {
				part.via = nil
			}
		}
	}
}

// stillWithinRate is asked just before each push, since the store or the function may have stalled
// after the parcel was counted.
func (p *Pusher) stillWithinRate(ctx context.Context, part *parcel) bool {
	if part.sub.MaxRate == 0 {
		return true
	}
	current, err := p.statuses.cached(ctx, part.sub)
	return err == nil && current.RateLent.Equal(part.rateLent) && p.now().Sub(part.counted) <= tokenLife
}

// worthLending reports whether the relay could have tried a message, had it had the rate.
func (d *drainer) worthLending(e *lane.Entry) bool {
	plain := e.Key == "" && e.Attempts == 0 && !e.Message.Due.After(e.Message.Sent)
	return plain && d.options.Relayed && d.sub.MaxRate > 0 && relayable(d.sub)
}

// lendRate is for a turn that has found nothing more to push.
func (d *drainer) lendRate(ctx context.Context) error {
	if !d.progress.Lend || !d.status.well() {
		return nil
	}
	d.progress.Lend = false
	return d.statuses.update(ctx, d.sub, func(s *status) { s.RateLent = d.now() })
}

// takeRateBack returns an obstacle until the relay can no longer be spending the subscription's rate.
func (d *drainer) takeRateBack(ctx context.Context) (obstacle, error) {
	if d.sub.MaxRate == 0 {
		return obstacle{}, nil
	}
	if !d.status.RateLent.IsZero() {
		next, err := d.backlog.NextDue(ctx, lane.Selection{})
		if err != nil || next.After(d.now()) {
			return obstacle{kind: empty, until: store.Never}, err
		}
		began := d.now()
		err = d.endLoan(ctx)
		if err == nil && d.now().Sub(began) > quickWrite {
			// The relay kept the rate until that write was made, so the wait must count from its end.
			err = d.endLoan(ctx)
		}
		if err != nil {
			return obstacle{}, err
		}
		d.active = time.Now()
	}
	if d.status.RateBack.After(d.now()) {
		return obstacle{kind: limited, until: d.status.RateBack}, nil
	}
	return obstacle{}, nil
}

// endLoan stores when the task may push again: the relay's caches must lapse, and then the limiter
// that it may have emptied must fill.
func (d *drainer) endLoan(ctx context.Context) error {
	limiter := d.flow.limiter.Load()
	wait := quickWrite + catalog.SharedCacheLife + tokenTime(limiter, float64(limiter.Burst()))
	return d.statuses.update(ctx, d.sub, func(s *status) {
		s.RateLent, s.RateBack = time.Time{}, d.now().Add(wait)
		d.status.RateLent, d.status.RateBack = s.RateLent, s.RateBack
	})
}
