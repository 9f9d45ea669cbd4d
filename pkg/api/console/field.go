package console

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

const (
	passwordInput = "password"
	numberInput   = "number"

	// wasPrefix starts the name of the hidden input that holds what a field first showed.
	wasPrefix = "was."
)

// field is one input: a list if it has options, a text area if it has rows, else a line.
type field struct {
	name, label, hint string
	// value is the stored setting, or the default.
	value string
	// setting is shared by fields that only make sense together. By default it is the name.
	setting             string
	input, autocomplete string
	options             []string
	rows                int
	required            bool
	// read is called only if the user changed the field, so that the rest stay as they are.
	read func(typed string) error

	typed string
	// changed is by the user, and outdated by someone else since the form was shown. A contested
	// field is outdated, and part of a setting that the user changed.
	changed, outdated, contested bool
}

func (f *field) sameSetting(other *field) bool {
	return cmp.Or(f.setting, f.name) == cmp.Or(other.setting, other.name)
}

// asPosted returns text as a browser sends it back from this field.
func (f *field) asPosted(text string) string {
	if f.rows == 0 {
		return strings.TrimSpace(strings.NewReplacer("\r", "", "\n", "").Replace(text))
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
}

// receive works out who changed the field.
func (f *field) receive(posted url.Values, edits bool) {
	if !posted.Has(f.name) {
		return
	}
	now := f.asPosted(f.value)
	was := now
	if edits && posted.Has(wasPrefix+f.name) {
		was = f.asPosted(posted.Get(wasPrefix + f.name))
	}
	f.typed = f.asPosted(posted.Get(f.name))
	// Two people who made the same change agree.
	f.changed, f.outdated = f.typed != was && f.typed != now, now != was && now != f.typed
}

func (f *field) take() error {
	if !f.changed {
		return nil
	}
	if f.options != nil && !slices.Contains(f.options, f.typed) {
		return invalid("%s: %.64q is not one of the choices", f.label, f.typed)
	}
	if err := f.read(f.typed); err != nil {
		return invalid("%s: %v", f.label, err)
	}
	return nil
}

// readFields takes the fields of a form that only chooses what a page shows.
func readFields(fields []field, given url.Values) (err error) {
	for i := range fields {
		fields[i].receive(given, false)
		err = cmp.Or(err, fields[i].take())
	}
	return err
}

func (f *field) node(edits bool) g.Node {
	id, shown := "field-"+f.name, f.value
	if f.changed && f.input != passwordInput {
		shown = f.typed
	}
	common := g.Group{h.ID(id), h.Name(f.name), g.If(f.required, h.Required()), g.If(f.hint != "", h.Aria("describedby", id+"-hint"))}
	var control g.Node
	switch {
	case f.options != nil:
		control = h.Select(common, g.Map(f.options, func(option string) g.Node {
			return h.Option(h.Value(option), g.If(option == shown, h.Selected()), g.Text(cmp.Or(inWords(option), "automatic")))
		}))
	case f.rows > 0:
		// HTML drops the first line break of a text area.
		control = h.Textarea(common, h.Rows(strconv.Itoa(f.rows)), h.SpellCheck("false"), g.Text("\n"+shown))
	default:
		control = h.Input(common, h.Type(cmp.Or(f.input, "text")), h.Value(shown),
			h.AutoComplete(cmp.Or(f.autocomplete, "off")), h.AutoCapitalize("none"), h.SpellCheck("false"))
	}
	return h.Div(h.Class("field"), h.Label(h.For(id), g.Text(f.label)), control,
		g.If(edits, hidden(wasPrefix+f.name, f.value)),
		g.If(f.contested, h.P(h.Class("note warn"), g.Text("Someone else set this to "), code(cmp.Or(inWords(f.value), "nothing")))),
		g.If(f.hint != "", h.Small(h.ID(id+"-hint"), g.Text(f.hint))))
}

func into(text *string) func(string) error {
	return func(typed string) error {
		*text = typed
		return nil
	}
}

func textField(name, label, hint, value string, setting **string, options ...string) field {
	return field{name: name, label: label, hint: hint, value: value, options: options, read: func(typed string) error {
		*setting = &typed
		return nil
	}}
}

func numberField[N int | int64](name, label, hint string, value N, setting **N) field {
	return field{name: name, label: label, hint: hint, value: fmt.Sprint(value), input: numberInput, read: func(typed string) error {
		n, err := parseNumber(typed)
		*setting = new(N(n))
		return err
	}}
}

func parseNumber(typed string) (int, error) {
	n, err := strconv.Atoi(typed)
	if err != nil {
		return 0, invalid("%.64q is not a whole number", typed)
	}
	return n, nil
}

func secondsField(name, label, hint string, value time.Duration, setting **int64) field {
	return numberField(name, label+" (seconds)", hint, int64(value/time.Second), setting)
}

func timeField(name, label, hint string, setting *time.Time) field {
	return field{name: name, label: label, hint: hint, read: func(typed string) (err error) {
		*setting, err = parseTime(typed)
		return err
	}}
}

func pairsField(name, label, hint, separator string, setting *map[string]string) field {
	return field{name: name, label: label, hint: hint, rows: 3, read: func(typed string) (err error) {
		*setting, err = parsePairs(typed, separator)
		return err
	}}
}

// parsePairs takes a name, a separator and a value on each line.
func parsePairs(typed, separator string) (map[string]string, error) {
	values := map[string]string{}
	for i, line := range strings.Split(typed, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		key, text, found := strings.Cut(line, strings.TrimSpace(separator))
		if !found {
			return nil, invalid("line %d must look like name%svalue", i+1, separator)
		}
		key = strings.TrimSpace(key)
		if _, repeated := values[key]; repeated {
			return nil, invalid("%.64q is given twice", key)
		}
		values[key] = strings.TrimSpace(text)
	}
	return values, nil
}
