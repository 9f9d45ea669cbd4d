package console

import (
	"context"
	"net/url"
	"slices"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

const receiptParameter = "receipt"

// ending is a way to end the wait of a held or half message.
type ending struct {
	path, button, intro, done string
	commits                   bool
}

const neverDelivered = "It will never be delivered. This cannot be undone."

var (
	cancelling  = ending{path: "/cancel", button: "Cancel the message", intro: neverDelivered, done: "Cancelled the message."}
	rollingBack = ending{path: "/roll-back", button: "Roll back", intro: neverDelivered, done: "Rolled the message back."}
	committing  = ending{
		path: "/commit", button: "Commit", done: "Published the message.", commits: true,
		intro: "It is published now, and its producer can no longer roll it back.",
	}
)

// waitingList is the tab of a resource's held messages, or of its half messages.
type waitingList struct {
	path, none string
	read       func(*inspect.Inspector, context.Context, model.Caller, model.Ref, inspect.MessagePage) ([]model.Delivery, string, error)
	facts      func(*model.Delivery) g.Node
	endings    []ending
}

var (
	heldList = waitingList{
		path: "/held", none: "No message is held. One that is sent with a time to deliver it at waits here.",
		read: (*inspect.Inspector).Held, endings: []ending{cancelling},
		facts: func(m *model.Delivery) g.Node { return fact("Due", whenAndAgo(m.Due)) },
	}
	halfList = waitingList{
		path: "/transactions", none: "No RocketMQ transaction is open.",
		read: (*inspect.Inspector).Transactions, endings: []ending{committing, rollingBack},
		facts: func(m *model.Delivery) g.Node { return textFact("Checks", number(m.Attempts)) },
	}
)

func (l *waitingList) routes(parent string) []route {
	all := get(parent+l.path, model.Consume, l.page)
	for _, e := range l.endings {
		all = slices.Concat(all, ask(parent+e.path, model.Produce, func(c *call) (*form, error) { return l.endingForm(c, e) }))
	}
	return all
}

// laterTabs lead to what a queue or topic is to be sent later.
func laterTabs(c *call, ref model.Ref, current string) g.Node {
	path := pathOf(ref)
	return g.If(ref.Topic == "" && ref.Name != model.EventsTopic, g.Group{
		g.If(c.may(model.Consume, ref), navLink(path+heldList.path, current, "Held")),
		g.If(c.may(model.Manage, ref), navLink(schedulesPath(ref), current, "Schedules")),
		g.If(c.may(model.Consume, ref) && ref.Kind == model.TopicKind, navLink(path+halfList.path, current, "Transactions")),
	})
}

func (l *waitingList) page(c *call) (*page, error) {
	return resourcePage(c, func(s *inspect.Standing) (g.Node, error) {
		none, wanted := l.none, c.messagePage()
		if wanted.MessageID != "" {
			none = noSuchMessage
		}
		messages, next, err := l.read(c.broker.Inspector, c.Context(), c.who, s.Ref, wanted)
		cards := g.Map(messages, func(m model.Delivery) g.Node { return l.card(c, s.Ref, &m, wanted.MessageID != "") })
		return g.Group{heading(searchForm(c, idParameter, "Message id")), orEmpty(len(messages), next, none, cards), pager(c, next)}, err
	})
}

func (l *waitingList) card(c *call, ref model.Ref, m *model.Delivery, whole bool) g.Node {
	query := "?" + url.Values{idParameter: {m.ID}, receiptParameter: {m.Receipt}}.Encode()
	buttons := g.Map(l.endings, func(e ending) g.Node {
		if e.commits {
			return button(pathOf(ref)+e.path+query, e.button)
		}
		return riskyButton(pathOf(ref)+e.path+query, e.button)
	})
	return h.Article(h.Class("card message"),
		h.Header(code(m.ID), g.If(c.may(model.Produce, ref), h.Div(h.Class("actions"), buttons))),
		g.Iff(m.Origin != nil, func() g.Node {
			return h.P(h.Class("note warn"), g.Text("Given up at "), when(m.Origin.At), g.Text(": "+m.Origin.Reason))
		}),
		h.Dl(l.facts(m), fact("Held since", when(m.Sent)), contentFacts(&m.Content)),
		listedContent(c, &m.Message, whole),
	)
}

// endingForm acts on the message whose receipt is in the query, or else asks for a receipt.
func (l *waitingList) endingForm(c *call, e ending) (*form, error) {
	ref, receipt := c.ref(), c.query.Get(receiptParameter)
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, ref)
	if err != nil {
		return nil, err
	}
	f := &form{title: e.button + "?", intro: e.intro, button: e.button, danger: !e.commits, back: pathOf(ref), leave: "Go back"}
	if c.may(model.Consume, ref) {
		f.back += l.path
	}
	if receipt == "" {
		f.fields = []field{{name: receiptParameter, label: "Receipt", hint: "The one that the send returned.", required: true, read: into(&receipt)}}
	} else {
		f.detail = h.P(code(clip(c.query.Get(idParameter), model.MaxKeyLength)))
	}
	f.submit = func() (_ *page, err error) {
		var results []broker.Result
		if e.commits {
			results, err = c.broker.Commit(c.Context(), c.who, ref.Name, []string{receipt})
		} else {
			results, err = c.broker.Cancel(c.Context(), c.who, ref, []string{receipt})
		}
		if err != nil {
			return nil, err
		}
		return c.goTo(f.back, "%s", e.done), results[0].Err
	}
	return f.about(ref, metaOf(&s)), nil
}
