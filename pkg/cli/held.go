package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// future is a time, typed as a date, as a date and time, or as a duration from now.
type future time.Time

func (f *future) UnmarshalText(text []byte) error {
	at, ok := parseTime(strings.TrimSpace(string(text)), 1)
	if !ok {
		return fmt.Errorf("%.64q is neither a time such as 2027-01-31 08:00 nor a duration such as 30d", text)
	}
	*f = future(at)
	return nil
}

// destination reads queue/NAME or topic/NAME, and returns what follows a further slash.
func destination(api *client.Client, path string) (to client.Sender, rest string, err error) {
	kind, within, _ := strings.Cut(path, "/")
	name, rest, _ := strings.Cut(within, "/")
	switch kind = strings.TrimSuffix(strings.ToLower(kind), "s"); {
	case name != "" && kind == "queue":
		return api.Queue(name).Sender, rest, nil
	case name != "" && kind == "topic":
		return api.Topic(name).Sender, rest, nil
	}
	return to, "", usage("%.256q must start with queue/NAME or topic/NAME", path)
}

type heldCommands struct {
	List   heldListCommand   `cmd:"" aliases:"ls" help:"List the messages that wait for their time, the soonest first."`
	Cancel heldCancelCommand `cmd:"" help:"Cancel held messages by their ids."`
}

// Addressed is the start of a command on a queue or a topic.
type Addressed struct {
	Name string `arg:"" help:"queue/NAME or topic/NAME."`
	Remote
}

func (a *Addressed) open() (client.Sender, error) {
	api, err := a.connect(nil)
	if err != nil {
		return client.Sender{}, err
	}
	to, rest, err := destination(api, a.Name)
	if rest != "" {
		err = usage("%.256q must be queue/NAME or topic/NAME", a.Name)
	}
	return to, err
}

type heldListCommand struct {
	Browsing
	Addressed
}

func (c *heldListCommand) Run(ctx context.Context, streams Streams) error {
	to, err := c.open()
	if err != nil {
		return err
	}
	shape := layout[wire.Message]{[]any{"MESSAGE", "DUE", "TAG", "BODY"}, func(m *wire.Message) []any {
		return []any{m.ID, m.VisibleAt, m.Tag, brief(m.Text())}
	}}
	return printList(streams, c.JSON, to.Held(c.options()).All(ctx), shape, c.Limit)
}

type heldCancelCommand struct {
	Addressed
	ID []string `arg:"" help:"The messages' ids."`
}

func (c *heldCancelCommand) Run(ctx context.Context, streams Streams) error {
	to, err := c.open()
	if err != nil {
		return err
	}
	return byReceipt(ctx, streams, c.ID, to.Held, to.Cancel, "Cancelled")
}

// byReceipt finds the receipt of each message in a list, and then acts on them all.
func byReceipt(
	ctx context.Context, streams Streams, ids []string, list func(client.BrowseOptions) client.List[wire.Message],
	act func(context.Context, ...string) ([]wire.Result, error), done string,
) error {
	receipts := make([]string, len(ids))
	for i, id := range ids {
		ids[i] = strings.TrimSpace(id)
		if ids[i] == "" {
			return usage("a message id cannot be empty")
		}
		found, err := list(client.BrowseOptions{MessageID: ids[i]}).Collect(ctx)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return failWith(exitNotFound, "the message %s does not wait there; nothing was changed", ids[i])
		}
		receipts[i] = found[0].Receipt
	}
	for i, receipt := range receipts {
		results, err := act(ctx, receipt)
		if err == nil {
			err = results[0].Err()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", ids[i], err)
		}
		streams.say("%s %s.", done, ids[i])
	}
	return nil
}
