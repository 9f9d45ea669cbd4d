package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/model"
)

var statusOK = &rmqpb.Status{Code: rmqpb.Code_OK, Message: "OK"}

// protocolCodes translates the core's codes. Any other is BAD_REQUEST.
var protocolCodes = map[model.Code]rmqpb.Code{
	model.InvalidFilter:   rmqpb.Code_ILLEGAL_FILTER_EXPRESSION,
	model.FilterConflict:  rmqpb.Code_ILLEGAL_FILTER_EXPRESSION,
	model.InvalidReceipt:  rmqpb.Code_INVALID_RECEIPT_HANDLE,
	model.StaleReceipt:    rmqpb.Code_INVALID_RECEIPT_HANDLE,
	model.TypeConflict:    rmqpb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE,
	model.TooLarge:        rmqpb.Code_MESSAGE_BODY_TOO_LARGE,
	model.Unauthenticated: rmqpb.Code_UNAUTHORIZED,
	model.Forbidden:       rmqpb.Code_FORBIDDEN,
	model.NotFound:        rmqpb.Code_NOT_FOUND,
	model.TopicNotFound:   rmqpb.Code_TOPIC_NOT_FOUND,
	model.GroupNotFound:   rmqpb.Code_CONSUMER_GROUP_NOT_FOUND,
	model.Busy:            rmqpb.Code_TOO_MANY_REQUESTS,
	model.Internal:        rmqpb.Code_INTERNAL_SERVER_ERROR,
}

// protocolError is a failure for which the protocol has a more exact code than the core.
type protocolError struct {
	code    rmqpb.Code
	message string
}

func (e *protocolError) Error() string { return e.message }

func refusal(code rmqpb.Code, format string, args ...any) error {
	return &protocolError{code: code, message: fmt.Sprintf(format, args...)}
}

// as gives an error the protocol's code. Nil stays nil.
func as(code rmqpb.Code, err error) error {
	if err == nil {
		return nil
	}
	return &protocolError{code: code, message: err.Error()}
}

func (s *Server) status(ctx context.Context, err error) *rmqpb.Status {
	if err == nil {
		return statusOK
	}
	failure, exact := errors.AsType[*protocolError](err)
	switch {
	case exact:
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil:
		failure = &protocolError{code: rmqpb.Code_PROXY_TIMEOUT, message: "the request's time ran out"}
	default:
		known := s.host.Explain(ctx, model.NewID(time.Now()).String(), err)
		failure = &protocolError{code: cmp.Or(protocolCodes[known.Code], rmqpb.Code_BAD_REQUEST), message: known.Message}
	}
	return &rmqpb.Status{Code: failure.code, Message: strings.ToValidUTF8(failure.message, "?")}
}
