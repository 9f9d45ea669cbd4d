// Package amazon pushes to Lambda functions and SQS queues.
package amazon

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"github.com/kurir-mq/kurir/pkg/push/transport"
)

// Client is a transport.AWS. It calls each ARN in its own region.
type Client struct {
	functions *lambda.Client
	queues    *sqs.Client
	allowed   *regexp.Regexp
}

// New returns a client for the ARNs that match the patterns, in which * stands for anything.
func New(config aws.Config, patterns []string) (*Client, error) {
	quoted := make([]string, len(patterns))
	for i, pattern := range patterns {
		parsed, err := arn.Parse(pattern)
		if err != nil || parsed.Service != "lambda" && parsed.Service != "sqs" {
			return nil, fmt.Errorf("%q is not the ARN of a Lambda function or an SQS queue", pattern)
		}
		quoted[i] = strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")
	}
	allowed, err := regexp.Compile("^(" + strings.Join(quoted, "|") + ")$")
	if err != nil {
		return nil, err
	}
	// The SDK's retries would start a function again that may still be running.
	config.Retryer, config.RetryMaxAttempts = func() aws.Retryer { return aws.NopRetryer{} }, 0
	return &Client{functions: lambda.NewFromConfig(config), queues: sqs.NewFromConfig(config), allowed: allowed}, nil
}

// Reaches implements transport.AWS.
func (c *Client) Reaches(arn string) bool { return c.allowed.MatchString(arn) }

// Invoke implements transport.AWS. It waits for the function's result.
func (c *Client) Invoke(ctx context.Context, parcel *transport.Parcel) (transport.Answer, error) {
	to, err := arn.Parse(parcel.ARN)
	if err != nil {
		return transport.Answer{}, err
	}
	facts, _ := json.Marshal(map[string]any{"custom": parcel.Facts}) // cannot fail on strings
	out, err := c.functions.Invoke(ctx, &lambda.InvokeInput{
		FunctionName: &parcel.ARN, Payload: parcel.Body, ClientContext: new(base64.StdEncoding.EncodeToString(facts)),
	}, func(o *lambda.Options) { o.Region = to.Region })
	if err != nil {
		return transport.Answer{}, classify("Lambda", err)
	}
	start := transport.Shorten(string(out.Payload[:min(len(out.Payload), transport.MaxResponse+1)]))
	if out.FunctionError != nil {
		return transport.Answer{}, &transport.Failure{Fault: transport.Rejected, Reason: "the function failed", Response: start}
	}
	return transport.Answer{Status: int(out.StatusCode), Response: start}, nil
}

// Enqueue implements transport.AWS.
func (c *Client) Enqueue(ctx context.Context, parcel *transport.Parcel) (transport.Answer, error) {
	to, err := arn.Parse(parcel.ARN)
	if err != nil {
		return transport.Answer{}, err
	}
	if len(parcel.Body) == 0 {
		return transport.Answer{}, transport.Failf(transport.Permanent, "SQS takes no empty body; the format JSON would carry it")
	}
	service, err := sqs.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, sqs.EndpointParameters{Region: &to.Region})
	if err != nil {
		return transport.Answer{}, err
	}
	in := &sqs.SendMessageInput{
		QueueUrl: new(service.URI.JoinPath(to.AccountID, to.Resource).String()), MessageBody: new(string(parcel.Body)),
		MessageAttributes: map[string]types.MessageAttributeValue{},
	}
	for name, value := range parcel.Facts {
		in.MessageAttributes[name] = types.MessageAttributeValue{DataType: new("String"), StringValue: &value}
	}
	if strings.HasSuffix(to.Resource, ".fifo") {
		in.MessageGroupId, in.MessageDeduplicationId = &parcel.Group, &parcel.ID
	}
	out, err := c.queues.SendMessage(ctx, in, func(o *sqs.Options) { o.Region = to.Region })
	if err != nil {
		return transport.Answer{}, classify("SQS", err)
	}
	return transport.Answer{Status: http.StatusOK, Response: aws.ToString(out.MessageId)}, nil
}

func classify(service string, err error) error {
	refused, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	switch code := refused.ErrorCode(); code {
	case "RequestTooLargeException", "RequestEntityTooLargeException", "InvalidRequestContentException",
		"InvalidMessageContents", "InvalidParameterValue":
		return transport.Failf(transport.Permanent, "%s answered %s: %s", service, code, refused.ErrorMessage())
	default:
		// The text of the others names the operator's role.
		return transport.Failf(transport.Unavailable, "%s answered %s", service, code)
	}
}
