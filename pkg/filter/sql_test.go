package filter_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
)

// A row's outcome is T (true), F (false), U (unknown), E (evaluation error) or P (refused).
type row struct{ expression, properties, outcome string }

// rocketMQRows are outcomes of Apache RocketMQ's selector, but for the departures at the end.
var rocketMQRows = []row{
	{"a = 'x'", "a=x", "T"},
	{"a = 'X'", "a=x", "F"},
	{"A = 'x'", "a=x", "U"},
	{"a <> 'x'", "", "U"},
	{"a = 'it''s'", "a=it's", "T"},
	{`a = 'x\'`, "a=x\\", "T"},
	{`a = "x"`, "a=x", "P"},
	{"a != 'x'", "a=y", "P"},
	{"a = 5", "a=+05", "T"},
	{"a = '5'", "a=05", "F"},
	{"a = 5.0", "a=5", "T"},
	{"a > 1.0", "a=1.5", "T"},
	{"a > 1.0", "a= 2d", "T"},
	{"a > 2147483648", "a=3000000000", "T"},
	{"a > -.5", "a=0", "T"},
	{"a > 'b'", "a=c", "P"},
	{"a > b", "a=10,b=9.5", "T"},
	{"a = b", "a=1,b=1.0", "F"},
	{"a = b", "", "T"},
	{"a = b", "a=1", "F"},
	{"a = b", "b=1", "U"},
	{"-a < 0", "a=1", "U"},
	{"a = TRUE", "a=tRuE", "T"},
	{"a = FALSE", "a=junk", "T"},
	{"TRUE = a", "a=true", "E"},
	{"a", "a=true", "F"},
	{"NOT a", "a=true", "T"},
	{"a = NULL", "", "P"},
	{"a IS NULL", "", "T"},
	{"a IS NULL", "a=", "F"},
	{"a is not null", "a=x", "T"},
	{"a BETWEEN 1 AND 3", "a=3", "T"},
	{"a BETWEEN 3 AND 1", "a=2", "P"},
	{"a NOT BETWEEN 3 AND 1", "a=2", "T"},
	{"a NOT BETWEEN 1 AND 3", "", "U"},
	{"a IN ('x','y')", "a=y", "T"},
	{"a NOT IN ('x')", "", "U"},
	{"a IN (1,2)", "a=1", "P"},
	{"a CONTAINS 'bc'", "a=abcd", "T"},
	{"a CONTAINS ''", "a=x", "F"},
	{"a NOT CONTAINS 'x'", "", "F"},
	{"NOT (a CONTAINS 'x')", "", "T"},
	{"a STARTSWITH 'A'", "a=ab", "F"},
	{"a NOT ENDSWITH 'a'", "a=ab", "T"},
	{"NOT (a = 'x')", "a=y", "T"},
	{"a = 1 OR b = 1 AND c = 1", "a=1,b=0,c=0", "T"},
	{"a = 1 OR b = 1", "b=1", "T"},
	{"NOT (a = 1 AND b = 1)", "b=2", "T"},
	{"NOT (a = 1 OR b = 1)", "b=2", "U"},
	{"a > 1 OR b = 1", "a=x,b=1", "E"},
	{"b = 1 OR a > 1", "a=x,b=1", "T"},
	{"TAGS IN ('A','B')", "TAGS=B", "T"},
	{"tags = 'A'", "TAGS=A", "U"},
	{"a.b = 'x'", "a.b=x", "P"},
	{"a = 1 && b = 1", "a=1,b=1", "P"},
	{"*", "", "P"},
	{"1 = 1", "", "T"},

	// RocketMQ ignores what follows a complete expression.
	{"a LIKE 'x%'", "a=xy", "P"},
	{"a = 1 b = 2", "a=1,b=3", "P"},
	{"a = 1) AND b = 2", "a=1,b=3", "P"},
	{"a + 1 = 2", "a=1", "P"},
	{"a-b = 'x'", "a-b=x", "P"},
	// RocketMQ refuses a decimal zero.
	{"a > 0.0", "a=1", "T"},
	// RocketMQ reads a property as the literal's kind of number, and applies NOT to the name alone.
	{"a = 5", "a=5.0", "T"},
	{"a > 1", "a=1.5", "T"},
	{"a > 1", "a= 2", "T"},
	{"a > 1L", "a=3000000000", "T"},
	{"NOT a = 'x'", "a=y", "T"},
	{"NOT a > 1", "a=0", "T"},
	{"NOT a IN ('x')", "a=y", "T"},
}

