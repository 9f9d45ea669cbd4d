package console

import (
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	listPageSize = 50
	maxCellBytes = 200
)

type standingColumn = column[*inspect.Standing]

var (
	nameColumn   = standingColumn{"Name", "", nameLink}
	oldestColumn = standingColumn{"Oldest", "number", func(s *inspect.Standing) g.Node { return g.Text(oldest(s.Backlog)) }}
	topicColumn  = standingColumn{"Topic", "", func(s *inspect.Standing) g.Node {
		return link(pathOf(model.TopicRef(s.Ref.Topic)), s.Ref.Topic)
	}}
)

func backlogCell(s *inspect.Standing) g.Node { return countCell(s.Backlog) }

func countColumns(c *call) []standingColumn {
	return []standingColumn{
		{c.say("Backlog"), "number", backlogCell}, oldestColumn,
		{c.say("Dead letters"), "number", func(s *inspect.Standing) g.Node { return countCell(s.Dead) }},
	}
}

func nameLink(s *inspect.Standing) g.Node {
	return h.A(h.Class("name"), h.Href(pathOf(s.Ref)), g.Text(s.Ref.Name))
}

func countCell(counts model.Counts) g.Node {
	if counts.Total() == 0 && !counts.Capped {
		return muted("0")
	}
	return g.Text(total(counts))
}

// resourceCell names a resource among those of other kinds.
func resourceCell(c *call, ref model.Ref) g.Node {
	where := c.say(capital(ref.Kind))
	if ref.Topic != "" && !c.inPortal() {
		where += " on " + ref.Topic
	}
	return g.Group{h.A(h.Class("name"), h.Href(pathOf(ref)), g.Text(ref.Name)), h.Small(g.Text(where))}
}

func ofKind(kind model.Kind, standings []inspect.Standing) (rows []*inspect.Standing) {
	for i := range standings {
		if standings[i].Ref.Kind == kind {
			rows = append(rows, &standings[i])
		}
	}
	return rows
}

// standingsTable lists resources of one kind. WithTopic adds the topic that each belongs to.
func standingsTable(c *call, kind model.Kind, standings []inspect.Standing, withTopic bool) g.Node {
	rows := ofKind(kind, standings)
	if len(rows) == 0 {
		return empty(c.say("No " + string(kind) + "s."))
	}
	if kind == model.TopicKind {
		return table(rows, nameColumn,
			standingColumn{"Type", "", func(s *inspect.Standing) g.Node { return g.Text(string(s.Topic.Type)) }},
			standingColumn{"Retention", "number", func(s *inspect.Standing) g.Node { return g.Text(exactly(s.Topic.Retention)) }},
			standingColumn{"Retained", "number", backlogCell}, oldestColumn)
	}
	columns := []standingColumn{nameColumn}
	if withTopic && kind != model.QueueKind && !c.inPortal() {
		columns = append(columns, topicColumn)
	}
	if kind == model.SubscriptionKind {
		columns = append(columns, standingColumn{"Delivers to", "wide", func(s *inspect.Standing) g.Node {
			sub := s.Subscription
			return g.Group{code(clip(sub.Endpoint, maxCellBytes)), g.If(sub.Description != "", h.Small(g.Text(clip(sub.Description, maxCellBytes))))}
		}})
	}
	columns = append(columns, standingColumn{"State", "", func(s *inspect.Standing) g.Node { return stateBadges(c, s) }})
	return table(rows, append(columns, countColumns(c)...)...)
}

func listPage(kind model.Kind) func(*call) (*page, error) {
	title, hint := capital(kind)+"s", "Name"
	switch kind {
	case model.SubscriptionKind:
		hint = "Name, topic or endpoint"
	case model.GroupKind:
		hint = "Name or topic"
	}
	return func(c *call) (*page, error) {
		if c.inPortal() {
			return portalHome(c)
		}
		standings, next, err := c.broker.Inspector.List(c.Context(), c.who, inspect.Query{
			Kinds: []model.Kind{kind}, Search: c.query.Get("q"), Cursor: c.query.Get("cursor"), Limit: listPageSize,
		})
		none := "No " + string(kind) + "s yet."
		if c.query.Get("q")+c.query.Get("cursor") != "" {
			none = "No " + string(kind) + " matches."
		}
		return &page{title: title, content: g.Group{
			heading(h.H1(g.Text(title)), searchForm(c, "q", hint),
				g.If(c.who.Role == model.Admin, primaryButton(newPath(kind), "New "+string(kind)))),
			orEmpty(len(standings), next, none, standingsTable(c, kind, standings, true)),
			pager(c, next),
		}}, err
	}
}
