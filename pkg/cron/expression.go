package cron

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"

	"github.com/kurir-mq/kurir/pkg/model"
)

var parser = gocron.MustNewParser(gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow | gocron.Descriptor |
	gocron.DowOrDom | gocron.DomL | gocron.DomW | gocron.DowNth | gocron.DowLast).WithMaxSearchYears(searchYears)

// searchYears is the longest gap between two ticks: that of February's fifth Monday, across 2100.
const searchYears = 40

// fields are in their order in an expression.
var fields = []struct{ name, takes string }{
	{"minute", "0 to 59"},
	{"hour", "0 to 23"},
	{"day of the month", "1 to 31, or L for the last"},
	{"month", "1 to 12, or a name such as JAN"},
	{"day of the week", "0 to 7, a name such as MON, FRI#2 for a month's second Friday, or FRI#L for its last"},
}

// longName matches the full names of days and months. The parser knows their first three letters.
var longName = regexp.MustCompile(`\b(SUNDAY|MONDAY|TUESDAY|WEDNESDAY|THURSDAY|FRIDAY|SATURDAY|` +
	`JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY|AUGUST|SEPTEMBER|OCTOBER|NOVEMBER|DECEMBER)\b`)

func parseExpression(expression string) (*gocron.SpecSchedule, error) {
	if err := model.CheckLabel("the cron expression", expression); err != nil {
		return nil, err
	}
	wall, cause := readExpression(expression)
	if wall == nil {
		return nil, model.Errorf(model.InvalidArgument, "the cron expression %q cannot be used: %s", expression, cause)
	}
	return wall, nil
}

// readExpression returns a schedule, or else the cause.
func readExpression(expression string) (wall *gocron.SpecSchedule, cause string) {
	lower, values := strings.ToLower(expression), strings.Fields(expression)
	switch {
	case strings.Contains(lower, "tz="):
		return nil, "give the time zone by itself"
	case strings.HasPrefix(lower, "@every"):
		return nil, "write an interval as a step, such as */5 * * * *"
	case strings.HasPrefix(lower, "@"):
		return parse(lower), "the words are @hourly, @daily, @weekly, @monthly and @yearly"
	case len(values) != len(fields):
		return nil, "it needs five fields: minute, hour, day of the month, month and day of the week"
	}
	switch wall = parseFields(values); {
	case wall == nil:
		return nil, blame(values)
	case wall.Minute<<4 == 0 || wall.Hour&allHours == 0:
		return nil, "it names no minute or no hour"
	}
	return wall, ""
}

func parseFields(values []string) *gocron.SpecSchedule {
	return parse(longName.ReplaceAllStringFunc(strings.ToUpper(strings.Join(values, " ")), func(name string) string { return name[:3] }))
}

// parse returns nil for what the library refuses. Its own errors name no field, and speak of its code.
func parse(expression string) *gocron.SpecSchedule {
	parsed, err := parser.Parse(expression)
	if err != nil || strings.Contains(expression, "*-") { // the library would read *-5 as *
		return nil
	}
	wall := *parsed.(*gocron.SpecSchedule)
	wall.Location = time.UTC
	return &wall
}

// blame finds the part that is refused even by itself, and says what is wrong with it.
func blame(values []string) string {
	for i, field := range fields {
		fits := func(part string) bool {
			alone := slices.Repeat([]string{"*"}, len(fields))
			alone[i] = part
			return parseFields(alone) != nil
		}
		for part := range strings.SplitSeq(values[i], ",") {
			switch span, _, stepped := strings.Cut(part, "/"); {
			case part == "" || fits(part):
			case stepped && fits(span):
				return fmt.Sprintf("the %s %q has a bad step: give a whole number, from 1 to less than the length of its range", field.name, part)
			default:
				return fmt.Sprintf("the %s cannot be %q: it takes %s", field.name, part, field.takes)
			}
		}
	}
	return "its fields do not go together"
}
