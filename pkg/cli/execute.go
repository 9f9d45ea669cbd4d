package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// commandGrace is how long a command has between SIGTERM and being killed.
const commandGrace = 30 * time.Second

// execution runs a command for each message, one at a time.
type execution struct {
	reception
	command []string
}

func (e *execution) run(ctx context.Context, streams Streams) (taken int, err error) {
	visibility := cmp.Or(model.Seconds(e.request.VisibilitySeconds), model.DefaultVisibility)
	e.request.VisibilitySeconds = int64(visibility / time.Second)
	if e.follow {
		e.request.WaitSeconds = followWait
	}
	failed := 0
	for err == nil && (e.limit == 0 || taken < e.limit) {
		var got wire.Received
		got, err = e.from.Receive(ctx, e.request)
		if len(got.Messages) == 0 {
			if e.follow {
				continue
			}
			break
		}
		taken++
		message := &got.Messages[0]
		err = e.from.Handle(ctx, message, visibility, func(ctx context.Context, message *wire.Message) error {
			return e.execute(ctx, streams, *message)
		})
		if _, exited := errors.AsType[*exec.ExitError](err); exited && ctx.Err() == nil {
			streams.say("Message %s was not deleted: %v", message.ID, err)
			failed, err = failed+1, nil
		}
	}
	switch {
	case ctx.Err() != nil && e.follow:
		return taken, nil // an interrupt is how following ends
	case err != nil:
		return taken, cmp.Or(ctx.Err(), err)
	case failed > 0:
		return taken, fmt.Errorf("the command failed in %d of %d runs", failed, taken)
	}
	return taken, nil
}

// execute passes the message by standard input and the environment only, so no shell reads it as code.
func (e *execution) execute(ctx context.Context, streams Streams, message wire.Message) error {
	input := bytes.NewBuffer(message.Bytes())
	if e.asJSON {
		input, message.Receipt = new(bytes.Buffer), ""
		if err := printJSON(input, &message); err != nil {
			return err
		}
	}
	cmd := exec.CommandContext(ctx, e.command[0], e.command[1:]...) //nolint:gosec // the user's own command
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, streams.Out, streams.Err
	cmd.Env = append(os.Environ(),
		"KURIR_MESSAGE_ID="+message.ID, "KURIR_MESSAGE_TAG="+message.Tag, "KURIR_MESSAGE_ATTEMPT="+strconv.Itoa(message.Attempt))
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, commandGrace
	// ErrWaitDelay means exit code 0, with a child left behind that holds the input open.
	if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}
