package push

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/model"
)

// status is what instances tell each other about a subscription. One that has long been well has no
// record. The JSON tags are the stored format.
type status struct {
	Subscription model.ID `json:"subscription"`
	// ProbeAt is set while the breaker is open, and ProbeGap is the wait that led to it.
	ProbeAt  time.Time     `json:"probeAt,omitzero"`
	ProbeGap time.Duration `json:"probeGap,omitempty"`
	// Owed is the waiting that has yet to make up for the requests which were open when the outage began.
	Owed time.Duration `json:"owed,omitempty"`
	// Newest is the last entry to be a probe for being the newest, and NewestProbes counts such probes in a row.
	Newest       model.ID `json:"newest,omitzero"`
	NewestProbes int      `json:"newestProbes,omitempty"`
	// OldestNext says that the next of the other probes takes the oldest entry.
	OldestNext bool `json:"oldestNext,omitempty"`
	// StaleProbes counts the probes since one took a new message, that one included, up to earlyProbeAfter.
	StaleProbes int `json:"staleProbes,omitempty"`
	// Closed is when the breaker last closed. It tells every instance to forget earlier failures.
	Closed time.Time `json:"closed,omitzero"`
	// Trial is set until all that was due at Closed has been tried. Refusals of those do not count.
	Trial bool `json:"trial,omitempty"`
	// Diverted is when the relay left the subscription to its backlog.
	Diverted time.Time `json:"marked,omitzero"`
	// FailingSince is the first failure since the last delivery. It is kept only for PauseAfter.
	FailingSince time.Time `json:"failingSince,omitzero"`
	// LastPush is kept only for a rate of less than one a second.
	LastPush time.Time `json:"lastPush,omitzero"`
	// RateLent is set while the relay may spend maxRate. Once the task has taken that back, it waits until RateBack.
	RateLent time.Time `json:"rateLent,omitzero"`
	RateBack time.Time `json:"rateBack,omitzero"`

	Reservations []reservation `json:"reservations,omitempty"`
}

// Expiry implements catalog.Expiring. Closed is needed for as long as a breaker counts a failure.
func (s *status) Expiry() time.Time {
	if !s.well() || s.Trial || !s.FailingSince.IsZero() {
		return time.Time{}
	}
	expiry := model.Later(s.Closed.Add(breakerWindow), s.LastPush.Add(model.Day))
	expiry = model.Later(expiry, model.Later(s.RateLent.Add(loanLife), s.RateBack.Add(wellFor)))
	for _, r := range s.Reservations {
		expiry = model.Later(expiry, r.Until)
	}
	return expiry
}

func (s *status) open() bool { return !s.ProbeAt.IsZero() }

func (s *status) well() bool { return !s.open() && s.Diverted.IsZero() }

// statuses are scoped by topic, so that one cached read serves all its subscriptions.
type statuses struct {
	table *catalog.Table[status]
	now   func() time.Time
}

func (s statuses) cached(ctx context.Context, sub *model.Subscription) (status, error) {
	all, err := s.table.All(ctx, sub.TopicID.String())
	for _, found := range all {
		if found.Subscription == sub.ID {
			return *found, nil
		}
	}
	return status{}, err
}

func (s statuses) latest(ctx context.Context, sub *model.Subscription) (status, error) {
	found, err := s.table.Latest(ctx, sub.TopicID.String(), sub.ID.String())
	if found == nil {
		return status{}, err
	}
	return *found, nil
}

func (s statuses) update(ctx context.Context, sub *model.Subscription, edit func(*status)) error {
	_, err := s.table.Update(ctx, sub.TopicID.String(), sub.ID.String(), func(stored *status) (*status, error) {
		if stored == nil {
			stored = &status{}
		}
		edit(stored)
		if expiry := stored.Expiry(); !expiry.IsZero() && !expiry.After(s.now()) {
			return nil, nil
		}
		stored.Subscription = sub.ID
		return stored, nil
	})
	return err
}

// Health says how the subscription's endpoint has been doing.
func (p *Pusher) Health(ctx context.Context, sub *model.Subscription) (model.Health, error) {
	current, err := p.statuses.cached(ctx, sub)
	if err != nil {
		return model.Health{}, err
	}
	health := model.Health{Breaker: model.BreakerClosed, ProbeAt: current.ProbeAt}
	if current.ProbeAt.After(p.now()) {
		health.Breaker = model.BreakerOpen
	} else if current.open() {
		health.Breaker = model.BreakerHalfOpen
	}
	health.LastFailure, err = p.history.LastFailure(ctx, sub)
	return health, err
}
