package cli_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/cli"
)

func TestAPipeGetsManyMessagesOnlyWithDelete(t *testing.T) {
	s := serve(t)
	s.ok("queue create q")
	s.ok("send q --order-key k a b c")
	piped := func(words string) outcome {
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		defer reader.Close()
		code := cli.Main(t.Context(), strings.Fields(words), cli.Streams{Out: writer, Err: io.Discard})
		require.NoError(t, writer.Close())
		out, err := io.ReadAll(reader)
		require.NoError(t, err)
		return outcome{code: code, out: string(out)}
	}
	for _, flags := range []string{"--all", "--follow", "-n 2", "--all --json"} {
		assert.Equal(t, outcome{code: 2}, piped("receive q "+flags), flags)
	}
	assert.Equal(t, outcome{out: "a\n"}, piped("receive q"))
	assert.Equal(t, outcome{out: "b\nc\n"}, piped("receive q --all --wait 0 --delete"))
	assert.Empty(t, s.ok("peek q"))
}

func TestACommandsExitCodeSaysWhetherToDelete(t *testing.T) {
	s := serve(t)
	s.ok("queue create q --max-receive-count 1")
	body := "three\r\n$(echo lines); `here`\n\xff"
	id := strings.TrimSpace(s.ok("send q --tag $HOME --file", s.file(body)))
	s.fails(2, "no-such-program", "receive q -- no-such-program")
	s.fails(2, "after --", "receive q cat")
	s.fails(2, "--keep", "receive q --keep -- cat")
	assert.Equal(t, body+id+",$HOME,1", s.ok("receive q -- sh -c", `cat; printf %s "$KURIR_MESSAGE_ID,$KURIR_MESSAGE_TAG,$KURIR_MESSAGE_ATTEMPT"`))
	s.fails(6, "no message", "receive q --wait 0 -- cat")

	s.ok("send q good bad good")
	s.fails(1, "failed in 1 of 3 runs", "receive q --all --wait 0 -- grep -q good")
	assert.Empty(t, s.ok("peek q"))
	assert.Regexp(t, `^MESSAGE.*\n.* bad\n$`, s.eventually("bad", "dead-letters q"))

	s.ok("send q whole --tag a")
	assert.Contains(t, s.ok("receive q --json -- cat"), `"tag":"a"`)
}

func TestACommandKeepsItsLeaseUntilItIsInterrupted(t *testing.T) {
	s := serve(t)
	s.ok("queue create q --max-receive-count 1")
	s.ok("send q slow")
	started := filepath.Join(t.TempDir(), "started")
	running := s.start(nil, "receive q --visibility 3 -- sh -c", `touch "$0"; exec sleep 60`, started)
	require.Eventually(t, func() bool {
		_, err := os.Stat(started)
		return err == nil
	}, patience, 5*time.Millisecond)
	s.fails(6, "no message", "receive q --wait 4")
	running.interrupt()
	assert.Equal(t, 130, running.wait().code)
	assert.Equal(t, "slow\n", s.ok("receive q"), "its only attempt was not spent")
}

// A terminal sends Ctrl-C to the command too, which may be dead before kurir has heard of it.
func TestACommandThatTheInterruptReachesFirstSpendsNoAttempt(t *testing.T) {
	s := serve(t)
	cli.SetInterruptLag(t, time.Hour)
	s.ok("queue create q --max-receive-count 1")
	for _, end := range []string{"kill $$", "exit 130", "exit 1"} {
		s.ok("send q slow")
		running := s.start(nil, "receive q -- sh -c", "echo started >&2; "+end).says("started")
		s.fails(6, "no message", "receive q")
		running.interrupt()
		assert.Equal(t, 130, running.wait().code, end)
		assert.Equal(t, "slow\n", s.ok("receive q"), end)
	}
}

func TestACommandThatCannotStartSpendsNoAttempt(t *testing.T) {
	s := serve(t)
	s.ok("queue create q --max-receive-count 1")
	s.ok("send q one")
	script := s.file("#!/bin/sh\r\ncat\r\n")
	require.NoError(t, os.Chmod(script, 0o700))
	s.fails(1, "CRLF", "receive q --follow --", script)
	assert.Equal(t, "one\n", s.ok("receive q"))
}
