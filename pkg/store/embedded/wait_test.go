package embedded_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
)

func (r *rig) wait(from store.Selection) (bool, error) {
	return r.Wait(r.Context(), r.now(), from, time.Hour, 0)
}

func TestEachEntryWakesOneWaiter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		var woken atomic.Int32
		var waiters sync.WaitGroup
		for range 2000 {
			waiters.Go(func() {
				if ready, err := r.wait(r.all()); assert.NoError(t, err) && ready {
					woken.Add(1)
					r.delete(r.claim(1))
				}
			})
		}
		synctest.Wait()
		r.add(r.items(7, "", 10))
		synctest.Wait()
		require.Equal(t, int32(7), woken.Load())
		waiters.Wait()
		require.Equal(t, int32(7), woken.Load())
	})
}

func TestAWaiterThatGoesAwayLosesNoWakeUp(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, began := inMemory(t), time.Now()
		var waiters sync.WaitGroup
		for range 3 {
			waiters.Go(func() {
				ready, err := r.wait(r.all())
				assert.True(t, ready)
				assert.NoError(t, err)
			})
		}
		synctest.Wait()
		r.add(r.items(1, "", 10))
		waiters.Wait()
		require.Less(t, time.Since(began), 100*time.Millisecond)
	})
}

func TestAWaiterOutlastsIdleMemory(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		mine := store.Selection{Lane: r.lane, Keys: store.NewKeySet([]string{"mine"})}
		var ready atomic.Bool
		go func() {
			woken, err := r.wait(mine)
			assert.NoError(t, err)
			ready.Store(woken)
		}()
		for range 4 {
			r.idle(10 * time.Minute)
		}
		r.add(r.items(1, "other", 10))
		synctest.Wait()
		require.False(t, ready.Load())
		r.add(r.items(1, "mine", 10))
		synctest.Wait()
		require.True(t, ready.Load())
	})
}

func TestDropAndCloseWakeWaiters(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, began := inMemory(t), time.Now()
		waitDuring := func(action func() error, want error) {
			var waiters sync.WaitGroup
			for _, keys := range []*store.KeySet{nil, nil, store.NewKeySet([]string{"k"})} {
				waiters.Go(func() { assert.ErrorIs(t, errOf(r.wait(store.Selection{Lane: r.lane, Keys: keys})), want) })
			}
			synctest.Wait()
			require.NoError(t, action())
			waiters.Wait()
		}
		waitDuring(func() error { return r.Drop(t.Context(), r.lane) }, nil)
		waitDuring(r.Close, embedded.ErrClosed)
		require.Zero(t, time.Since(began))
	})
}
