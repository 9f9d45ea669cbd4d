package model

import (
	"cmp"
	"time"
)

const (
	backoffAttempts     = 4
	backoffGap          = 10 * time.Second
	exponentialAttempts = 177
	lastDoubling        = 9 // 512 s
)

// Attempts returns how often a message is pushed before it becomes a dead letter.
func (s *SubscriptionSettings) Attempts() int {
	switch {
	case s.MaxAttempts > 0:
		return s.MaxAttempts
	case len(s.RetryGaps) > 0:
		return len(s.RetryGaps) + 1
	case s.Retry == BackoffRetry:
		return backoffAttempts
	}
	return exponentialAttempts
}

// RetryGap returns the wait after a message's nth failure. A random part of jitter is added to it.
func (s *SubscriptionSettings) RetryGap(failures int) (gap, jitter time.Duration) {
	switch {
	case len(s.RetryGaps) > 0:
		return s.RetryGaps[min(failures, len(s.RetryGaps))-1], 0
	case s.Retry == BackoffRetry:
		return backoffGap, backoffGap
	}
	return time.Second << min(failures-1, lastDoubling), 0
}

func (s *SubscriptionSettings) checkSchedule() error {
	err := cmp.Or(
		InRange("the maximum number of attempts", s.MaxAttempts, 0, MaxAttemptsLimit),
		InRange("the number of retry gaps", len(s.RetryGaps), 0, MaxRetryGaps),
	)
	for _, gap := range s.RetryGaps {
		err = cmp.Or(err, SecondsInRange("a retry gap", gap, time.Second, MaxRetention))
	}
	return err
}

// CheckScheduleFits refuses a schedule of the owner's own making whose last attempt a message would
// not live to see. A named policy is left to end with the retention. Call Check first.
func (s *SubscriptionSettings) CheckScheduleFits(retention time.Duration) error {
	if len(s.RetryGaps) == 0 && s.MaxAttempts == 0 {
		return nil
	}
	var seconds float64 // a duration could overflow
	for failures := 1; failures < s.Attempts(); failures++ {
		gap, jitter := s.RetryGap(failures)
		seconds += (gap + jitter).Seconds()
	}
	if seconds >= retention.Seconds() {
		return Errorf(InvalidArgument, "%d attempts take %.0f seconds, but the topic keeps a message for %.0f: "+
			"shorten the schedule or raise the topic's retention", s.Attempts(), seconds, retention.Seconds())
	}
	return nil
}
