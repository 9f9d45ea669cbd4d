package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// commandGrace is how long a command has between SIGTERM and being killed.
const commandGrace = 30 * time.Second

// interruptLag is how long after a command has died of an interrupt kurir may take to hear of its own.
// A command that traps the interrupt may fail with any code, so each failure waits a twentieth of that.
var interruptLag = time.Second

// signalledCodes are those of a command that a signal ended, and of a shell that reports SIGINT or SIGTERM.
var signalledCodes = []int{-1, 128 + int(syscall.SIGINT), 128 + int(syscall.SIGTERM)}

var errCannotStart = errors.New("the command cannot start")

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
		err = e.handle(ctx, streams, message, visibility)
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

// handle spends the message's attempt only if the command ran, and failed by itself.
func (e *execution) handle(ctx context.Context, streams Streams, message *wire.Message, visibility time.Duration) error {
	ctx, handBack := context.WithCancel(ctx)
	defer handBack()
	return e.from.Handle(ctx, message, visibility, func(ctx context.Context, message *wire.Message) error {
		err := e.execute(ctx, streams, *message)
		switch exit, exited := errors.AsType[*exec.ExitError](err); {
		case errors.Is(err, errCannotStart):
			handBack()
		case exited:
			// A terminal or a supervisor signals the command and kurir together.
			lag := interruptLag
			if !slices.Contains(signalledCodes, exit.ExitCode()) {
				lag /= 20
			}
			select {
			case <-ctx.Done():
			case <-time.After(lag):
			}
		}
		return err
	})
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
	if err := cmd.Start(); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOEXEC) {
		return fmt.Errorf("%w: %w\nA script needs a first line such as #!/bin/sh, which must not end in CRLF", errCannotStart, err)
	} else if err != nil {
		return fmt.Errorf("%w: %w", errCannotStart, err)
	}
	// ErrWaitDelay means exit code 0, with a child left behind that holds the input open.
	if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}
