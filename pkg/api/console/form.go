package console

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	passwordInput = "password"
	numberInput   = "number"
)

// form is a page that asks before it acts. With no fields it is a confirmation.
type form struct {
	title, intro, button string
	// back is where Cancel leads.
	back   string
	danger bool
	fields []field
	// more are the fields that most users leave alone.
	more   []field
	submit func() (*page, error)
}

// field is one input: a list if it has options, a text area if it has rows, else a line.
type field struct {
	name, label, hint   string
	value               string
	input, autocomplete string
	options             []string
	rows                int
	required            bool
	// read is called only if the value was changed, so that the rest keep their defaults.
	read func(typed string) error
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

func (f *form) serve(c *call) *page {
	if c.Method != http.MethodPost {
		return f.page(c, nil)
	}
	var err error
	for _, fields := range [][]field{f.fields, f.more} {
		for i := range fields {
			err = cmp.Or(err, fields[i].take(c.PostForm))
		}
	}
	if err == nil {
		var done *page
		if done, err = f.submit(); err == nil {
			return done
		}
	}
	return f.page(c, c.explain(err))
}

func (f *field) take(posted url.Values) error {
	if !posted.Has(f.name) {
		return nil
	}
	// Browsers send every line break as CRLF.
	typed := strings.ReplaceAll(posted.Get(f.name), "\r\n", "\n")
	if f.rows == 0 {
		typed = strings.TrimSpace(typed)
	}
	if typed == f.value {
		return nil
	}
	if f.input != passwordInput {
		f.value = typed
	}
	if f.options != nil && !slices.Contains(f.options, typed) {
		return invalid("%s: %.64q is not one of the choices", f.label, typed)
	}
	if err := f.read(typed); err != nil {
		return invalid("%s: %v", f.label, err)
	}
	return nil
}

func (f *form) page(c *call, problem *model.Error) *page {
	p := &page{title: f.title}
	var warning g.Node
	if problem != nil {
		p.status, warning = api.Status(problem.Code), alert(problem)
	}
	style := "primary"
	if f.danger {
		style = "danger"
	}
	p.content = h.Div(h.Class("card narrow"),
		h.H1(g.Text(f.title)), g.If(f.intro != "", h.P(h.Class("muted"), g.Text(f.intro))), warning,
		postForm(c, c.URL.RequestURI(),
			g.Map(f.fields, field.node),
			g.If(len(f.more) > 0, h.Details(g.If(problem != nil || c.ref().Name != "" && strings.HasSuffix(c.URL.Path, "/edit"), h.Open()),
				h.Summary(g.Text("More settings")), g.Map(f.more, field.node))),
			h.Div(h.Class("actions"), h.Button(h.Class(style), g.Text(f.button)), g.If(f.back != "", button(f.back, "Cancel"))),
		),
	)
	return p
}

func (f field) node() g.Node {
	id := "field-" + f.name
	common := g.Group{h.ID(id), h.Name(f.name), g.If(f.required, h.Required()), g.If(f.hint != "", h.Aria("describedby", id+"-hint"))}
	var control g.Node
	switch {
	case f.options != nil:
		control = h.Select(common, g.Map(f.options, func(option string) g.Node {
			return h.Option(h.Value(option), g.If(option == f.value, h.Selected()), g.Text(cmp.Or(option, "automatic")))
		}))
	case f.rows > 0:
		// HTML drops the first line break of a text area.
		control = h.Textarea(common, h.Rows(strconv.Itoa(f.rows)), h.SpellCheck("false"), g.Text("\n"+f.value))
	default:
		control = h.Input(common, h.Type(cmp.Or(f.input, "text")), h.Value(f.value),
			h.AutoComplete(cmp.Or(f.autocomplete, "off")), h.AutoCapitalize("none"), h.SpellCheck("false"))
	}
	return h.Div(h.Class("field"), h.Label(h.For(id), g.Text(f.label)), control,
		g.If(f.hint != "", h.Small(h.ID(id+"-hint"), g.Text(f.hint))))
}

func postForm(c *call, action string, children ...g.Node) g.Node {
	return h.Form(h.Method("post"), h.Action(action), hidden(tokenField, c.token), g.Group(children))
}

func hidden(name, value string) g.Node {
	return h.Input(h.Type("hidden"), h.Name(name), h.Value(value))
}

func searchForm(c *call, name, label string) g.Node {
	return h.Form(h.Class("search"), h.Role("search"), h.Action(c.URL.EscapedPath()),
		h.Input(h.Type("search"), h.Name(name), h.Value(c.query.Get(name)), h.Placeholder(label), h.Aria("label", label)),
		h.Button(g.Text("Search")),
	)
}
