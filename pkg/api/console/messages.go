package console

import (
	"bytes"
	"encoding/base64"
	"strings"
	"unicode"
	"unicode/utf8"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	messagePageSize = 25
	// The most of a body that is shown in a list, and when one message was asked for.
	listedBodyBytes = 1 << 10
	singleBodyBytes = 64 << 10

	propertySeparator = "="
	idParameter       = "id"
	tickedForm        = "ticked"
	noSuchMessage     = "No message with this id is here."
)

func (c *call) messagePage() inspect.MessagePage {
	return inspect.MessagePage{Cursor: c.query.Get("cursor"), Limit: messagePageSize, MessageID: strings.TrimSpace(c.query.Get(idParameter))}
}

func messagesPage(dead bool) func(*call) (*page, error) {
	return func(c *call) (*page, error) {
		return resourcePage(c, func(s *inspect.Standing) (g.Node, error) {
			ref, wanted := s.Ref, c.messagePage()
			ref.Dead = dead
			messages, next, err := c.broker.Inspector.Browse(c.Context(), c.who, ref, wanted)
			var cards g.Group
			for i := range messages {
				cards = append(cards, messageCard(c, s, ref, &messages[i], wanted.MessageID != "" && i == 0))
			}
			var list, actions g.Node = cards, nil
			if len(messages) > 0 && c.may(model.Manage, ref) {
				list = postForm(c, pathOf(ref)+"/purge-ticked", h.ID(tickedForm), g.If(dead, hidden("dead", "yes")), cards)
				actions = listActions(c, ref, wanted.MessageID != "")
			}
			none := "The backlog is empty."
			if wanted.MessageID != "" {
				none = noSuchMessage
			} else if dead {
				none = "No dead letters."
			}
			return g.Group{
				heading(searchForm(c, idParameter, "Message id"), actions),
				orEmpty(len(messages), next, c.say(none), list), pager(c, next),
			}, err
		})
	}
}

// listActions leaves out what acts on all messages while a search shows only some.
func listActions(c *call, ref model.Ref, searched bool) g.Node {
	path := pathOf(ref)
	ticked := func(action, style, label string) g.Node {
		return h.Button(h.Class(style), h.FormAttr(tickedForm), h.FormAction(path+action), g.Text(c.say(label)))
	}
	return g.Group{
		ticked("/purge-ticked", "risky", "Delete ticked"),
		g.If(!searched, riskyButton(purgePath(ref), c.say("Purge"))),
		g.If(!ref.Dead && ref.Kind == model.SubscriptionKind, ticked("/retry", "", "Retry ticked")),
		g.If(ref.Dead, g.Group{ticked("/redrive", "", "Redrive ticked"), g.If(!searched, primaryButton(path+"/redrive", c.say("Redrive all")))}),
	}
}

func messageCard(c *call, s *inspect.Standing, ref model.Ref, m *model.Delivery, whole bool) g.Node {
	title := code(m.ID)
	if c.may(model.Manage, ref) {
		title = h.Label(h.Input(h.Type("checkbox"), h.Name(idParameter), h.Value(m.ID), g.If(whole, h.Checked())), title)
	}
	return h.Article(h.Class("card message"),
		h.Header(title, g.If(!ref.Dead, badge(idle, stateName(s, m.State))),
			g.If(s.Subscription != nil && !s.Topic.NoHistory, h.A(h.Class("aside"), h.Href(messagePath(ref.Topic, m.ID)), g.Text("Its attempts")))),
		g.Iff(m.Origin != nil, func() g.Node {
			return h.P(h.Class("note warn"), g.Text("Given up by "+m.Origin.Name+" at "), when(m.Origin.At),
				g.Text(", after "+plural(m.Origin.Attempts, "attempt")+": "+m.Origin.Reason))
		}),
		h.Dl(fact("Sent", when(m.Sent)), g.If(m.State != model.Active, fact("Due", whenAndAgo(m.Visible))),
			g.If(m.Attempts > 0, textFact("Attempts", number(m.Attempts))), optionalFact(c.say("Tag"), m.Tag), messageFacts(&m.Message)),
		listedContent(c, &m.Message, whole),
	)
}

// listedContent shows the start of a message in a list, or as much as a page takes if whole is set.
func listedContent(c *call, m *model.Message, whole bool) g.Node {
	if whole {
		return messageContent(m, singleBodyBytes, nil)
	}
	return messageContent(m, listedBodyBytes, link(c.changed(idParameter, m.ID), "Show more"))
}

// contentFacts are those of a message that has yet to enter its queue or topic.
func contentFacts(m *model.Content) g.Node {
	return g.Group{optionalFact("Tag", m.Tag), optionalFact("Order key", m.OrderKey), optionalFact("Lite topic", m.LiteTopic), textFact("Size", size(len(m.Body)))}
}

func messageFacts(m *model.Message) g.Node {
	return g.Group{
		fact("Expires", when(m.Expires)), g.If(m.Priority != model.DefaultPriority, textFact("Priority", number(m.Priority))),
		optionalFact("Order key", m.OrderKey), optionalFact("Lite topic", m.LiteTopic),
		g.If(m.Key() != "", textFact("Offset", number(m.Offset))), textFact("Size", size(len(m.Body))),
	}
}

// messageContent shows up to limit bytes of the body and of the properties. More leads to the rest.
func messageContent(m *model.Message, limit int, more g.Node) g.Node {
	body, remark := bodyText(m.Body, limit)
	metadata := metadataText(&m.Content)
	return g.Group{
		g.If(len(m.Body) > 0, verbatim(body)),
		g.If(remark != "", h.Small(g.Text(remark+" "), g.If(len(m.Body) > limit, more))),
		g.If(metadata != "", h.Details(g.If(more == nil, h.Open()), h.Summary(g.Text("Properties")), verbatim(clip(metadata, limit)))),
	}
}

func stateName(s *inspect.Standing, state model.State) string {
	return map[model.State]string{model.Active: readyLabel(s), model.Inactive: "In flight or retrying", model.Delayed: "Delayed"}[state]
}

// bodyText returns up to limit bytes of a body in a form that a page can show, and says what was done to it.
func bodyText(body []byte, limit int) (text, remark string) {
	start := body[:min(len(body), limit)]
	if len(start) < len(body) {
		remark = "Only the first " + size(limit) + " is shown."
	}
	invisible := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) }
	if !utf8.Valid(body) || bytes.ContainsFunc(start, invisible) {
		return base64.StdEncoding.EncodeToString(start), strings.TrimSpace("Not text, so shown as base64. " + remark)
	}
	return strings.ToValidUTF8(string(start), ""), remark
}

func metadataText(content *model.Content) string {
	var text strings.Builder
	for _, property := range content.Properties {
		text.WriteString(property.Name + propertySeparator + property.Value + "\n")
	}
	return strings.TrimSuffix(text.String()+pairs(content.Attributes, propertySeparator), "\n")
}
