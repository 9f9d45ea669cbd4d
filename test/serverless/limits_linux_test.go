package serverless_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

func TestRigKillsAFunctionThatPassesItsMemory(t *testing.T) {
	t.Parallel()
	stack, err := lambdatest.Open(lambdatest.Options{Minute: -1, MemorySizes: map[string]int{"sweep": 8}})
	require.NoError(t, err)
	defer stack.Close()
	require.ErrorContains(t, stack.Tick(), "MB of its 8")
	assert.Len(t, stack.OutOfMemory(), 1)
}

func TestRigGivesAFunctionNoMoreThanItsShareOfACore(t *testing.T) {
	t.Parallel()
	stack, c := deploy(t, lambdatest.Options{RealCPU: true, MemorySizes: map[string]int{"api": 128}})
	require.NoError(t, c.try(t.Context(), http.MethodGet, "/whoami", nil, nil))
	stack.ResetUsage()
	require.Error(t, c.trySend(queue, object{"body": strings.Repeat("\n", 1<<20)}))
	usage := stack.API.Usage()
	require.Greater(t, usage.CPU, 5*time.Millisecond)
	// A function starts with its share of 20 ms in hand.
	assert.Less(t, usage.CPU, (usage.Duration+50*time.Millisecond)*128/1769)
}

func TestLargeBodiesForManyEndpointsFitTheFunctionsMemory(t *testing.T) {
	heavy(t)
	const subscriptions = 50
	var arrived atomic.Int64
	e := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil {
			arrived.Add(1)
		}
	}))
	t.Cleanup(e.Close)
	stack, c := deploy(t, lambdatest.Options{})
	c.put("/topics/t", object{"maxBytes": 4 << 20})
	c.subscribeMany(subscriptions, object{"endpoint": e.URL, "format": "json"})
	c.subscribeMany(subscriptions/2, object{"endpoint": e.URL, "format": "json", "maxRate": 1000})
	c.send("/topics/t", strings.Repeat("x", 3<<20))
	eventually(t, func() bool { return arrived.Load() >= subscriptions && !stack.Streaming() }, "the pushes")
	t.Logf("relay took %d MB", stack.Relay.Usage().PeakMB)
	assert.Zero(t, stack.Relay.Usage().Failures+stack.Push.Usage().Failures)
}

func TestRelayReadsABatchOfLargeBodiesInParts(t *testing.T) {
	heavy(t)
	const messages = 14
	e := newEndpoint(t, nil)
	stack, c := deploy(t, lambdatest.Options{MemorySizes: map[string]int{"relay": 128}})
	c.put("/topics/t", object{"maxBytes": 4 << 20})
	c.subscribeMany(1, object{"endpoint": e.URL})
	stack.SetFaults(lambdatest.Faults{StreamStalled: true})
	body := strings.Repeat("x", 3<<20)
	for range messages {
		c.send("/topics/t", body)
	}
	stack.SetFaults(lambdatest.Faults{})
	eventually(t, func() bool { return !stack.Streaming() }, "the stream")
	e.await(t, body, messages)
	t.Logf("relay took %d MB", stack.Relay.Usage().PeakMB)
}
