package console

import (
	"cmp"
	"net/url"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

// resourcePage puts content under the name, buttons and tabs of the resource in the path.
func resourcePage(c *call, content func(*inspect.Standing) (g.Node, error)) (*page, error) {
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, c.ref())
	if err != nil {
		return nil, err
	}
	body, err := content(&s)
	if c.inPortal() && s.Ref.Kind == model.TopicKind {
		return &page{title: "Messages", content: g.Group{heading(h.H1(g.Text("Messages"))), body}}, err
	}
	ref := s.Ref
	trail := g.Group{link(listPath(ref.Kind), c.say(capital(ref.Kind)+"s"))}
	if ref.Topic != "" && !c.inPortal() {
		trail = append(trail, g.Text(" on "), link(pathOf(model.TopicRef(ref.Topic)), ref.Topic))
	}
	return &page{title: ref.Name, content: g.Group{
		crumbs(trail),
		heading(h.Div(h.Class("title"), h.H1(g.Text(ref.Name)), g.If(ref.Kind != model.TopicKind, stateBadges(c, &s))), resourceButtons(c, &s)),
		g.Iff(s.Subscription != nil, func() g.Node {
			return h.P(h.Class("subtitle"), code(s.Subscription.Endpoint), g.If(s.Subscription.Description != "", g.Text(" · "+s.Subscription.Description)))
		}),
		tabs(c, &s),
		body,
	}}, err
}

func resourceButtons(c *call, s *inspect.Standing) g.Node {
	path := pathOf(s.Ref)
	var own g.Node
	switch {
	case s.Ref.Kind == model.TopicKind:
		own = g.If(s.Ref.Name != model.EventsTopic, button(path+"/portal", "Portal link"))
	case s.Subscription != nil && s.Subscription.Paused:
		own = actionButton(c, path+"/resume", "primary", "Resume")
	case s.Subscription != nil:
		own = actionButton(c, path+"/pause", "", "Pause")
	}
	return g.Group{
		g.If(s.Ref.Topic == "" && c.may(model.Produce, s.Ref), primaryButton(path+"/send", sendVerb(s.Ref)+" a message")),
		g.If(c.may(model.Manage, s.Ref), g.Group{
			own, g.If(s.Ref.Topic != "", button(path+"/replay-range", "Replay")), button(path+"/edit", "Edit"), riskyButton(path+"/delete", "Delete"),
		}),
	}
}

func tabs(c *call, s *inspect.Standing) g.Node {
	path, current := pathOf(s.Ref), (&url.URL{Path: c.URL.Path}).EscapedPath()
	links := g.Group{navLink(path, current, "Status")}
	if s.Subscription != nil {
		links = append(links, navLink(path+"/deliveries", current, "Deliveries"), navLink(path+"/attempts", current, c.say("Failed pushes")))
	}
	if s.Ref.Kind == model.TopicKind {
		links = append(links, navLink(path+"/messages", current, "Messages"))
	} else if c.may(model.Consume, s.Ref) {
		links = append(links, navLink(path+"/messages", current, c.say("Backlog "), tabCount(s.Backlog)),
			navLink(path+"/dead-letters", current, c.say("Dead letters "), tabCount(s.Dead)))
	}
	return h.Nav(h.Class("tabs"), h.Aria("label", "Views"), links, laterTabs(c, s.Ref, current))
}

func tabCount(counts model.Counts) g.Node { return h.Span(h.Class("count"), g.Text(total(counts))) }

func statusPage(c *call) (*page, error) {
	if c.inPortal() && c.ref().Kind == model.TopicKind {
		return portalHome(c)
	}
	return resourcePage(c, func(s *inspect.Standing) (g.Node, error) {
		settings := g.Group{h.H2(g.Text("Settings")), h.Dl(h.Class("card facts"), resourceFacts(c, s),
			g.If(s.Backlog.Expired > 0 && s.Ref.Kind != model.TopicKind, textFact("Expired undelivered", number(s.Backlog.Expired))))}
		chart, chartErr := pushChart(c, s)
		if s.Ref.Kind == model.TopicKind {
			children, err := topicChildren(c, s.Ref)
			return g.Group{chart, children, settings}, cmp.Or(chartErr, err)
		}
		jobs, jobsErr := jobsOf(c, s.Ref)
		latest, err := latestDeliveries(c, s)
		return g.Group{
			g.Map(notable(s), func(trouble inspect.Trouble) g.Node { return troublePanel(c, s, trouble) }),
			jobs,
			h.Div(h.Class("tiles"),
				tile(readyLabel(s), about(s.Backlog)+number(s.Backlog.Active), "and "+number(s.Backlog.Delayed)+" delayed"),
				tile("In flight", about(s.Backlog)+number(s.Backlog.Inactive), "or awaiting a retry"),
				tile("Oldest", oldest(s.Backlog), "since it became due"),
				tile(c.say("Dead letters"), total(s.Dead), c.say("kept for a redrive")),
			),
			chart, latest, settings,
		}, cmp.Or(chartErr, jobsErr, err)
	})
}

