package console

import (
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/model"
)

// tone is the colour that says how things stand. Each is a class of the style sheet.
type tone string

const (
	good tone = "good"
	warn tone = "warn"
	bad  tone = "bad"
	busy tone = "busy"
	idle tone = "idle"
)

func note(n notice) g.Node {
	return h.P(h.Class("note "+string(n.Tone)), h.Role("status"), g.Text(n.Text))
}

func navLink(path, current, label string, after ...g.Node) g.Node {
	return h.A(h.Href(path), g.If(path == current, h.Aria("current", "page")), g.Text(label), g.Group(after))
}

func link(path, label string) g.Node { return h.A(h.Href(path), g.Text(label)) }

func button(path, label string) g.Node { return h.A(h.Class("button"), h.Href(path), g.Text(label)) }

func primaryButton(path, label string) g.Node {
	return h.A(h.Class("button primary"), h.Href(path), g.Text(label))
}

func alert(c *call, err *model.Error) g.Node {
	return h.P(h.Class("note bad"), h.Role("alert"), g.Text(capital(c.say(err.Message))+"."))
}

func muted(text string) g.Node { return h.Span(h.Class("muted"), g.Text(text)) }

func code(text string) g.Node { return h.Code(g.Text(text)) }

func badge(shade tone, text string) g.Node {
	return h.Span(h.Class("badge "+string(shade)), g.Text(text))
}

// when shows a time that one click selects.
func when(t time.Time) g.Node {
	return h.Time(h.DateTime(t.UTC().Format(time.RFC3339Nano)), h.Title(relative(t)), g.Text(timestamp(t)))
}

// whenAndAgo is for a time whose distance from now matters.
func whenAndAgo(t time.Time) g.Node { return g.Group{when(t), muted(" (" + relative(t) + ")")} }

// pills are links among which one is chosen.
func pills(label string, links ...g.Node) g.Node {
	return h.Nav(h.Class("pills"), h.Aria("label", label), g.Group(links))
}

// verbatim shows text as it is. HTML would drop a line break that starts it.
func verbatim(text string) g.Node { return h.Pre(h.TabIndex("0"), g.Text("\n"+text)) }

func crumbs(links ...g.Node) g.Node {
	return h.Nav(h.Class("crumbs"), h.Aria("label", "Where you are"), g.Group(links))
}

func riskyButton(path, label string) g.Node {
	return h.A(h.Class("button risky"), h.Href(path), g.Text(label))
}

func heading(title g.Node, actions ...g.Node) g.Node {
	return h.Div(h.Class("heading"), title, h.Div(h.Class("actions"), g.Group(actions)))
}

func empty(text string) g.Node { return h.P(h.Class("card empty"), g.Text(text)) }

func tile(label, value, detail string) g.Node {
	return h.Div(h.Class("card tile"), muted(label), h.Strong(g.Text(value)), h.Small(g.Text(detail)))
}

func fact(label string, value ...g.Node) g.Node { return h.Div(h.Dt(g.Text(label)), h.Dd(value...)) }

func textFact(label, value string) g.Node { return fact(label, g.Text(value)) }

func optionalFact(label, value string) g.Node { return g.If(value != "", textFact(label, value)) }

// column is one column of a table of T. Its class is empty, "id", "number" or "wide".
type column[T any] struct {
	title, class string
	cell         func(T) g.Node
}

func table[T any](rows []T, columns ...column[T]) g.Node {
	return h.Table(h.Class("card"),
		h.THead(h.Tr(g.Map(columns, func(col column[T]) g.Node { return h.Th(h.Scope("col"), h.Class(col.class), g.Text(col.title)) }))),
		h.TBody(g.Map(rows, func(row T) g.Node {
			// A narrow screen has no heading row, and shows each cell's label instead.
			return h.Tr(g.Map(columns, func(col column[T]) g.Node {
				return h.Td(h.Class(col.class), h.Data("label", col.title), h.Div(col.cell(row)))
			}))
		})),
	)
}

func pager(c *call, next string) g.Node {
	first := c.query.Get("cursor") == ""
	return g.If(!first || next != "", h.Nav(h.Class("actions pager"), h.Aria("label", "Pages"),
		g.If(!first, button(c.changed("cursor", ""), "First page")),
		g.If(next != "", button(c.changed("cursor", next), "Next page")),
	))
}

// orEmpty returns the content of a page of n items, or says why there is none.
func orEmpty(n int, next, none string, content g.Node) g.Node {
	switch {
	case n > 0:
		return content
	case next != "":
		return empty("Nothing so far. Not everything has been looked at: the next page goes on.")
	default:
		return empty(none)
	}
}
