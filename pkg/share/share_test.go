package share_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/share"
)

// fill takes one at a time until the account is refused, and returns what it then holds.
func fill(pool *share.Pool, account string) int64 {
	for pool.TryTake(account, 1) {
		continue
	}
	return pool.Held(account)
}

// wait starts a Take, and returns a channel with its result.
func wait(ctx context.Context, pool *share.Pool, account string, n int64) chan error {
	result := make(chan error, 1)
	go func() { result <- pool.Take(ctx, account, n) }()
	synctest.Wait()
	return result
}

func TestAnAccountAloneReachesTheLimitAndLeavesTheReserve(t *testing.T) {
	for _, limit := range []int64{1, 2, 3, 7, 100, 1023} {
		pool := share.Of(limit)
		assert.Equal(t, limit, fill(pool, "greedy"))
		assert.True(t, pool.TryTake("quiet", max(limit/4, 1)), "limit %d", limit)
		assert.False(t, pool.TryTake("third", 1), "the pool is bounded")
	}
}

func TestAccountsThatNeverGiveBackEachLeaveRoomForTheNext(t *testing.T) {
	pool := share.Of(1000)
	for i, want := range []int64{1000, 200, 40, 8, 1} {
		assert.Equal(t, want, fill(pool, fmt.Sprint(i)))
	}
}

func TestBusyAccountsComeToHoldEqualPartsAndLeaveRoom(t *testing.T) {
	pool, accounts := share.Of(1000), []string{"a", "b", "c"}
	for range 50 {
		for _, account := range accounts {
			pool.Give(account, pool.Held(account)/5)
			fill(pool, account)
		}
	}
	for _, account := range accounts {
		assert.InDelta(t, 385, pool.Held(account), 5)
	}
	assert.True(t, pool.TryTake("quiet", 90))
}

func TestAnAmountAboveTheLimitCountsAsTheLimit(t *testing.T) {
	pool := share.New(10, 5)
	require.NoError(t, pool.Take(t.Context(), "a", 1000))
	assert.True(t, pool.TryTake("b", 5))
	pool.Give("a", 1000)
	assert.Zero(t, pool.Held("a"))
	assert.Panics(t, func() { pool.Give("b", 6) })
}

func TestAQuietAccountPassesAllThatWaitsOfAGreedyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := share.New(8, 2)
		fill(pool, "greedy")
		first, second := wait(t.Context(), pool, "greedy", 4), wait(t.Context(), pool, "greedy", 1)
		require.True(t, pool.TryTake("quiet", 2))
		late := wait(t.Context(), pool, "late", 2)

		pool.Give("greedy", 2)
		require.NoError(t, <-late)
		pool.Give("quiet", 2)
		pool.Give("late", 2)
		synctest.Wait()
		assert.Empty(t, first)
		assert.Empty(t, second, "it would fit, but came later")
		assert.False(t, pool.TryTake("greedy", 1))

		pool.Give("greedy", 3)
		require.NoError(t, <-first)
		require.NoError(t, <-second)
	})
}

func TestSmallAmountsDoNotStarveALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := share.New(8, 2)
		fill(pool, "small")
		large := wait(t.Context(), pool, "large", 6)
		for range 4 {
			pool.Give("small", 1)
			assert.False(t, pool.TryTake("small", 1))
		}
		require.NoError(t, <-large)
	})
}

func TestACancelledWaitTakesNothingAndLetsTheNextIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := share.New(8, 2)
		require.True(t, pool.TryTake("a", 6))
		ctx, cancel := context.WithCancel(t.Context())
		cancelled, next := wait(ctx, pool, "a", 5), wait(t.Context(), pool, "a", 1)
		cancel()
		require.ErrorIs(t, <-cancelled, context.Canceled)
		require.NoError(t, <-next)
		assert.EqualValues(t, 7, pool.Held("a"))
	})
}

func TestRandomCrowdsStayWithinBoundsAndLeakNothing(t *testing.T) {
	const limit, reserve, accounts = 100, 25, 5
	synctest.Test(t, func(t *testing.T) {
		pool := share.New(limit, reserve)
		var total, served, timedOut atomic.Int64
		var each [accounts]atomic.Int64
		var crowd sync.WaitGroup
		for i := range uint64(40) {
			random, account := rand.New(rand.NewPCG(1, i)), i%accounts
			crowd.Go(func() {
				for range 200 {
					n := 1 + random.Int64N(reserve)
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(20))*time.Second)
					err := pool.Take(ctx, fmt.Sprint(account), n)
					cancel()
					if err != nil {
						timedOut.Add(1)
						continue
					}
					served.Add(1)
					assert.LessOrEqual(t, total.Add(n), int64(limit+reserve))
					assert.LessOrEqual(t, each[account].Add(n), int64(limit))
					time.Sleep(time.Duration(random.IntN(5)) * time.Second)
					total.Add(-n)
					each[account].Add(-n)
					pool.Give(fmt.Sprint(account), n)
				}
			})
		}
		crowd.Wait()
		assert.Greater(t, served.Load(), int64(1000))
		assert.Greater(t, timedOut.Load(), int64(100))
		assert.True(t, pool.TryTake("a", limit))
		assert.True(t, pool.TryTake("b", reserve))
	})
}
