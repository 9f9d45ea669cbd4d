package console

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/api"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	subjectField = "subject"
	// maxRaces bounds the tries of an edit. Each lost race means that someone else saved in that instant.
	maxRaces = 8
)

// form is a page that asks before it acts. With no fields it is a confirmation.
type form struct {
	// intro and button hold no user's text, and are put in the visitor's words.
	title, intro, button string
	// detail goes between the intro and the fields.
	detail g.Node
	// back is where the button that does nothing leads. It says leave, or else Cancel.
	back, leave string
	danger      bool
	// edits says that the fields show stored settings, which someone else may change meanwhile.
	edits bool
	// subject identifies what the form acts on. If that is another by the time the form comes
	// back, nothing is done and the user is told replaced.
	subject, replaced string
	fields            []field
	// more are the fields that most users leave alone.
	more []field
	// submit returns a model.VersionConflict if what the form was built from is out of date.
	submit func() (*page, error)
}

// about ties the form to one life of a resource.
func (f *form) about(ref model.Ref, meta *model.Meta) *form {
	f.subject, f.replaced = meta.ID.String(), fmt.Sprintf("the %s %q was deleted and made again", ref.Kind, ref.Name)
	return f
}

// serveForm shows the form that build returns, or takes it.
func serveForm(c *call, build func(*call) (*form, error)) (*page, error) {
	for try := 1; ; try++ {
		f, err := build(c)
		if err != nil {
			return nil, err
		}
		if c.Method != http.MethodPost {
			return f.page(c, nil), nil
		}
		done, err := f.take(c)
		if err == nil {
			return done, nil
		}
		if model.CodeOf(err) != model.VersionConflict || try == maxRaces {
			return f.page(c, c.explain(err)), nil
		}
	}
}

func (f *form) all() (all []*field) {
	for _, fields := range [][]field{f.fields, f.more} {
		for i := range fields {
			all = append(all, &fields[i])
		}
	}
	return all
}

// take reads the posted form, and submits it unless that would undo what someone else did meanwhile.
func (f *form) take(c *call) (*page, error) {
	all := f.all()
	for _, field := range all {
		field.receive(c.PostForm, f.edits)
	}
	if c.PostForm.Has(subjectField) && c.PostForm.Get(subjectField) != f.subject {
		return nil, stale(f.replaced)
	}
	var contested []string
	for _, mine := range all {
		mine.contested = mine.outdated && slices.ContainsFunc(all, func(other *field) bool { return other.changed && other.sameSetting(mine) })
		if mine.contested {
			contested = append(contested, mine.label)
		}
	}
	if contested != nil {
		return nil, stale("someone else changed " + strings.Join(contested, " and "))
	}
	for _, field := range all {
		if err := field.take(); err != nil {
			return nil, err
		}
	}
	return f.submit()
}

func stale(what string) error {
	return model.Errorf(model.AlreadyExists, "%s while this form was open, so nothing was done. Look it over, and send it again if you still mean it", what)
}

func (f *form) page(c *call, problem *model.Error) *page {
	p := &page{title: f.title}
	var warning g.Node
	if problem != nil {
		p.status, p.Failure, warning = api.Status(problem.Code), problem, alert(c, problem)
	}
	style := "primary"
	if f.danger {
		style = "danger"
	}
	nodes := func(fields []field) g.Node { return g.Map(fields, func(one field) g.Node { return one.node(f.edits) }) }
	p.content = h.Div(h.Class("card narrow"),
		h.H1(g.Text(f.title)), g.If(f.intro != "", h.P(h.Class("muted"), g.Text(c.say(f.intro)))), warning,
		postForm(c, c.URL.RequestURI(), g.If(f.subject != "", hidden(subjectField, f.subject)), f.detail,
			nodes(f.fields),
			g.If(len(f.more) > 0, h.Details(g.If(problem != nil || f.edits, h.Open()), h.Summary(g.Text("More settings")), nodes(f.more))),
			h.Div(h.Class("actions"), g.If(f.button != "", h.Button(h.Class(style), g.Text(c.say(f.button)))), g.If(f.back != "", button(f.back, cmp.Or(f.leave, "Cancel")))),
		),
	)
	return p
}

func postForm(c *call, action string, children ...g.Node) g.Node {
	return h.Form(h.Method("post"), h.Action(action), hidden(tokenField, c.token), g.Group(children))
}

// actionButton posts without asking first. Values are names and values in turn.
func actionButton(c *call, action, style, label string, values ...string) g.Node {
	var inputs g.Group
	for pair := range slices.Chunk(values, 2) {
		inputs = append(inputs, hidden(pair[0], pair[1]))
	}
	return postForm(c, action, inputs, h.Button(g.If(style != "", h.Class(style)), g.Text(label)))
}

func hidden(name, value string) g.Node {
	return h.Input(h.Type("hidden"), h.Name(name), h.Value(value))
}

func searchForm(c *call, name, label string) g.Node {
	return searchBox(c.URL.EscapedPath(), name, c.query.Get(name), label, "Filter")
}

func searchBox(action, name, value, label, button string) g.Node {
	return h.Form(h.Class("search"), h.Role("search"), h.Action(action),
		h.Input(h.Type("search"), h.Name(name), h.Value(value), h.Placeholder(label), h.Aria("label", label), h.AutoCapitalize("none")),
		h.Button(g.Text(button)),
	)
}
