package cron_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/cron"
	"github.com/kurir-mq/kurir/pkg/model"
)

func TestTicks(t *testing.T) {
	for _, c := range []struct{ expression, zone, after, want string }{
		{"*/20 9 * * mon-FRI", "utc", "2027-01-01T09:20:00Z", "01-01T09:40Z 01-04T09:00Z"},
		{"0 0 * * 7", "UTC", "2027-01-01T00:00:00Z", "01-03T00:00Z 01-10T00:00Z"},
		{"0 0 5 * 0", "UTC", "2027-01-01T00:00:00Z", "01-03T00:00Z 01-05T00:00Z 01-10T00:00Z"},
		{"0 0 L * *", "UTC", "2027-01-31T00:00:00Z", "02-28T00:00Z 03-31T00:00Z"},
		{"0 0 * * FRI#2", "UTC", "2027-01-01T00:00:00Z", "01-08T00:00Z 02-12T00:00Z"},
		{"0 0 * January-february monday,Thursday", "europe/ROME", "2027-01-01T00:00:00Z", "01-04T00:00+01:00 01-07T00:00+01:00"},
		{"0 0 * march friday#l", "america/port-au-prince", "2027-01-01T00:00:00Z", "03-26T00:00-04:00"},
		{"0 0 l * *", "UTC", "2027-01-31T00:00:00Z", "02-28T00:00Z"},
		{"@Daily", "Asia/Jakarta", "2027-01-01T00:00:00Z", "01-02T00:00+07:00"},
		{"0 0 29 2 *", "Europe/Rome", "2028-03-01T00:00:00Z", "02-29T00:00+01:00"},
		{"0 0 29 2 *", "UTC", "2096-03-01T00:00:00Z", "02-29T00:00Z"},
		{"0 0 * 2 MON#5", "Europe/Rome", "2027-01-01T00:00:00Z", "02-29T00:00+01:00"},
		{"0 12 * * *", "Europe/Rome", "2040-12-30T12:00:00Z", "12-31T12:00+01:00 01-01T12:00+01:00"},
		// Clocks go forward.
		{"15,30 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", "03-14T03:00-04:00 03-15T02:15-04:00"},
		{"0 2,3 * * *", "America/New_York", "2027-03-13T12:00:00Z", "03-14T03:00-04:00 03-15T02:00-04:00"},
		{"30 * * * *", "America/New_York", "2027-03-14T06:00:00Z", "03-14T01:30-05:00 03-14T03:30-04:00"},
		{"0 0 * * *", "America/Santiago", "2027-09-04T12:00:00Z", "09-05T01:00-03:00 09-06T00:00-03:00"},
		// Clocks go back.
		{"30 1 * * *", "America/New_York", "2027-11-06T12:00:00Z", "11-07T01:30-04:00 11-08T01:30-05:00"},
		{"30 1 * * *", "America/New_York", "2027-11-07T06:10:00Z", "11-08T01:30-05:00"},
		{"0 2 * * *", "America/New_York", "2027-11-06T12:00:00Z", "11-07T02:00-05:00"},
		{"0 * * * *", "America/New_York", "2027-11-07T04:30:00Z", "11-07T01:00-04:00 11-07T01:00-05:00 11-07T02:00-05:00"},
	} {
		after, err := time.Parse(time.RFC3339, c.after)
		require.NoError(t, err)
		timetable, err := cron.Check(c.expression, c.zone, after)
		require.NoError(t, err, c)
		var got []string
		for _, tick := range timetable.Upcoming(after, len(strings.Fields(c.want))) {
			got = append(got, tick.Format("01-02T15:04Z07:00"))
		}
		assert.Equal(t, c.want, strings.Join(got, " "), c)
	}
}

