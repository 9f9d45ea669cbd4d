package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

const maxGroupLength = 128

var (
	awsService  = regexp.MustCompile(`^arn:aws[a-z-]*:(lambda|sqs):`)
	functionARN = regexp.MustCompile(`^arn:aws[a-z-]*:lambda:[a-z0-9-]+:\d{12}:function:[\w.-]+(:[\w$.-]+)?$`)
	queueARN    = regexp.MustCompile(`^arn:aws[a-z-]*:sqs:[a-z0-9-]+:\d{12}:[\w-]{1,80}(\.fifo)?$`)
)

// AWS is a way to reach Lambda functions and SQS queues with the operator's credentials, and who may use it.
type AWS struct {
	// Sender is nil if none is configured.
	Sender transport.AWS
	// Accounts holds account IDs, or EveryAccount.
	Accounts []string
}

func checkARN(kind model.EndpointType, arn string) error {
	switch {
	case kind == model.LambdaEndpoint && !functionARN.MatchString(arn):
		return badEndpoint("the endpoint must be a function's ARN, such as arn:aws:lambda:eu-west-1:123456789012:function:resize")
	case kind == model.SQSEndpoint && !queueARN.MatchString(arn):
		return badEndpoint("the endpoint must be a queue's ARN, such as arn:aws:sqs:eu-west-1:123456789012:jobs")
	}
	return nil
}

func (e *Endpoints) checkAWS(sub *model.Subscription, arn string) error {
	const setting = "--push-arns (KURIR_PUSH_ARNS, or the stack's PushArns)"
	aws := e.config.AWS
	switch {
	case aws.Sender == nil:
		return badEndpoint("this server pushes to no %s endpoint; its operator can set %s", sub.Type, setting)
	case !granted(aws.Accounts, sub):
		return model.Errorf(model.Forbidden,
			"the account %s may not push to Lambda or SQS; the server's operator can grant it with --arn-accounts", sub.Account)
	case !aws.Sender.Reaches(arn):
		return badEndpoint("%s is not among the server's %s", arn, setting)
	}
	return nil
}

// awsSender sends one subscription's messages to a function or an SQS queue.
type awsSender struct {
	*Endpoints
	sub *model.Subscription
	arn string
}

func (s *awsSender) Send(ctx context.Context, batch []*Push) {
	for _, p := range batch {
		started := time.Now()
		answer, err := s.try(ctx, p)
		p.Answer, p.Failure, p.Latency = answer, transport.AsFailure(err), time.Since(started)
	}
}

func (s *awsSender) try(ctx context.Context, p *Push) (transport.Answer, error) {
	// The operator may have taken the ARN away since Subscribe.
	if err := s.checkAWS(s.sub, s.arn); err != nil {
		return transport.Answer{}, err
	}
	parcel := &transport.Parcel{ARN: s.arn, Body: render(s.sub, p.Message), Facts: s.facts(p)}
	if !utf8.Valid(parcel.Body) {
		return transport.Answer{}, unsendable("the body is not UTF-8 text; the format JSON would carry it as base64")
	}
	ctx, cancel := context.WithTimeout(ctx, s.sub.Timeout)
	defer cancel()
	if s.sub.Type == model.LambdaEndpoint {
		if !json.Valid(parcel.Body) {
			parcel.Body, _ = json.Marshal(string(parcel.Body)) // an event has to be JSON
		}
		return s.config.AWS.Sender.Invoke(ctx, parcel)
	}
	parcel.ID = p.Entry.Derive(s.sub.ID).String()
	parcel.Group = cmp.Or(p.Message.Key(), parcel.ID)
	if len(parcel.Group) > maxGroupLength || strings.ContainsFunc(parcel.Group, func(c rune) bool { return c <= ' ' || c > '~' }) {
		parcel.Group = fingerprint([]byte(parcel.Group))
	}
	return s.config.AWS.Sender.Enqueue(ctx, parcel)
}

func (s *awsSender) facts(p *Push) map[string]string {
	facts := map[string]string{
		"kurir-message-id": p.Message.ID, "kurir-topic": s.sub.Topic, "kurir-subscription": s.sub.Name,
		attemptHeader: strconv.Itoa(p.Attempt),
	}
	if p.Message.Tag != "" {
		facts["kurir-tag"] = p.Message.Tag
	}
	return facts
}
