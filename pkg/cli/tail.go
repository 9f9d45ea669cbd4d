package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type tailCommand struct {
	Topic string `arg:"" help:"The topic."`
	From  start  `default:"latest" placeholder:"latest|earliest|TIME" help:"Where to begin. A time may be a duration ago, such as 10m."`
	Count int    `short:"n" placeholder:"N" help:"Stop after this many messages."`
	Filtering
	LiteTopic []string `placeholder:"NAME" help:"The Lite topics to follow, on a topic of type lite."`
	Remote
}

// overlap is how far a tail's group reaches back into what it read from the log, since a publish can
// be stored later than a younger one.
const overlap = 5 * time.Second

// tailing reads the past from a topic's log, which costs no copy, and the rest through a temporary group.
type tailing struct {
	*tailCommand
	topic   client.Topic
	streams Streams
	printed int
	// recent is what was printed from the log within overlap of the last, without the contents.
	recent []printedMessage
}

// printedMessage tells messages apart. An id alone does not, since a sender may give its own.
type printedMessage struct {
	id   string
	sent time.Time
}

func (c *tailCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	t := tailing{tailCommand: c, topic: api.Topic(c.Topic), streams: streams}
	from, err := wire.ParseStart(string(c.From))
	if err == nil && !from.IsZero() && len(c.LiteTopic) == 0 {
		from, err = t.printPast(ctx, from.Truncate(time.Millisecond)) // as the log and a group do
		c.From = start(from.Format(time.RFC3339Nano))
	}
	if err != nil || t.done() {
		return unlessInterrupted(ctx, err)
	}
	name := temporaryName("tail")
	group := t.topic.Group(name)
	settings := wire.GroupSettings{Filter: c.filter(), Start: (*string)(&c.From)}
	return temporarily(ctx, group.Resource, settings, "group delete "+c.Topic+"/"+name, func(ctx context.Context) error {
		streams.say("Following %s. Ctrl-C stops.", c.Topic)
		return unlessInterrupted(ctx, t.follow(ctx, group.Receiver))
	})
}

func (t *tailing) done() bool { return t.Count > 0 && t.printed == t.Count }

func (t *tailing) print(batch []wire.Message) error {
	if t.Count > 0 {
		batch = batch[:min(len(batch), t.Count-t.printed)]
	}
	t.printed += len(batch)
	return (&reception{asJSON: t.JSON}).write(t.streams.Out, batch)
}

// printPast prints the log up to its end, or up to a message that is still delayed or younger than this
// call. It returns where a group must start to get the rest.
func (t *tailing) printPast(ctx context.Context, from time.Time) (time.Time, error) {
	log := t.topic.Log(client.LogOptions{From: from, Filter: t.filter(), PageSize: model.MaxPage})
	// A younger message would move that start past publishes that were not stored yet when their page was read.
	began := time.Now()
	isLeftToGroup := func(m wire.Message) bool { return m.State == string(model.Delayed) || m.SentAt.After(began) }
	for page := (wire.Page[wire.Message]{}); ; {
		var err error
		if page, err = log.Page(ctx, page.NextCursor); err != nil {
			return from, err
		}
		if i := slices.IndexFunc(page.Items, isLeftToGroup); i >= 0 {
			page = wire.Page[wire.Message]{Items: page.Items[:i]}
		}
		for i := range page.Items {
			m := &page.Items[i]
			t.recent, from = append(t.recent, printedMessage{m.ID, m.SentAt}), model.Later(from, m.SentAt.Add(-overlap))
		}
		for len(t.recent) > 0 && t.recent[0].sent.Before(from) {
			t.recent = t.recent[1:]
		}
		if err := t.print(page.Items); err != nil || page.NextCursor == "" || t.done() {
			return from, err
		}
	}
}

func (t *tailing) follow(ctx context.Context, group client.Receiver) error {
	printed := make(map[printedMessage]bool, len(t.recent))
	for _, m := range t.recent {
		printed[m] = true
	}
	request := wire.Receive{Max: model.MaxBatch, WaitSeconds: followWait, LiteTopics: t.LiteTopic}
	for !t.done() {
		got, err := group.Receive(ctx, request)
		if err != nil {
			return err
		}
		request.Ack = receiptsOf(got.Messages)
		fresh := slices.DeleteFunc(got.Messages, func(m wire.Message) bool { return printed[printedMessage{m.ID, m.SentAt}] })
		if err := cmp.Or(checkDeleted(got.AckResults, nil), t.print(fresh)); err != nil {
			return err
		}
	}
	return nil
}
