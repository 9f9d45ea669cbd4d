package amazon_test

import (
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/broker/inspect"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport/amazon"
)

const (
	function = "arn:aws:lambda:eu-west-1:123456789012:function:jobs-resize"
	queue    = "arn:aws:sqs:eu-west-1:123456789012:jobs.fifo"
)

var root = brokertest.Root

func config(location string) aws.Config {
	return aws.Config{Region: "us-east-1", BaseEndpoint: &location, Credentials: aws.CredentialsProviderFunc(
		func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
		},
	)}
}

// newBroker returns a broker with the topic t, which may push to the AWS at location.
func newBroker(t *testing.T, location string) *broker.Broker {
	sender, err := amazon.New(config(location), []string{"arn:aws:lambda:*:123456789012:function:jobs-*", queue})
	require.NoError(t, err)
	b := brokertest.New(t, func(c *broker.Config) { c.Push.AWS = endpoint.AWS{Sender: sender, Accounts: []string{root.Account}} })
	_, _, err = b.PutTopic(t.Context(), root, "t", broker.Upsert, nil)
	require.NoError(t, err)
	return b
}

func subscribe(t *testing.T, b *broker.Broker, who model.Caller, arn string) error {
	_, _, err := b.PutTopic(t.Context(), who, "t", broker.Upsert, nil)
	require.NoError(t, err)
	_, _, err = b.PutSubscription(t.Context(), who, broker.SubscriptionPut{
		Topic: "t", Name: "s", Defaults: model.WebhookSubscriptionDefaults(),
		Edit: func(s *model.SubscriptionSettings) { s.Endpoint, s.MaxAttempts = arn, 1 },
	})
	return err
}

// publish returns the reasons of the dead letters, by body, once the backlog is empty.
func publish(t *testing.T, b *broker.Broker, bodies ...string) map[string]string {
	for _, body := range bodies {
		_, err := b.Publish(t.Context(), root, "t", []model.Draft{{Content: model.Content{Body: []byte(body), Tag: "png", OrderKey: "a key"}}}, broker.AllOrNone)
		require.NoError(t, err)
	}
	ref := model.SubscriptionRef("t", "s")
	require.Eventually(t, func() bool {
		counts, err := b.Inspector.Count(t.Context(), root, ref)
		return err == nil && counts.Total() == 0
	}, time.Minute, 5*time.Millisecond)
	dead, _, err := b.Inspector.Browse(t.Context(), root, ref.DeadLetters(), inspect.MessagePage{Limit: model.MaxPage})
	require.NoError(t, err)
	reasons := map[string]string{}
	for _, letter := range dead {
		reasons[string(letter.Body)] = letter.Origin.Reason
	}
	return reasons
}

func TestOnlyGrantedAccountsReachOnlyListedARNs(t *testing.T) {
	b := newBroker(t, "http://127.0.0.1:1")
	require.ErrorContains(t, subscribe(t, brokertest.New(t), root, function), "--push-arns")
	require.ErrorContains(t, subscribe(t, b, root, strings.Replace(function, "jobs-", "admin-", 1)), "is not among")
	require.ErrorContains(t, subscribe(t, b, root, strings.Replace(queue, ".", "_", 1)), "is not among")
	require.ErrorContains(t, subscribe(t, b, root, "arn:aws:sqs:jobs"), "must be a queue's ARN")
	assert.Equal(t, model.Forbidden, model.CodeOf(subscribe(t, b, model.Caller{Account: "other", Role: model.Admin}, function)))
	_, err := amazon.New(config(""), []string{"arn:aws:s3:::bucket"})
	require.ErrorContains(t, err, "not the ARN of a Lambda function")
}

func TestFunctionIsInvokedOnceInItsRegionAndItsErrorIsAFailure(t *testing.T) {
	events := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event, _ := io.ReadAll(r.Body)
		events <- string(event)
		assert.Equal(t, "/2015-03-31/functions/"+function+"/invocations", r.URL.Path)
		assert.Contains(t, r.Header.Get("Authorization"), "/eu-west-1/lambda/")
		facts, _ := base64.StdEncoding.DecodeString(r.Header.Get("X-Amz-Client-Context"))
		assert.Contains(t, string(facts), `{"custom":{"kurir-attempt":"1",`)
		switch string(event) {
		case `"throws"`:
			w.Header().Set("X-Amz-Function-Error", "Unhandled")
			_, _ = io.WriteString(w, strings.Repeat(" ", 300))
		case `"throttled"`:
			w.Header().Set("X-Amzn-Errortype", "TooManyRequestsException")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = io.WriteString(w, "{}")
	}))
	t.Cleanup(server.Close)
	b := newBroker(t, server.URL)
	require.NoError(t, subscribe(t, b, root, function))
	assert.Equal(t, map[string]string{
		"throws":    "the function failed",
		"throttled": "Lambda answered TooManyRequestsException",
		"\xff":      "the body is not UTF-8 text; the format JSON would carry it as base64",
	}, publish(t, b, `{"id": 7}`, "throws", "throttled", "\xff"))
	attempts, _, err := b.Inspector.Attempts(t.Context(), root, "t", "s", inspect.MessagePage{})
	require.NoError(t, err)
	assert.Equal(t, strings.Repeat(" ", 256)+"…", attempts[len(attempts)-1].Response)
	require.Len(t, events, 3)
	assert.Equal(t, []string{`{"id": 7}`, `"throws"`, `"throttled"`}, []string{<-events, <-events, <-events})
}
