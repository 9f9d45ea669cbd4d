package console

import (
	"fmt"
	"net/http"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

const dependentsShown = 20

func deleteForm(c *call) (*form, error) {
	ref := c.ref()
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, ref)
	if err != nil {
		return nil, err
	}
	lost := fmt.Sprintf("Its backlog (%s) and the dead letters that it keeps are deleted with it.", total(s.Backlog))
	if ref.Kind == model.TopicKind {
		lost = "It retains " + about(s.Backlog) + plural(s.Backlog.Total(), "message") + ", deleted with it."
	} else if s.Queue == nil || s.Queue.DeadLetterQueue == "" {
		lost = fmt.Sprintf("Its backlog (%s) and its dead letters (%s) are deleted with it.", total(s.Backlog), total(s.Dead))
	}
	if ref.Topic == "" {
		lost += " So are any held messages and schedules."
	}
	f := &form{
		title: "Delete the " + c.named(ref) + "?", intro: lost + " This cannot be undone.", button: "Delete", danger: true, back: pathOf(ref),
		submit: func() (*page, error) {
			return c.goTo(listPath(ref.Kind), "Deleted the %s.", c.named(ref)), c.delete(ref)
		},
	}
	if c.Method != http.MethodPost { // finding them goes through the whole account
		f.detail, err = dependents(c, ref)
	}
	return f.about(ref, metaOf(&s)), err
}

// dependents lists what goes with a topic, or what relies on a queue.
func dependents(c *call, ref model.Ref) (g.Node, error) {
	query := inspect.Query{Limit: dependentsShown, Began: c.began}
	var lead string
	switch ref.Kind {
	case model.TopicKind:
		query.Kinds, query.Topic = []model.Kind{model.SubscriptionKind, model.GroupKind}, ref.Name
		lead = "These are deleted with it:"
	case model.QueueKind:
		query.Kinds, query.Feeding = []model.Kind{model.QueueKind, model.SubscriptionKind}, ref.Name
		lead = "These rely on it:"
	default:
		return nil, nil
	}
	found, next, err := c.broker.Inspector.List(c.Context(), c.who, query)
	items := g.Map(found, func(s inspect.Standing) g.Node {
		how := fmt.Sprintf(", with its backlog (%s) and dead letters (%s)", total(s.Backlog), total(s.Dead))
		if ref.Kind == model.QueueKind && s.Queue != nil {
			how = fmt.Sprintf(" keeps its dead letters here (%s), which are deleted too", total(s.Dead))
		} else if ref.Kind == model.QueueKind {
			how = " on " + s.Ref.Topic + " delivers to it, and would start to fail"
		}
		return h.Li(g.Text(capital(s.Ref.Kind)+" "), nameLink(&s), g.Text(how))
	})
	return g.Group{
		g.If(len(found) > 0, h.Div(h.Class("note warn"), h.P(g.Text(lead)), h.Ul(items))),
		g.If(next != "", note(notice{warn, "There may be more that depend on it than this page looked at."})),
		g.If(ref.Kind == model.QueueKind && c.who.Prefix != "", h.Small(g.Text("What lies outside your key's prefix is not listed."))),
	}, err
}

func (c *call) delete(ref model.Ref) error {
	switch ref.Kind {
	case model.QueueKind:
		return c.broker.DeleteQueue(c.Context(), c.who, ref.Name)
	case model.TopicKind:
		return c.broker.DeleteTopic(c.Context(), c.who, ref.Name)
	case model.GroupKind:
		return c.broker.Groups.Delete(c.Context(), c.who, ref.Topic, ref.Name)
	default:
		return c.broker.DeleteSubscription(c.Context(), c.who, ref.Topic, ref.Name)
	}
}
