package wide_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/target"
)

// BenchmarkCommandRates compares the commands that carry many messages with one caller of the Go client
// that works in batches of 100. A command's time includes its start, and a move's its last wait of 2 seconds.
func BenchmarkCommandRates(b *testing.B) {
	for _, n := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) { compareRates(b, n) })
	}
}

func compareRates(b *testing.B, n int) {
	const programRuns = 1000
	tg, body := target.Start(b), strings.Repeat("x", bodyBytes)
	for _, path := range []string{"queues/q", "queues/other", "topics/t"} {
		status, answer := tg.Call("PUT", "/v1/"+path, "")
		require.Less(b, status, 300, answer)
	}
	api, lines := tg.Client(), filepath.Join(b.TempDir(), "lines")
	queue, text := api.Queue("q"), bytes.Repeat([]byte(body+"\n"), n)
	require.NoError(b, os.WriteFile(lines, text, 0o600))
	timed := func(what string, messages int, do func()) {
		started := time.Now()
		do()
		fmt.Printf("%8.0f ms  %7.0f a second  %s\n", milliseconds(time.Since(started)), float64(messages)/time.Since(started).Seconds(), what)
	}
	command := func(line string, messages int, connect func(*exec.Cmd)) {
		cmd := tg.Command(strings.Fields(strings.Replace(line, "FILE", lines, 1))...)
		if connect != nil {
			connect(cmd)
		}
		timed("kurir "+line, messages, func() { require.NoError(b, cmd.Run(), line) })
	}

	timed("the client sends", n, func() {
		for range n / model.MaxBatch {
			_, err := queue.Send(b.Context(), slices.Repeat([]wire.Draft{{Body: body}}, model.MaxBatch)...)
			require.NoError(b, err)
		}
	})
	timed("the client receives, and acknowledges with the next receive", n, func() {
		for request := (wire.Receive{Max: model.MaxBatch}); ; {
			got, err := queue.Receive(b.Context(), request)
			require.NoError(b, err)
			if len(got.Messages) == 0 {
				return
			}
			request.Ack = nil
			for _, message := range got.Messages {
				request.Ack = append(request.Ack, message.Receipt)
			}
		}
	})
	command("publish t --lines FILE", n, nil)
	command("send q --lines FILE", n, nil)
	command("move q other", n, nil)
	received, err := os.Create(filepath.Join(b.TempDir(), "received"))
	require.NoError(b, err)
	defer received.Close()
	command("receive other --all --wait 0s", n, func(cmd *exec.Cmd) { cmd.Stdout = received })
	written, err := os.ReadFile(received.Name())
	require.NoError(b, err)
	require.True(b, bytes.Equal(text, written), "what was received is not what was sent")
	command("send q", n, func(cmd *exec.Cmd) { cmd.Stdin = bytes.NewReader(text) })
	timed("the program true is run", programRuns, func() {
		for range programRuns {
			cmd := exec.Command("true")
			cmd.Stdin = strings.NewReader(body)
			require.NoError(b, cmd.Run())
		}
	})
	command(fmt.Sprint("receive q -n ", programRuns, " -- true"), programRuns, nil)
	b.ReportMetric(0, "ns/op")
}
