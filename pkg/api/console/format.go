package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/model"
)

// number groups the digits of a count in threes.
func number[N int | int64](n N) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

// about marks a figure at which the store stopped counting.
func about(counts model.Counts) string {
	if counts.Capped {
		return "~"
	}
	return ""
}

func total(counts model.Counts) string { return about(counts) + number(counts.Total()) }

var units = []struct {
	length time.Duration
	symbol string
}{{model.Day, "d"}, {time.Hour, "h"}, {time.Minute, "min"}, {time.Second, "s"}}

// span spells a duration in at most so many of its largest units.
func span(d time.Duration, most int) string {
	var parts []string
	for _, unit := range units {
		if d >= unit.length && len(parts) < most {
			parts = append(parts, fmt.Sprintf("%d\u00a0%s", d/unit.length, unit.symbol))
			d %= unit.length
		}
	}
	return cmp.Or(strings.Join(parts, " "), "0\u00a0s")
}

func exactly(d time.Duration) string { return span(d, len(units)) }

func oldest(counts model.Counts) string {
	if counts.Oldest.IsZero() {
		return nothing
	}
	return span(time.Since(counts.Oldest), 1)
}

func timestamp(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// parseTime reads a time as the console shows it, or as RFC 3339. Without a zone it is UTC.
func parseTime(typed string) (time.Time, error) {
	text := strings.Replace(strings.TrimSpace(strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(typed)), "UTC")), " ", "T", 1)
	for _, format := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(format, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, invalid("%.64q is not a time such as 2027-01-31 08:00", typed)
}

func relative(t time.Time) string {
	if left := time.Until(t); left >= time.Second {
		return "in " + span(left, 1)
	} else if left > -time.Second {
		return "now"
	}
	return span(time.Since(t), 1) + " ago"
}

const nothing = "–"

func size(n int) string {
	const kibi = 1 << 10
	if n > 0 && n%kibi == 0 {
		return number(n/kibi) + " KiB"
	}
	return plural(n, "byte")
}

var constantWords = map[string]string{
	string(model.SimplifiedFormat): "the body alone", string(model.JSONFormat): "JSON envelope", string(model.XMLFormat): "XML envelope",
	string(model.ExponentialRetry): "176 times over a day", string(model.BackoffRetry): "3 times within a minute",
	string(model.WebhookSigning): "Standard Webhooks", string(model.MNSSigning): "MNS (RSA)",
	string(model.Clustering): "shared among consumers", string(model.LiteSelective): "by Lite topic",
	string(model.HTTPEndpoint): "HTTP", string(model.SMSEndpoint): "SMS",
}

// inWords spells one of a setting's choices for a reader.
func inWords(choice string) string { return cmp.Or(constantWords[choice], choice) }

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// capital is for our own words and the broker's messages, which start in ASCII.
func capital[T ~string](text T) string {
	if text == "" || text[0] >= utf8.RuneSelf {
		return string(text)
	}
	return strings.ToUpper(string(text[:1])) + string(text[1:])
}

func pairs(values map[string]string, separator string) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, name+separator+values[name])
	}
	return strings.Join(lines, "\n")
}

// clip cuts text to about limit bytes, and marks the cut.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

func filterText(filter model.Filter) string {
	if filter.Expression == "" {
		return "none"
	}
	return string(filter.Type) + ": " + filter.Expression
}
