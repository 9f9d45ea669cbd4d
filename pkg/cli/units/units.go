// Package units reads durations and sizes as people type them.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"
)

// Seconds is a duration in whole seconds, typed as 90, 90s, 1h30m, 1.5h, 4d or "2 weeks".
type Seconds int64

var (
	longUnits = strings.NewReplacer(
		"seconds", "s", "second", "s", "secs", "s", "sec", "s", "minutes", "m", "minute", "m", "mins", "m", "min", "m",
		"hours", "h", "hour", "h", "hrs", "h", "hr", "h", "days", "d", "day", "d", "weeks", "w", "week", "w")
	spacedUnit = regexp.MustCompile(`\s*([a-z]+)\s*`)
	// ambiguous may be a thousands separator or a decimal mark, and a lone M months or minutes.
	ambiguous = regexp.MustCompile(`,|[1-9]\d*\.\d{3}(\D|$)`)
	months    = regexp.MustCompile(`^[\d.\s]+M$`)
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Seconds) UnmarshalText(text []byte) error {
	typed := strings.TrimSpace(string(text))
	plain := spacedUnit.ReplaceAllString(longUnits.Replace(strings.ToLower(typed)), "$1")
	if _, err := strconv.ParseFloat(plain, 64); err == nil {
		plain += "s"
	}
	d, err := str2duration.ParseDuration(plain)
	if err != nil || d < 0 || d%time.Second != 0 || ambiguous.MatchString(typed) || months.MatchString(typed) {
		return fmt.Errorf("%.64q is not a duration in whole seconds, such as 90, 90s, 5m, 1h30m or 4d", typed)
	}
	*s = Seconds(d / time.Second)
	return nil
}

// Duration returns the same as a time.Duration.
func (s Seconds) Duration() time.Duration { return time.Duration(s) * time.Second }

func (s Seconds) String() string { return str2duration.String(s.Duration()) }

// Bytes is a size, typed as 65536, 64KiB or 1MB.
type Bytes int

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) error {
	typed := strings.TrimSpace(string(text))
	size, err := humanize.ParseBytes(typed)
	if err != nil || size > math.MaxInt32 || ambiguous.MatchString(typed) {
		return fmt.Errorf("%.64q is not a size such as 65536, 64KiB or 1MiB", typed)
	}
	*b = Bytes(size)
	return nil
}
