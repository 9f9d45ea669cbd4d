package serverless_test

import (
	"net/http"
	"strings"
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
