package rocketmq

import (
	"context"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // the protocol signs with HMAC-SHA1
	"encoding/hex"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	signatureScheme = "MQv2-HMAC-SHA1"
	dateTimeLayout  = "20060102T150405Z"
	// maxClockGap spans the time zones, since most clients sign their local time and call it UTC.
	maxClockGap = 15 * time.Hour
)

var (
	errUnsigned = model.Errorf(model.Unauthenticated,
		"the request is not signed with %s: give the client an access key and its secret", signatureScheme)
	errSignature = model.Errorf(model.Unauthenticated, "the access key is unknown, revoked or expired, or its secret is wrong")
)

// client is one producer or consumer. It chooses its own id, so the key is part of its identity.
type client struct {
	who model.Caller
	id  string
}

// call is one authenticated request.
type call struct {
	*Server
	client
	broker    *broker.Broker
	budget    *budget
	stream    grpc.ServerStream
	namespace string
}

func (s *Server) authenticate(stream grpc.ServerStream) (*call, error) {
	ctx := stream.Context()
	if err := s.checkTransport(ctx); err != nil {
		return nil, err
	}
	who, err := s.checkSignature(ctx, header(ctx, "authorization"), header(ctx, "x-mq-date-time"))
	if err != nil {
		return nil, err
	}
	id := header(ctx, "x-mq-client-id")
	if id == "" {
		return nil, refusal(rmqpb.Code_CLIENT_ID_REQUIRED, "the request has no x-mq-client-id header")
	}
	if err := model.CheckLabel("the client id", id); err != nil {
		return nil, err
	}
	return &call{
		Server: s, client: client{who: who, id: id}, broker: s.host.Broker, budget: s.budgetOf(who.Account),
		stream: stream, namespace: header(ctx, "x-mq-namespace"),
	}, nil
}

// header returns the last value, because the Go client adds a set of headers with each retry.
func header(ctx context.Context, name string) string {
	values := metadata.ValueFromIncomingContext(ctx, name)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// fromNode reports whether the caller is Apache's Node client, which gives its language as HTTP.
func fromNode(ctx context.Context) bool { return language(ctx) == "HTTP" }

func language(ctx context.Context) string { return header(ctx, "x-mq-language") }

// keepsRunsInOrder reports whether the caller's push consumer is known to finish a message, retries
// included, before it starts the next of a batch. Go's goes on while a failed one waits for its
// retry, and Node's does not retry.
func keepsRunsInOrder(ctx context.Context) bool {
	return language(ctx) == "JAVA" || language(ctx) == "PYTHON"
}

// checkTransport refuses plaintext from where it could be overheard. The signature covers only the
// time, so whoever sees one can use it for any request.
func (s *Server) checkTransport(ctx context.Context) error {
	from, _ := peer.FromContext(ctx)
	if _, encrypted := from.AuthInfo.(credentials.TLSInfo); encrypted {
		return nil
	}
	remote := from.Addr.String()
	if s.host.Network.AllowsPlaintext(remote) || s.host.Network.Encrypted(&http.Request{
		RemoteAddr: remote, Header: http.Header{"X-Forwarded-Proto": metadata.ValueFromIncomingContext(ctx, "x-forwarded-proto")},
	}) {
		return nil
	}
	return model.Errorf(model.Forbidden, "credentials are not accepted in plaintext from %s: turn on TLS in the client, "+
		"name the proxy that ends it in --trusted-proxies, or allow this address with --allow-plaintext", remote)
}

func (s *Server) checkSignature(ctx context.Context, authorization, dateTime string) (model.Caller, error) {
	keyID, signature, ok := parseAuthorization(authorization)
	if !ok {
		return model.Caller{}, errUnsigned
	}
	signed, err := time.Parse(dateTimeLayout, dateTime)
	if err != nil {
		signed, err = time.Parse(time.RFC3339, dateTime)
	}
	if err != nil || time.Since(signed).Abs() > maxClockGap {
		return model.Caller{}, model.Errorf(model.Unauthenticated, "x-mq-date-time is %.64q, but must be within %.0f hours of %s",
			dateTime, maxClockGap.Hours(), time.Now().UTC().Format(dateTimeLayout))
	}
	key, err := s.host.Broker.Keys.Find(ctx, keyID)
	if model.CodeOf(err) == model.Unauthenticated {
		err = errSignature
	}
	if err != nil {
		return model.Caller{}, err
	}
	mac := hmac.New(sha1.New, []byte(key.Secret))
	mac.Write([]byte(dateTime))
	if !hmac.Equal(signature, mac.Sum(nil)) {
		return model.Caller{}, errSignature
	}
	return key.Caller, nil
}

// parseAuthorization reads "MQv2-HMAC-SHA1 Credential=<key>[/...], SignedHeaders=..., Signature=<hex>".
func parseAuthorization(text string) (keyID string, signature []byte, ok bool) {
	fields, ok := strings.CutPrefix(text, signatureScheme+" ")
	var digits string
	for field := range strings.SplitSeq(fields, ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(field), "="); name {
		case "Credential":
			keyID, _, _ = strings.Cut(value, "/")
		case "Signature":
			digits = value
		}
	}
	signature, err := hex.DecodeString(digits)
	return keyID, signature, ok && err == nil && len(signature) == sha1.Size && model.CheckIdentity("key", keyID) == nil
}
