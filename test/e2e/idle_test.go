package e2e_test

import (
	"flag"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/target"
)

var (
	heldCount     = flag.Int("held", 1000, "held messages beside which an idle instance is metered; the full size is 1000000")
	scheduleCount = flag.Int("schedules", 64, "schedules beside which it is metered; the full size is 10000")
)

// smallestRead is what DynamoDB bills for one look at the agenda, even an empty one.
const smallestRead = 0.5

func TestWhatWaitsCostsNoReadsUntilItIsDue(t *testing.T) {
	t.Parallel()
	t.Run("dynamodb", func(t *testing.T) {
		t.Parallel()
		db := dynamotest.New(t)
		tg := target.StartOnDynamoDB(t, target.On(db))
		leaveWaiting(t, tg)
		time.Sleep(3 * time.Second) // an idle worker slows down to one look a second
		began := time.Now()
		db.ResetUsage()
		time.Sleep(5 * time.Second)
		used, seconds := db.Usage(), time.Since(began).Seconds()
		t.Logf("%.2f read units in %.2f requests a second", used.ReadUnits/seconds, float64(used.Requests)/seconds)
		assert.Positive(t, used.ReadUnits)
		assert.LessOrEqual(t, used.ReadUnits, smallestRead*(seconds+1))
		assert.Zero(t, used.WriteUnits)
	})
	t.Run("lambda", func(t *testing.T) {
		t.Parallel()
		tg := target.StartOnLambda(t)
		leaveWaiting(t, tg)
		require.Eventually(t, tg.Stack.Idle, patience, 100*time.Millisecond)
		tg.Stack.ResetUsage()
		require.NoError(t, tg.Stack.Tick()) // its first start also reads the tables' format
		tg.Stack.ResetUsage()
		require.NoError(t, tg.Stack.Tick())
		assert.Equal(t, dynamotest.Usage{ReadUnits: smallestRead, Requests: 1}, tg.Stack.DB.Usage())
		assert.Zero(t, tg.Stack.Push.Usage().Invocations)
	})
}

// leaveWaiting gives a queue held messages and schedules, none of which is due for weeks.
func leaveWaiting(t *testing.T, tg *target.Target) {
	ctx, queue := t.Context(), tg.Client().Queue("q")
	_, _, err := queue.Put(ctx, wire.QueueSettings{})
	require.NoError(t, err)
	first := time.Now().Add(30 * model.Day)
	hold := func(batch int) error {
		draft := wire.Draft{Body: "reminder", DeliverAt: first.Add(time.Duration(batch) * time.Minute)}
		_, err := queue.Send(ctx, slices.Repeat([]wire.Draft{draft}, model.MaxBatch)...)
		return err
	}
	// The soonest goes first. One that is sooner than all before it is followed by a few rechecks.
	require.NoError(t, hold(0))
	require.NoError(t, parallel.AtMost(4, *heldCount/model.MaxBatch-1, func(i int) error { return hold(i + 1) }))
	yearly := wire.ScheduleSettings{Cron: new("0 0 1 " + strconv.Itoa(int(first.AddDate(0, 2, 0).Month())) + " *"), Message: &wire.Draft{Body: "tick"}}
	require.NoError(t, parallel.Each(*scheduleCount, func(i int) error {
		_, _, err := queue.Schedule(strconv.Itoa(i)).Put(ctx, yearly)
		return err
	}))
}
