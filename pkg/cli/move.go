package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// moveLeaseSeconds outlasts a send that runs into the client's timeout.
const moveLeaseSeconds = 120

type moveCommand struct {
	Source            string     `arg:"" help:"The queue to empty."`
	Target            string     `arg:"" help:"The queue to fill, which must exist."`
	Follow            bool       `help:"Keep moving what arrives or becomes due, until interrupted."`
	ToEndpoint        app.URL    `group:"Target" placeholder:"URL" help:"The target's server, if it is another."`
	ToAccessKeyID     app.Word   `group:"Target" name:"to-access-key-id" env:"KURIR_TO_ACCESS_KEY_ID" placeholder:"ID" help:"The id of a key for --to-endpoint."`
	ToAccessKeySecret app.Secret `group:"Target" env:"KURIR_TO_ACCESS_KEY_SECRET" placeholder:"SECRET" help:"Its secret. Prefer the variable: other users can see flags."`
	ToKeyFile         string     `group:"Target" type:"path" placeholder:"FILE" help:"Holds that key unless it is given."`
	Connection        `group:"Connection"`
}

// AfterApply is kong's hook. It refuses a key that would be ignored, but not one in the variables.
func (c *moveCommand) AfterApply(parsed *kong.Context) error {
	for _, given := range parsed.Path {
		if given.Flag != nil && strings.HasPrefix(given.Flag.Name, "to-") && c.ToEndpoint == "" {
			return fmt.Errorf("--%s needs --to-endpoint, even for another account on the same server", given.Flag.Name)
		}
	}
	return nil
}

// connectTarget never gives the source's key to another server.
func (c *moveCommand) connectTarget() (*client.Client, error) {
	to := Connection{Endpoint: c.ToEndpoint, AccessKeyID: c.ToAccessKeyID, AccessKeySecret: c.ToAccessKeySecret, KeyFile: c.ToKeyFile}
	switch {
	case c.ToEndpoint != "":
	case c.Source == c.Target:
		return nil, usage("%v; name another server with --to-endpoint", errSameQueue)
	default:
		to = c.Connection
	}
	api, err := to.connect(nil)
	if errors.Is(err, errNoKey) {
		err = failWith(exitDenied, "the target needs its own access key: set KURIR_TO_ACCESS_KEY_ID and KURIR_TO_ACCESS_KEY_SECRET, or --to-key-file")
	}
	return api, err
}

func (c *moveCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	targetAPI, err := c.connectTarget()
	if err != nil {
		return err
	}
	from, to := queueSource{api.Queue(c.Source)}, targetAPI.Queue(c.Target)
	if _, err := from.queue.Get(ctx); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	// A key that may send need not be one that may look.
	if _, err := to.Get(ctx); err != nil && client.CodeOf(err) != model.Forbidden {
		return elsewhereError{fmt.Errorf("the target: %w", err), "--to-endpoint"}
	}
	m := mover{from: from, to: to, follow: c.Follow, progress: streams.progress("Moving", -1)}
	err = m.run(ctx)
	_ = m.progress.Clear()
	streams.say("Moved %s.", messages(m.moved))
	if err != nil {
		return err
	}
	left, err := leftIn(ctx, from)
	switch {
	case err != nil || left == "":
		return err
	case c.Follow:
		streams.say("%s still holds messages: %s.", c.Source, left)
		return nil
	}
	return fmt.Errorf("%s still holds messages: %s.\n--follow moves them as they become ready; dead letters need kurir redrive first", c.Source, left)
}

// queueSource is a queue of kurir as a source.
type queueSource struct{ queue client.Queue }

func (q queueSource) Receive(ctx context.Context, wait time.Duration) ([]wire.Message, error) {
	got, err := q.queue.Receive(ctx, wire.Receive{Max: model.MaxBatch, WaitSeconds: int64(wait / time.Second), VisibilitySeconds: moveLeaseSeconds})
	return got.Messages, err
}

func (q queueSource) Delete(ctx context.Context, receipts []string) error {
	results, err := q.queue.Ack(ctx, receipts...)
	for _, result := range results {
		err = cmp.Or(err, result.Err())
	}
	return err
}

func (q queueSource) HandBack(ctx context.Context, receipts []string) {
	for some := range slices.Chunk(receipts, model.MaxBatch) {
		_, _ = q.queue.Extend(ctx, wire.Extend{Receipts: some, Untried: true})
	}
}

// Status counts held messages, which are in no backlog yet, as delayed.
func (q queueSource) Status(ctx context.Context) (wire.Status, error) {
	queue, err := q.queue.Get(ctx)
	if err != nil {
		return wire.Status{}, err
	}
	status := *cmp.Or(queue.Status, &wire.Status{})
	for _, err := range q.queue.Held(client.BrowseOptions{PageSize: model.MaxPage}).All(ctx) {
		if err != nil {
			return status, fmt.Errorf("count the source's held messages: %w", err)
		}
		status.Backlog.Delayed++
	}
	return status, nil
}
