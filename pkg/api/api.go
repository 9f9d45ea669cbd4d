// Package api holds what the doors share. Each door, in a package below, only translates.
package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Host is what a door gets from the process that runs it. Only History may be nil.
type Host struct {
	Broker  *broker.Broker
	Log     *slog.Logger
	Metrics metric.Recorder
	Network Network
	// History is nil if the host keeps none.
	History metric.History
}

// BodyBuffer is the most that a door sets aside for a request's body before it has arrived.
const BodyBuffer = 64 << 10

// Admitter is the ResponseWriter of a host that shares its room for requests among accounts.
type Admitter interface {
	// Admit returns a model.Busy error if the account has no room for the request.
	Admit(account string) error
}

// Admit charges a request to its caller's account, which is empty for a visitor who has not signed
// in. A door calls it once, after checking the key and before reading the body.
func Admit(w http.ResponseWriter, who model.Caller) error {
	if host, shares := w.(Admitter); shares {
		return host.Admit(who.Account)
	}
	return nil
}

// Explain returns what a caller may be told of err. An internal error is logged and counted, and
// the caller gets only the request id to find it by.
func (h *Host) Explain(ctx context.Context, requestID string, err error) *model.Error {
	if known, ok := errors.AsType[*model.Error](err); ok {
		return known
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return &model.Error{Code: model.Busy, Message: "the request was cancelled"}
	}
	h.Log.ErrorContext(ctx, "a request failed", "request", requestID, "error", err)
	h.Metrics.Add("", metric.Errors, 1)
	return &model.Error{Code: model.Internal, Message: "the server failed; its log has the cause under request " + requestID}
}

var statuses = map[model.Code]int{
	model.TooLarge:             http.StatusRequestEntityTooLarge,
	model.Unauthenticated:      http.StatusUnauthorized,
	model.Forbidden:            http.StatusForbidden,
	model.NotFound:             http.StatusNotFound,
	model.QueueNotFound:        http.StatusNotFound,
	model.TopicNotFound:        http.StatusNotFound,
	model.SubscriptionNotFound: http.StatusNotFound,
	model.GroupNotFound:        http.StatusNotFound,
	model.StaleReceipt:         http.StatusGone,
	model.AlreadyExists:        http.StatusConflict,
	model.VersionConflict:      http.StatusPreconditionFailed,
	model.FilterConflict:       http.StatusConflict,
	model.TypeConflict:         http.StatusConflict,
	model.Busy:                 http.StatusServiceUnavailable,
	model.Internal:             http.StatusInternalServerError,
}

// Status returns the HTTP status for a code, for a door whose protocol does not dictate one.
func Status(code model.Code) int {
	if status, listed := statuses[code]; listed {
		return status
	}
	return http.StatusBadRequest
}
