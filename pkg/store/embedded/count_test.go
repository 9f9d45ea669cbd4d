package embedded_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store"
)

func TestALaneThatIsNotInMemoryIsCountedAndDated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		r := open(t, fs, "data")
		sent := r.now()
		r.add(r.items(1, "", 10))
		time.Sleep(time.Second)
		r.add(r.items(2, "", 10))
		time.Sleep(time.Second)
		// Once it is handed back, the due index no longer tells the oldest entry's age.
		oldest := r.claim(1)[0]
		back := store.Change{Ref: oldest.Ref, Token: oldest.Token, State: oldest.State}
		back.State.Due = r.now()
		require.NoError(t, errOf(r.Swap(r.Context(), r.now(), r.lane, []store.Change{back})))
		check := func() {
			counts, err := r.Count(r.Context(), r.now(), r.lane)
			require.NoError(t, err)
			require.Equal(t, int64(3), counts.Active)
			require.WithinDuration(t, sent, counts.Oldest, 0)
		}
		check()
		for range 3 {
			r.idle(5 * time.Minute)
		}
		check()
		lane := r.lane
		require.NoError(t, r.Close())
		r = open(t, fs, "data")
		r.lane = lane
		check()
	})
}
