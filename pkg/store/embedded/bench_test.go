//go:build unix

package embedded_test

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kurir-mq/kurir/pkg/store"
)

const (
	clients     = 32
	messageSize = 256
)

// cycle measures append, claim and delete by concurrent clients on the disk. An op is a message.
func (r *rig) cycle(b *testing.B, batch int, from store.Selection, key func(turn int) string) {
	b.Helper()
	payload := r.items(1, "", messageSize)[0].Payload
	var turns, deleted atomic.Int64
	var running sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	began := cpuTime(b)
	for range clients {
		running.Go(func() {
			for deleted.Load() < int64(b.N) {
				items := r.items(batch, key(int(turns.Add(1))), 0)
				for i := range items {
					items[i].Payload = payload
				}
				var entries []store.Entry
				err := r.Append(b.Context(), r.now(), items)
				if err == nil {
					entries, err = r.tryClaim(from, batch)
				}
				if err == nil {
					_, err = r.tryDelete(entries)
				}
				if err != nil {
					b.Error(err)
					return
				}
				deleted.Add(int64(len(entries)))
			}
		})
	}
	running.Wait()
	b.StopTimer()
	b.ReportMetric(float64(cpuTime(b)-began)/float64(deleted.Load()), "CPU-ns/op")
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys-memory.HeapReleased)/(1<<20), "Go-MB")
}

// cpuTime counts the whole process, so that compactions and the kernel's work are included.
func cpuTime(b *testing.B) time.Duration {
	b.Helper()
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func noKey(int) string { return "" }

func onDisk(b *testing.B) *rig {
	b.Helper()
	return open(b, nil, b.TempDir())
}

// preload appends thousands of items, after adjust has seen each.
func (r *rig) preload(thousands int, adjust func(i int, item *store.Item)) {
	for t := range thousands {
		items := r.items(1000, "", messageSize)
		for i := range items {
			adjust(t*1000+i, &items[i])
		}
		r.add(items)
	}
}

func BenchmarkSingly(b *testing.B) {
	r := onDisk(b)
	r.cycle(b, 1, r.all(), noKey)
}

func BenchmarkBatchOf10(b *testing.B) {
	r := onDisk(b)
	r.cycle(b, 10, r.all(), noKey)
}

func BenchmarkBacklog(b *testing.B) {
	for name, delay := range map[string]time.Duration{"active": 0, "delayed": time.Hour} {
		b.Run(name, func(b *testing.B) {
			dir := b.TempDir()
			r := open(b, nil, dir)
			r.preload(2000, func(_ int, item *store.Item) { item.Targets[0].State.Due = r.now().Add(delay) })
			if err := r.Close(); err != nil {
				b.Fatal(err)
			}
			began := time.Now()
			r = open(b, nil, dir)
			r.delete(r.claim(1))
			restart := time.Since(began)
			b.Run("BatchOf10", func(b *testing.B) {
				r.cycle(b, 10, r.all(), noKey)
				b.ReportMetric(restart.Seconds(), "restart-s")
			})
		})
	}
}

func BenchmarkKeys(b *testing.B) {
	keys := make([]string, 2000)
	for i := range keys {
		keys[i] = fmt.Sprint("key", i*50)
	}
	someKey := func(turn int) string { return keys[turn%len(keys)] }
	run := func(name string, r *rig, from store.Selection) {
		b.Run(name+"/Singly", func(b *testing.B) { r.cycle(b, 1, from, someKey) })
		b.Run(name+"/BatchOf10", func(b *testing.B) { r.cycle(b, 10, from, someKey) })
	}

	r := onDisk(b)
	run("Free", r, r.all())

	r = onDisk(b)
	r.preload(100, func(_ int, item *store.Item) {
		item.Key, item.Targets[0].State.Due = "blocked", store.Never
	})
	run("OneBlocked", r, r.all())

	r = onDisk(b)
	r.preload(100, func(i int, item *store.Item) { item.Key = fmt.Sprint("key", i) })
	run("SetOf2000In100000", r, store.Selection{Lane: r.lane, Keys: store.NewKeySet(keys)})
}
