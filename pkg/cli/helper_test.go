package cli_test

import (
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/server"
	"github.com/kurir-mq/kurir/pkg/cli"
	"github.com/kurir-mq/kurir/test/rig/transcript"
)

const patience = time.Minute

// shell runs commands in this process, against a server of its own.
type shell struct {
	*testing.T
	url string
}

// startServer returns the URL of a new server.
func startServer(t testing.TB, variables ...string) string {
	settings := map[string]string{"KURIR_ACCESS_KEY_ID": "testid", "KURIR_ACCESS_KEY_SECRET": "testsecret", "KURIR_ALLOW_ENDPOINTS": "127.0.0.1"}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		settings[name] = value
	}
	parsed, err := app.SettingsFrom(settings)
	require.NoError(t, err)
	running, err := server.Start(t.Context(), server.Config{Listen: "127.0.0.1:0", Data: t.TempDir(), Settings: parsed}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, running.Close()) })
	return running.URL
}

// serve also points the environment at the server, so tests that use it are not parallel.
func serve(t *testing.T, variables ...string) shell {
	url := startServer(t, variables...)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "KURIR_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("KURIR_ENDPOINT", url)
	t.Setenv("KURIR_ACCESS_KEY_ID", "testid")
	t.Setenv("KURIR_ACCESS_KEY_SECRET", "testsecret")
	return shell{t, url}
}

type outcome struct {
	code     int
	out, err string
}

// feed runs a command, whose first words are given as one string.
func (s shell) feed(in, words string, args ...string) outcome {
	return s.start(strings.NewReader(in), words, args...).wait()
}

func (s shell) ok(words string, args ...string) string {
	s.Helper()
	got := s.feed("", words, args...)
	require.Zero(s, got.code, "kurir %s: %s%s", words, got.out, got.err)
	return got.out
}

func (s shell) fails(code int, complaint, words string, args ...string) {
	s.Helper()
	got := s.feed("", words, args...)
	require.Contains(s, got.err, complaint, words)
	require.Equal(s, code, got.code, "kurir %s: %s", words, got.err)
}

func (s shell) eventually(want, words string) string {
	s.Helper()
	var out string
	require.Eventually(s, func() bool {
		out = s.feed("", words).out
		return strings.Contains(out, want)
	}, patience, 20*time.Millisecond, "kurir %s never printed %s", words, want)
	return out
}

func (s shell) file(text string) string {
	path := filepath.Join(s.TempDir(), "file")
	require.NoError(s, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// job is a command that is running.
type job struct {
	shell
	out, err  transcript.Buffer
	interrupt context.CancelFunc
	code      chan int
}

func (s shell) start(in io.Reader, words string, args ...string) *job {
	ctx, cancel := context.WithTimeout(s.Context(), 2*patience)
	j := &job{shell: s, interrupt: cancel, code: make(chan int, 1)}
	go func() {
		j.code <- cli.Main(ctx, append(strings.Fields(words), args...), cli.Streams{In: in, Out: &j.out, Err: &j.err})
	}()
	return j
}

func (j *job) says(text string) *job {
	j.Helper()
	require.Eventually(j, func() bool { return strings.Contains(j.err.String(), text) }, patience, 5*time.Millisecond)
	return j
}

func (j *job) wait() outcome {
	defer j.interrupt()
	return outcome{<-j.code, j.out.String(), j.err.String()}
}
