package e2e_test

import (
	"crypto/rand"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/target"
)

// BenchmarkBackupAndRestore backs up a running server that holds a million random messages of 256 bytes,
// and restores them into a folder. It reports the time of each, and the peak memory of each process.
func BenchmarkBackupAndRestore(b *testing.B) {
	const total, callers, batch = 1_000_000, 20, 100
	tg, ctx := target.Start(b), b.Context()
	queue := tg.Client().Queue("q")
	_, _, err := queue.Put(ctx, wire.QueueSettings{})
	require.NoError(b, err)
	var senders errgroup.Group
	for range callers {
		senders.Go(func() (err error) {
			drafts, random := make([]wire.Draft, batch), make([]byte, 192)
			for sent := 0; sent < total/callers && err == nil; sent += batch {
				for i := range drafts {
					rand.Read(random)
					drafts[i].Body = base64.StdEncoding.EncodeToString(random)
				}
				_, err = queue.Send(ctx, drafts...)
			}
			return err
		})
	}
	require.NoError(b, senders.Wait())
	tg.Restart() // so that the server's peak is not that of the sends

	measure := func(name string, cmd *exec.Cmd) {
		began := time.Now()
		output, err := cmd.CombinedOutput()
		require.NoError(b, err, string(output))
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
		b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6, name+"-MB")
	}
	file, data := filepath.Join(b.TempDir(), "backup.tar"), ""
	for b.Loop() {
		data = b.TempDir()
		measure("backup", tg.Command("backup", file))
		measure("restore", target.Command(b, "restore", file, "--data", data))
	}
	server, err := procfs.NewProc(tg.PID())
	require.NoError(b, err)
	status, err := server.NewStatus()
	require.NoError(b, err)
	b.ReportMetric(float64(status.VmHWM)/1e6, "server-MB")
	archive, err := os.Stat(file)
	require.NoError(b, err)
	b.ReportMetric(float64(archive.Size())/1e6, "archive-MB")

	restored, err := target.Start(b, target.Flags("--data", data)).Client().Queue("q").Get(ctx)
	require.NoError(b, err)
	require.EqualValues(b, total, restored.Status.Backlog.Active)
}
