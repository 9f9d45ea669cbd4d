package push

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// defaultRate caps a subscription that sets no rate of its own, unless it delivers to a queue.
	defaultRate = 2000
	// burstsPerSecond keeps a burst to 4% of what the rate permits in five seconds.
	burstsPerSecond = 5
)

// longGap returns the time between two pushes if it is over a second, and otherwise 0. Such a gap is
// kept in the stored status, and a shorter one by a limiter in memory.
func longGap(sub *model.Subscription) time.Duration {
	if sub.MaxRate == 0 || sub.RatePeriod <= time.Duration(sub.MaxRate)*time.Second {
		return 0
	}
	return sub.RatePeriod / time.Duration(sub.MaxRate)
}

func limitOf(sub *model.Subscription) rate.Limit {
	switch {
	case longGap(sub) > 0:
		return burstsPerSecond // a burst of one, and never in the way
	case sub.MaxRate > 0:
		return rate.Limit(float64(sub.MaxRate) / sub.RatePeriod.Seconds())
	case sub.Type == model.QueueEndpoint:
		return model.MaxPushRate
	}
	return defaultRate
}

func newLimiter(limit rate.Limit) *rate.Limiter {
	return rate.NewLimiter(limit, max(int(limit)/burstsPerSecond, 1))
}

func (f *flow) setRate(sub *model.Subscription) {
	limit, old := limitOf(sub), f.limiter.Load()
	if old == nil || old.Limit() != limit {
		f.limiter.Store(newLimiter(limit))
	}
}

// emptyAt returns the time that sums up the limiter: it holds the tokens that have accrued since.
func (f *flow) emptyAt() time.Time {
	limiter, now := f.limiter.Load(), time.Now()
	return now.Add(-tokenTime(limiter, limiter.TokensAt(now)))
}

// emptiedAt takes from the limiter the tokens that another instance has used.
func (f *flow) emptiedAt(at time.Time) {
	if at.After(f.emptyAt()) {
		limiter := newLimiter(f.limiter.Load().Limit())
		limiter.ReserveN(model.Earlier(at, time.Now()), limiter.Burst())
		f.limiter.Store(limiter)
	}
}

func tokenTime(limiter *rate.Limiter, tokens float64) time.Duration {
	return time.Duration(tokens / float64(limiter.Limit()) * float64(time.Second))
}

// rateAllows returns how many pushes may begin now. If that is too few to be worth a claim, it
// returns how long to wait instead.
func (d *drainer) rateAllows() (pushes int, wait time.Duration) {
	if gap := longGap(d.sub); gap > 0 {
		last := model.Later(d.status.LastPush, time.UnixMilli(d.progress.LastPush))
		return 1, max(last.Add(gap).Sub(d.now()), 0)
	}
	limiter := d.flow.limiter.Load()
	tokens, worthwhile := limiter.Tokens(), float64(max(limiter.Burst()/8, 1))
	if d.catalog.Shared() {
		// Each claim is billed. The last quarter takes the tokens that accrue while it is made.
		worthwhile = float64(max(limiter.Burst()*3/4, 1))
	}
	if tokens >= worthwhile {
		return int(tokens), 0
	}
	return 0, tokenTime(limiter, worthwhile-tokens) + time.Microsecond
}

// spendRate counts pushes that are about to begin. It reports false if another instance was first.
func (d *drainer) spendRate(ctx context.Context, pushes int) (spent bool, err error) {
	gap := longGap(d.sub)
	if gap == 0 {
		limiter := d.flow.limiter.Load()
		limiter.ReserveN(time.Now(), min(pushes, limiter.Burst()))
		return true, nil
	}
	err = d.statuses.update(ctx, d.sub, func(s *status) {
		now := d.now()
		spent = !s.LastPush.Add(gap).After(now)
		if spent {
			s.LastPush = now
		}
	})
	if spent && err == nil {
		d.progress.LastPush = d.now().UnixMilli()
	}
	return spent, err
}
