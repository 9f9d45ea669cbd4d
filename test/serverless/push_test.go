package serverless_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

// slack is what a loaded machine may add to a schedule. The tests log what they measured, which on
// an idle one is within a second. A push that waited for a sweep would not come at all.
const slack = 30 * time.Second

func refuse(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func (c client) topic(endpoints ...*endpoint) string {
	c.t.Helper()
	c.put("/topics/t", object{})
	for i, e := range endpoints {
		c.put(fmt.Sprint("/topics/t/subscriptions/s", i), object{"endpoint": e.URL})
	}
	return "/topics/t"
}

// subscribeMany makes or changes the first n subscriptions of the topic. Each change takes a quarter of a
// second, so they are made together.
func (c client) subscribeMany(n int, settings object) {
	c.t.Helper()
	var calls errgroup.Group
	calls.SetLimit(10)
	for i := range n {
		calls.Go(func() error {
			return c.try(c.t.Context(), http.MethodPut, fmt.Sprint("/topics/t/subscriptions/s", i), settings, nil)
		})
	}
	require.NoError(c.t, calls.Wait())
}

func TestRetriesKeepTheirScheduleWithoutASweep(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]lambdatest.Options{
		"in one invocation":  {},
		"across invocations": {Timeouts: map[string]time.Duration{"push": 10 * time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dead := newEndpoint(t, refuse)
			_, c := deploy(t, options)
			c.send(c.topic(dead), "m")
			times := dead.await(t, "m", 4)
			for i, want := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
				late := times[i+1].Sub(times[i]) - want
				t.Logf("the retry after %v came %v late", want, late.Round(time.Millisecond))
				assert.Greater(t, late, -5*time.Millisecond)
				assert.Less(t, late, slack)
			}
		})
	}
}

func TestDeadEndpointDoesNotSlowAHealthyOne(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]http.HandlerFunc{"refusing": refuse, "hanging": hang} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			healthy, dead := newEndpoint(t, nil), newEndpoint(t, handler)
			stack, c := deploy(t, lambdatest.Options{})
			topic := c.topic(healthy)
			medianDelay := func(phase string) time.Duration {
				delays := make([]time.Duration, 9)
				for i := range delays {
					body, sent := fmt.Sprint(phase, i), time.Now()
					c.send(topic, body)
					delays[i] = healthy.await(t, body, 1)[0].Sub(sent)
				}
				slices.Sort(delays)
				return delays[len(delays)/2]
			}
			alone := medianDelay("alone")

			// An endpoint that newly hangs holds the stream once, until its request times out.
			c.put(topic+"/subscriptions/dead", object{"endpoint": dead.URL})
			c.send(topic, "first")
			eventually(t, func() bool { return !stack.Streaming() }, "the first failure")
			beside := medianDelay("beside")
			t.Logf("from publish to push: %v alone, %v beside the dead endpoint", alone, beside)
			assert.Less(t, beside, alone+3*time.Second, "a request to the hanging endpoint takes 15 s")
			dead.await(t, "first", 2)
		})
	}
}

func TestDelayedOrderedAndLargePushesArrive(t *testing.T) {
	t.Parallel()
	e := newEndpoint(t, nil)
	_, c := deploy(t, lambdatest.Options{})
	topic, large, sent := c.topic(e), strings.Repeat("x", 64<<10), time.Now()
	require.NoError(t, c.trySend(topic, object{"body": "delayed", "delaySeconds": 4}, object{"body": large},
		object{"body": "1", "orderKey": "k"}, object{"body": "2", "orderKey": "k"}))
	e.await(t, large, 1)
	assert.True(t, e.await(t, "1", 1)[0].Before(e.await(t, "2", 1)[0]))
	assert.WithinRange(t, e.await(t, "delayed", 1)[0], sent.Add(4*time.Second-time.Millisecond), sent.Add(4*time.Second+slack))
}

