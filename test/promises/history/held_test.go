package history_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/test/promises/history"
)

func brokenChecks(h history.History) (checks []string) {
	for _, violation := range h.Check() {
		checks = append(checks, violation.Check)
	}
	return checks
}

func TestHeldMessagesAreJudged(t *testing.T) {
	half, held := publish(1), publish(1)
	half.Half, held.For = true, 5*time.Second
	end := func(kind history.Kind, outcome history.Outcome) event {
		e := at(3, kind).in("topic")
		e.Outcome = outcome
		return e
	}
	for name, c := range map[string]struct {
		events []event
		want   []string
	}{
		"on time":                 {[]event{held, push(7)}, nil},
		"early":                   {[]event{held, push(4)}, []string{history.NotEarly}},
		"cancelled":               {[]event{held, end(history.Cancel, history.OK)}, nil},
		"perhaps cancelled":       {[]event{held, end(history.Cancel, history.Unknown)}, nil},
		"lost after a refusal":    {[]event{held, end(history.Cancel, history.Refused)}, []string{history.AtLeastOnce}},
		"after its cancel":        {[]event{held, end(history.Cancel, history.OK), push(7)}, []string{history.StaysCancelled}},
		"open":                    {[]event{half}, nil},
		"committed":               {[]event{half, end(history.Commit, history.OK), push(4)}, nil},
		"before its commit":       {[]event{half, push(2), end(history.Commit, history.OK)}, []string{history.NotEarly}},
		"lost after its commit":   {[]event{half, end(history.Commit, history.OK)}, []string{history.AtLeastOnce}},
		"after being rolled back": {[]event{half, end(history.Cancel, history.OK), push(4)}, []string{history.StaysCancelled}},
	} {
		assert.Equal(t, c.want, brokenChecks(record(c.events)), name)
	}
}

func TestTicksAreJudged(t *testing.T) {
	for name, c := range map[string]struct {
		seconds         []int64
		outages, broken int
	}{
		"each once": {[]int64{60, 120, 180}, 0, 0}, "twice": {[]int64{60, 120, 120, 180}, 0, 1}, "missed": {[]int64{60, 180}, 0, 1},
		"missed in an outage": {[]int64{60, 180}, 1, 0}, "the latest missed": {[]int64{60, 120}, 1, 1},
		"early": {[]int64{60, 120, 180, 240}, 0, 1}, "between": {[]int64{60, 90, 120, 180}, 0, 1},
	} {
		timetable := history.Timetable{Every: time.Minute, From: time.Unix(1, 0), Until: time.Unix(200, 0), Late: time.Unix(201, 0), Outages: c.outages}
		for _, second := range c.seconds {
			timetable.Ticks = append(timetable.Ticks, time.Unix(second, 0))
		}
		assert.Len(t, brokenChecks(history.History{Timetables: []history.Timetable{timetable}}), c.broken, name)
	}
}
