package serverless_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/rig/figures"
	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

// report logs and returns the write units of each of n messages, with the figures for docs/cost.md.
func report(t *testing.T, stack *lambdatest.Stack, n float64) float64 {
	t.Helper()
	usage := stack.DB.Usage()
	t.Logf("each: %.2f write units, %.2f read units", usage.WriteUnits/n, usage.ReadUnits/n)
	for _, f := range []*lambdatest.Function{stack.API, stack.Relay, stack.Push, stack.Sweep} {
		if u := f.Usage(); u.Invocations > 0 {
			t.Logf("  %s: %.2f invocations, %.1f ms", f.Name, float64(u.Invocations)/n, u.Duration.Seconds()*1000/n)
		}
	}
	return usage.WriteUnits / n
}

func TestCostOfAQueuedMessage(t *testing.T) {
	for _, test := range []struct {
		size, batch int
		// most bounds the write units. target and dynamomq's estimate count reads too.
		most, target, dynamomq float64
	}{{256, 1, 7, 7.4, 6}, {256, 10, 1.3, 1.5, 6}, {4 << 10, 1, 15, 15, 30}, {64 << 10, 1, 80, 85, 390}} {
		t.Run(fmt.Sprintf("%d bytes by %d", test.size, test.batch), func(t *testing.T) {
			stack, c := deploy(t, lambdatest.Options{})
			c.put(queue, object{})
			cycle := func() {
				require.NoError(t, c.trySend(queue, slices.Repeat([]object{{"body": strings.Repeat("x", test.size)}}, test.batch)...))
				got, err := c.receive(t.Context(), object{"max": test.batch, "waitSeconds": 10})
				require.NoError(t, err)
				require.Len(t, got, test.batch)
				deleted, err := c.ack(got...)
				require.NoError(t, err)
				require.True(t, deleted)
			}
			cycle()
			eventually(t, stack.Idle, "the queue's watch to be stored")
			stack.ResetUsage()
			const cycles = 20
			for range cycles {
				cycle()
			}
			messages := float64(cycles * test.batch)
			figures.DynamoDB(t, figures.Row{
				Work:  fmt.Sprintf("send + receive + delete, %d B, %d at a time", test.size, test.batch),
				Value: stack.DB.Usage().Units() / messages, Unit: "units",
				Against: "dynamomq", Base: test.dynamomq, Target: figures.AtMost(test.target),
			})
			assert.LessOrEqual(t, report(t, stack, messages), test.most)
			assert.Zero(t, stack.Relay.Usage().Invocations, "the stream's filter leaves out queues")
		})
	}
}

// fanOut publishes to ten healthy endpoints, and leaves the cost on the stack's meters.
func fanOut(t *testing.T, messages int, gap time.Duration, settings object) *lambdatest.Stack {
	t.Helper()
	stack, c := deploy(t, lambdatest.Options{})
	topic, e := c.topic(), newEndpoint(t, nil)
	settings["endpoint"] = e.URL
	const subscriptions = 10
	for i := range subscriptions {
		c.put(fmt.Sprint(topic, "/subscriptions/s", i), settings)
	}
	body := func(i int) string { return fmt.Sprintf("%0256d", i) }
	c.send(topic, body(-1))
	e.await(t, body(-1), subscriptions)
	eventually(t, func() bool { return !stack.Streaming() }, "the first publish's history")
	stack.ResetUsage()
	for i := range messages {
		time.Sleep(gap)
		c.send(topic, body(i))
	}
	for i := range messages {
		e.await(t, body(i), subscriptions)
	}
	eventually(t, func() bool { return !stack.Streaming() }, "the stream")
	return stack
}

func TestCostOfAPublishPushedFirstTime(t *testing.T) {
	for _, test := range []struct {
		name     string
		messages int
		gap      time.Duration
		target   figures.Target
		// writes bounds the write units: one for the publish, and two for the history of each batch.
		writes float64
	}{{"in a burst", 40, 0, figures.AtMost(1.3), 2}, {"one by one", 4, 600 * time.Millisecond, nil, 3}} {
		t.Run(test.name, func(t *testing.T) {
			stack := fanOut(t, test.messages, test.gap, object{})
			// A machine that stalls for a second makes the endpoints seem slow, and push takes them over.
			for try := 0; try < 2 && len(stack.Push.ColdStarts())+stack.Push.Running() > 0; try++ {
				stack = fanOut(t, test.messages, test.gap, object{})
			}
			figures.DynamoDB(t, figures.Row{
				Work:  "publish on Lambda, 256 B, 10 pushes that succeed, " + test.name,
				Value: stack.DB.Usage().Units() / float64(test.messages), Unit: "units", Target: test.target,
			})
			assert.LessOrEqual(t, report(t, stack, float64(test.messages)), test.writes)
		})
	}
}

