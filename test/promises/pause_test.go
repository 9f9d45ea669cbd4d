//go:build unix

package promises_test

import (
	"context"
	"sync/atomic"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/promises/history"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/target"
)

func init() { scenarios["pause"] = pausedDrainer }

// pausedDrainer stops a binary in the middle of a push, and lets it go on once another has taken
// over and made the same push. Then it kills the other.
func pausedDrainer(r *run) {
	r.pace = 2 * standInPace
	db := dynamotest.New(r.t)
	first := target.StartOnDynamoDB(r.t, target.On(db), anyPorts)
	r.start(siteOf(first))
	r.load(12)

	var interrupted atomic.Pointer[history.Event]
	var repeated atomic.Bool
	pid := first.PID()
	// A signal takes a moment, in which the binary could read an answer and finish the push.
	unanswered, answer := context.WithCancel(r.ctx)
	defer answer()
	r.onPush.Store(new(func(push history.Event) {
		if interrupted.CompareAndSwap(nil, &push) {
			assert.NoError(r.t, syscall.Kill(pid, syscall.SIGSTOP))
			<-unanswered.Done()
		} else if push == *interrupted.Load() {
			repeated.Store(true)
		}
	}))
	r.await("a push", func() bool {
		r.allowance.Store(r.stored.Load() + 1)
		return interrupted.Load() != nil
	})
	r.connect()
	r.allowance.Store(r.stored.Load() + 20)
	second := target.StartOnDynamoDB(r.t, target.On(db), anyPorts)
	r.connect(siteOf(second))
	r.await("the other binary to take over", repeated.Load)

	answer()
	require.NoError(r.t, syscall.Kill(pid, syscall.SIGCONT))
	r.tally["paused drainers"]++
	r.connect(siteOf(first), siteOf(second))
	r.load(20)

	r.disconnect(second.Kill)
	r.tally["kills"]++
	r.connect(siteOf(first))
	r.load(8)
}
