package console

import (
	"slices"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker/group"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

// troubleNames give each kind of trouble its label, and the tone that it is shown in.
var troubleNames = [...]struct {
	label string
	tone  tone
}{
	inspect.BreakerOpen:     {"Breaker open", bad},
	inspect.PushesFailing:   {"Pushes failing", bad},
	inspect.QueueMissing:    {"Queue missing", bad},
	inspect.MessagesExpired: {"Messages expired", bad},
	inspect.BacklogExpiring: {"About to expire", bad},
	inspect.HasDeadLetters:  {"Dead letters", warn},
	inspect.FilterRefused:   {"Filter conflict", warn},
	inspect.OldBacklog:      {"Old backlog", warn},
	inspect.Paused:          {"Paused", idle},
}

func troubleBadge(trouble inspect.Trouble) g.Node {
	return badge(troubleNames[trouble].tone, troubleNames[trouble].label)
}

// notable leaves out the failing pushes that an open breaker implies.
func notable(s *inspect.Standing) []inspect.Trouble {
	return slices.DeleteFunc(slices.Clone(s.Troubles), func(t inspect.Trouble) bool {
		return t == inspect.PushesFailing && s.Troubles[0] == inspect.BreakerOpen
	})
}

func stateBadges(s *inspect.Standing) g.Node {
	return h.Span(h.Class("badges"), g.If(len(s.Troubles) == 0, badge(good, "Healthy")), g.Map(notable(s), troubleBadge))
}

// cause says in a line what is behind a trouble.
func cause(s *inspect.Standing, trouble inspect.Trouble) string {
	return capital(s.Cause(trouble)) + "."
}

// troublePanel explains a trouble, beside the button that deals with it.
func troublePanel(c *call, s *inspect.Standing, trouble inspect.Trouble) g.Node {
	path, manages := pathOf(s.Ref), c.may(model.Manage, s.Ref)
	var detail, actions g.Node
	switch failure := s.Health.LastFailure; trouble {
	case inspect.BreakerOpen, inspect.PushesFailing:
		detail = g.Group{
			g.Iff(failure != nil, func() g.Node {
				return g.Group{
					h.P(code(s.Subscription.Endpoint), muted(" last failed "), whenAndAgo(failure.At)),
					g.If(failure.Response != "", verbatim(failure.Response)),
				}
			}),
			g.If(trouble == inspect.BreakerOpen, h.P(muted("Messages wait without using up their retries. The next probe is due "),
				g.If(s.Health.Breaker == model.BreakerOpen, whenAndAgo(s.Health.ProbeAt)), g.If(s.Health.Breaker != model.BreakerOpen, g.Text("now")))),
		}
		actions = g.If(manages, g.Group{button(path+"/edit", "Change the endpoint"), actionButton(c, path+"/retry", "primary", "Retry now", allField, "yes")})
	case inspect.HasDeadLetters:
		detail = g.Group{
			g.Iff(failure != nil && s.Troubles[0] == trouble, func() g.Node {
				return g.Group{h.P(muted("Last failure, "), when(failure.At), g.Text(": "+failure.Error)), g.If(failure.Response != "", verbatim(failure.Response))}
			}),
			h.P(muted("Once the cause is mended, redrive them to deliver them again.")),
		}
		actions = g.Group{g.If(c.may(model.Consume, s.Ref), button(path+"/dead-letters", "Inspect")), g.If(manages, primaryButton(path+"/redrive", "Redrive all"))}
	case inspect.FilterRefused:
		detail = g.Group{
			h.P(muted("In use: "), code(filterText(s.Group.Filter))),
			g.Map(s.Filters.Rivals, func(rival group.Rival) g.Node {
				return h.P(muted("Refused, last "), when(rival.Last), muted(": "), code(filterText(rival.Filter)))
			}),
		}
		actions = g.If(manages, button(path+"/edit", "Set the filter"))
	case inspect.OldBacklog:
		detail = g.If(s.Subscription == nil, h.P(muted("Check that a consumer is running, and that it keeps up.")))
		actions = g.If(c.may(model.Consume, s.Ref), button(path+"/messages", "Inspect"))
	}
	return h.Section(h.Class("card panel "+string(troubleNames[trouble].tone)), h.Aria("label", troubleNames[trouble].label),
		h.Div(h.P(troubleBadge(trouble), h.Strong(g.Text(cause(s, trouble)))), detail), h.Div(h.Class("actions"), actions))
}
