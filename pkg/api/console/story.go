package console

import (
	"cmp"
	"net/url"
	"slices"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/history"
	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// stepsOpen is how many of a delivery's latest steps show without a click.
const stepsOpen = 5

func messagePath(topic, id string) string {
	return publishedPath(topic) + "/" + url.PathEscape(id)
}

func messageLink(topic, id string) g.Node { return h.A(h.Href(messagePath(topic, id)), code(id)) }

// stateLooks give each state of a delivery its tone and its meaning.
var stateLooks = map[history.State]struct {
	tone    tone
	meaning string
}{
	history.Delivered: {good, ""},
	history.Waiting:   {busy, "It has not been tried yet."},
	history.Retrying:  {warn, ""},
	history.Dead:      {bad, ""},
	history.Filtered:  {idle, "The filter did not pass it."},
	history.Discarded: {idle, "It was purged or cancelled."},
	history.Unknown:   {idle, "It has left the backlog with no record of how. It expired, or the server stopped just as it was delivered."},
}

func stateBadge(c *call, state history.State) g.Node {
	return badge(stateLooks[state].tone, c.say(capital(state)))
}

func storyPage(c *call) (*page, error) {
	topic := c.ref()
	story, err := c.broker.Inspector.Story(c.Context(), c.who, topic.Name, c.PathValue("message"))
	if err != nil {
		return nil, err
	}
	// What needs a person comes first.
	urgency := []history.State{history.Dead, history.Retrying, history.Unknown, history.Waiting, history.Delivered, history.Discarded, history.Filtered}
	slices.SortStableFunc(story.Deliveries, func(a, b history.Delivery) int {
		return cmp.Compare(slices.Index(urgency, a.State), slices.Index(urgency, b.State))
	})
	return &page{title: "Message " + story.ID, content: g.Group{
		crumbs(g.If(!c.inPortal(), g.Group{link(pathOf(topic), topic.Name), g.Text(" / ")}), link(publishedPath(topic.Name), "Messages")),
		heading(h.H1(g.Text("Message "), h.Code(h.Class("copy"), g.Text(story.ID))), button(c.URL.RequestURI(), "Refresh")),
		h.Div(h.Class("card message"),
			h.Dl(fact(sentLabel(c, story), when(story.Sent)), g.If(story.Due.After(story.Sent), fact("Due", whenAndAgo(story.Due))),
				optionalFact(c.say("Tag"), story.Tag), optionalFact(c.say("Sender's id"), story.DeduplicationID),
				g.Iff(story.Message != nil, func() g.Node { return messageFacts(story.Message) })),
			storyBody(c, topic, story)),
		h.H2(g.Text("Deliveries")),
		orEmpty(len(story.Deliveries), "", c.say("No subscription was there when it was published."),
			g.Map(story.Deliveries, func(d history.Delivery) g.Node { return deliveryCard(c, topic.Name, &d, story.Message != nil) })),
	}}, nil
}

func sentLabel(c *call, story *history.Story) string {
	switch {
	case story.Held:
		return "Held since"
	case story.Cancelled:
		return "Was due"
	default:
		return c.say("Published")
	}
}

func storyBody(c *call, topic model.Ref, story *history.Story) g.Node {
	switch {
	case story.Message != nil:
		return messageContent(story.Message, singleBodyBytes, nil)
	case story.Cancelled:
		return h.P(muted("It was cancelled while it was held, and never published."))
	case c.may(model.Trace, topic):
		return h.P(muted("Its body is no longer kept."))
	default:
		return h.P(muted("Your key may not read bodies or answers."))
	}
}

func deliveryCard(c *call, topic string, d *history.Delivery, retained bool) g.Node {
	ref := model.SubscriptionRef(topic, d.Subscription)
	steps := timeline(c, d)
	earlier := max(len(steps)-stepsOpen, 0)
	return h.Article(h.Class("card message"),
		h.Header(h.H3(link(pathOf(ref), ref.Name)), stateBadge(c, d.State), nextTry(d), h.Div(h.Class("actions"), deliveryButton(c, ref, d, retained))),
		g.If(stateLooks[d.State].meaning != "", h.Small(g.Text(c.say(stateLooks[d.State].meaning)))),
		g.If(d.AttemptCount > len(d.Attempts), h.Small(g.Textf("Only the last %d of its %s are listed.", len(d.Attempts), plural(d.AttemptCount, "attempt")))),
		g.If(earlier > 0, h.Details(h.Summary(g.Text(plural(earlier, "earlier step"))), h.Ol(h.Class("attempts"), steps[:earlier]))),
		g.If(len(steps) > 0, h.Ol(h.Class("attempts"), steps[earlier:])),
	)
}

func nextTry(d *history.Delivery) g.Node {
	return g.If(d.NextTry.After(time.Now()), h.Small(g.Text("next try "), whenAndAgo(d.NextTry)))
}

// deliveryButton offers the one way in which a message in this state goes out again.
func deliveryButton(c *call, ref model.Ref, d *history.Delivery, retained bool) g.Node {
	offer := func(action, label string) g.Node {
		return g.If(c.may(model.Manage, ref), actionButton(c, pathOf(ref)+action, "", label, idParameter, d.Message.ID))
	}
	switch d.State {
	case history.Retrying:
		return offer("/retry", "Retry now")
	case history.Dead:
		return offer("/redrive", "Resend")
	case history.Waiting, history.Filtered:
		return nil
	default:
		return g.If(retained, offer("/resend", "Resend"))
	}
}

var fateWords = map[lane.Fate]string{
	lane.Died: "Given up on, and kept as a dead letter", lane.Redriven: "Redriven", lane.Replayed: "Resent", lane.Discarded: "Purged or cancelled",
}

// timeline lists a delivery's attempts and moves, oldest first.
func timeline(c *call, d *history.Delivery) g.Group {
	type step struct {
		at   time.Time
		node g.Node
	}
	var steps []step
	// A move that sends a message out comes before an attempt of the same millisecond, and any other after.
	for _, move := range d.Moves {
		shade, at := idle, move.At.Add(time.Nanosecond)
		if move.Fate == lane.Redriven || move.Fate == lane.Replayed {
			shade, at = busy, move.At.Add(-time.Nanosecond)
		}
		steps = append(steps, step{at, h.Li(h.Class(string(shade)), h.Div(h.Strong(g.Text(c.say(fateWords[move.Fate]))), h.Small(when(move.At))))})
	}
	for _, a := range d.Attempts {
		shade := good
		if a.Error != "" {
			shade = bad
		}
		steps = append(steps, step{a.At, h.Li(h.Class(string(shade)),
			h.Div(h.Strong(g.Text(verdict(&a))), h.Small(when(a.At)), h.Small(g.Textf("attempt %d · %s", a.Number, latency(&a)))),
			g.If(a.Endpoint != "", h.Small(code(a.Endpoint))), g.If(a.Response != "", verbatim(a.Response)))})
	}
	slices.SortStableFunc(steps, func(a, b step) int { return a.at.Compare(b.at) })
	nodes := make(g.Group, len(steps))
	for i := range steps {
		nodes[i] = steps[i].node
	}
	return nodes
}
