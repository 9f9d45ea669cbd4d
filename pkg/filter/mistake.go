package filter

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/kurir-mq/kurir/pkg/model"
)

// CheckNew is Compile for a filter that a person has just written. It also refuses one that is valid
// but would not pass what it seems to, and shows the right form. Stored filters, and those that come
// by MNS or RocketMQ, are not held to it.
func CheckNew(source model.Filter) error {
	compiled, err := Cached(source)
	switch {
	case err != nil:
		return err
	case compiled.language == model.TagFilter:
		return checkTags(compiled.tags)
	case compiled.language == model.SQLFilter:
		return compiled.checkCondition(compiled.condition, true)
	}
	return nil
}

func mistake(format string, args ...any) error {
	return model.Errorf(model.InvalidFilter, format, args...)
}

// tagMistakes are what people write in a TAG filter when they mean more than one tag.
var tagMistakes = sync.OnceValue(func() []tagMistake {
	return []tagMistake{
		{regexp.MustCompile(`\s[<>=!]|[<>=]\s|[<>]=?\d|=['"]|&&|\s(AND|LIKE|IS|CONTAINS|STARTSWITH|ENDSWITH)\s|\s(?i:IN)\s*\(`),
			"a condition needs the filter type SQL92"},
		{regexp.MustCompile(`\*|\.#$`),
			"there are no patterns: list the tags as in a || b, use the SQL92 filter TAGS STARTSWITH 'invoice.', or leave the filter empty to pass all"},
		{regexp.MustCompile(`[,;|，]|\s(?i:OR)\s`), "separate tags with ||, as in a || b"},
		{regexp.MustCompile(`^['"].*['"]$`), "write tags without quotes, as in a || b"},
	}
})

type tagMistake struct {
	pattern *regexp.Regexp
	advice  string
}

func checkTags(tags []string) error {
	if len(tags) == 0 {
		return mistake("a TAG filter of only spaces passes nothing: leave it empty to pass all, or list tags as in a || b")
	}
	for _, tag := range tags {
		if strings.ContainsFunc(tag, unicode.IsControl) {
			return mistake("no message can have the tag %.64q: separate tags with ||, as in a || b", tag)
		}
		if len(tag) > model.MaxKeyLength {
			return mistake("no message can have a tag of over %d bytes: separate tags with ||, as in a || b", model.MaxKeyLength)
		}
		for _, known := range tagMistakes() {
			if known.pattern.MatchString(tag) {
				return mistake("a TAG filter reads %q as one tag; %s. If that really is the tag, use the SQL92 filter %s = %s",
					tag, known.advice, tagProperty, quote(tag))
			}
		}
	}
	return nil
}

// checkCondition looks through a part of the filter. Outermost says that only ANDs and ORs are above it.
func (f *Filter) checkCondition(n *node, outermost bool) (err error) {
	joins := n.op == opAnd || n.op == opOr
	switch {
	case n.isName():
		return mistake("a name alone is never true: write %[1]s = TRUE, %[1]s IS NOT NULL or %[2]s = %[3]s", n, tagProperty, quote(n.name))
	case n.searches() && n.literal.text == "":
		return mistake("%s is never true: give the text to look for, or write %s IS NOT NULL", n, n.operand(0))
	case n.bare && f.rocketMQReading != nil && rocketMQPassesMore(n.operands[0], outermost):
		return mistake("SQL and RocketMQ read NOT %s differently: write %s", n.operands[0], n)
	case joins || n.op == opNot:
		for _, operand := range n.operands {
			err = cmp.Or(err, f.checkCondition(operand, outermost && joins))
		}
	}
	return err
}

func (n *node) searches() bool {
	return slices.Contains([]operator{opContains, opStartsWith, opEndsWith}, n.op)
}

// rocketMQPassesMore reports whether NOT before the comparison, applied to its left side alone, may
// pass a message that SQL would not. Beside a string that reading fails. In a search, or as equal to a
// number, it is false, which matters only under another NOT.
func rocketMQPassesMore(comparison *node, outermost bool) bool {
	right := comparison.operands[len(comparison.operands)-1]
	switch {
	case !comparison.operands[0].isName():
		return true
	case right.op == opLiteral && right.literal.kind == text:
		return false
	case comparison.searches(), comparison.op == opEqual && right.isNumber():
		return !outermost
	}
	return true
}
