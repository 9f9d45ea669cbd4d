package console

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
)

var replayPresets = []time.Duration{15 * time.Minute, time.Hour, 6 * time.Hour, model.Day, 7 * model.Day}

// rangeFields are the inputs that choose what to replay.
func rangeFields(topic *model.Topic, chosen *backlog.Range) []field {
	fields := []field{
		timeField("from", "From", "It is now "+timestamp(time.Now())+". Paste any time that these pages show.", &chosen.From),
		timeField("to", "Until", "Empty means now.", &chosen.To),
	}
	if topic.Type == model.LiteTopic {
		fields = append(fields,
			field{name: "liteTopic", label: "Lite topic", hint: "Replays only this one. The times may then be empty.", read: into(&chosen.LiteTopic)},
			field{name: "offset", label: "From offset", value: "0", input: numberInput, read: func(typed string) error {
				offset, err := parseNumber(typed)
				chosen.FromOffset = int64(offset)
				return err
			}})
	}
	return fields
}

// readRange reads the range in the query or the posted form.
func readRange(c *call, topic *model.Topic) (fields []field, chosen backlog.Range, err error) {
	chosen.SkipWaiting = true
	fields, given := rangeFields(topic, &chosen), c.query
	if c.Method == http.MethodPost {
		given = c.Form
	}
	err = readFields(fields, given)
	return fields, chosen, err
}

// replayRangePage asks what to replay. It changes nothing: replayForm then counts, and asks again.
func replayRangePage(c *call) (*page, error) {
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, c.ref())
	if err != nil {
		return nil, err
	}
	fields, _, _ := readRange(c, s.Topic) // replayForm reports what is wrong
	title, action := "Replay to "+s.Ref.Name, pathOf(s.Ref)+"/replay"
	preset := func(label string, age time.Duration) g.Node {
		return link(withParameter(action, "from", timestamp(time.Now().Add(-age))), label)
	}
	var presets []g.Node
	for _, age := range replayPresets {
		if age < s.Topic.Retention {
			presets = append(presets, preset("Last "+exactly(age), age))
		}
	}
	return &page{title: title, content: h.Div(h.Class("card narrow"),
		h.H1(g.Text(title)),
		h.P(h.Class("muted"), g.Text(c.say("Delivers again what was published and passes the filter, even if it was delivered before. ")+
			"Messages are kept for "+exactly(s.Topic.Retention)+". The next page says how many, before anything is sent.")),
		pills("Common ranges", append(presets, link(withParameter(action, "from", timestamp(s.Topic.Created)), "All that is kept"),
			link(pathOf(s.Ref)+"/resend", "By message id"))...),
		h.Form(h.Action(action), g.Map(fields, func(f field) g.Node { return f.node(false) }),
			h.Div(h.Class("actions"), h.Button(h.Class("primary"), g.Text("Count")), button(pathOf(s.Ref), "Cancel"))),
	)}, nil
}

func replayForm(c *call) (*form, error) {
	ref := c.ref()
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, ref)
	if err != nil {
		return nil, err
	}
	_, chosen, problem := readRange(c, s.Topic)
	if problem == nil && chosen.From.IsZero() && chosen.LiteTopic == "" {
		problem = invalid("say from when to replay")
	}
	f := &form{title: "Replay to " + ref.Name, back: pathOf(ref) + "/replay-range?" + c.query.Encode()}
	f.submit = func() (*page, error) {
		if problem != nil {
			return nil, problem
		}
		progress, err := c.broker.Backlogs.Replay(c.Context(), c.who, ref, chosen)
		return c.progressed(pathOf(ref), "Replayed", progress), err
	}
	if problem == nil && c.Method == http.MethodPost {
		f.button = "Replay" // the count has been seen, and is not worth making again
	} else if problem == nil {
		problem = f.countReplay(c, &s, chosen)
	}
	if problem != nil && c.Method != http.MethodPost {
		f.detail = alert(c, c.explain(problem))
	}
	return f.about(ref, metaOf(&s)), nil
}

// countReplay makes the form say what a replay would do.
func (f *form) countReplay(c *call, s *inspect.Standing, chosen backlog.Range) error {
	messages, whole, err := c.broker.Backlogs.CountReplay(c.Context(), c.who, s.Ref, chosen)
	if err != nil {
		return err
	}
	count := plural(messages, "message")
	if !whole {
		count = "at least " + count
	}
	f.title, f.button = "Replay "+count+" to "+s.Ref.Name+"?", "Replay"
	f.intro = "Those that are still waiting for their first delivery are left out."
	until := g.Text("the moment you confirm")
	if !chosen.To.IsZero() {
		until = when(chosen.To)
	}
	f.detail = h.Dl(h.Class("facts"),
		g.If(!chosen.From.IsZero(), fact("From", when(chosen.From))), fact("Until", until),
		g.If(chosen.LiteTopic != "", textFact("Lite topic", chosen.LiteTopic+", from offset "+strconv.FormatInt(chosen.FromOffset, 10))))
	return nil
}

// resendForm replays single messages. A delivery's Resend button posts to it too.
func resendForm(c *call) (*form, error) {
	s, err := c.broker.Inspector.Standing(c.Context(), c.who, c.ref())
	if err != nil {
		return nil, err
	}
	var typed string
	f := &form{
		title: "Resend messages to " + s.Ref.Name, button: "Resend", back: pathOf(s.Ref),
		fields: []field{{name: "ids", label: "Message ids", hint: "Up to 100, one a line.", rows: 4, required: true, read: into(&typed)}},
		submit: func() (*page, error) {
			ids, next := c.PostForm[idParameter], c.originOr(pathOf(s.Ref))
			if ids == nil {
				ids, next = strings.Fields(strings.ReplaceAll(typed, ",", " ")), pathOf(s.Ref)
			}
			results, err := c.broker.Backlogs.ReplayMessages(c.Context(), c.who, s.Ref, ids)
			return c.reported(next, "Resent", results), err
		},
	}
	return f.about(s.Ref, metaOf(&s)), nil
}
