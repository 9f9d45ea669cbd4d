package cli

import (
	"fmt"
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
	for _, format := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(format, strings.Replace(strings.ToUpper(typed), " ", "T", 1), time.Local); err == nil {
			*m = moment(t)
			return nil
		}
	}
	// A bare number may as well be a year or a Unix time.
	var ago units.Seconds
	if strings.Trim(typed, "0123456789.") == "" || ago.UnmarshalText([]byte(strings.TrimSuffix(typed, "ago"))) != nil {
		return fmt.Errorf("%.64q is neither a time such as 2027-01-31 08:00 nor a duration ago such as 2h", typed)
	}
	*m = moment(time.Now().Add(-ago.Duration()))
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
