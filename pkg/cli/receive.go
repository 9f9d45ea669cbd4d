package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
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
	Count      int           `short:"n" xor:"amount" placeholder:"1" help:"The most messages to take."`
	All        bool          `xor:"amount,keep" help:"Take messages until none is left."`
	Follow     bool          `xor:"keep" help:"Keep waiting for messages, until interrupted or --count is reached."`
	Wait       units.Seconds `default:"1s" help:"How long to wait for a message, up to 30s."`
	Keep       bool          `xor:"keep" help:"Do not delete the messages: they return when their lease ends."`
	Visibility units.Seconds `placeholder:"DURATION" help:"The length of the lease. By default the queue's."`
	Raw        bool          `help:"Put no line break after a body."`
	LiteTopic  []string      `placeholder:"NAME" help:"The Lite topics to take from, in a LITE_SELECTIVE group."`
	Remote
}

func (c *receiveCommand) Run(ctx context.Context, streams Streams) error {
	if c.Count < 0 {
		return usage("--count must be positive")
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
	taken, err := r.run(ctx, streams)
	if err == nil && taken == 0 && !c.Follow {
		return failWith(exitEmpty, "no message came within %v", c.Wait)
	}
	return err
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
			if r.follow && ctx.Err() != nil {
				err = nil // an interrupt is how following ends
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

// deliver writes the messages that a receive brought, unless it failed to delete the ones before.
func (r *reception) deliver(ctx context.Context, streams Streams, got wire.Received) error {
	receipts := make([]string, len(got.Messages))
	for i := range got.Messages {
		receipts[i] = got.Messages[i].Receipt
	}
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
