package console

import (
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

const searchPath = home + "search"

func globalSearch(c *call) g.Node {
	var typed string
	if c.URL.Path == searchPath {
		typed = c.query.Get("q")
	}
	return h.Div(h.Class("finder"), searchBox(searchPath, "q", typed, "Name, message id or sender's id", "Search"))
}

func searchPage(c *call) (*page, error) {
	text := strings.TrimSpace(c.query.Get("q"))
	if text == "" {
		return &page{title: "Search", content: empty("Type a name, part of an endpoint, a message id or a sender's id in the box above.")}, nil
	}
	kinds := []model.Kind{model.TopicKind, model.QueueKind, model.SubscriptionKind, model.GroupKind}
	standings, next, err := c.broker.Inspector.List(c.Context(), c.who, inspect.Query{Kinds: kinds, Search: text, Cursor: c.query.Get("cursor"), Limit: listPageSize})
	var found g.Group
	for _, kind := range kinds {
		if rows := ofKind(kind, standings); len(rows) > 0 {
			found = append(found, h.H2(g.Text(capital(kind)+"s")), standingsTable(kind, standings, true))
		}
	}
	return &page{title: "Search", content: g.Group{
		heading(h.H1(g.Text("Results for "), code(clip(text, maxCellBytes)))),
		orEmpty(len(found), next, "Nothing matches.", found), pager(c, next),
	}}, err
}
