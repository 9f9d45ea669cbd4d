package wide_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/server"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store/embedded"
	"github.com/kurir-mq/kurir/test/target"
)

// BenchmarkEmbedded gives, for each operation, its time as the first call after a start, the median of
// its repeats if it changes nothing, and the most memory that the server has had by then.
func BenchmarkEmbedded(b *testing.B) {
	b.Run("small", func(b *testing.B) { timeAll(b, size{resources: 10, messages: 1000}) })
	b.Run("large", func(b *testing.B) { timeAll(b, size{resources: 10_000, messages: 1_000_000}) })
}

func timeAll(b *testing.B, s size) {
	ops := chosen(b)
	filled, known := filledFolder(b, s)
	tg := target.Start(b)
	rows := report(b, "first ms  again ms  most MB", ops, func(op *operation) (row, error) {
		tg.Kill()
		copyStore(b, filled, tg.Data)
		tg.Restart()
		w := newWorld(b, tg.URL, known)
		defer w.close()
		var times []time.Duration
		for len(times) == 0 || op.reads && len(times) <= repeats {
			call := op.prepare(w)
			started := time.Now()
			if err := call(); err != nil {
				return row{}, err
			}
			times = append(times, time.Since(started))
		}
		again := ""
		if op.reads {
			again = fmt.Sprintf("%.1f", milliseconds(slices.Sorted(slices.Values(times[1:]))[repeats/2]))
		}
		return row{*op, milliseconds(times[0]), fmt.Sprintf("%8.1f  %8s  %7s", milliseconds(times[0]), again, mostMemory(tg.PID()))}, nil
	})
	over := slices.DeleteFunc(rows, func(r row) bool { return r.bulk || r.cost <= milliseconds(limit) })
	b.ReportMetric(float64(len(ops)), "operations")
	b.ReportMetric(float64(len(over)), fmt.Sprint("over-", limit))
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// mostMemory is empty on a system without /proc.
func mostMemory(pid int) string {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return ""
	}
	status, err := process.NewStatus()
	if err != nil {
		return ""
	}
	return fmt.Sprint(status.VmHWM / 1e6)
}

// filledFolder returns a closed store of the given size, whose subscriptions push to a receiver that
// runs until the benchmark ends.
func filledFolder(b *testing.B, s size) (data string, known facts) {
	dir := filepath.Join(cmp.Or(*keep, b.TempDir()), fmt.Sprint(s.resources, "-", s.messages))
	data, factsFile := filepath.Join(dir, "data"), filepath.Join(dir, "facts.json")
	if saved, err := os.ReadFile(factsFile); err == nil {
		require.NoError(b, json.Unmarshal(saved, &known))
		startReceiver(b, strings.TrimPrefix(known["receiver"], "http://"))
		catchUp(b, data)
		return data, known
	}
	require.NoError(b, os.RemoveAll(data))
	known = fill(b, server.Config{Data: data, Settings: settings(b)}, s, startReceiver(b, "127.0.0.1:0"))
	catchUp(b, data)
	saved, err := json.Marshal(known)
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(factsFile, saved, 0o600))
	return data, known
}

// catchUp does the background work that is due, and then replays the write-ahead log. Otherwise each of
// the servers would do both again.
func catchUp(b *testing.B, data string) {
	opened, err := embedded.Open(data, embedded.Options{})
	require.NoError(b, err)
	core, err := app.New(b.Context(), app.Config{Settings: settings(b), Store: opened, Log: slog.New(slog.DiscardHandler), Metrics: metric.Discard{}})
	require.NoError(b, err)
	require.NoError(b, core.Broker.Agenda.Reclaim(b.Context()))
	core.Broker.Work(b.Context(), model.MaxBatch, time.Second)
	core.Broker.Pusher.Close()
	require.NoError(b, opened.Close())
	opened, err = embedded.Open(data, embedded.Options{})
	require.NoError(b, err)
	require.NoError(b, opened.Close())
}

// copyStore replaces a store with a copy of another. Pebble never changes a table, so those are linked.
func copyStore(b *testing.B, from, to string) {
	require.NoError(b, os.RemoveAll(to))
	require.NoError(b, fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		source, copied := filepath.Join(from, name), filepath.Join(to, name)
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(copied, 0o700)
		case filepath.Ext(name) == ".sst":
			return os.Link(source, copied)
		}
		content, err := os.ReadFile(source)
		return cmp.Or(err, os.WriteFile(copied, content, 0o600))
	}))
}
