package push

import (
	"slices"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/kurir-mq/kurir/pkg/push/transport"
)

const (
	minFirstAttempts = 20
	firstProbeGap    = 5 * time.Second
	lastProbeGap     = time.Minute

	// A short window notices the outage of a busy endpoint soon; a long one notices that of a quiet one at all.
	shortWindow = 10 * time.Second
	longWindow  = 5 * time.Minute
)

var breakerWindows = [...]time.Duration{shortWindow, longWindow}

// breaker decides when a closed breaker opens. From then on the stored status rules, since the
// probes must go on, at growing gaps, on whichever instance has the turn.
type breaker [len(breakerWindows)]*gobreaker.TwoStepCircuitBreaker[struct{}]

func newBreaker() *breaker {
	var b breaker
	for i, window := range breakerWindows {
		b[i] = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
			Interval: window, BucketPeriod: window / 10,
			// Requests includes those in flight, so failures that merely come back first do not trip it.
			ReadyToTrip: func(counts gobreaker.Counts) bool {
				return counts.Requests >= minFirstAttempts && 2*counts.TotalFailures >= counts.Requests
			},
		})
	}
	return &b
}

// begin counts a first attempt. The function that it returns takes the outcome.
func (b *breaker) begin() func(*attempt) {
	var reports [len(b)]func(error)
	for i, window := range b {
		reports[i], _ = window.Allow() // nil once it has tripped
	}
	return func(a *attempt) {
		var outcome error
		if a.unavailable() {
			outcome = a.push.Failure
		}
		for _, report := range reports {
			if report != nil {
				report(outcome)
			}
		}
	}
}

func (b *breaker) tripped() bool {
	return slices.ContainsFunc(b[:], func(window *gobreaker.TwoStepCircuitBreaker[struct{}]) bool {
		return window.State() != gobreaker.StateClosed
	})
}

func (a *attempt) unavailable() bool {
	return a.push.Failure != nil && a.push.Failure.Fault == transport.Unavailable
}
