package console

import (
	"cmp"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

const eventsPath = home + "events"

// eventTones lists the types that are no mere warning.
var eventTones = map[model.EventType]tone{
	model.SubscriptionFailing: bad, model.BacklogExpiring: bad, model.BacklogExpired: bad, model.DiskLow: bad,
	model.SubscriptionRecovered: good, model.TestEvent: idle,
}

func eventsPage(c *call) (*page, error) {
	events, next, err := c.broker.Events.Recent(c.Context(), c.who, broker.Page{After: c.query.Get("cursor"), Limit: listPageSize})
	if err != nil {
		return nil, err
	}
	alerts, err := alertList(c)
	type col = column[model.Event]
	return &page{title: "Events", content: g.Group{
		heading(h.H1(g.Text("Events")), button(c.URL.RequestURI(), "Refresh")),
		alerts,
		h.H2(g.Text("The last week")),
		orEmpty(len(events), next, "Nothing has needed help.", table(events,
			col{"Event", "", func(e model.Event) g.Node { return badge(cmp.Or(eventTones[e.Type], warn), string(e.Type)) }},
			col{"Resource", "", func(e model.Event) g.Node { return g.If(e.Resource.Name != "", resourceCell(c, e.Resource)) }},
			col{"Cause", "wide", func(e model.Event) g.Node { return g.Text(capital(e.Cause)) }},
			col{"When", "number", func(e model.Event) g.Node { return g.Group{when(e.At), h.Small(g.Text(relative(e.At)))} }},
		)),
		pager(c, next),
	}}, err
}

// alertList shows the subscriptions of the topic that carries the events.
func alertList(c *call) (g.Node, error) {
	topic := model.TopicRef(model.EventsTopic)
	if !c.may(model.Inspect, topic) {
		return nil, nil
	}
	alerts, _, err := c.broker.Inspector.List(c.Context(), c.who, inspect.Query{Kinds: []model.Kind{model.SubscriptionKind}, Topic: topic.Name})
	return g.Group{
		heading(h.H2(g.Text("Alerts")), g.If(c.may(model.Manage, topic), g.Group{
			g.If(len(alerts) > 0, actionButton(c, eventsPath+"/test", "", "Send a test event")),
			primaryButton(withParameter(newPath(model.SubscriptionKind), "topic", topic.Name), "New alert"),
		})),
		orEmpty(len(alerts), "", "Nobody is told of these events. An alert sends each to a webhook, a mailbox, a phone or a queue.",
			standingsTable(c, model.SubscriptionKind, alerts, false)),
	}, err
}

func testEvent(c *call) (*page, error) {
	_, err := c.broker.Events.Test(c.Context(), c.who)
	return c.goTo(eventsPath, "Sent a test event to every alert."), err
}