var edgeRows = []row{
	{"", "", "P"},
	{"TRUE", "", "T"},
	{"NULL", "", "U"},
	{"'x'", "", "P"},
	{"a = 1 AND 2", "", "P"},
	{"TRUE = 1", "", "P"},
	{"TAGS IS NULL", "", "T"},
	{"a IS NOT NULL", "", "F"},
	{"a = ''", "a=", "T"},
	{"a = 'é -- /*'", "a=é -- /*", "T"},
	{"$a_1 = 1", "$a_1=1", "T"},
	{"a = -2147483647", "a=-2147483647", "T"},
	{"a < 0", "a=-2147483648", "T"},
	{"a < 0", "a=-2147483649", "T"},
	{"a > 0", "a=2147483648", "T"},
	{"a = 7", "a=000000000000000000000007", "T"},
	{"a = 0", "a=-", "E"},
	{"a = 0", "a=", "E"},
	{"a = 10", "a=1_0", "E"},
	{"a = 9223372036854775807", "a=9223372036854775807", "T"},
	{"a = 9223372036854775807", "a=9223372036854775806", "F"},
	{"a < 2147483648", "a=-9223372036854775808", "T"},
	{"a > 2147483648", "a=9223372036854775808", "T"},
	{"a > 2147483648", "a=99999999999999999999", "T"},
	{"a = 9223372036854775808", "", "P"},
	{"a = 1e999", "", "P"},
	{"a = 0x10", "", "P"},
	{"a = 1e3", "a=1000", "T"},
	{"a = 5.", "a=+.5E+1F", "T"},
	{"a = 0.0", "a=-0", "T"},
	{"a > 1e300", "a=NaN", "T"},
	{"a > b", "a=NaN,b=Infinity", "T"},
	{"a < -1e300", "a=-Infinity", "T"},
	{"a > 1e300", "a=1e999", "T"},
	{"a > 1.0", "a=inf", "E"},
	{"a > 1.0", "a=2e", "E"},
	{"a > 1.0", "a=2dD", "E"},
	{"a > 1.0", "a=.", "E"},
	{"a > b", "a=x,b=1", "E"},
	{"a > b", "a=x", "U"},
	{"1 < a", "a=2", "T"},
	{"a <= 1", "a=1", "T"},
	{"a >= 2", "a=1", "F"},
	{"1 = 1.0", "", "T"},
	{"a BETWEEN -3 AND -1", "a=-2", "T"},
	{"a BETWEEN 1 AND b", "a=0", "F"},
	{"a BETWEEN 1 AND b", "a=2", "U"},
	{"a BETWEEN 1 AND b", "a=0,b=x", "F"},
	{"a BETWEEN 1 AND 3 AND b = 1", "a=2,b=1", "T"},
	{"a NOT BETWEEN 1 AND 3", "a=3", "F"},
	{"a BETWEEN 'a' AND 'c'", "", "P"},
	{"a NOT IN ('x')", "a=y", "T"},
	{"a IN ()", "", "P"},
	{"a NOT < 1", "", "P"},
	{"a STARTSWITH 'a'", "a=ab", "T"},
	{"a ENDSWITH 'b'", "a=ab", "T"},
	{"a > 1 = b > 1", "a=0,b=0", "T"},
	{"(a > 1) IS NULL", "", "T"},
	{"a = 1 AND b > 1", "a=2,b=x", "F"},
	{"a = 1 AND b > 1", "b=x", "E"},
	{"a = 1 AND b = 1", "b=1", "U"},
	{"total > 100", "total=150.50", "T"},
	{"total > 100", "total=3000000000", "T"},
	{"total > 100", "total=99.99", "F"},
	{"total > 100", "total=1e3", "T"},
	{"total > 100", "total=NaN", "E"},
	{"total > 100", "total=200d", "E"},
	{"total BETWEEN 1 AND 2", "total=1.5", "T"},
	{"NOT region = 'eu'", "region=eu", "F"},
	{"NOT region = 'eu'", "", "U"},
	{"NOT a = 5", "a=6", "T"},
	{"NOT a CONTAINS 'x'", "a=y", "T"},
	{"NOT a BETWEEN 1 AND 3 AND b = 1", "a=4,b=1", "T"},
	{"NOT a = 'x' AND b = 1", "a=y,b=2", "F"},
	{`"order-id" = 'x'`, "order-id=x", "T"},
	{"`order.id` > 1", "order.id=2", "T"},
	{`"say ""in""" IS NOT NULL`, `say "in"=`, "T"},
	{"\"in\" = `a``b`", "in=1,a`b=1", "T"},
	{`"" = 'x'`, "", "P"},
	{`"a = 'x'`, "", "P"},
	{`a > "5"`, "", "P"},
	{`a IN ("x")`, "", "P"},
	{"(a = 1 OR b = 1) AND c = 1", "a=1,b=0,c=0", "F"},
}

func sql(expression string) model.Filter {
	return model.Filter{Type: model.SQLFilter, Expression: expression}
}

func mustCompile(tb testing.TB, source model.Filter) *filter.Filter {
	tb.Helper()
	compiled, err := filter.Compile(source)
	require.NoError(tb, err)
	return compiled
}

// content builds a message from "name=value,...".
func content(properties string) *model.Content {
	var c model.Content
	for pair := range strings.SplitSeq(properties, ",") {
		switch name, value, found := strings.Cut(pair, "="); {
		case name == "TAGS":
			c.Tag = value
		case found:
			c.Properties = append(c.Properties, model.Property{Name: name, Value: value})
		}
	}
	return &c
}

