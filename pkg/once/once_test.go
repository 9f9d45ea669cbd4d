package once_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/catalog"
	"github.com/kurir-mq/kurir/pkg/once"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

func twoInstances(t *testing.T) (a, b *once.Ledger) {
	shared := embeddedtest.New(t)
	return once.New(catalog.New(shared, time.Now), time.Now), once.New(catalog.New(shared, time.Now), time.Now)
}

func TestRacingCallsActOnceAndShareTheResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := twoInstances(t)
		var acts, repeats atomic.Int64
		act := func(context.Context) []byte {
			acts.Add(1)
			time.Sleep(time.Second)
			return []byte("done")
		}
		var racers sync.WaitGroup
		for _, ledger := range []*once.Ledger{a, b, a, b} {
			racers.Go(func() {
				first, err := ledger.Do(t.Context(), "k", time.Hour, act)
				if assert.NoError(t, err) && string(first) == "done" {
					repeats.Add(1)
				}
			})
		}
		racers.Wait()
		assert.Equal(t, []int64{1, 3}, []int64{acts.Load(), repeats.Load()})

		time.Sleep(time.Hour)
		_, err := a.Do(t.Context(), "k", time.Hour, act)
		require.NoError(t, err)
		assert.EqualValues(t, 2, acts.Load(), "the key has expired")
	})
}

func TestAnActionOutlivesItsCallerAndARefusalFreesItsKey(t *testing.T) {
	a, b := twoInstances(t)
	_, err := a.Do(t.Context(), "k", time.Hour, func(context.Context) []byte { return nil })
	require.NoError(t, err)
	ctx, leave := context.WithCancel(t.Context())
	_, err = a.Do(ctx, "k", time.Hour, func(ctx context.Context) []byte {
		leave()
		require.NoError(t, ctx.Err())
		return []byte("done")
	})
	require.NoError(t, err)
	result, err := b.Result(t.Context(), "k")
	require.NoError(t, err)
	assert.Equal(t, "done", string(result))
}

func TestAnActionThatNeverReportsIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := twoInstances(t)
		_, err := a.Do(t.Context(), "k", time.Hour, func(context.Context) []byte {
			_, err := b.Do(t.Context(), "k", time.Hour, func(context.Context) []byte {
				t.Error("it acted twice")
				return nil
			})
			assert.ErrorIs(t, err, once.ErrUnfinished)
			return nil
		})
		require.NoError(t, err)
	})
}
