// Package cron finds the ticks of a cron expression in a time zone.
//
// When clocks change, it does as Vixie cron does. An expression that names its hours ticks once for each
// time of day: at the change if that time is skipped, and on the first pass if it is repeated. One
// that runs every hour follows real time.
package cron

import (
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // Lambda and a bare container have no zones of their own

	gocron "github.com/netresearch/go-cron"

	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	fields   = 5
	allHours = 1<<24 - 1
)

var parser = gocron.MustNewParser(gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow | gocron.Descriptor |
	gocron.DowOrDom | gocron.DomL | gocron.DomW | gocron.DowNth | gocron.DowLast)

// Timetable is an expression in a zone.
type Timetable struct {
	// wall works in UTC, on what the zone's clocks show. The library's own rule for changes would tick twice.
	wall *gocron.SpecSchedule
	zone *time.Location
}

// Parse reads five fields or a word such as @daily, and the name of a zone.
func Parse(expression, zone string) (*Timetable, error) {
	wall, err := parseExpression(expression)
	if err != nil {
		return nil, err
	}
	location, err := loadZone(zone)
	return &Timetable{wall, location}, err
}

// Check is Parse for a new schedule, which must tick at some time after now.
func Check(expression, zone string, now time.Time) (*Timetable, error) {
	timetable, err := Parse(expression, zone)
	if err == nil && timetable.Next(now).IsZero() {
		err = model.Errorf(model.InvalidArgument, "the cron expression %q never fires: none of its months has such a day", expression)
	}
	return timetable, err
}

func parseExpression(expression string) (*gocron.SpecSchedule, error) {
	if err := model.CheckLabel("the cron expression", expression); err != nil {
		return nil, err
	}
	refuse := func(cause any) (*gocron.SpecSchedule, error) {
		return nil, model.Errorf(model.InvalidArgument, "the cron expression %q cannot be used: %v", expression, cause)
	}
	lower := strings.ToLower(expression)
	switch {
	case strings.Contains(lower, "tz="):
		return refuse("give the time zone by itself")
	case strings.HasPrefix(lower, "@every"):
		return refuse("write an interval as a step, such as */5 * * * *")
	case strings.HasPrefix(lower, "@"):
		expression = lower
	case len(strings.Fields(expression)) != fields:
		return refuse("it needs five fields: minute, hour, day of the month, month and day of the week")
	}
	parsed, err := parser.Parse(expression)
	if err != nil {
		return refuse(err)
	}
	wall := *parsed.(*gocron.SpecSchedule)
	wall.Location = time.UTC
	if wall.Minute<<4 == 0 || wall.Hour&allHours == 0 {
		return refuse("it names no minute or no hour")
	}
	return &wall, nil
}

var (
	zones sync.Map // of a name to its *time.Location
	// zoneName leaves out the other files that a host keeps among its zones.
	zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)
)

func loadZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if zone, known := zones.Load(name); known {
		return zone.(*time.Location), nil
	}
	if name != "Local" && len(name) <= model.MaxKeyLength && zoneName.MatchString(name) {
		if zone, err := time.LoadLocation(name); err == nil {
			zones.Store(name, zone)
			return zone, nil
		}
	}
	return nil, model.Errorf(model.InvalidArgument,
		"the time zone %.64q is unknown: give an IANA name with its capitals, such as Asia/Jakarta or America/New_York", name)
}

// Next returns the first tick after the given time, or zero if there is none within five years.
func (t *Timetable) Next(after time.Time) time.Time {
	namesHours := t.wall.Hour&allHours != allHours
	// Each round looks within one stretch of time in which the zone's offset stays the same.
	for within := after; ; {
		offset := t.offset(within)
		start, end := within.In(t.zone).ZoneBounds()
		if !end.IsZero() && !end.After(within) { // as on the last day of a leap year
			end = within.Add(time.Hour)
		}
		if repeated := t.offset(start.Add(-time.Second)) - offset; namesHours && !start.IsZero() && repeated > 0 {
			after = model.Later(after, start.Add(repeated-time.Second))
		}
		shown := t.wall.Next(after.UTC().Add(offset))
		if shown.IsZero() {
			return shown
		}
		tick := shown.Add(-offset)
		if end.IsZero() || tick.Before(end) {
			return tick
		}
		if skipped := t.offset(end) - offset; namesHours && tick.Before(end.Add(skipped)) {
			return end.UTC()
		}
		within, after = end, end.Add(-time.Second)
	}
}

func (t *Timetable) offset(at time.Time) time.Duration {
	_, seconds := at.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// Latest returns the last tick that is after one time and not after another, or zero.
func (t *Timetable) Latest(after, until time.Time) (latest time.Time) {
	for tick := t.Next(after); !tick.IsZero() && !tick.After(until); tick = t.Next(tick) {
		latest = tick
	}
	return latest
}

// Upcoming returns the next n ticks, in the timetable's zone.
func (t *Timetable) Upcoming(after time.Time, n int) (ticks []time.Time) {
	for tick := t.Next(after); !tick.IsZero() && len(ticks) < n; tick = t.Next(tick) {
		ticks = append(ticks, tick.In(t.zone))
	}
	return ticks
}