func TestPushesNameACertificateOnTheStacksEndpoint(t *testing.T) {
	t.Parallel()
	for _, front := range []string{"FunctionUrl", "HttpApi"} {
		t.Run(front, func(t *testing.T) {
			t.Parallel()
			named := make(chan string, 100)
			e := newEndpoint(t, func(w http.ResponseWriter, r *http.Request) {
				named <- r.Header.Get("X-Mns-Signing-Cert-Url")
				refuse(w, r)
			})
			stack, c := deploy(t, lambdatest.Options{Parameters: map[string]string{"Front": front}})
			c.put(c.topic()+"/subscriptions/s", object{"endpoint": e.URL, "signing": "mns"})
			c.send("/topics/t", "m")
			e.await(t, "m", 2)
			for _, function := range []string{"relay", "push"} {
				url, err := base64.StdEncoding.DecodeString(<-named)
				require.NoError(t, err)
				require.True(t, strings.HasPrefix(string(url), stack.URL+"/"), "%s named %s", function, url)
				response, err := http.Get(string(url))
				require.NoError(t, err)
				response.Body.Close()
				assert.Equal(t, http.StatusOK, response.StatusCode)
			}
		})
	}
}

func TestSweepMakesUpForALostInvocation(t *testing.T) {
	t.Parallel()
	e := newEndpoint(t, nil)
	stack, c := deploy(t, lambdatest.Options{})
	stack.SetFaults(lambdatest.Faults{LostInvoke: 1})
	require.NoError(t, c.trySend(c.topic(e), object{"body": "m", "orderKey": "k"}))
	eventually(t, stack.Idle, "the stream")
	require.Empty(t, e.times("m"))

	stack.SetFaults(lambdatest.Faults{})
	require.NoError(t, stack.Tick())
	e.await(t, "m", 1)
}

func TestBatchesThatLambdaGaveUpOnAreRelayedUnattended(t *testing.T) {
	t.Parallel()
	e := newEndpoint(t, nil)
	stack, c := deploy(t, lambdatest.Options{})
	topic := c.topic(e)
	var broken atomic.Bool
	broken.Store(true)
	stack.DB.SetHook(func(call dynamotest.Call) dynamotest.Fate {
		if broken.Load() && stack.Signer(call.AccessKeyID) == stack.Relay {
			stack.Kill(call.AccessKeyID)
		}
		return dynamotest.Serve
	})
	require.NoError(t, c.trySend(topic, object{"body": "a"}, object{"body": "b"}))
	eventually(t, stack.Idle, "Lambda to give up")
	stack.SetFaults(lambdatest.Faults{PayloadAsObject: true})
	c.send(topic, "c")
	eventually(t, stack.Idle, "Lambda to give up")
	require.Len(t, stack.Objects(), 3, "bisecting leaves each record by itself")

	fiveMinutes := func() (failures int) {
		for range 5 {
			if stack.Tick() != nil {
				failures++
			}
		}
		return failures
	}
	assert.Equal(t, 1, fiveMinutes(), "the alarm counts sweep's errors")
	require.Len(t, stack.Objects(), 3, "a batch is kept until it has been relayed")
	require.Empty(t, e.times("a"))

	broken.Store(false)
	assert.Zero(t, fiveMinutes())
	assert.Empty(t, stack.Objects())
	for _, body := range []string{"a", "b", "c"} {
		assert.Len(t, e.times(body), 1)
	}
}

func TestFunctionNamedInTheTemplateIsPushedToAndItsErrorIsAFailure(t *testing.T) {
	t.Parallel()
	stack, c := deploy(t, lambdatest.Options{Parameters: map[string]string{"PushArns": "arn:aws:lambda:*:*:function:*-relay"}})
	// The relay serves as the target: it takes an empty batch, and fails on what is no batch.
	topic := c.topic()
	c.put(subscription, object{"endpoint": stack.Relay.ARN(), "maxAttempts": 1})
	require.NoError(t, c.trySend(topic, object{"body": `{"Records": []}`}, object{"body": "no batch"}))
	c.awaitStatus("one dead letter and nothing else", func(s *wire.SubscriptionStatus) bool { return oneDeadLetter(s) && s.Backlog.Total == 0 })
	assert.Contains(t, stack.Accesses(), lambdatest.Access{Function: "push", Action: "lambda:InvokeFunction", ARN: stack.Relay.ARN()})
}
