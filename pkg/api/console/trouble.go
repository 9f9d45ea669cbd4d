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

func troubleBadge(c *call, trouble inspect.Trouble) g.Node {
	return badge(troubleNames[trouble].tone, c.say(troubleNames[trouble].label))
}

// notable leaves out the failing pushes that an open breaker implies.
func notable(s *inspect.Standing) []inspect.Trouble {
	return slices.DeleteFunc(slices.Clone(s.Troubles), func(t inspect.Trouble) bool {
		return t == inspect.PushesFailing && s.Troubles[0] == inspect.BreakerOpen
	})
}

func stateBadges(c *call, s *inspect.Standing) g.Node {
	return h.Span(h.Class("badges"), g.If(len(s.Troubles) == 0, badge(good, "Healthy")),
		g.Map(notable(s), func(trouble inspect.Trouble) g.Node { return troubleBadge(c, trouble) }))
}

// cause says in a line what is behind a trouble.
func cause(c *call, s *inspect.Standing, trouble inspect.Trouble) string {
	if s.Failure != nil && s.Cause(trouble) == s.Failure.Error {
		return capital(s.Failure.Error) + "." // it may quote a host or a URL
	}
	return capital(c.say(s.Cause(trouble))) + "."
}

// failureToShow prefers the latest failure if its cause is the same, since only that one has the answer.
func failureToShow(s *inspect.Standing) *model.Attempt {
	if last := s.Health.LastFailure; s.Failure == nil || last != nil && last.Error == s.Failure.Error {
		return last
	}
	return s.Failure
}

// troublePanel explains a trouble, beside the button that deals with it.
func troublePanel(c *call, s *inspect.Standing, trouble inspect.Trouble) g.Node {
	path, manages := pathOf(s.Ref), c.may(model.Manage, s.Ref)
	var detail, actions g.Node
	failure := failureToShow(s)
	switch trouble {
	case inspect.BreakerOpen, inspect.PushesFailing:
		detail = g.Group{
			g.Iff(failure != nil, func() g.Node {
				return g.Group{
					h.P(muted("Last failed "), whenAndAgo(failure.At)),
					g.If(failure.Response != "", verbatim(failure.Response)),
				}
			}),
			g.If(trouble == inspect.BreakerOpen, h.P(muted(c.say("Messages wait without using up their retries. The next probe is due ")),
				g.If(s.Health.Breaker == model.BreakerOpen, whenAndAgo(s.Health.ProbeAt)), g.If(s.Health.Breaker != model.BreakerOpen, g.Text("now")))),
		}
		actions = g.If(manages, g.Group{button(path+"/edit", "Change the endpoint"), actionButton(c, path+"/retry", "primary", "Retry now", allField, "yes")})
	case inspect.HasDeadLetters:
		detail = g.Group{
			g.Iff(failure != nil && !s.Has(inspect.BreakerOpen) && !s.Has(inspect.PushesFailing), func() g.Node {
				return g.Group{h.P(muted("Last failure, "), when(failure.At), g.Text(": "+failure.Error)), g.If(failure.Response != "", verbatim(failure.Response))}
			}),
			h.P(muted(c.say("Once the cause is mended, redrive them."))),
		}
		actions = g.Group{g.If(c.may(model.Consume, s.Ref), button(path+"/dead-letters", "Inspect")), g.If(manages, primaryButton(path+"/redrive", c.say("Redrive all")))}
	case inspect.FilterRefused:
		detail = g.Group{
			h.P(muted("In use: "), code(filterText(s.Group.Filter))),
			g.Map(s.Filters.Rivals, func(rival group.Rival) g.Node {
				return h.P(muted("Refused, last "), when(rival.Last), muted(": "), code(filterText(rival.Filter)))
			}),
		}
		actions = g.If(manages, button(path+"/edit", "Set the filter"))
	case inspect.QueueMissing:
		actions = g.If(manages, g.Group{button(path+"/edit", "Change the endpoint"), button(newPath(model.QueueKind), "New queue")})
	case inspect.MessagesExpired:
		detail = g.If(!c.inPortal(), h.P(muted("They waited for longer than the retention. A longer one saves those that are still here.")))
	case inspect.OldBacklog, inspect.BacklogExpiring:
		detail = g.If(s.Subscription == nil, h.P(muted("Check that a consumer is running, and that it keeps up.")))
		actions = g.If(c.may(model.Consume, s.Ref), button(path+"/messages", "Inspect"))
	}
	return h.Section(h.Class("card panel "+string(troubleNames[trouble].tone)), h.Aria("label", c.say(troubleNames[trouble].label)),
		h.Div(h.P(troubleBadge(c, trouble), h.Strong(g.Text(cause(c, s, trouble)))), detail), h.Div(h.Class("actions"), actions))
}
