// Package transport carries one push to one receiver and says how it went. It knows nothing of
// lanes or retries.
package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Fault says what a failure tells about the receiver.
type Fault int

// The kinds of failure.
const (
	// Unavailable is an endpoint that could not have taken any message.
	Unavailable Fault = iota
	// Rejected is an endpoint that did not take this message, and may take others. The message is retried.
	Rejected
	// Permanent is a refusal that no retry can change.
	Permanent
)

// Failure is a push that did not arrive. The subscription's owner reads it, so it holds no secret.
type Failure struct {
	Fault  Fault
	Reason string
	// Status is the HTTP or SMTP code, or 0 when no answer came.
	Status int
	// Response is the start of the answer's body.
	Response string
	// RetryAfter is how long the receiver asked to be left alone.
	RetryAfter time.Duration
	// Local says that this machine had no socket to spare. The receiver was not reached, and is not to blame.
	Local bool
}

func (f *Failure) Error() string { return f.Reason }

// Failf returns a failure with a formatted reason.
func Failf(fault Fault, format string, args ...any) *Failure {
	return &Failure{Fault: fault, Reason: fmt.Sprintf(format, args...)}
}

// AsFailure returns the Failure in err's chain, or nil for nil. Any other error is Unavailable.
func AsFailure(err error) *Failure {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	if lacksSockets(err) {
		return &Failure{Reason: "this server has run out of sockets", Local: true}
	}
	// The full text of these two names the resolver and the local address, which are the operator's.
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return Failf(Unavailable, "cannot look up %s: %s", lookup.Name, lookupProblem(lookup))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Failf(Unavailable, "timed out waiting for an answer")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return Failf(Unavailable, "the connection failed: %v", op.Err)
	}
	return Failf(Unavailable, "%v", err)
}

func lacksSockets(err error) bool {
	// A failed lookup keeps only the text of its cause.
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	return slices.ContainsFunc([]error{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM}, func(lack error) bool {
		return errors.Is(err, lack) || isLookup && strings.HasSuffix(lookup.Err, lack.Error())
	})
}

func lookupProblem(err *net.DNSError) string {
	if err.IsNotFound {
		return "no such host"
	}
	return "the DNS server gave no usable answer"
}
