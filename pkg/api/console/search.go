package console

import (
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
)

const searchPath = home + "search"

func globalSearch(c *call) g.Node {
	var typed string
	if c.URL.Path == searchPath {
		typed = c.query.Get("q")
	}
	return h.Div(h.Class("finder"), searchBox(searchPath, "q", typed, c.say("Name, message id or sender's id"), "Search"))
}

func searchPage(c *call) (*page, error) {
	text := strings.TrimSpace(c.query.Get("q"))
	if text == "" {
		return &page{title: "Search", content: empty(c.say("Type a name, part of a URL, a message id or a sender's id in the box above."))}, nil
	}
	published, err := c.broker.Inspector.FindMessage(c.Context(), c.who, text)
	if err != nil {
		return nil, err
	}
	if len(published) == 1 && strings.EqualFold(published[0].ID, text) {
		return redirect(messagePath(published[0].Topic, published[0].ID)), nil
	}
	queued, allQueues, err := c.broker.Inspector.FindQueued(c.Context(), c.who, text)
	if err != nil {
		return nil, err
	}
	if len(queued) == 1 && len(published) == 0 {
		return redirect(withParameter(listOf(queued[0]), idParameter, text)), nil
	}
	found, next, err := findNamed(c, text)
	if len(published)+len(queued) > 0 {
		found = append(g.Group{h.H2(g.Text("Messages")), publishedMatches(c, published), queuedMatches(queued, text)}, found...)
	}
	none := "Nothing matches."
	if _, notAnID := model.ParseID(text); notAnID == nil {
		none = "No message has this id. It was never sent, or its history has expired."
		if !c.inPortal() {
			none += " A queue keeps no history, so it forgets a message once that is acknowledged. One with an order key is found only under its queue's Backlog."
		}
	}
	return &page{title: "Search", content: g.Group{
		heading(h.H1(g.Text("Results for "), code(clip(text, maxCellBytes)))),
		g.If(!allQueues, note(notice{warn, "There are more queues than one search looks in. Search under a queue's Backlog for the others."})),
		orEmpty(len(found), next, none, found), pager(c, next),
	}}, err
}

func publishedMatches(c *call, matches []history.Match) g.Node {
	type col = column[history.Match]
	columns := []col{
		{"Message", "id", func(m history.Match) g.Node { return messageCell(m.Topic, &m.Summary) }},
		{c.say("Published"), "", func(m history.Match) g.Node { return publishedCell(&m.Summary) }},
	}
	if !c.inPortal() {
		columns = append(columns, col{"Topic", "", func(m history.Match) g.Node { return link(pathOf(model.TopicRef(m.Topic)), m.Topic) }})
	}
	return g.If(len(matches) > 0, table(matches, columns...))
}

func queuedMatches(places []model.Ref, id string) g.Node {
	return g.Map(places, func(ref model.Ref) g.Node {
		return h.P(h.A(h.Href(withParameter(listOf(ref), idParameter, id)), code(id)), g.Text(" in the queue "+ref.Name))
	})
}

// findNamed lists the resources and keys whose names hold the text.
func findNamed(c *call, text string) (found g.Group, next string, err error) {
	kinds, cursor := []model.Kind{model.TopicKind, model.QueueKind, model.SubscriptionKind, model.GroupKind}, c.query.Get("cursor")
	standings, next, err := c.broker.Inspector.List(c.Context(), c.who, inspect.Query{Kinds: kinds, Search: text, Cursor: cursor, Limit: listPageSize, Began: c.began})
	for _, kind := range kinds {
		if len(ofKind(kind, standings)) > 0 {
			found = append(found, h.H2(g.Text(c.say(capital(kind)+"s"))), standingsTable(c, kind, standings, true))
		}
	}
	if err != nil || cursor != "" || c.who.MayManageAccount() != nil {
		return found, next, err
	}
	keys, _, err := c.findKeys(text, "")
	if len(keys) > 0 {
		found = append(found, h.H2(g.Text("Keys")), keysTable(keys[:min(len(keys), listPageSize)]))
	}
	return found, next, err
}
