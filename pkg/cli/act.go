package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Choosing holds the flag that narrows a command to some messages.
type Choosing struct {
	ID []string `placeholder:"ID" help:"Only these messages, up to 100."`
}

// Validate is called by kong. An unset shell variable must not mean all.
func (c Choosing) Validate() error {
	if c.ID != nil && len(c.ID) == 0 {
		return usage("--id is empty")
	}
	return nil
}

type redriveCommand struct {
	Choosing
	Holder
}

func (c *redriveCommand) Run(ctx context.Context, streams Streams) error {
	found, err := c.find(ctx)
	if err != nil {
		return err
	}
	progress, err := found.Redrive(ctx, wire.Redrive{MessageIDs: c.ID})
	if err != nil {
		return err
	}
	return c.printProgress(streams, "Redrove", progress)
}

type retryCommand struct {
	Choosing
	OneSubscription
}

func (c *retryCommand) Run(ctx context.Context, streams Streams) error {
	return c.with(func(sub client.Subscription) error {
		progress, err := sub.Retry(ctx, wire.Retry{MessageIDs: c.ID})
		if err != nil {
			return err
		}
		return c.printProgress(streams, "Brought forward", progress)
	})
}

type replayCommand struct {
	From        moment `xor:"by" placeholder:"TIME" help:"The first publish time: earliest, a time, or a duration ago such as 2h."`
	To          moment `placeholder:"TIME" help:"The publish time to stop before. By default now."`
	LiteTopic   string `xor:"by" placeholder:"NAME" help:"Replay this Lite topic, by offset."`
	FromOffset  int64  `placeholder:"N" help:"The first offset in it."`
	SkipWaiting bool   `help:"Leave out the messages that are still in the backlog."`
	Choosing
	Consent
	Holder
}

func (c *replayCommand) Run(ctx context.Context, streams Streams) error {
	ranged := !time.Time(c.From).IsZero() || c.LiteTopic != ""
	switch {
	case !strings.Contains(c.Name, "/"):
		return usage("only a topic keeps its past: name TOPIC/SUBSCRIPTION or TOPIC/GROUP")
	case !ranged && c.ID == nil:
		return usage("say where to begin, with --from or --lite-topic, or name messages with --id")
	case ranged && c.ID != nil:
		return usage("give either --id or a range, not both")
	}
	found, err := c.find(ctx)
	if err != nil {
		return err
	}
	if err := c.confirm(ctx, streams, "deliver messages to %s that it may have had already", c.Name); err != nil {
		return err
	}
	progress, err := found.replayer.Replay(ctx, wire.Replay{
		From: time.Time(c.From), To: time.Time(c.To), LiteTopic: c.LiteTopic, FromOffset: c.FromOffset, SkipWaiting: c.SkipWaiting, MessageIDs: c.ID,
	})
	if err != nil {
		return err
	}
	return c.printProgress(streams, "Replayed", progress)
}

type purgeCommand struct {
	DeadLetters bool `help:"Delete the dead letters instead of the backlog."`
	Choosing
	Consent
	Holder
}

func (c *purgeCommand) Run(ctx context.Context, streams Streams) error {
	found, err := c.find(ctx)
	if err != nil {
		return err
	}
	what, purge := "the backlog", wire.Purge{DeadLetters: c.DeadLetters, MessageIDs: c.ID}
	if c.DeadLetters {
		what = "the dead letters"
	}
	if c.ID != nil {
		what = messages(len(c.ID)) + " from " + what
	}
	if err := c.confirm(ctx, streams, "delete %s of %s", what, c.Name); err != nil {
		return err
	}
	if c.ID != nil {
		progress, err := found.PurgeMessages(ctx, purge)
		if err != nil {
			return err
		}
		return c.printProgress(streams, "Deleted", progress)
	}
	if err := found.Purge(ctx, purge); err != nil {
		return err
	}
	streams.say("Deleted %s of %s.", what, c.Name)
	return nil
}

// printProgress fails, after printing, if a message that was named by its id was not acted on.
func (r *Remote) printProgress(streams Streams, did string, progress wire.Progress) (err error) {
	switch {
	case r.JSON:
		err = printJSON(streams.Out, progress)
	case progress.Done:
		_, err = fmt.Fprintf(streams.Out, "%s %s.\n", did, messages(progress.Messages))
	default:
		_, err = fmt.Fprintf(streams.Out, "%s %s so far. The server does the rest in the background, even across a restart.\n"+
			"To stop it: kurir job stop %s\n", did, messages(progress.Messages), plain(progress.Job))
	}
	if err != nil {
		return err
	}
	var failures []string
	code := exitNotFound
	for _, result := range progress.Results {
		if result.OK {
			continue
		}
		failures = append(failures, result.MessageID+": "+result.Detail)
		if result.Code != model.NotFound {
			code = exitFailed
		}
	}
	if failures == nil {
		return nil
	}
	return failWith(code, "nothing was done with %d of the %d ids:\n%s", len(failures), len(progress.Results), strings.Join(failures, "\n"))
}
