package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// followWait is the long poll of a command that runs until it is stopped.
const followWait = 20

type receiveCommand struct {
	Name       string        `arg:"" help:"QUEUE or TOPIC/GROUP."`
	Command    []string      `arg:"" optional:"" passthrough:"partial" sep:"none" help:"After --, a program to run for each message, with the body as its standard input. Exit code 0 deletes the message."`
	Count      int           `short:"n" xor:"amount" placeholder:"1" help:"The most messages to take."`
	All        bool          `xor:"amount,keep" help:"Take messages until none is left."`
	Follow     bool          `xor:"keep" help:"Keep waiting for messages, until interrupted or --count is reached."`
	Wait       units.Seconds `default:"1s" help:"How long to wait for a message, up to 30s."`
	Keep       bool          `xor:"keep,delete" help:"Do not delete the messages: they return when their lease ends."`
	Delete     bool          `xor:"delete" help:"Delete what is written to a pipe, though its reader may fail. Needed there for more than one message."`
	Visibility units.Seconds `placeholder:"DURATION" help:"The length of the lease. By default the queue's, or 30s with a command."`
	Raw        bool          `help:"Put no line break after a body."`
	LiteTopic  []string      `placeholder:"NAME" help:"The Lite topics to take from, in a LITE_SELECTIVE group."`
	Remote
}

func (c *receiveCommand) Run(ctx context.Context, streams Streams) error {
	if c.Count < 0 {
		return usage("--count must be positive")
	}
	if err := c.checkDestination(streams.Out); err != nil {
		return err
	}
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	r := reception{
		from: api.Queue(c.Name).Receiver, limit: c.Count, follow: c.Follow, keep: c.Keep, asJSON: c.JSON, raw: c.Raw,
		request: wire.Receive{WaitSeconds: int64(c.Wait), VisibilitySeconds: int64(c.Visibility), LiteTopics: c.LiteTopic},
	}
	if topic, group, found := strings.Cut(c.Name, "/"); found {
		// A receive would create the group, and a mistyped one would collect messages unseen.
		handle := api.Topic(topic).Group(group)
		if _, err := handle.Get(ctx); err != nil {
			return err
		}
		r.from = handle.Receiver
	}
	if c.Count == 0 && !c.All && !c.Follow {
		r.limit = 1
	}
	run := r.run
	if len(c.Command) > 0 {
		run = (&execution{reception: r, command: c.Command[1:]}).run
	}
	taken, err := run(ctx, streams)
	if err == nil && taken == 0 && !c.Follow {
		return failWith(exitEmpty, "no message came within %v", c.Wait)
	}
	return err
}

// checkDestination refuses, before any message is taken, an output or a command that could lose it.
func (c *receiveCommand) checkDestination(out io.Writer) error {
	switch {
	case len(c.Command) == 0:
		many := c.Count > 1 || c.Count == 0 && (c.All || c.Follow)
		if many && !c.Keep && !c.Delete && hasMode(out, os.ModeNamedPipe|os.ModeSocket) {
			return usage("a pipe cannot say whether its reader has dealt with a message, so nothing was taken.\n" +
				"Use kurir move for another queue, or -- COMMAND to run a program for each message. --delete deletes them anyway")
		}
		return nil
	case c.Command[0] != "--" || len(c.Command) == 1:
		return usage("name one queue or group, and put a command after --")
	case c.Keep:
		return usage("--keep does not go with a command, whose exit code says whether to delete")
	}
	if _, err := exec.LookPath(c.Command[1]); err != nil {
		return usage("%v", err)
	}
	return nil
}

// hasMode reports whether a stream is a file of one of the types in mode.
func hasMode(stream any, mode os.FileMode) bool {
	file, is := stream.(*os.File)
	if !is {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&mode != 0
}

// reception prints messages, and deletes each once it is written.
type reception struct {
	from    client.Receiver
	request wire.Receive
	// limit is 0 for none.
	limit                     int
	follow, keep, asJSON, raw bool
}

func (r *reception) run(ctx context.Context, streams Streams) (taken int, err error) {
	if r.follow {
		r.request.WaitSeconds = followWait
	}
	lasting := context.WithoutCancel(ctx)
	// request.Ack holds the receipts of what has been written, for the next receive to carry.
	for r.limit == 0 || taken < r.limit {
		r.request.Max = model.MaxBatch
		if r.limit > 0 {
			r.request.Max = min(r.limit-taken, model.MaxBatch)
		}
		got, err := r.from.Receive(ctx, r.request)
		if err != nil {
			if r.follow {
				err = unlessInterrupted(ctx, err)
			}
			return taken, errors.Join(err, r.ackRest(lasting, true))
		}
		r.request.Ack = nil
		if err := r.deliver(lasting, streams, got); err != nil {
			return taken, err
		}
		if len(got.Messages) == 0 && !r.follow {
			return taken, nil
		}
		taken += len(got.Messages)
	}
	return taken, r.ackRest(lasting, false)
}

// unlessInterrupted drops the error of an interrupt, which is how following ends.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return nil
}

// deliver writes the messages that a receive brought, unless it failed to delete the ones before.
func (r *reception) deliver(ctx context.Context, streams Streams, got wire.Received) error {
	receipts := receiptsOf(got.Messages)
	err := checkDeleted(got.AckResults, nil)
	if len(receipts) == 0 {
		return err
	}
	if err == nil {
		if err = r.write(streams.Out, got.Messages); err != nil {
			err = fmt.Errorf("%w; what could not be written was not deleted", err)
		}
	}
	if err != nil {
		_, _ = r.from.Extend(ctx, wire.Extend{Receipts: receipts, Untried: true}) // if not, the leases lapse
	} else if !r.keep {
		r.request.Ack = receipts
	}
	return err
}

func receiptsOf(batch []wire.Message) []string {
	receipts := make([]string, len(batch))
	for i := range batch {
		receipts[i] = batch[i].Receipt
	}
	return receipts
}

// ackRest deletes what no receive is going to. If a receive broke off, it may have spent the receipts.
func (r *reception) ackRest(ctx context.Context, maybeSpent bool) error {
	if len(r.request.Ack) == 0 {
		return nil
	}
	results, err := r.from.Ack(ctx, r.request.Ack...)
	if maybeSpent {
		results = slices.DeleteFunc(results, func(result wire.Result) bool { return result.Code == model.StaleReceipt })
	}
	return checkDeleted(results, err)
}

func checkDeleted(results []wire.Result, err error) error {
	for _, result := range results {
		err = cmp.Or(err, result.Err())
	}
	if err != nil {
		return fmt.Errorf("some messages were printed but may come again (a slow reader needs a longer --visibility): %w", err)
	}
	return nil
}

// write gives a pipe or a file the exact bodies, and returns once a file has them on disk.
func (r *reception) write(out io.Writer, batch []wire.Message) error {
	var text bytes.Buffer
	terminal := isTerminal(out)
	for i := range batch {
		message := &batch[i]
		switch {
		case r.asJSON:
			if !r.keep {
				message.Receipt = ""
			}
			if err := printJSON(&text, message); err != nil {
				return err
			}
		case terminal:
			text.WriteString(plainLines(message.Text()) + "\n")
		case r.raw:
			text.WriteString(message.Text())
		default:
			text.WriteString(message.Text() + "\n")
		}
	}
	if _, err := text.WriteTo(out); err != nil {
		return err
	}
	if file, is := out.(*os.File); is {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file.Sync()
		}
	}
	return nil
}
