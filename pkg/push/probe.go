package push

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// maxNewestProbes is how many probes in a row may take the newest message.
const maxNewestProbes = 2

// claimProbe leases one message to try against an open breaker, an untried one if it can. The choice
// varies, since a run of bad messages would otherwise keep the breaker open.
func (d *drainer) claimProbe(ctx context.Context, want lane.Want) ([]lane.Entry, int, error) {
	want.Priority = lane.UntriedPriority
	chosen, err := d.chooseProbe(ctx, want.Selection)
	if err != nil {
		return nil, 0, err
	}
	if chosen != nil {
		entries, claimed, err := d.backlog.ClaimFound(ctx, chosen, want.Lease)
		if claimed > 0 || err != nil {
			return entries, claimed, err
		}
	}
	entries, claimed, err := d.backlog.Claim(ctx, want)
	if claimed > 0 || err != nil {
		return entries, claimed, err
	}
	want.Priority = lane.RetryPriority
	return d.backlog.Claim(ctx, want)
}

// chooseProbe returns the newest untried message if it came after the last such probe. Otherwise it
// tosses a coin between one from a random time and nil, which stands for the oldest.
func (d *drainer) chooseProbe(ctx context.Context, untried lane.Selection) (*lane.Entry, error) {
	now := d.now()
	oldest, err := d.backlog.NextDue(ctx, untried)
	if err != nil || oldest.After(now) {
		return nil, err
	}
	wanted := func(m *model.Message) bool {
		passes, _ := filter.Passes(d.sub.Filter, &m.Content) // a filter that cannot be read leaves the oldest
		return passes
	}
	var newest *lane.Entry
	if d.status.NewestProbes < maxNewestProbes {
		newest, err = d.backlog.LastUntried(ctx, model.Later(oldest, d.status.Newest.Time()), now.Add(time.Millisecond), wanted)
		if err != nil {
			return nil, err
		}
	}
	if newest != nil && newest.ID.Compare(d.status.Newest) > 0 {
		return newest, d.statuses.update(ctx, d.sub, func(s *status) { s.Newest, s.NewestProbes = newest.ID, s.NewestProbes+1 })
	}
	if d.status.NewestProbes > 0 {
		err = d.statuses.update(ctx, d.sub, func(s *status) { s.NewestProbes = 0 })
	}
	span := d.status.Newest.Time().Sub(oldest)
	if err != nil || span <= 0 || rand.N(2) == 0 { //nolint:gosec // only for variety
		return nil, err
	}
	return d.backlog.LastUntried(ctx, oldest, oldest.Add(rand.N(span)+time.Millisecond), wanted) //nolint:gosec // as above
}

// onTrial reports whether the message waited for the breaker that has just closed.
func (d *drainer) onTrial(e *lane.Entry) bool {
	return d.status.Trial && !e.Message.Due.After(d.status.Closed)
}

// endTrial notes that every message which waited for the breaker has been tried.
func (d *drainer) endTrial(ctx context.Context) error {
	if !d.status.Trial {
		return nil
	}
	next, err := d.backlog.NextDue(ctx, lane.Selection{Priority: lane.UntriedPriority})
	if err != nil || !next.After(d.status.Closed) {
		return err
	}
	return d.statuses.update(ctx, d.sub, func(s *status) { s.Trial = s.Trial && s.Closed.After(d.status.Closed) })
}
