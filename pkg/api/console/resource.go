package console

import (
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
	ref, isTopic := s.Ref, s.Ref.Kind == model.TopicKind
	return &page{title: ref.Name, content: g.Group{
		h.Nav(h.Class("crumbs"), h.Aria("label", "Where you are"), link(listPath(ref.Kind), capital(ref.Kind)+"s"),
			g.If(ref.Topic != "", g.Group{g.Text(" on "), link(pathOf(model.TopicRef(ref.Topic)), ref.Topic)})),
		heading(h.Div(h.Class("title"), h.H1(g.Text(ref.Name)), g.If(!isTopic, stateBadges(&s))), resourceButtons(c, &s)),
		g.If(!isTopic, tabs(c, &s)),
		body,
	}}, err
}

func resourceButtons(c *call, s *inspect.Standing) g.Node {
	path := pathOf(s.Ref)
	var pause g.Node
	if s.Subscription != nil && s.Subscription.Paused {
		pause = actionButton(c, path+"/resume", "primary", "Resume")
	} else if s.Subscription != nil {
		pause = actionButton(c, path+"/pause", "", "Pause")
	}
	return g.Group{
		g.If(s.Ref.Topic == "" && c.may(model.Produce, s.Ref), primaryButton(path+"/send", sendVerb(s.Ref)+" a message")),
		g.If(c.may(model.Manage, s.Ref), g.Group{
			pause, g.If(s.Ref.Topic != "", button(path+"/replay-range", "Replay")), button(path+"/edit", "Edit"),
			h.A(h.Class("button risky"), h.Href(path+"/delete"), g.Text("Delete")),
		}),
	}
}

func tabs(c *call, s *inspect.Standing) g.Node {
	path := pathOf(s.Ref)
	current := (&url.URL{Path: c.URL.Path}).EscapedPath()
	return h.Nav(h.Class("tabs"), h.Aria("label", "Views"),
		navLink(path, current, "Status"),
		g.If(c.may(model.Consume, s.Ref), g.Group{
			navLink(path+"/messages", current, "Backlog ", tabCount(s.Backlog)),
			navLink(path+"/dead-letters", current, "Dead letters ", tabCount(s.Dead)),
		}),
		g.If(s.Subscription != nil, navLink(path+"/attempts", current, "Failed pushes")),
	)
}

func tabCount(counts model.Counts) g.Node { return h.Span(h.Class("count"), g.Text(total(counts))) }

func statusPage(c *call) (*page, error) {
	return resourcePage(c, func(s *inspect.Standing) (g.Node, error) {
		settings := g.Group{h.H2(g.Text("Settings")), h.Dl(h.Class("card facts"), resourceFacts(c, s))}
		if s.Ref.Kind == model.TopicKind {
			children, err := topicChildren(c, s.Ref)
			return g.Group{children, settings}, err
		}
		jobs, err := jobsOf(c, s.Ref)
		return g.Group{
			g.Map(notable(s), func(trouble inspect.Trouble) g.Node { return troublePanel(c, s, trouble) }),
			jobs,
			h.Div(h.Class("tiles"),
				tile(readyLabel(s), about(s.Backlog)+number(s.Backlog.Active), "and "+number(s.Backlog.Delayed)+" delayed"),
				tile("In flight", about(s.Backlog)+number(s.Backlog.Inactive), "or awaiting a retry"),
				tile("Oldest", oldest(s.Backlog), "since it became due"),
				tile("Dead letters", total(s.Dead), "kept for a redrive"),
			),
			g.If(s.Backlog.Expired > 0, note(notice{warn, "Since the last purge, " + plural(s.Backlog.Expired, "message") + " expired here before being delivered."})),
			settings,
		}, err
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
			standingsTable(kind, standings, false),
		}
	})
	return g.Group{coverage(c, len(standings), next), tables}, err
}

func resourceFacts(c *call, s *inspect.Standing) g.Node {
	switch {
	case s.Queue != nil:
		return queueFacts(s.Queue)
	case s.Subscription != nil:
		return subscriptionFacts(c, s)
	case s.Group != nil:
		return groupFacts(s.Group)
	default:
		return topicFacts(s)
	}
}

func queueFacts(q *model.Queue) g.Node {
	dead := g.Text("kept with this queue")
	if q.DeadLetterQueue != "" {
		dead = link(pathOf(model.QueueRef(q.DeadLetterQueue)), q.DeadLetterQueue)
	}
	return g.Group{
		settingFacts(translate.Queue(q).QueueSettings, map[string]g.Node{"deadLetterQueue": fact("Dead letters", dead)}),
		fact("Changed", when(q.Modified)),
	}
}

func topicFacts(s *inspect.Standing) g.Node {
	own := map[string]g.Node{}
	if s.Topic.Type != model.LiteTopic {
		own["liteIdleSeconds"] = nil
	}
	return g.Group{
		settingFacts(translate.Topic(s.Topic).TopicSettings, own),
		textFact("Messages to replay", total(s.Backlog)), fact("Changed", when(s.Topic.Modified)),
	}
}

func subscriptionFacts(c *call, s *inspect.Standing) g.Node {
	sub := s.Subscription
	return g.Group{
		settingFacts(translate.Subscription(sub).SubscriptionSettings, map[string]g.Node{
			"endpoint": fact("Endpoint", h.Class("long"), code(sub.Endpoint)),
			"signing": fact("Signing", g.Text(inWords(string(sub.Signing))), g.If(sub.Signing == model.WebhookSigning && c.may(model.Manage, s.Ref),
				h.Small(link(pathOf(s.Ref)+"/rotate-secret", "Rotate the secret")))),
		}),
		fact("Changed", when(sub.Modified)),
	}
}

func groupFacts(group *model.Group) g.Node {
	own := map[string]g.Node{}
	if group.Mode != model.LiteSelective {
		own["exclusive"] = nil
	}
	return g.Group{
		settingFacts(translate.Group(group).GroupSettings, own),
		g.If(len(group.Backfills) > 0, textFact("Filling", "older messages are still being copied")),
		fact("Changed", when(group.Modified)),
	}
}