func TestCostOfABatchThatIsStoredForTenEndpoints(t *testing.T) {
	heavy(t)
	const messages, subscriptions = 100, 10
	e := newEndpoint(t, nil)
	stack, c := deploy(t, lambdatest.Options{})
	topic := c.topic()
	c.subscribeMany(subscriptions, object{"endpoint": e.URL, "maxRate": 1000})
	stack.SetFaults(lambdatest.Faults{StreamStalled: true})
	stack.ResetUsage()
	for i := range messages {
		c.send(topic, fmt.Sprintf("%0256d", i))
	}
	stack.SetFaults(lambdatest.Faults{})
	for i := range messages {
		e.await(t, fmt.Sprintf("%0256d", i), subscriptions)
	}
	// Stored one by one they take over 70. BenchmarkPrice has the figures of a machine at rest.
	assert.Less(t, report(t, stack, messages), 10.0)
}

func TestCostOfAnIdleMinuteDoesNotGrowWithSubscriptions(t *testing.T) {
	heavy(t)
	e := newEndpoint(t, nil)
	stack, c := deploy(t, lambdatest.Options{})
	idleMinute := func() dynamotest.Usage {
		c.send("/topics/t", "m")
		eventually(t, stack.Idle, "the stream")
		require.NoError(t, stack.Tick())
		stack.ResetUsage()
		require.NoError(t, stack.Tick())
		require.True(t, stack.Idle())
		assert.Zero(t, stack.Push.Usage().Invocations)
		assert.Zero(t, report(t, stack, 1))
		return stack.DB.Usage()
	}
	c.topic(e)
	withOne := idleMinute()

	// Each change takes a quarter of a second, so many are made at once.
	var calls errgroup.Group
	calls.SetLimit(20)
	for topic := range 20 {
		calls.Go(func() error {
			path := fmt.Sprint("/topics/more", topic)
			err := c.try(t.Context(), http.MethodPut, path, object{}, nil)
			for i := 0; i < 50 && err == nil; i++ {
				err = c.try(t.Context(), http.MethodPut, fmt.Sprint(path, "/subscriptions/s", i), object{"endpoint": e.URL}, nil)
			}
			return err
		})
	}
	require.NoError(t, calls.Wait())
	withThousand := idleMinute()
	assert.InDelta(t, withOne.Units(), withThousand.Units(), 0)
	assert.Positive(t, withOne.ReadUnits)
}

func TestCostOfAWaitingReceiver(t *testing.T) {
	t.Parallel()
	stack, c := deploy(t, lambdatest.Options{})
	c.put(queue, object{})
	_, err := c.receive(t.Context(), object{})
	require.NoError(t, err)
	stack.ResetUsage()
	const seconds = 10
	got, err := c.receive(t.Context(), object{"waitSeconds": seconds})
	require.NoError(t, err)
	assert.Empty(t, got)
	assert.Zero(t, report(t, stack, seconds))
	assert.Less(t, stack.DB.Usage().ReadUnits/seconds, 5.0)
}

func TestRelayStartsNoPushForATaskThatIsHeld(t *testing.T) {
	t.Parallel()
	e := newEndpoint(t, nil)
	stack, c := deploy(t, lambdatest.Options{})
	topic := c.topic(e)
	stack.SetFaults(lambdatest.Faults{StreamStalled: true})
	require.NoError(t, c.trySend(topic, object{"body": "m", "orderKey": "k"}))
	// A worker reads the subscription only once it holds the task.
	holding, release := make(chan struct{}), make(chan struct{})
	var claimed atomic.Bool
	hold := sync.OnceFunc(func() { close(holding) })
	stack.DB.SetHook(func(call dynamotest.Call) dynamotest.Fate {
		switch {
		case stack.Signer(call.AccessKeyID) != stack.Push:
		case strings.HasSuffix(call.Table, "-lanes") && call.Writes():
			claimed.Store(true)
		case strings.HasSuffix(call.Table, "-data") && claimed.Load():
			hold()
			<-release
		}
		return dynamotest.Serve
	})
	defer close(release)
	go stack.Push.Invoke([]byte("{}")) //nolint:errcheck // It ends with the stack.
	<-holding
	stack.SetFaults(lambdatest.Faults{})
	eventually(t, func() bool { return !stack.Streaming() }, "the stream")
	assert.NotContains(t, stack.Accesses(), lambdatest.Access{Function: "relay", Action: "lambda:InvokeFunction", ARN: stack.Template.Resources["Push"].ARN})
}
