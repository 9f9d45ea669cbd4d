package console

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/model"
)

// recentDeliveries is how many a subscription's status shows.
const recentDeliveries = 5

var noHistory = empty("No history is kept here. It is a setting of the topic.")

func (c *call) historyPage() history.Page {
	return history.Page{Cursor: c.query.Get("cursor"), Limit: listPageSize}
}

// verdict says in a few words how an attempt ended.
func verdict(a *model.Attempt) string {
	status := strings.TrimSpace(strconv.Itoa(a.Status) + " " + http.StatusText(a.Status))
	switch {
	case a.Error == "" && a.Status == 0:
		return "Delivered"
	case a.Error == "" || strings.HasSuffix(a.Error, " answered "+status):
		return status
	default:
		return capital(a.Error)
	}
}

func latency(a *model.Attempt) string { return number(a.Latency.Milliseconds()) + "\u00a0ms" }

func deliveriesPage(c *call) (*page, error) {
	return resourcePage(c, func(s *inspect.Standing) (g.Node, error) {
		if s.Topic.NoHistory {
			return noHistory, nil
		}
		state := history.State(c.query.Get("state"))
		deliveries, next, err := c.broker.Inspector.Deliveries(c.Context(), c.who, s.Ref.Topic, s.Ref.Name, history.DeliveryQuery{State: state, Page: c.historyPage()})
		choice := func(option history.State, label string) g.Node {
			return navLink(c.changed("state", string(option)), c.changed("state", string(state)), label)
		}
		none := "Nothing has been published for it yet."
		if state != "" {
			none = "No message is in this state."
		}
		return g.Group{
			heading(pills("States", choice("", "All"), g.Map(history.States, func(option history.State) g.Node { return choice(option, c.say(capital(option))) }))),
			orEmpty(len(deliveries), next, c.say(none), deliveriesTable(c, s, deliveries)), pager(c, next),
		}, err
	})
}

func latestDeliveries(c *call, s *inspect.Standing) (g.Node, error) {
	if s.Subscription == nil || s.Topic.NoHistory {
		return nil, nil
	}
	deliveries, _, err := c.broker.Inspector.Deliveries(c.Context(), c.who, s.Ref.Topic, s.Ref.Name, history.DeliveryQuery{Page: history.Page{Limit: recentDeliveries}})
	return g.If(len(deliveries) > 0, g.Group{
		heading(h.H2(g.Text("Latest deliveries")), link(pathOf(s.Ref)+"/deliveries", "See all")), deliveriesTable(c, s, deliveries),
	}), err
}

func messageCell(topic string, m *history.Summary) g.Node {
	var names []string
	for _, name := range []string{m.Tag, m.DeduplicationID} {
		if name != "" {
			names = append(names, name)
		}
	}
	return g.Group{messageLink(topic, m.ID), g.If(names != nil, h.Small(g.Text(strings.Join(names, " · "))))}
}

func publishedCell(m *history.Summary) g.Node {
	switch {
	case m.Held:
		return g.Group{muted("held until "), when(m.Due)}
	case m.Cancelled:
		return muted("cancelled")
	default:
		return when(m.Sent)
	}
}

func deliveriesTable(c *call, s *inspect.Standing, deliveries []history.Delivery) g.Node {
	type col = column[history.Delivery]
	return table(deliveries,
		col{"Message", "id", func(d history.Delivery) g.Node { return messageCell(s.Ref.Topic, &d.Message) }},
		col{"State", "", func(d history.Delivery) g.Node { return stateBadge(c, d.State) }},
		col{c.say("Published"), "", func(d history.Delivery) g.Node { return when(d.Message.Sent) }},
		col{"Last attempt", "", func(d history.Delivery) g.Node {
			if len(d.Attempts) == 0 {
				return muted(nothing)
			}
			last := &d.Attempts[len(d.Attempts)-1]
			return g.Group{g.Text(verdict(last)), h.Small(g.Text(plural(d.AttemptCount, "attempt") + " · " + latency(last)))}
		}},
		col{"", "number", func(d history.Delivery) g.Node {
			return deliveryButton(c, s.Ref, &d, time.Since(d.Message.Due) < s.Topic.Retention)
		}},
	)
}

func publishedPath(topic string) string { return pathOf(model.TopicRef(topic)) + "/messages" }

func publishedPage(c *call) (*page, error) {
	return resourcePage(c, func(s *inspect.Standing) (g.Node, error) {
		if s.Topic.NoHistory {
			return noHistory, nil
		}
		query := history.MessageQuery{Page: c.historyPage()}
		fields := []field{
			{name: "tag", label: c.say("Tag"), read: into(&query.Tag)}, {name: "senderId", label: c.say("Sender's id"), read: into(&query.SenderID)},
			timeField("from", "From (UTC)", "", &query.From), timeField("to", "Until (UTC)", "", &query.To),
		}
		problem := readFields(fields, c.query)
		filters := h.Form(h.Class("filters"), h.Action(c.URL.EscapedPath()), g.Map(fields, func(f field) g.Node { return f.node(false) }), h.Button(g.Text("Filter")))
		messages, next, err := c.broker.Inspector.Published(c.Context(), c.who, s.Ref.Name, query)
		if problem = cmp.Or(problem, err); model.CodeOf(problem) == model.InvalidArgument {
			return g.Group{filters, alert(c, c.explain(problem))}, nil
		}
		none := "Nothing has been published yet."
		if len(c.query) > 0 {
			none = "No message matches."
		}
		type col = column[history.Summary]
		return g.Group{filters, orEmpty(len(messages), next, c.say(none), table(messages,
			col{"Message", "id", func(m history.Summary) g.Node { return messageLink(s.Ref.Name, m.ID) }},
			col{c.say("Tag"), "", func(m history.Summary) g.Node { return g.Text(m.Tag) }},
			col{c.say("Sender's id"), "", func(m history.Summary) g.Node { return g.Text(m.DeduplicationID) }},
			col{c.say("Published"), "number", func(m history.Summary) g.Node { return publishedCell(&m) }},
		)), pager(c, next)}, err
	})
}

func attemptsPage(c *call) (*page, error) {
	return resourcePage(c, func(s *inspect.Standing) (g.Node, error) {
		attempts, next, err := c.broker.Inspector.Attempts(c.Context(), c.who, s.Ref.Topic, s.Ref.Name, c.messagePage())
		type col = column[model.Attempt]
		return g.Group{
			heading(searchForm(c, idParameter, "Message id")),
			orEmpty(len(attempts), next, c.say("No failed push is on record."), table(attempts,
				col{"Message", "id", func(a model.Attempt) g.Node {
					return g.Group{storyLink(s, a.MessageID), h.Small(g.Textf("attempt %d · %s", a.Number, latency(&a)))}
				}},
				col{"When", "", func(a model.Attempt) g.Node { return when(a.At) }},
				col{"Answer", "wide", func(a model.Attempt) g.Node {
					return g.Group{g.Text(verdict(&a)), g.If(a.Endpoint != "", h.Small(code(a.Endpoint))), g.If(a.Response != "", verbatim(a.Response))}
				}},
			)),
			pager(c, next),
		}, err
	})
}

// storyLink leads to a message's page, if it has one.
func storyLink(s *inspect.Standing, id string) g.Node {
	if s.Topic == nil || s.Topic.NoHistory {
		return code(id)
	}
	return messageLink(s.Topic.Name, id)
}
