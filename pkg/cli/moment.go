package cli

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// moment is a time, typed as a date, as a date and time, as a duration ago or as earliest. Without
// a zone it is local, like the times in tables.
type moment time.Time

func (m *moment) UnmarshalText(text []byte) error {
	typed := strings.TrimSpace(string(text))
	if strings.EqualFold(typed, wire.Earliest) {
		*m = moment(model.Earliest)
		return nil
	}
	at, ok := parseTime(strings.TrimSuffix(typed, "ago"), -1)
	if !ok {
		return fmt.Errorf("%.64q is neither a time such as 2027-01-31 08:00 nor a duration ago such as 2h", typed)
	}
	*m = moment(at)
	return nil
}

var (
	timeFormats = []string{
		time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05",
		"2006-01-02T15:04Z07:00", "2006-01-02T15:04Z0700", "2006-01-02T15:04", time.DateOnly,
	}
	spaceBeforeZone = regexp.MustCompile(` ([-+ZU])`)
)

// parseTime reads a date, a date and time, or a duration that leads back (-1) or ahead (1) from now.
func parseTime(typed string, direction int64) (at time.Time, ok bool) {
	compact := strings.ToUpper(strings.Join(strings.Fields(typed), " "))
	compact = spaceBeforeZone.ReplaceAllString(compact, "$1")
	compact = strings.Replace(strings.Replace(compact, "UTC", "Z", 1), " ", "T", 1)
	for _, format := range timeFormats {
		if t, err := time.ParseInLocation(format, compact, time.Local); err == nil {
			// Go may put a time that the clocks skip before the change, which would be early.
			if shown, _ := time.Parse(format, compact); !strings.Contains(format, "Z") {
				_, offset := t.Zone()
				t = model.Later(t, shown.Add(-time.Duration(offset)*time.Second).Local())
			}
			return t, true
		}
	}
	// A bare number may as well be a year or a Unix time.
	var span units.Seconds
	if strings.Trim(typed, "0123456789. ") == "" || span.UnmarshalText([]byte(typed)) != nil {
		return at, false
	}
	return time.Now().Add(model.Seconds(direction * int64(span))), true
}

// expiry is when a key stops working: never, a time, or a duration from now.
type expiry string

func (e *expiry) UnmarshalText(text []byte) error {
	typed := strings.TrimSpace(string(text))
	if typed == "" || strings.EqualFold(typed, "never") {
		*e = ""
		return nil
	}
	at, ok := parseTime(typed, 1)
	if !ok {
		return fmt.Errorf("%.64q is not a time such as 2027-01-31 08:00, a duration such as 30d, or never", typed)
	}
	*e = expiry(at.Format(time.RFC3339))
	return nil
}

// start is where a group begins: latest, or a moment.
type start string

func (s *start) UnmarshalText(text []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(text)), wire.Latest) {
		*s = wire.Latest
		return nil
	}
	var at moment
	err := at.UnmarshalText(text)
	*s = start(time.Time(at).Format(time.RFC3339Nano))
	return err
}
