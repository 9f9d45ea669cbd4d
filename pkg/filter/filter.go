// Package filter compiles and evaluates RocketMQ's two filter languages, TAG and SQL92.
package filter

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/model"
)

// The limits of an expression.
const (
	// MaxLength is in bytes.
	MaxLength = 8 << 10
	// MaxDepth bounds the nesting of parentheses and of operators. A run of ANDs or ORs is one level.
	MaxDepth = 64
)

// Filter is a compiled filter. It is safe for concurrent use.
type Filter struct {
	language  model.FilterType // empty if every message passes
	canonical string
	tags      []string // of a TAG filter, sorted
	condition *node    // of an SQL92 filter
	// rocketMQReading is set if RocketMQ reads the condition otherwise. A message passes by either.
	rocketMQReading *node
}

var passAll = &Filter{}

// Compile checks a filter and prepares it for Match. An expression with no type is TAG, and the
// type's letter case is ignored. Errors have the code model.InvalidFilter.
func Compile(source model.Filter) (*Filter, error) {
	if len(source.Expression) > MaxLength {
		return nil, model.Errorf(model.InvalidFilter,
			"the filter expression has %d bytes; the limit is %d", len(source.Expression), MaxLength)
	}
	if !utf8.ValidString(source.Expression) {
		return nil, model.Errorf(model.InvalidFilter, "the filter expression must be UTF-8 text")
	}
	switch model.FilterType(strings.ToUpper(strings.TrimSpace(string(source.Type)))) {
	case "", model.TagFilter:
		return compileTags(source.Expression)
	case model.SQLFilter:
		return compileSQL(source.Expression)
	default:
		return nil, model.Errorf(model.InvalidFilter,
			"the filter type must be %s or %s, not %.64q", model.TagFilter, model.SQLFilter, source.Type)
	}
}

// Match reports whether the message passes. One that the filter cannot be evaluated on does not.
func (f *Filter) Match(content *model.Content) bool {
	switch f.language {
	case model.TagFilter:
		_, found := slices.BinarySearch(f.tags, content.Tag)
		return found
	case model.SQLFilter:
		return f.condition.truth(content) == isTrue || f.rocketMQReading != nil && f.rocketMQReading.truth(content) == isTrue
	default:
		return true
	}
}

// Canonical returns a text that all spellings of this filter share: its type, a colon and its
// expression in a standard form. It is "" for the filter that passes all.
func (f *Filter) Canonical() string {
	if f.language == "" {
		return ""
	}
	return string(f.language) + ":" + f.canonical
}

// Same reports whether two filters are spellings of one.
func Same(a, b model.Filter) bool {
	if a == b {
		return true
	}
	first, err := Cached(a)
	if err != nil {
		return false
	}
	second, err := Cached(b)
	return err == nil && first.Canonical() == second.Canonical()
}

// Normalize checks a filter and returns it as it is stored: the type in upper case and the
// expression as typed, or the zero value if it passes all.
func Normalize(source model.Filter) (model.Filter, error) {
	compiled, err := Cached(source)
	if err != nil || compiled.language == "" {
		return model.Filter{}, err
	}
	return model.Filter{Type: compiled.language, Expression: source.Expression}, nil
}

// errorAt returns an error that points at a byte offset, told in characters from 1.
func errorAt(language model.FilterType, expression string, offset int, format string, args ...any) error {
	return model.Errorf(model.InvalidFilter, "invalid %s filter at position %d: %s",
		language, utf8.RuneCountInString(expression[:offset])+1, fmt.Sprintf(format, args...))
}
