// Package model holds kurir's resources, messages, rules and errors. It imports nothing else of kurir's.
package model

import (
	"cmp"
	"errors"
	"fmt"
)

// Code names a kind of failure. Codes are public: the JSON API returns them as they are.
// Code, its constants and Error are part of the stable Go API.
type Code string

// The codes that doors translate into their protocol's errors.
const (
	InvalidArgument      Code = "invalid_argument"
	InvalidName          Code = "invalid_name"
	InvalidEndpoint      Code = "invalid_endpoint"
	InvalidFilter        Code = "invalid_filter"
	InvalidReceipt       Code = "invalid_receipt"
	TooLarge             Code = "too_large"
	LimitExceeded        Code = "limit_exceeded"
	Unauthenticated      Code = "unauthenticated"
	Forbidden            Code = "forbidden"
	NotFound             Code = "not_found"
	QueueNotFound        Code = "queue_not_found"
	TopicNotFound        Code = "topic_not_found"
	SubscriptionNotFound Code = "subscription_not_found"
	GroupNotFound        Code = "group_not_found"
	StaleReceipt         Code = "stale_receipt"
	AlreadyExists        Code = "already_exists"
	VersionConflict      Code = "version_conflict"
	FilterConflict       Code = "filter_conflict"
	TypeConflict         Code = "type_conflict"
	Busy                 Code = "busy"
	Internal             Code = "internal"
)

// Error is a failure whose message may be shown to the caller. Any other error is internal.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the *Error in err's chain, Internal if there is none, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Code
	}
	return Internal
}

var notFoundCodes = map[Kind]Code{
	QueueKind: QueueNotFound, TopicKind: TopicNotFound, SubscriptionKind: SubscriptionNotFound, GroupKind: GroupNotFound,
}

// Missing returns the error for a resource that does not exist.
func Missing(kind Kind, name string) error {
	return Errorf(cmp.Or(notFoundCodes[kind], NotFound), "the %s %.256q does not exist", kind, name)
}

// IsMissing reports whether err says that a queue, topic, subscription or group does not exist.
func IsMissing(err error) bool {
	code := CodeOf(err)
	return code == QueueNotFound || code == TopicNotFound || code == SubscriptionNotFound || code == GroupNotFound
}

// ErrBadCursor is the error for a cursor that cannot be read.
var ErrBadCursor = Errorf(InvalidArgument, "the cursor is not one that a page returned")