// readyLabel names the messages that are due.
func readyLabel(s *inspect.Standing) string {
	if s.Subscription != nil && s.Subscription.Paused {
		return "Held by the pause"
	}
	return "Ready"
}

func topicChildren(c *call, topic model.Ref) (g.Node, error) {
	kinds := []model.Kind{model.SubscriptionKind, model.GroupKind}
	standings, next, err := c.broker.Inspector.List(c.Context(), c.who, inspect.Query{Kinds: kinds, Topic: topic.Name, Cursor: c.query.Get("cursor")})
	tables := g.Map(kinds, func(kind model.Kind) g.Node {
		return g.Group{
			heading(h.H2(g.Text(capital(kind)+"s")),
				g.If(c.may(model.Manage, topic), button(withParameter(newPath(kind), "topic", topic.Name), "New "+string(kind)))),
			standingsTable(c, kind, standings, false),
		}
	})
	return g.Group{coverage(c, len(standings), next), tables}, err
}

func resourceFacts(c *call, s *inspect.Standing) g.Node {
	switch {
	case s.Queue != nil:
		return queueFacts(c, s.Queue)
	case s.Subscription != nil:
		return subscriptionFacts(c, s)
	case s.Group != nil:
		return groupFacts(c, s.Group)
	default:
		return topicFacts(c, s)
	}
}

func queueFacts(c *call, q *model.Queue) g.Node {
	dead := g.Text("kept with this queue")
	if q.DeadLetterQueue != "" {
		dead = link(pathOf(model.QueueRef(q.DeadLetterQueue)), q.DeadLetterQueue)
	}
	return g.Group{
		settingFacts(c, translate.Queue(q).QueueSettings, map[string]g.Node{"deadLetterQueue": fact("Dead letters", dead)}),
		fact("Changed", when(q.Modified)),
	}
}

func topicFacts(c *call, s *inspect.Standing) g.Node {
	own := map[string]g.Node{}
	if s.Topic.Type != model.LiteTopic {
		own["liteIdleSeconds"] = nil
	}
	return g.Group{
		settingFacts(c, translate.Topic(s.Topic).TopicSettings, own),
		textFact("Messages to replay", total(s.Backlog)), fact("Changed", when(s.Topic.Modified)),
	}
}

func subscriptionFacts(c *call, s *inspect.Standing) g.Node {
	sub, own := s.Subscription, map[string]g.Node{"endpoint": nil, "description": nil} // those two are under the name
	for _, name := range c.notForCustomers() {
		own[name] = nil
	}
	if len(sub.RetryGaps) > 0 {
		own["retry"] = nil
	} else {
		own["retrySeconds"] = nil
	}
	own["signing"] = fact("Signing", g.Text(inWords(string(sub.Signing))), g.If(sub.Signing == model.WebhookSigning && c.may(model.Manage, s.Ref),
		h.Small(link(pathOf(s.Ref)+"/rotate-secret", "Rotate the secret"))))
	return g.Group{settingFacts(c, translate.Subscription(sub).SubscriptionSettings, own), fact("Changed", when(sub.Modified))}
}

func groupFacts(c *call, group *model.Group) g.Node {
	own := map[string]g.Node{}
	if group.Mode != model.LiteSelective {
		own["exclusive"] = nil
	}
	return g.Group{
		settingFacts(c, translate.Group(group).GroupSettings, own),
		g.If(len(group.Backfills) > 0, textFact("Filling", "older messages are still being copied")),
		fact("Changed", when(group.Modified)),
	}
}