// outcome tells the three ways of not matching apart by how they combine.
func outcome(t *testing.T, expression string, c *model.Content) string {
	t.Helper()
	compiled, err := filter.Compile(sql(expression))
	switch {
	case err != nil:
		assert.Equal(t, model.InvalidFilter, model.CodeOf(err))
		assert.Contains(t, err.Error(), "at position")
		return "P"
	case compiled.Match(c):
		return "T"
	case mustCompile(t, sql("NOT ("+expression+")")).Match(c):
		return "F"
	case mustCompile(t, sql("("+expression+") OR TRUE")).Match(c):
		return "U"
	default:
		return "E"
	}
}

func TestSQLOutcomes(t *testing.T) {
	for name, rows := range map[string][]row{"RocketMQ": rocketMQRows, "edge": edgeRows} {
		for _, r := range rows {
			t.Run(name+"/"+r.expression+" on "+r.properties, func(t *testing.T) {
				assert.Equal(t, r.outcome, outcome(t, r.expression, content(r.properties)))
			})
		}
	}
}

func TestWhatRocketMQPassesAfterABareNotStillPasses(t *testing.T) {
	for expression, properties := range map[string]string{
		"NOT a IS NULL":            "",
		"NOT a = TRUE":             "a=true",
		"NOT a <> 5":               "a=6",
		"NOT a = b":                "",
		"NOT (NOT a = 5)":          "a=6",
		"NOT a = 5 OR b = 1":       "a=x,b=1",
		"NOT NULL = a OR b = 1":    "b=1",
		"NOT (NOT a CONTAINS 'x')": "a=y",
	} {
		assert.True(t, mustCompile(t, sql(expression)).Match(content(properties)), expression)
	}
}

func TestSQLSeesSystemProperties(t *testing.T) {
	c := &model.Content{Properties: []model.Property{{Name: "KEYS", Value: "k", System: true}}}
	assert.True(t, mustCompile(t, sql("KEYS = 'k'")).Match(c))
}

func TestSQLErrorsPointAtTheCause(t *testing.T) {
	for expression, want := range map[string]string{
		"a != 'x'":          `position 3: expected the end of the expression, found "!=" (write <>)`,
		"a = 'é' b":         `position 9: expected the end of the expression, found "b"`,
		`a = "x"`:           `position 5: expected a value, found "x" (strings take single quotes;`,
		"a like 'x%'":       `position 3: expected the end of the expression, found "like" (use CONTAINS`,
		"(a = 1":            "position 7: expected ), found the end of the expression",
		"a = 'x":            "position 5: the string is never closed",
		"a = 1 /* b":        "position 7: the comment is never closed",
		"a = NULL":          "position 5: NULL cannot be compared",
		"a > 'b'":           "position 5: only names and numbers can be ordered",
		"order-id = 1":      `put such a name in quotes: "order-id"`,
		"a IN ('x', 2)":     "position 12: expected a string in single quotes",
		"a BETWEEN 3 AND 1": "position 11: BETWEEN takes the lower bound first",
	} {
		_, err := filter.Compile(sql(expression))
		assert.ErrorContains(t, err, want, expression)
	}
}

func TestSQLDepthLimit(t *testing.T) {
	for name, nest := range map[string]func(int) string{
		"parentheses": func(n int) string { return strings.Repeat("(", n) + "a" + strings.Repeat(")", n) },
		"NOT":         func(n int) string { return strings.Repeat("NOT ", n) + "a" },
		"signs":       func(n int) string { return "a = " + strings.Repeat("+", n) + "1" },
		"chain":       func(n int) string { return "a" + strings.Repeat("=a", n) },
	} {
		t.Run(name, func(t *testing.T) {
			mustCompile(t, sql(nest(filter.MaxDepth)))
			for _, depth := range []int{filter.MaxDepth + 1, 2000} {
				_, err := filter.Compile(sql(nest(depth)))
				require.ErrorContains(t, err, "nested more than 64 deep")
			}
		})
	}
	assert.True(t, mustCompile(t, sql(strings.Repeat("(a = 1) OR ", 500)+"a = 2")).Match(content("a=2")))
}

const threeComparisons = "region IN ('eu', 'us') AND count > 10 AND price <= 99.5"

func TestMatchDoesNotAllocate(t *testing.T) {
	compiled := mustCompile(t, sql(threeComparisons))
	for _, properties := range []string{
		"region=eu,count=11,price=20.25",
		"",
		"region=eu,count=many",
		"region=eu,count=3000000000",
		"region=eu,count=99999999999999999999999",
		"region=eu,count=11,price=cheap",
		"region=eu,count=11,price=1e",
	} {
		c := content(properties)
		assert.Zero(t, testing.AllocsPerRun(20, func() { compiled.Match(c) }), properties)
	}
}

func BenchmarkMatch(b *testing.B) {
	c := content("TAGS=B,region=eu,count=11,price=20.25")
	for _, source := range []model.Filter{tags("A || B || C"), sql(threeComparisons)} {
		b.Run(string(source.Type), func(b *testing.B) {
			compiled := mustCompile(b, source)
			require.True(b, compiled.Match(c))
			b.ReportAllocs()
			for b.Loop() {
				compiled.Match(c)
			}
		})
	}
}

func BenchmarkCompile(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		mustCompile(b, sql(threeComparisons))
	}
}