func TestADailyTimeTicksOnceEveryDayOfTheYear(t *testing.T) {
	for _, zone := range []string{"Europe/London", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Antarctica/Troll"} {
		for _, expression := range []string{"0 0 * * *", "0 1 * * *", "45 1 * * *", "15 2 * * *", "0 3 * * *"} {
			timetable, err := cron.Parse(expression, zone)
			require.NoError(t, err)
			ticks := timetable.Upcoming(time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC), 360)
			for i, tick := range ticks {
				require.Equal(t, ticks[0].YearDay()+i, tick.YearDay(), "%s in %s: %v", expression, zone, tick)
			}
			assert.True(t, ticks[300].Equal(timetable.Latest(ticks[0], ticks[301].Add(-time.Second))))
		}
	}
}

// The reference walks minute by minute through real time, around each change of a zone's clocks.
func TestTicksAgreeWithAWalkThroughEveryChangeOfClocks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Antarctica/Troll", "Europe/Dublin"} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		shown := func(at time.Time) time.Time {
			_, offset := at.In(zone).Zone()
			return at.UTC().Add(time.Duration(offset) * time.Second)
		}
		change := time.Date(2027, 1, 1, 0, 0, 0, 0, zone)
		for range 2 {
			_, change = change.ZoneBounds()
			for range 40 {
				minuteStep, firstHour, hourStep := 1+random.IntN(59), random.IntN(4), 1+random.IntN(12)
				if random.IntN(4) == 0 {
					firstHour, hourStep = 0, 1
				}
				expression := fmt.Sprintf("*/%d %d-23/%d * * *", minuteStep, firstHour, hourStep)
				matches := func(wall time.Time) bool {
					return wall.Minute()%minuteStep == 0 && wall.Hour() >= firstHour && (wall.Hour()-firstHour)%hourStep == 0
				}
				from, until := change.Add(time.Duration(random.IntN(360)-240)*time.Minute), change.Add(26*time.Hour)
				var want []int64
				for at, reached := change.Add(-5*time.Hour), shown(change.Add(-5*time.Hour)); !at.After(until); at = at.Add(time.Minute) {
					ticks := false
					for reached.Before(shown(at)) {
						reached = reached.Add(time.Minute)
						ticks = ticks || matches(reached)
					}
					if firstHour == 0 && hourStep == 1 {
						ticks = matches(shown(at))
					}
					if ticks && at.After(from) {
						want = append(want, at.Unix())
					}
				}
				timetable, err := cron.Parse(expression, name)
				require.NoError(t, err)
				var got []int64
				for tick := timetable.Next(from); !tick.After(until); tick = timetable.Next(tick) {
					got = append(got, tick.Unix())
				}
				require.Equal(t, want, got, "%s in %s from %v", expression, name, from)
			}
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range []struct{ expression, zone, cause string }{
		{"", "UTC", "five fields"}, {"0 0 9 * * *", "UTC", "five fields"}, {"60 * * * *", "UTC", "59"}, {"* * * * funday", "UTC", "funday"},
		{", * * * *", "UTC", "no minute"}, {"*/0 * * * *", "UTC", "step"}, {"0 0 30 2 *", "Europe/Rome", "never fires"},
		{"*-5 * * * *", "UTC", `the minute cannot be "*-5"`}, {"@every 5m", "UTC", "step"}, {"@reboot", "UTC", "@hourly"}, {"TZ=UTC * * * *", "UTC", "by itself"},
		{"@daily", "Mars/Olympus", "IANA"}, {"@daily", "Local", "IANA"}, {"@daily", "../etc", "IANA"},
		{"0 0 * * 1,5L", "UTC", `the day of the week cannot be "5L": it takes 0 to 7`}, {"H * * * *", "UTC", `the minute cannot be "H"`},
		{"0 */x * * *", "UTC", `the hour "*/x" has a bad step`}, {"0 0 32W * *", "UTC", `the day of the month cannot be "32W"`},
		{"0 0 * monday *", "UTC", `the month cannot be "monday"`}, {"@daily", "local", "IANA"},
	} {
		_, err := cron.Check(c.expression, c.zone, time.Now())
		assert.Equal(t, model.InvalidArgument, model.CodeOf(err), c)
		assert.ErrorContains(t, err, c.cause, c)
	}
}
