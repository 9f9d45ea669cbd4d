package embedded_test

import (
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
)

// ledger is what a store has acknowledged: true for an entry that must be there, false for one that
// must not. One whose fate is open is not in it.
type ledger struct {
	mu    sync.Mutex
	facts map[model.ID]bool
	tried map[model.ID]bool // to delete
}

func newLedger() *ledger { return &ledger{facts: map[model.ID]bool{}, tried: map[model.ID]bool{}} }

func (l *ledger) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *ledger) snapshot() (facts map[model.ID]bool) {
	l.update(func() { facts = maps.Clone(l.facts) })
	return facts
}

// work appends some entries and deletes fewer.
func (l *ledger) work(r *rig, turn int) error {
	items := r.items(3, []string{"", "a", "b"}[turn%3], []int{100, 30_000}[turn%2])
	if err := r.Append(r.Context(), r.now(), items); err != nil {
		return err
	}
	l.update(func() {
		for _, item := range items {
			if !l.tried[item.ID] {
				l.facts[item.ID] = true
			}
		}
	})
	entries, err := r.tryClaim(r.all(), 2)
	if err != nil {
		return err
	}
	l.update(func() {
		for _, e := range entries {
			l.tried[e.ID] = true
			delete(l.facts, e.ID)
		}
	})
	applied, err := r.tryDelete(entries)
	l.update(func() {
		for i, deleted := range applied {
			l.facts[entries[i].ID] = !deleted
		}
	})
	return err
}

// requireHolds drains a store, and compares it with the facts. Those that were to be there and have
// been touched since are excused.
func (l *ledger) requireHolds(r *rig, facts map[model.ID]bool) {
	r.Helper()
	r.skew = 2 * lease
	total, found := r.count().Total(), map[model.ID]bool{}
	for _, id := range r.drain() {
		found[id] = true
	}
	require.Len(r, found, int(total))
	for id, want := range facts {
		if !want || !l.tried[id] {
			require.Equal(r, want, found[id], "entry %s", id)
		}
	}
}

func TestAPowerCutLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	fs, acked := vfs.NewCrashableMem(), newLedger()
	r := open(t, fs, "parent/data")
	type cut struct {
		facts, tried map[model.ID]bool
		fs           *vfs.MemFS
	}
	var cuts []cut
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			for turn := range 40 {
				if err := acked.work(r, turn); err != nil {
					t.Error(err)
					return
				}
				if worker > 0 || turn%4 != 0 {
					continue
				}
				c := cut{facts: acked.snapshot()}
				c.fs = fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: turn % 8 * 12, RNG: rand.New(rand.NewPCG(1, uint64(turn)))})
				acked.update(func() { c.tried = maps.Clone(acked.tried) })
				cuts = append(cuts, c)
			}
		})
	}
	workers.Wait()
	for _, c := range cuts {
		(&ledger{tried: c.tried}).requireHolds(open(t, c.fs, "parent/data"), c.facts)
	}
}

func TestAFailedWriteIsAnErrorAndTheStoreRecovers(t *testing.T) {
	t.Parallel()
	syncs := func(op errorfs.Op) bool { return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData }
	writesTo := func(name string) func(errorfs.Op) bool {
		return func(op errorfs.Op) bool {
			return op.Kind.ReadOrWrite() == errorfs.OpIsWrite && strings.Contains(op.Path, name)
		}
	}
	for name, fails := range map[string]func(errorfs.Op) bool{
		"fsync": syncs, "any write": writesTo(""), "log": writesTo(".log"), "table": writesTo(".sst"), "manifest": writesTo("MANIFEST"),
		"create": func(op errorfs.Op) bool { return op.Kind == errorfs.OpCreate },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { survive(t, fails) })
		})
	}
}

