package cli

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/wire"
)

type transactionCommands struct {
	List     transactionListCommand `cmd:"" aliases:"ls" help:"List a topic's half messages, with those that became dead letters."`
	Commit   commitCommand          `cmd:"" help:"Publish half messages by their ids."`
	Rollback rollbackCommand        `cmd:"" help:"Discard half messages by their ids."`
}

type transactionListCommand struct {
	Topic string `arg:"" help:"The topic."`
	Browsing
	Remote
}

func (c *transactionListCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	shape := layout[wire.Message]{[]any{"MESSAGE", "SENT", "CHECKS", "GIVEN UP", "BODY"}, func(m *wire.Message) []any {
		var dead wire.DeadLetter
		if m.DeadLetter != nil {
			dead = *m.DeadLetter
		}
		return []any{m.ID, m.SentAt, m.Attempt, dead.At, brief(m.Text())}
	}}
	return printList(streams, c.JSON, api.Topic(c.Topic).Transactions(c.options()).All(ctx), shape, c.Limit)
}

// Ending names the half messages whose transactions a command ends.
type Ending struct {
	Topic string   `arg:"" help:"The topic."`
	ID    []string `arg:"" help:"The messages' ids."`
	Remote
}

func (e *Ending) end(ctx context.Context, streams Streams, commit bool) error {
	api, err := e.connect(nil)
	if err != nil {
		return err
	}
	topic := api.Topic(e.Topic)
	if commit {
		return byReceipt(ctx, streams, e.ID, topic.Transactions, topic.Commit, "Committed")
	}
	return byReceipt(ctx, streams, e.ID, topic.Transactions, topic.Cancel, "Rolled back")
}

type commitCommand struct{ Ending }

func (c *commitCommand) Run(ctx context.Context, streams Streams) error {
	return c.end(ctx, streams, true)
}

type rollbackCommand struct{ Ending }

func (c *rollbackCommand) Run(ctx context.Context, streams Streams) error {
	return c.end(ctx, streams, false)
}
