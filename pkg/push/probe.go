package push

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// maxNewestProbes is how many probes in a row may take the newest message.
	maxNewestProbes = 2
	// earlyProbeAfter is how many probes must have gone since one took a new message, for the next
	// new message to be tried at once. It keeps early probes to a fifth of all.
	earlyProbeAfter = 5
)

func (d *drainer) mayProbeEarly() bool {
	return d.status.StaleProbes >= earlyProbeAfter && d.status.ProbeAt.After(d.now()) && !d.sub.Paused
}

// probeEarly makes the next probe due if a message has come after a quiet time. Those that failed
// before it may all be bad ones.
func (d *drainer) probeEarly(ctx context.Context) error {
	if !d.mayProbeEarly() {
		return nil
	}
	// Each of the probes looked for a new message, so one is younger than the last of them.
	lastProbe := d.status.ProbeAt.Add(-d.status.ProbeGap - d.sub.Timeout)
	fresh, err := d.newUntried(ctx, lastProbe)
	if fresh == nil {
		return err
	}
	planned := d.status.ProbeAt
	return d.statuses.update(ctx, d.sub, func(s *status) {
		if s.ProbeAt.Equal(planned) {
			s.ProbeAt, s.StaleProbes, s.NewestProbes = d.now(), 0, 0
		}
		d.status = *s
	})
}

// newUntried returns the newest untried message since a time, unless that has been a probe already.
func (d *drainer) newUntried(ctx context.Context, since time.Time) (*lane.Entry, error) {
	newest, err := d.backlog.LastUntried(ctx, model.Later(since, d.status.Newest.Time()), d.now().Add(time.Millisecond), d.wants)
	if newest == nil || newest.ID.Compare(d.status.Newest) <= 0 {
		return nil, err
	}
	return newest, nil
}

func (d *drainer) wants(m *model.Message) bool {
	passes, _ := filter.Passes(d.sub.Filter, &m.Content) // a filter that cannot be read leaves the oldest
	return passes
}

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
// takes turns between one from a random time and nil, which stands for the oldest.
func (d *drainer) chooseProbe(ctx context.Context, untried lane.Selection) (*lane.Entry, error) {
	oldest, err := d.backlog.NextDue(ctx, untried)
	if err != nil || oldest.After(d.now()) {
		return nil, err
	}
	var newest *lane.Entry
	if d.status.NewestProbes < maxNewestProbes {
		if newest, err = d.newUntried(ctx, oldest); err != nil {
			return nil, err
		}
	}
	if newest != nil {
		return newest, d.statuses.update(ctx, d.sub, func(s *status) { s.Newest, s.NewestProbes, s.StaleProbes = newest.ID, s.NewestProbes+1, 0 })
	}
	if d.status.NewestProbes > 0 {
		err = d.statuses.update(ctx, d.sub, func(s *status) { s.NewestProbes = 0 })
	}
	span := d.status.Newest.Time().Sub(oldest)
	if err != nil || span <= 0 || d.status.OldestNext {
		return nil, err
	}
	return d.backlog.LastUntried(ctx, oldest, oldest.Add(rand.N(span)+time.Millisecond), d.wants) //nolint:gosec // only for variety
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