func survive(t *testing.T, fails func(errorfs.Op) bool) {
	var failing atomic.Bool
	disk, acked := vfs.NewCrashableMem(), newLedger()
	r := open(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if failing.Load() && fails(op) {
			return syscall.ENOSPC
		}
		return nil
	})), "data")
	for turn := range 10 {
		require.NoError(t, acked.work(r, turn))
	}

	failing.Store(true)
	var err error
	for turn := 0; err == nil && turn < 2000; turn++ {
		err = acked.work(r, turn)
	}
	require.Equal(t, model.Busy, model.CodeOf(err))
	for turn := range 2 {
		time.Sleep(time.Second)
		if err := acked.work(r, turn); err != nil {
			require.Equal(t, model.Busy, model.CodeOf(err))
		}
	}
	acked.requireHolds(open(t, disk.CrashClone(vfs.CrashCloneCfg{}), "data"), acked.snapshot())

	failing.Store(false)
	time.Sleep(time.Second)
	require.NoError(t, acked.work(r, 0))
	acked.requireHolds(r, acked.snapshot())
}

func TestANearlyFullDiskRefusesOnlyAppends(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disk := vfs.NewMem()
		r := open(t, disk, "data")
		items := r.add(r.items(5, "", 10))

		disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 100 << 30, AvailBytes: 200 << 20})
		time.Sleep(time.Second)
		err := r.Append(t.Context(), r.now(), r.items(1, "", 10))
		require.Equal(t, model.Busy, model.CodeOf(err))
		require.ErrorContains(t, err, "disk is nearly full")
		require.Equal(t, idsOf(items), r.drain())

		disk.TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: 200 << 20})
		time.Sleep(time.Second)
		r.add(r.items(1, "", 10))
	})
}

func TestAFailingDiskIsNotCalledDamaged(t *testing.T) {
	t.Parallel()
	disk := vfs.NewMem()
	require.NoError(t, open(t, disk, "data").Close())
	_, err := embedded.Open("data", embedded.Options{FS: errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpLock && strings.Contains(op.Path, "db") {
			return syscall.EIO
		}
		return nil
	}))})
	require.ErrorIs(t, err, syscall.EIO)
	require.NotErrorIs(t, err, embedded.ErrDamaged)
}

func TestNothingIsReportedBeforeItIsDurable(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var slow atomic.Bool
		r := open(t, errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileSyncData && slow.Load() {
				time.Sleep(time.Second)
			}
			return nil
		})), "data")
		ctx, log, began := t.Context(), model.ID{15: 2}, time.Now()
		item := r.items(1, "", 10)[0]
		item.RepeatUntil, item.Log = began.Add(day), &store.LogTarget{Log: log, Expires: store.Never}
		var calls sync.WaitGroup
		start := func(all map[string]func() error) {
			for name, call := range all {
				calls.Go(func() {
					err := call()
					assert.GreaterOrEqual(t, time.Since(began), time.Second, name)
					assert.NoError(t, err, name)
				})
			}
			synctest.Wait()
		}
		appendItem := func() error { return r.Append(ctx, began, []store.Item{item}) }

		slow.Store(true)
		start(map[string]func() error{
			"Append":    appendItem,
			"PutRecord": func() error { return errOf(r.PutRecord(ctx, began, "s", store.Record{Name: "n"})) },
		})
		start(map[string]func() error{
			"repeat":      appendItem,
			"Get":         func() error { return errOf(r.Get(ctx, began, r.lane, store.Ref{ID: item.ID})) },
			"Swap":        func() error { return errOf(r.tryDelete([]store.Entry{{}})) },
			"NextOffset":  func() error { return errOf(r.NextOffset(ctx, began, log, "k")) },
			"GetRecord":   func() error { return errOf(r.GetRecord(ctx, began, "s", "n")) },
			"ListRecords": func() error { return errOf(r.ListRecords(ctx, began, "s", "", "", 1)) },
		})
		calls.Wait()
		require.LessOrEqual(t, time.Since(began), 2*time.Second, "the calls should have shared their fsyncs")
	})
}

func errOf[T any](_ T, err error) error { return err }

func TestVersionsDoNotRepeatAfterARestart(t *testing.T) {
	t.Parallel()
	fs, seen := vfs.NewMem(), map[uint64]bool{}
	for run := range 3 {
		r := open(t, fs, "data")
		version, err := r.PutRecord(t.Context(), r.now(), "s", store.Record{Name: "n"})
		require.NoError(t, err)
		require.False(t, seen[version], "run %d", run)
		seen[version] = true
		require.NoError(t, r.DeleteRecord(t.Context(), r.now(), "s", "n", version))
		require.NoError(t, r.Close())
	}
}
