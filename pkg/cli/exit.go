package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/kurir-mq/kurir/pkg/client"
)

// Exit codes. Scripts rely on them.
const (
	exitOK          = 0
	exitFailed      = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitDenied      = 4
	exitUnavailable = 5
	exitEmpty       = 6
	exitInterrupted = 130
)

// codedError is a failure that names its exit code.
type codedError struct {
	code    int
	message string
}

func (e *codedError) Error() string { return e.message }

func failWith(code int, format string, args ...any) error {
	return &codedError{code, fmt.Sprintf(format, args...)}
}

func usage(format string, args ...any) error { return failWith(exitUsage, format, args...) }

// elsewhereError is a failure of another server than the one in KURIR_ENDPOINT.
type elsewhereError struct {
	error
	// flag is what names that server.
	flag string
}

func (e elsewhereError) Unwrap() error { return e.error }

// describe words an error for the user, to whom a cancelled context is an interrupt.
func describe(err error) string {
	if !errors.Is(err, context.Canceled) {
		return err.Error()
	}
	return strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted")
}

// explain returns the exit code of a command's failure, and what to tell the user.
func explain(ctx context.Context, err error) (code int, message string) {
	message = describe(err)
	if coded, is := errors.AsType[*codedError](err); is {
		return coded.code, message
	}
	var status int
	if answered, is := errors.AsType[*client.Error](err); is {
		status = answered.Status
	}
	_, unanswered := errors.AsType[*url.Error](err)
	switch {
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))):
		return exitInterrupted, message
	case client.IsNotFound(err):
		return exitNotFound, message
	case errors.Is(err, errNoKey), status == http.StatusUnauthorized, status == http.StatusForbidden:
		return exitDenied, message
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return exitUnavailable, message
	case unanswered:
		elsewhere, _ := errors.AsType[elsewhereError](err)
		return exitUnavailable, fmt.Sprintf("%s\nIs the server running, and is %s right?", message, cmp.Or(elsewhere.flag, "KURIR_ENDPOINT"))
	}
	return exitFailed, message
}
