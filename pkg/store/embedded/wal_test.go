package embedded_test

import (
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store"
)

// openAgain opens a store for the second time. Only then does its log say how far it had been synced,
// by which Pebble tells a hole from damage.
func openAgain(t *testing.T, disk vfs.FS) *rig {
	require.NoError(t, open(t, disk, "data").Close())
	return open(t, disk, "data")
}

// A write over zeros can reach the disk in any order, and leave a hole in the middle of the log.
func TestAPowerCutThatTearsAWriteLeavesAStoreThatOpens(t *testing.T) {
	t.Parallel()
	disk := vfs.NewCrashableMem()
	var tearing atomic.Bool
	var cuts []*vfs.MemFS
	r := openAgain(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData && strings.HasSuffix(op.Path, ".log") && tearing.CompareAndSwap(true, false) {
			for seed := range uint64(4) {
				cuts = append(cuts, disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rand.New(rand.NewPCG(1, seed))}))
			}
		}
		return nil
	})))
	acknowledged := idsOf(r.add(r.items(3, "", 100)))
	tearing.Store(true)
	r.add(r.items(100, "", 700))
	require.NotEmpty(t, cuts)
	for _, cut := range cuts {
		found := open(t, cut, "data").drain()
		require.Subset(t, found, acknowledged)
		require.Contains(t, []int{3, 103}, len(found))
	}
}

func TestABackupThatWritesOvertakeStillOpens(t *testing.T) {
	t.Parallel()
	var r *rig
	var overtake sync.Once
	r = openAgain(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		// The copy has read the log's end, and the zeros after it.
		if op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, "checkpoint") && strings.HasSuffix(op.Path, ".log") {
			overtake.Do(func() {
				for range 20 {
					r.add(r.items(4, "", 700))
				}
			})
		}
		return nil
	})))
	acknowledged := r.add(r.items(3, "", 100))
	var dumped []store.Item
	require.NoError(t, r.Dump(t.Context(), r.now())(func(p *store.Piece) error {
		dumped = append(dumped, store.Item{ID: p.ID})
		return nil
	}))
	require.Subset(t, idsOf(dumped), idsOf(acknowledged))
	require.EqualValues(t, 83, r.count().Total())
}
