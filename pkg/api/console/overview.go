package console

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

const troublePage = 50

// overview looks at subscriptions first, since a store may not afford a look at everything.
func overview(c *call) (*page, error) {
	if c.inPortal() {
		return portalHome(c)
	}
	cursor := c.query.Get("cursor")
	standings, next, err := c.broker.Inspector.List(c.Context(), c.who, inspect.Query{
		Kinds: []model.Kind{model.SubscriptionKind, model.GroupKind, model.QueueKind}, Cursor: cursor, WithBusy: true,
	})
	if err != nil {
		return nil, err
	}
	jobs, err := jobsOf(c, model.Ref{})
	disk, diskLow := c.broker.Inspector.DiskLow(c.who)
	var troubled []*inspect.Standing
	var backlog, dead model.Counts
	kinds, paused := map[model.Kind]int{}, 0
	for i := range standings {
		s := &standings[i]
		kinds[s.Ref.Kind]++
		backlog.Active, backlog.Capped = backlog.Active+s.Backlog.Total(), backlog.Capped || s.Backlog.Capped
		dead.Active, dead.Capped = dead.Active+s.Dead.Total(), dead.Capped || s.Dead.Capped
		if slices.Contains(s.Troubles, inspect.Paused) {
			paused++
		}
		if len(s.Troubles) > 0 {
			troubled = append(troubled, s)
		}
	}
	slices.SortStableFunc(troubled, func(a, b *inspect.Standing) int {
		return cmp.Or(cmp.Compare(a.Troubles[0], b.Troubles[0]), cmp.Compare(b.Backlog.Total()+b.Dead.Total(), a.Backlog.Total()+a.Dead.Total()))
	})
	return &page{title: "Overview", content: g.Group{
		heading(h.H1(g.Text("Overview")), h.Small(when(time.Now())), button(c.URL.RequestURI(), "Refresh")),
		coverage(c, len(standings), next),
		g.If(diskLow, note(notice{bad, "The disk is running out of space: " + disk + "."})),
		troubleList(c, troubled, len(standings), cursor != "" || next != "" || diskLow),
		jobs,
		h.H2(g.Text("Totals")),
		h.Div(h.Class("tiles"),
			tile("Backlog", total(backlog), "not yet delivered"),
			tile("Dead letters", total(dead), "kept for a redrive"),
			tile("Subscriptions", number(kinds[model.SubscriptionKind]), number(paused)+" paused"),
			tile("Queues", number(kinds[model.QueueKind]), "and "+plural(kinds[model.GroupKind], "group")),
		),
		accountCharts(c),
	}}, err
}

// coverage warns that a page which usually shows everything does not.
func coverage(c *call, covered int, next string) g.Node {
	return g.If(c.query.Get("cursor") != "" || next != "", h.Div(h.Class("note warn"),
		h.P(g.Text("This page covers only "+plural(covered, "resource")+", to bound its cost. "+
			"It says nothing of the others; those are on the other pages, or a search away.")),
		pager(c, next)))
}

func troubleList(c *call, troubled []*inspect.Standing, covered int, partial bool) g.Node {
	switch {
	case len(troubled) > 0:
	case partial:
		return empty("No trouble among the resources on this page.")
	case covered == 0:
		return h.Div(h.Class("card empty"), h.P(g.Text("There are no queues, subscriptions or groups yet.")),
			g.If(c.who.Role == model.Admin, h.Div(h.Class("actions"),
				primaryButton(newPath(model.QueueKind), "New queue"), button(newPath(model.TopicKind), "New topic"))))
	default:
		return h.P(h.Class("note good"), h.Strong(g.Text("All is well. ")),
			g.Text("No failing pushes, dead letters, old or expired backlog or filter conflicts, and nothing is paused."))
	}
	skip, _ := strconv.Atoi(c.query.Get("skip")) // anything else starts at the top
	skip = min(max(skip, 0), len(troubled)-1)
	end := min(skip+troublePage, len(troubled))
	return g.Group{
		h.H2(g.Text("Needs attention "), h.Span(h.Class("count"), g.Text(number(len(troubled))))),
		table(troubled[skip:end], append([]standingColumn{
			{"Resource", "", func(s *inspect.Standing) g.Node { return resourceCell(c, s.Ref) }},
			{"Trouble", "wide", func(s *inspect.Standing) g.Node {
				return g.Group{stateBadges(c, s), h.Small(g.Text(clip(cause(c, s, s.Troubles[0]), maxCellBytes)))}
			}},
		}, countColumns(c)...)...),
		g.If(end < len(troubled), h.P(button(c.changed("skip", strconv.Itoa(end)), "Show the next of "+number(len(troubled)-end)+" more"))),
	}
}
