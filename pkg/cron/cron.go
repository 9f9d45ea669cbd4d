// Package cron finds the ticks of a cron expression in a time zone.
//
// When clocks change, it does as Vixie cron does. An expression that names its hours ticks once for each
// time of day: at the change if that time is skipped, and on the first pass if it is repeated. One
// that runs every hour follows real time.
package cron

import (
	"time"

	gocron "github.com/netresearch/go-cron"

	"github.com/kurir-mq/kurir/pkg/model"
)

const allHours = 1<<24 - 1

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

// Zone returns the zone's name, with its capitals.
func (t *Timetable) Zone() string { return t.zone.String() }

// Next returns the first tick after the given time, or zero if there is none.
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
