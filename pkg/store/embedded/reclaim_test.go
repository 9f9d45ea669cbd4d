package embedded_test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
)

const smallDiskBytes = 256 << 20

// smallDisk is as full as its files make it.
type smallDisk struct {
	vfs.FS
	overflowed atomic.Bool
}

func (d *smallDisk) used() (size uint64) {
	names, _ := d.List("data/db")
	for _, name := range names {
		if info, err := d.Stat("data/db/" + name); err == nil {
			size += uint64(info.Size())
		}
	}
	return size
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	used := min(d.used(), smallDiskBytes)
	return vfs.DiskUsage{TotalBytes: smallDiskBytes, UsedBytes: used, AvailBytes: smallDiskBytes - used}, nil
}

// Remove comes when a compaction has written all its output.
func (d *smallDisk) Remove(name string) error {
	if d.used() > smallDiskBytes {
		d.overflowed.Store(true)
	}
	return d.FS.Remove(name)
}

func TestAFullDiskTakesSendsAgainOncePartOfItIsFreed(t *testing.T) {
	t.Parallel()
	first := model.ID{15: 2}
	for name, free := range map[string]func(r *rig, held int){
		"purged": func(r *rig, _ int) { require.NoError(r, r.Drop(r.Context(), first)) },
		"drained": func(r *rig, held int) {
			for range held / 10 {
				r.delete(r.claim(4))
			}
		},
		"expired": func(*rig, int) { time.Sleep(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := &smallDisk{FS: vfs.NewMem()}
				r := open(t, disk, "data")
				send := r.items(1, "", 1<<20)
				target := &send[0].Targets[0]
				try := func(lane model.ID, life time.Duration) error {
					send[0].ID, target.Lane, target.Expires = model.NewID(r.now()), lane, r.now().Add(life)
					return r.Append(t.Context(), r.now(), send)
				}
				_, _ = rand.NewChaCha8([32]byte{}).Read(send[0].Payload)
				for range 60 {
					require.NoError(t, try(first, time.Hour))
				}
				held := 0
				for try(r.lane, day) == nil {
					held++
					synctest.Wait()
				}
				time.Sleep(5 * time.Minute)
				require.Equal(t, model.Busy, model.CodeOf(try(r.lane, day)))

				disk.overflowed.Store(false)
				free(r, held)
				time.Sleep(2 * time.Minute)
				require.NoError(t, try(r.lane, day))
				require.False(t, disk.overflowed.Load(), "the compaction needed more room than there was")
			})
		})
	}
}

func TestAStoreWithoutCallsFreesWhatExpires(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		for range 40 {
			r.add(r.items(1, "", 1<<20))
		}
		time.Sleep(day - time.Minute)
		require.Greater(t, r.Metrics().Total().TablesSize, int64(10<<20))
		time.Sleep(5 * time.Minute)
		require.Less(t, r.Metrics().Total().TablesSize, int64(1<<20))
	})
}
