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
				actions = listActions(ref, wanted.MessageID != "")
			}
			none := "The backlog is empty."
			if wanted.MessageID != "" {
				none = "No message with this id is here."
			} else if dead {
				none = "No dead letters."
			}
			return g.Group{
				heading(searchForm(c, idParameter, "Message id"), actions),
				orEmpty(len(messages), next, none, list), pager(c, next),
			}, err
		})
	}
}

// listActions leaves out what acts on all messages while a search shows only some.
func listActions(ref model.Ref, searched bool) g.Node {
	path := pathOf(ref)
	ticked := func(action, style, label string) g.Node {
		return h.Button(h.Class(style), h.FormAttr(tickedForm), h.FormAction(path+action), g.Text(label))
	}
	return g.Group{
		ticked("/purge-ticked", "risky", "Delete ticked"),
		g.If(!searched, h.A(h.Class("button risky"), h.Href(purgePath(ref)), g.Text("Purge"))),
		g.If(!ref.Dead && ref.Kind == model.SubscriptionKind, ticked("/retry", "", "Retry ticked")),
		g.If(ref.Dead, g.Group{ticked("/redrive", "", "Redrive ticked"), g.If(!searched, primaryButton(path+"/redrive", "Redrive all"))}),
	}
}

func messageCard(c *call, s *inspect.Standing, ref model.Ref, m *model.Delivery, whole bool) g.Node {
	limit := listedBodyBytes
	if whole {
		limit = singleBodyBytes
	}
	title := code(m.ID)
	if c.may(model.Manage, ref) {
		title = h.Label(h.Input(h.Type("checkbox"), h.Name(idParameter), h.Value(m.ID), g.If(whole, h.Checked())), title)
	}
	body, remark := bodyText(m.Body, limit)
	optional := func(label, value string) g.Node { return g.If(value != "", textFact(label, value)) }
	metadata := metadataText(&m.Content)
	return h.Article(h.Class("card message"),
		h.Header(title, g.If(!ref.Dead, badge(idle, stateName(s, m.State))),
			g.If(ref.Kind == model.SubscriptionKind, link(withParameter(pathOf(ref)+"/attempts", idParameter, m.ID), "Its failed pushes"))),
		g.Iff(m.Origin != nil, func() g.Node {
			return h.P(h.Class("note warn"), g.Text("Given up by "+m.Origin.Name+" "), when(m.Origin.At),
				g.Text(", after "+plural(m.Origin.Attempts, "attempt")+": "+m.Origin.Reason))
		}),
		h.Dl(fact("Sent", when(m.Sent)), g.If(m.State != model.Active, fact("Due", whenAndAgo(m.Visible))), fact("Expires", when(m.Expires)),
			g.If(m.Attempts > 0, textFact("Attempts", number(m.Attempts))),
			g.If(m.Priority != model.DefaultPriority, textFact("Priority", number(m.Priority))),
			optional("Tag", m.Tag), optional("Order key", m.OrderKey), optional("Lite topic", m.LiteTopic),
			g.If(m.Key() != "", textFact("Offset", number(m.Offset))), textFact("Size", size(len(m.Body)))),
		g.If(len(m.Body) > 0, verbatim(body)),
		g.If(remark != "", h.Small(g.Text(remark+" "), g.If(len(m.Body) > limit && !whole, link(c.changed(idParameter, m.ID), "Show more")))),
		g.If(metadata != "", h.Details(g.If(whole, h.Open()), h.Summary(g.Text("Properties")), verbatim(clip(metadata, limit)))),
	)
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

func attemptsPage(c *call) (*page, error) {
	return resourcePage(c, func(s *inspect.Standing) (g.Node, error) {
		attempts, next, err := c.broker.Inspector.Attempts(c.Context(), c.who, s.Ref.Topic, s.Ref.Name, c.messagePage())
		type col = column[model.Attempt]
		return g.Group{
			heading(searchForm(c, idParameter, "Message id")),
			orEmpty(len(attempts), next, "No failed push is on record.", table(attempts,
				col{"When", "", func(a model.Attempt) g.Node { return when(a.At) }},
				col{"Message", "", func(a model.Attempt) g.Node {
					return g.Group{
						h.A(h.Href(withParameter(c.URL.EscapedPath(), idParameter, a.MessageID)), code(a.MessageID)),
						h.Small(g.Textf("attempt %d, took %s ms", a.Number, number(a.Latency.Milliseconds()))),
					}
				}},
				col{"Cause", "wide", func(a model.Attempt) g.Node {
					return g.Group{g.Text(capital(a.Error)), g.If(a.Response != "", verbatim(a.Response))}
				}},
				col{"Next try", "", func(a model.Attempt) g.Node {
					if a.NextTry.IsZero() {
						return badge(warn, "Gave up")
					}
					return when(a.NextTry)
				}},
			)),
			pager(c, next),
		}, err
	})
}
