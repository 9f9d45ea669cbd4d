package model

import (
	"cmp"
	"slices"
	"time"
)

// The core's limits: the union of what the doors allow. A door may be stricter.
const (
	Day = 24 * time.Hour

	MaxNameLength      = 256
	MaxIdentityLength  = 64
	MaxLiteTopicLength = 64
	MaxKeyLength       = 256 // order keys, deduplication ids, tags, message ids and consumer names

	MinBodyLimit     = 1 << 10
	DefaultBodyLimit = 64 << 10
	MaxBodyLimit     = 4 << 20
	MaxProperties    = 128       // of the user's, and as many that protocols define
	MaxMetadataBytes = 256 << 10 // properties and attributes together
	// A body over LargeBody leaves room for MaxLargeMetadataBytes, so that any message, however it
	// is escaped, fits in the 6 MiB that Lambda can answer with.
	LargeBody             = 3 << 20
	MaxLargeMetadataBytes = 64 << 10

	MaxBatch     = 100 // messages or receipts in one call
	MaxPage      = 1000
	MaxBytesBack = 4 << 20 // a receive or a page stops once it holds this much

	HighestPriority = 1
	DefaultPriority = 8
	LowestPriority  = 16

	MaxDelay          = 7 * Day
	MaxHold           = 365 * Day // how far ahead a DeliverAt may be
	MaxWait           = 30 * time.Second
	DefaultVisibility = 30 * time.Second
	MaxVisibility     = 12 * time.Hour
	MinRetention      = time.Minute
	MaxRetention      = 365 * Day
	MaxAttemptsLimit  = 1000

	MaxTransaction = 4 * time.Hour // then a half message is a dead letter
	MaxFirstCheck  = time.Hour

	DeadLetterRetention = 7 * Day
	MinHistoryRetention = 7 * Day
	DeduplicationWindow = 5 * time.Minute

	MaxSubscriptions         = 100 // per topic
	MaxGroups                = 100 // per topic
	MaxLiteTopicsPerConsumer = 2000
)

// InRange returns an InvalidArgument error that names the field unless low <= value <= high.
func InRange[T cmp.Ordered](field string, value, low, high T) error {
	if value < low || value > high {
		return Errorf(InvalidArgument, "%s must be between %v and %v, not %v", field, low, high, value)
	}
	return nil
}

// SecondsInRange is InRange for durations, told in the seconds that callers use.
func SecondsInRange(field string, value, low, high time.Duration) error {
	if value < low || value > high {
		return Errorf(InvalidArgument, "%s must be between %.0f and %.0f seconds, not %.0f",
			field, low.Seconds(), high.Seconds(), value.Seconds())
	}
	return nil
}

// Seconds converts a caller's number to a duration. It saturates, so that a huge number fails a
// range check instead of wrapping into range.
func Seconds(n int64) time.Duration {
	const most = int64(1<<63-1) / int64(time.Second)
	return time.Duration(min(max(n, -most), most)) * time.Second
}

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return Errorf(InvalidArgument, "%s must be one of %v, not %.64q", field, allowed, value)
}
