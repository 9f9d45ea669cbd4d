package filter_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
)

func tags(expression string) model.Filter {
	return model.Filter{Type: model.TagFilter, Expression: expression}
}

func TestTagMatching(t *testing.T) {
	all := []string{"", "A", "a", "B", "AB", "*", "A*", "A|B"}
	for expression, want := range map[string][]string{
		"":            all,
		"*":           all,
		"A":           {"A"},
		" B ||||A|| ": {"A", "B"},
		"\uFEFFA\r\n": {"A"},
		"A*":          {"A*"},
		"A||*":        {"A", "*"},
		" * ":         {"*"},
		"A|B":         {"A|B"},
		"  ":          {},
	} {
		compiled := mustCompile(t, model.Filter{Expression: expression})
		for _, tag := range all {
			assert.Equal(t, slices.Contains(want, tag), compiled.Match(&model.Content{Tag: tag}), "%q on %q", expression, tag)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	mustCompile(t, tags(strings.Repeat("A", filter.MaxLength)))
	for want, source := range map[string]model.Filter{
		"position 1: expected a tag": tags("||"),
		"the limit is 8192":          tags(strings.Repeat("A", filter.MaxLength+1)),
		"UTF-8":                      sql("a = '\xff'"),
		`TAG or SQL92, not "regex"`:  {Type: "regex"},
	} {
		_, err := filter.Compile(source)
		require.ErrorContains(t, err, want)
		assert.Equal(t, model.InvalidFilter, model.CodeOf(err))
	}
}

// Canonical texts may be stored, so they are pinned here.
func TestCanonical(t *testing.T) {
	for want, spellings := range map[string][]model.Filter{
		"":            {{}, tags(""), tags("*"), {Expression: "*"}},
		"TAG:":        {tags(" ")},
		"TAG:*":       {tags(" * ")},
		"TAG:A || B":  {tags("A||B"), tags("B || A"), tags("A||A||B"), {Type: "tag", Expression: "A||B||"}},
		"TAG:A| || B": {tags("B||A|")},
		"TAG:A || |B": {tags("A|||B")},
		"TAG:a":       {tags("a")},
		"SQL92:a":     {sql("a"), sql("((a))")},
		"SQL92:a = 1 AND b IS NULL AND c": {
			sql("a=1 and b is null And c"),
			sql("((a) = +1L) AND (b IS NULL AND c)"),
			sql("\uFEFFa = 1 /* one */ AND -- two\r\n b IS NULL AND c -- three"),
		},
		"SQL92:a OR b AND c":            {sql("a OR (b AND c)")},
		"SQL92:(a OR b) AND c":          {sql("(a or b) and c")},
		"SQL92:a = 5":                   {sql("a = 5")},
		"SQL92:a = 5.0":                 {sql("a = 5."), sql("a = .5e1")},
		"SQL92:a = '5'":                 {sql("a='5'")},
		"SQL92:NOT a = b":               {sql("not a=b")},
		"SQL92:(NOT a) = b":             {sql("(not a) = b")},
		"SQL92:`a-b` = c":               {sql("\"a-b\" = `c`")},
		"SQL92:NOT (a = b)":             {sql("not(a = b)")},
		"SQL92:a NOT IN ('it''s', 'x')": {sql("a not in('x','it''s','x')")},
	} {
		for _, source := range spellings {
			assert.Equal(t, want, mustCompile(t, source).Canonical(), source)
		}
	}
}

func TestNormalize(t *testing.T) {
	for source, want := range map[model.Filter]model.Filter{
		{}:                                  {},
		tags("*"):                           {},
		{Type: "tag"}:                       {},
		{Expression: "B || A"}:              tags("B || A"),
		{Type: "sql92", Expression: "a=1 "}: sql("a=1 "),
	} {
		got, err := filter.Normalize(source)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := filter.Normalize(sql("*"))
	assert.Equal(t, model.InvalidFilter, model.CodeOf(err))
}

func TestForTagAndTagOf(t *testing.T) {
	assert.Zero(t, filter.ForTag(""))
	assert.Equal(t, tags("paid"), filter.ForTag("paid"))
	assert.Equal(t, sql("TAGS = 'it''s||A'"), filter.ForTag("it's||A"))
	for _, source := range []model.Filter{
		{}, tags("A||B"), tags("||"), sql("a = 'A'"), sql("TAGS <> 'A'"), sql("TAGS = ''"), sql("TAGS = 1"),
		sql("TAGS = a CONTAINS 'A'"),
	} {
		_, ok := filter.TagOf(source)
		assert.False(t, ok, source)
	}
}

func TestCachedReusesFilters(t *testing.T) {
	source := sql("cached = 1")
	assert.Zero(t, testing.AllocsPerRun(1000, func() { _, _ = filter.Cached(source) }))
}

func TestCachedIsBoundedAndConcurrent(t *testing.T) {
	const count = 1000 // of 4 KiB each: four times the budget
	source := func(i int) model.Filter { return tags(fmt.Sprintf("%4096d", i)) }
	first := make([]*filter.Filter, count)
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for i := worker; i < count; i += 4 {
				var err error
				first[i], err = filter.Cached(source(i))
				assert.NoError(t, err)
			}
		})
	}
	workers.Wait()

	kept := 0
	for i := range count {
		again, err := filter.Cached(source(i))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint("TAG:", i), again.Canonical())
		if again == first[i] {
			kept++
		}
	}
	assert.LessOrEqual(t, kept, count/4)
}

// FuzzCompile checks that the canonical form is the same filter, and is its own canonical form.
func FuzzCompile(f *testing.F) {
	for _, r := range slices.Concat(rocketMQRows, edgeRows) {
		f.Add(r.expression, r.properties)
	}
	f.Add("A|| B|||*", "TAGS=B")
	f.Fuzz(func(t *testing.T, expression, properties string) {
		for _, source := range []model.Filter{sql(expression), tags(expression)} {
			compiled, err := filter.Compile(source)
			if err != nil {
				require.Equal(t, model.InvalidFilter, model.CodeOf(err))
				continue
			}
			_, canonical, found := strings.Cut(compiled.Canonical(), ":")
			if !found || len(canonical) >= filter.MaxLength {
				continue
			}
			source.Expression = canonical + " " // the space keeps the tag * from passing all
			again := mustCompile(t, source)
			require.Equal(t, compiled.Canonical(), again.Canonical())
			require.Equal(t, compiled.Match(content(properties)), again.Match(content(properties)))
		}
	})
}

// FuzzForTag checks that any tag survives the round trip and matches by plain equality.
func FuzzForTag(f *testing.F) {
	for _, tag := range []string{"A", "*", " A", "A||B", "A|B", "||", "it's ", " ", "标签"} {
		f.Add(tag, "A")
		f.Add(tag, "")
	}
	f.Fuzz(func(t *testing.T, tag, other string) {
		if tag == "" || len(tag) > model.MaxKeyLength || !utf8.ValidString(tag) {
			return
		}
		compiled := mustCompile(t, filter.ForTag(tag))
		require.True(t, compiled.Match(&model.Content{Tag: tag}))
		require.Equal(t, tag == other, compiled.Match(&model.Content{Tag: other}))
		back, ok := filter.TagOf(filter.ForTag(tag))
		require.True(t, ok)
		require.Equal(t, tag, back)
	})
}
