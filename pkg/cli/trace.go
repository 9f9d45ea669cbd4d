package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// maxTraced bounds the stories of a deduplication id that was used again and again.
const maxTraced = 10

type traceCommand struct {
	Topic string `arg:"" help:"The topic."`
	ID    string `arg:"" help:"The message's id, or the deduplication id that its sender gave it."`
	Remote
}

func (c *traceCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	return c.print(ctx, api.Topic(c.Topic), streams)
}

func (c *traceCommand) print(ctx context.Context, topic client.Topic, streams Streams) error {
	stories, err := c.find(ctx, topic, streams)
	if err != nil {
		return err
	}
	for i := range stories {
		switch {
		case c.JSON:
			err = printJSON(streams.Out, &stories[i])
		case i > 0:
			fmt.Fprintln(streams.Out)
			fallthrough
		default:
			err = printStory(streams.Out, &stories[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *traceCommand) find(ctx context.Context, topic client.Topic, streams Streams) (stories []wire.Story, err error) {
	id := strings.TrimSpace(c.ID)
	if id == "" {
		return nil, usage("the id is empty")
	}
	story, err := topic.Trace(ctx, id)
	if code := client.CodeOf(err); code != model.NotFound && code != model.InvalidArgument && code != model.InvalidName {
		return []wire.Story{story}, err
	}
	for message, err := range topic.Published(client.PublishedOptions{DeduplicationID: id, PageSize: maxTraced + 1}).All(ctx) {
		if err != nil {
			return nil, err
		}
		if len(stories) == maxTraced {
			streams.say("These are the newest %d. List all with: kurir topic messages %s --deduplication-id ID", maxTraced, c.Topic)
			break
		}
		if story, err = topic.Trace(ctx, message.ID); err != nil {
			return nil, err
		}
		stories = append(stories, story)
	}
	if len(stories) == 0 {
		return nil, failWith(exitNotFound,
			"the topic %s has no message with the id or deduplication id %q: it was never published there, or its history has expired", c.Topic, id)
	}
	return stories, nil
}

func printStory(out io.Writer, story *wire.Story) error {
	rows := newTable(out)
	rows.row("message", story.ID)
	switch {
	case story.Cancelled:
		rows.row("cancelled, was due", story.SentAt)
	case story.Held:
		rows.row("held since", story.SentAt)
	default:
		rows.row("published", story.SentAt)
	}
	if !story.DueAt.IsZero() {
		rows.row("due", story.DueAt)
	}
	if story.Tag != "" {
		rows.row("tag", story.Tag)
	}
	if story.DeduplicationID != "" {
		rows.row("deduplication id", story.DeduplicationID)
	}
	if story.Message != nil {
		rows.row("body", brief(story.Message.Text()))
	}
	if len(story.Deliveries) == 0 {
		rows.row("deliveries", "none: it met no subscription")
	}
	for i := range story.Deliveries {
		d := &story.Deliveries[i]
		fmt.Fprintf(rows.columns, "\n%s: %s\n", plain(d.Subscription), plain(explainState(d)))
		if earlier := d.AttemptCount - len(d.Attempts); earlier > 0 {
			fmt.Fprintf(rows.columns, "  (%d earlier attempts)\n", earlier)
		}
		for _, step := range stepsOf(d) {
			rows.row(append([]any{"  " + showCell(step.at)}, step.cells...)...)
		}
	}
	return rows.flush()
}

func explainState(d *wire.Delivery) string {
	switch {
	case d.State == wire.Dead:
		return "dead: " + d.Reason
	case d.State == wire.Unknown:
		return "unknown: it has left the backlog, and no record says how"
	case d.NextTry.After(time.Now()):
		return d.State + ", next try at " + showCell(d.NextTry)
	}
	return d.State
}

// storyStep is an attempt or a move.
type storyStep struct {
	at    time.Time
	cells []any
}

func stepsOf(d *wire.Delivery) (steps []storyStep) {
	for _, a := range d.Attempts {
		cells := []any{fmt.Sprint("attempt ", a.Attempt), a.Endpoint, fmt.Sprint(a.LatencyMillis, "ms"), outcomeOf(&a)}
		if a.Response != "" {
			cells = append(cells, brief(strings.TrimSpace(a.Response)))
		}
		steps = append(steps, storyStep{a.At, cells})
	}
	for _, move := range d.Moves {
		step := storyStep{move.At, []any{move.Kind}}
		// Within one millisecond, what gives a message a new life comes before its attempt.
		if move.Kind == "redriven" || move.Kind == "replayed" {
			steps = slices.Insert(steps, 0, step)
		} else {
			steps = append(steps, step)
		}
	}
	slices.SortStableFunc(steps, func(a, b storyStep) int { return a.at.Compare(b.at) })
	return steps
}

func outcomeOf(a *wire.Attempt) string {
	switch {
	case a.Error != "":
		return a.Error
	case a.Status != 0:
		return fmt.Sprint("the endpoint answered ", a.Status)
	}
	return "accepted"
}

type publishedCommand struct {
	Name            string `arg:"" help:"${name}"`
	Tag             string `help:"Only messages with this tag."`
	From            moment `placeholder:"TIME" help:"Only those published from this time on. It may be a duration ago, such as 2h."`
	To              moment `placeholder:"TIME" help:"Only those published before this time."`
	DeduplicationID string `placeholder:"ID" help:"Only those that their sender gave this deduplication id or message id."`
	Limiting
	Remote
}

func (c *publishedCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	list := api.Topic(c.Name).Published(client.PublishedOptions{
		Tag: c.Tag, From: time.Time(c.From), To: time.Time(c.To), DeduplicationID: c.DeduplicationID, PageSize: c.pageSize(),
	})
	shape := layout[wire.Published]{[]any{"MESSAGE", "PUBLISHED", "TAG", "DEDUPLICATION ID"}, func(m *wire.Published) []any {
		var published any = m.SentAt
		switch {
		case m.Held:
			published = "held until " + showCell(m.DueAt)
		case m.Cancelled:
			published = "cancelled"
		}
		return []any{m.ID, published, m.Tag, m.DeduplicationID}
	}}
	return printList(streams, c.JSON, list.All(ctx), shape, c.Limit)
}

type deliveriesCommand struct {
	State string `placeholder:"STATE" help:"Only those that are delivered, waiting, retrying, dead, filtered, discarded or unknown."`
	Limiting
	OneSubscription
}

func (c *deliveriesCommand) Run(ctx context.Context, streams Streams) error {
	shape := layout[wire.Delivery]{[]any{"MESSAGE", "PUBLISHED", "TAG", "STATE", "ATTEMPTS", "LAST ATTEMPT"}, func(d *wire.Delivery) []any {
		var last string
		if n := len(d.Attempts); n > 0 {
			last = showCell(d.Attempts[n-1].At) + " " + brief(outcomeOf(&d.Attempts[n-1]))
		}
		return []any{d.MessageID, d.SentAt, d.Tag, d.State, d.AttemptCount, last}
	}}
	return c.with(func(sub client.Subscription) error {
		return printList(streams, c.JSON, sub.Deliveries(client.DeliveryOptions{State: c.State, PageSize: c.pageSize()}).All(ctx), shape, c.Limit)
	})
}
