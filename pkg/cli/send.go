package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"

	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// batchBytes keeps a request within Lambda's 6 MB, though JSON may take six bytes for one.
const batchBytes = 700 << 10

func messages(count int) string { return english.Plural(count, "message", "") }

type sendCommand struct {
	Queue string `arg:"" help:"The queue."`
	Drafting
}

func (c *sendCommand) Run(ctx context.Context, streams Streams) error {
	return c.send(ctx, streams, "", func(api *client.Client) client.Sender { return api.Queue(c.Queue).Sender })
}

type publishCommand struct {
	Topic     string `arg:"" help:"The topic."`
	LiteTopic string `placeholder:"NAME" help:"Needed on a topic of type lite."`
	Drafting
}

func (c *publishCommand) Run(ctx context.Context, streams Streams) error {
	return c.send(ctx, streams, c.LiteTopic, func(api *client.Client) client.Sender { return api.Topic(c.Topic).Sender })
}

// Drafting holds the bodies of a send or a publish, and what goes with each.
type Drafting struct {
	Body            []string          `arg:"" optional:"" sep:"none" help:"A message each. Without any, each line of standard input is one."`
	File            []string          `short:"f" sep:"none" xor:"source" placeholder:"FILE" help:"Send a whole file, or - for standard input, as one message, byte for byte."`
	Lines           string            `xor:"source" placeholder:"FILE" help:"Send each line of a file that is not blank."`
	Tag             string            `help:"What TAG filters read."`
	Property        map[string]string `short:"p" mapsep:"none" placeholder:"NAME=VALUE" help:"What SQL92 filters read."`
	Delay           *units.Seconds    `xor:"when" placeholder:"DURATION" help:"Deliver after this."`
	DeliverAt       future            `xor:"when" placeholder:"TIME" help:"Hold until this time, or for a duration such as 30d, and send then."`
	Priority        int               `placeholder:"8" help:"1 (first) to 16."`
	OrderKey        string            `placeholder:"KEY" help:"Messages with the same key leave in order."`
	DeduplicationID string            `placeholder:"ID" help:"For one message: a repeat within 5 minutes stores nothing new."`
	Remote
}

func (d *Drafting) send(ctx context.Context, streams Streams, liteTopic string, to func(*client.Client) client.Sender) error {
	whole := len(d.Body) + len(d.File)
	switch {
	case len(d.Body) > 0 && (len(d.File) > 0 || d.Lines != ""):
		return usage("give bodies as arguments or in files, not both")
	case len(d.Body) == 1 && d.Body[0] == standardStream:
		d.Body, whole = nil, 0
	}
	if d.DeduplicationID != "" && whole != 1 {
		return usage("--deduplication-id is for one message: all after the first would be dropped as repeats")
	}
	api, err := d.connect(nil)
	if err != nil {
		return err
	}
	if at := time.Time(d.DeliverAt); !at.IsZero() && time.Since(at) > time.Second {
		streams.say("%s has passed, so nothing is held.", at.Format(time.RFC3339))
	}
	b := &batcher{to: to(api), out: bufio.NewWriter(streams.Out), asJSON: d.JSON, unit: "message", shared: wire.Draft{
		Tag: d.Tag, Properties: d.Property, DelaySeconds: (*int64)(d.Delay), DeliverAt: time.Time(d.DeliverAt), Priority: d.Priority,
		OrderKey: d.OrderKey, LiteTopic: liteTopic, DeduplicationID: d.DeduplicationID,
	}}
	if whole == 0 {
		return sendLines(ctx, streams, d.Lines, b)
	}
	bodies := d.Body
	for _, path := range d.File {
		body, err := readBody(ctx, streams, path)
		if err != nil {
			return err
		}
		bodies = append(bodies, body)
	}
	for i, body := range bodies {
		if err := b.add(ctx, i+1, body); err != nil {
			return err
		}
	}
	return b.flush(ctx)
}

func readBody(ctx context.Context, streams Streams, path string) (string, error) {
	in, err := streams.open(ctx, path)
	if err != nil {
		return "", err
	}
	defer in.Close()
	body, err := io.ReadAll(io.LimitReader(in, model.MaxBodyLimit+1))
	if len(body) > model.MaxBodyLimit {
		err = fmt.Errorf("%s is larger than the 4 MiB that a message can be; --lines sends a message for each line", path)
	}
	return string(body), err
}

// batcher sends one batch at a time, so that order holds and a failure has one place.
type batcher struct {
	to     client.Sender
	shared wire.Draft
	out    *bufio.Writer
	asJSON bool
	// unit is what the numbers of bodies count.
	unit string
	// progress, if set, is shown in place of ids.
	progress *progressbar.ProgressBar

	drafts            []wire.Draft
	size, first, last int
	sent              int
}

func (b *batcher) add(ctx context.Context, number int, body string) error {
	if len(b.drafts) == model.MaxBatch || b.size+len(body) > batchBytes {
		if err := b.flush(ctx); err != nil {
			return err
		}
	}
	if len(b.drafts) == 0 {
		b.first = number
	}
	draft := b.shared
	draft.Body = body
	b.drafts, b.size, b.last = append(b.drafts, draft), b.size+len(body), number
	return nil
}

func (b *batcher) flush(ctx context.Context) error {
	if len(b.drafts) == 0 {
		return nil
	}
	if ctx.Err() != nil {
		return b.stoppedAt(b.first, ctx.Err())
	}
	// An interrupt lets the request finish, so that its outcome is known.
	results, err := b.to.Send(context.WithoutCancel(ctx), b.drafts...)
	if answered, is := errors.AsType[*client.Error](err); is && answered.Status < http.StatusInternalServerError {
		return b.stoppedAt(b.first, err)
	} else if err != nil {
		return fmt.Errorf("%w\nSent %s. Whether %ss %d to %d were stored is unknown", err, messages(b.sent), b.unit, b.first, b.last)
	}
	b.drafts, b.size, b.sent = b.drafts[:0], 0, b.sent+len(results)
	for i := range results {
		if b.asJSON {
			_ = printJSON(b.out, &results[i]) // Flush reports it
		} else if b.progress == nil {
			fmt.Fprintln(b.out, plain(results[i].ID))
		}
	}
	if b.progress != nil {
		_ = b.progress.Add(len(results))
	}
	return b.out.Flush()
}

func (b *batcher) stoppedAt(number int, cause error) error {
	if b.sent == 0 {
		return fmt.Errorf("%w; nothing was sent", cause)
	}
	return fmt.Errorf("%w\nSent %s, and nothing from %s %d on", cause, messages(b.sent), b.unit, number)
}
