package console

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	g "maragu.dev/gomponents"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const headerSeparator = ": "

// addSettings gives a form a field for each setting that has a label, apart from those named in
// without. The fields show now, and what is changed goes to in.
func addSettings[S any](f *form, now S, in *S, without ...string) {
	changes := setting.Of(in)
	for i, s := range setting.Of(&now) {
		if s.Label == "" || slices.Contains(without, s.Name) {
			continue
		}
		if s.Main || s.Kind == setting.Filter {
			f.fields = append(f.fields, settingFields(s, changes[i].Set)...)
		} else {
			f.more = append(f.more, settingFields(s, changes[i].Set)...)
		}
	}
}

func settingFields(now setting.Setting, set func(any)) []field {
	f := field{name: now.Stem, label: now.Label, hint: now.Doc, value: fmt.Sprint(now.Value()), required: now.Required}
	switch now.Kind {
	case setting.Filter:
		return filterFields(now, set)
	case setting.Text:
		f.options, f.read = now.Choices, readWith(asTyped, set)
		if f.options != nil && !slices.Contains(f.options, f.value) {
			f.options = slices.Concat([]string{f.value}, f.options)
		}
	case setting.Switch:
		f.value, f.options, f.read = yesNo(now.Value().(bool)), []string{yesNo(false), yesNo(true)}, readWith(parseYes, set)
	case setting.Number, setting.Bytes, setting.Seconds:
		f.input, f.read = numberInput, readWith(parseNumber, set)
	case setting.SecondsList:
		f.value, f.read = joinSeconds(now.Value().([]int64), func(n int64) string { return strconv.FormatInt(n, 10) }), readWith(parseNumbers, set)
		f.hint += " Put commas between them."
	case setting.Pairs:
		parse := func(typed string) (map[string]string, error) { return parsePairs(typed, headerSeparator) }
		f.value, f.rows, f.read = pairs(now.Value().(map[string]string), headerSeparator), 3, readWith(parse, set)
		f.hint += " Write Name: value, one a line."
	}
	f.label += unitLabels[now.Kind]
	return []field{f}
}

var unitLabels = map[setting.Kind]string{setting.Bytes: " (bytes)", setting.Seconds: " (seconds)", setting.SecondsList: " (seconds)"}

func readWith[T any](parse func(string) (T, error), set func(any)) func(string) error {
	return func(typed string) error {
		value, err := parse(typed)
		if err == nil {
			set(value)
		}
		return err
	}
}

func asTyped(typed string) (string, error) { return typed, nil }

func parseYes(typed string) (bool, error) { return typed == yesNo(true), nil }

func parseNumbers(typed string) ([]int64, error) {
	numbers := []int64{}
	for word := range strings.FieldsSeq(strings.ReplaceAll(typed, ",", " ")) {
		n, err := parseNumber(word)
		if err != nil {
			return nil, err
		}
		numbers = append(numbers, int64(n))
	}
	return numbers, nil
}

func joinSeconds(list []int64, spell func(int64) string) string {
	words := make([]string, len(list))
	for i, n := range list {
		words[i] = spell(n)
	}
	return strings.Join(words, ", ")
}

func filterFields(now setting.Setting, set func(any)) []field {
	filter := now.Value().(wire.Filter)
	change := func(part *string) func(string) error {
		return func(typed string) error {
			*part = strings.TrimSpace(typed)
			if filter.Expression == "" {
				set(wire.Filter{})
			} else {
				set(filter)
			}
			return nil
		}
	}
	return []field{
		{
			name: "filterType", setting: now.Stem, label: now.Label + " language", value: cmp.Or(filter.Type, string(model.TagFilter)),
			options: []string{string(model.TagFilter), string(model.SQLFilter)}, read: change(&filter.Type),
		},
		{
			name: "filter", setting: now.Stem, label: now.Label, value: filter.Expression, rows: 2, read: change(&filter.Expression),
			hint: "Empty passes all. TAG: paid || refunded. SQL92: amount > 100.",
		},
	}
}

// settingFacts lists the settings that have a label. One that own names is shown by that node
// instead, or not at all if the node is nil.
func settingFacts[S any](c *call, now S, own map[string]g.Node) g.Node {
	return g.Map(setting.Of(&now), func(s setting.Setting) g.Node {
		if node, has := own[s.Name]; has || s.Label == "" {
			return node
		}
		return fact(c.say(s.Label), settingValue(s))
	})
}

func settingValue(s setting.Setting) g.Node {
	seconds := func(n int64) string { return exactly(model.Seconds(n)) }
	if s.Kind != setting.Switch && reflect.ValueOf(s.Value()).IsZero() {
		return g.Text(s.Zero)
	}
	switch value := s.Value().(type) {
	case bool:
		return g.Text(yesNo(value))
	case int:
		if s.Kind == setting.Bytes {
			return g.Text(size(value))
		}
		return g.Text(number(value))
	case int64:
		return g.Text(seconds(value))
	case []int64:
		return g.Text(cmp.Or(joinSeconds(value, seconds), s.Zero))
	case map[string]string:
		if len(value) == 0 {
			return g.Text(s.Zero)
		}
		return code(pairs(value, headerSeparator))
	case wire.Filter:
		return code(filterText(*translate.ReadFilter(&value)))
	default:
		if s.Choices != nil {
			return g.Text(inWords(fmt.Sprint(value)))
		}
		return g.Text(fmt.Sprint(value))
	}
}
