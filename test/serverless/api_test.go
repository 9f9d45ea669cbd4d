package serverless_test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

func TestLongPollEndsInTime(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		options lambdatest.Options
		atLeast time.Duration
	}{
		"in full on a Function URL":     {lambdatest.Options{}, 30 * time.Second},
		"before an HTTP API gives up":   {lambdatest.Options{Parameters: map[string]string{"Front": "HttpApi"}}, 27 * time.Second},
		"before the function times out": {lambdatest.Options{Timeouts: map[string]time.Duration{"api": 6 * time.Second}}, 4 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, c := deploy(t, test.options)
			c.put(queue, object{})
			asked := time.Now()
			got, err := c.receive(t.Context(), object{"waitSeconds": 30})
			require.NoError(t, err)
			assert.Empty(t, got)
			assert.GreaterOrEqual(t, time.Since(asked), test.atLeast)
		})
	}
}

func TestLongPollWhoseLastLookIsSlowEndsEmpty(t *testing.T) {
	t.Parallel()
	stack, c := deploy(t, lambdatest.Options{Timeouts: map[string]time.Duration{"api": 12 * time.Second}})
	c.put(queue, object{})
	stalls := time.Now().Add(8 * time.Second)
	stack.DB.SetHook(func(dynamotest.Call) dynamotest.Fate {
		if time.Now().After(stalls) {
			<-t.Context().Done()
		}
		return dynamotest.Serve
	})
	got, err := c.receive(t.Context(), object{"waitSeconds": 30})
	require.NoError(t, err)
	assert.Empty(t, got)
}

func TestReceiveNeverTakesMoreThanLambdaCanReturn(t *testing.T) {
	t.Parallel()
	_, c := deploy(t, lambdatest.Options{})
	c.put(queue, object{"maxBytes": 1 << 20, "visibilitySeconds": 600})
	const messages = 8
	for range messages {
		c.send(queue, strings.Repeat(`"`, 400<<10))
	}
	for received := 0; received < messages; {
		got, err := c.receive(t.Context(), object{"max": messages, "waitSeconds": 10})
		require.NoError(t, err)
		require.NotEmpty(t, got)
		received += len(got)
	}
}

func TestRootKeyComesFromTheSecretAndIsNeverLogged(t *testing.T) {
	t.Parallel()
	stack, c := deploy(t, lambdatest.Options{})
	c.put(queue, object{})
	c.secret += "x"
	require.ErrorContains(t, c.try(t.Context(), http.MethodGet, queue, nil, nil), "401")
	assert.NotContains(t, string(stack.Logs()), stack.AccessKeySecret)
}

func TestBadSettingsAreNamedInTheLog(t *testing.T) {
	t.Parallel()
	for cause, options := range map[string]lambdatest.Options{
		"10.0.0.0/33":                      {Parameters: map[string]string{"AllowEndpoints": "10.0.0.0/33"}},
		"KURIR_SMPT_URL":                   {Settings: `{"KURIR_SMPT_URL": "smtp://me:hunter2@example.com"}`},
		"must be a JSON object of strings": {Settings: `KURIR_SMTP_URL=smtp://me:hunter2@example.com`},
	} {
		stack, c := deploy(t, options)
		require.ErrorContains(t, c.try(t.Context(), http.MethodGet, "/queues", nil, nil), "502")
		eventually(t, func() bool { return strings.Contains(string(stack.Logs()), cause) }, "%s in the log", cause)
		assert.NotContains(t, string(stack.Logs()), "hunter2")
	}
}

func TestMetricsAreWrittenBeforeAFunctionIsFrozen(t *testing.T) {
	t.Parallel()
	stack, c := deploy(t, lambdatest.Options{})
	c.send(c.topic(newEndpoint(t, nil), newEndpoint(t, nil)), "m")
	total := func(counter metric.Counter) (sum int) {
		for line := range bytes.Lines(stack.Logs()) {
			var fields object
			if json.Unmarshal(line, &fields) == nil && fields["Stack"] == stack.DB.Prefix {
				n, _ := fields[string(counter)].(float64)
				sum += int(n)
			}
		}
		return sum
	}
	eventually(t, func() bool { return total(metric.Published) == 1 && total(metric.Pushed) == 2 }, "the metrics")
}

func TestMNSWorksThroughAFrontThatDropsContentMD5(t *testing.T) {
	t.Parallel()
	stack, _ := deploy(t, lambdatest.Options{DropHeaders: []string{"Content-Md5"}})
	key := mnssign.Key{ID: stack.AccessKeyID, Secret: stack.AccessKeySecret}
	const body = "<Queue/>"
	sum := md5.Sum([]byte(body))
	for name, test := range map[string]struct {
		body, digest string
		status       int
	}{
		"hex":     {body, mnssign.ContentMD5([]byte(body)), http.StatusCreated},
		"raw":     {body, base64.StdEncoding.EncodeToString(sum[:]), http.StatusCreated},
		"empty":   {"", mnssign.ContentMD5(nil), http.StatusCreated},
		"changed": {body, mnssign.ContentMD5([]byte("<Queue></Queue>")), http.StatusForbidden},
	} {
		r, err := key.NewRequest(t.Context(), http.MethodPut, stack.URL+"/queues/"+name, []byte(test.body))
		require.NoError(t, err)
		r.Header.Set("Content-Md5", test.digest)
		key.Sign(r, time.Now())
		response, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		response.Body.Close()
		assert.Equal(t, test.status, response.StatusCode, name)
	}
}
