package wide_test

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/cli"
	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/target"
)

// The commands, without the word kurir. A word in capitals is a file: see world.file.
var (
	reading = slices.Concat(
		eachKind([]string{"queue show", "peek", "dead-letters"}, "@ big", "@ failing"),
		eachKind([]string{"peek", "dead-letters"}, "@ busy/s", "@ busy/g"),
		eachKind([]string{"queue/big", "topic/busy"}, "held list @", "schedule show @/{schedule}", "schedule list @/c000"),
		[]string{
			"version", "completion bash", "whoami", "queue list q000", "topic list t000", "topic show busy", "topic messages busy",
			"subscription list busy", "subscription show busy/s", "subscription deliveries busy/s", "subscription attempts busy/s",
			"group list busy", "group show busy/g", "key list k000", "key show {key}", "template list", "template show {code}",
			"alerts list", "events", "job list", "transaction list busy", "trace busy {published}", "trace busy order-50",
			"peek big --id {queued}", "export --prefix q0000",
		})
	changing = slices.Concat(
		eachKind([]string{"big", "busy/s", "busy/g"}, "redrive @", "purge @ --yes", "purge @ --dead-letters --yes"),
		[]string{
			"queue create new", "queue update big --retention 14d", "queue delete big --yes",
			"topic create new", "topic update busy --retention 14d", "topic delete busy --yes", "topic portal busy",
			"subscription create busy/new --to {receiver}/", "subscription update busy/s --tags rare", "subscription delete busy/s --yes",
			"subscription pause busy/s0", "subscription resume busy/s", "subscription rotate-secret busy/s --yes",
			"group create busy/new --start earliest", "group update busy/g --tags rare", "group delete busy/g --yes",
			"schedule create queue/big/new --cron @yearly --body x", "schedule update queue/big/{schedule} --paused",
			"schedule delete queue/big/{schedule} --yes",
			"key create", "key update {key} --role consumer", "key delete {key} --yes",
			"template create new --text x", "template update {code} --text y", "template delete {code} --yes",
			"alerts add {receiver}/", "alerts remove alert", "alerts test",
			"tail busy --from earliest -n 1", "send big x", "publish busy x", "receive big", "receive busy/g", "receive big -- true",
			"held cancel queue/big {heldInQueue}", "transaction commit busy {half}", "transaction rollback busy {half}",
			"replay busy/g --from earliest --yes", "retry busy/s", "job stop {job}", "apply -f ONE_QUEUE",
		})
	// These go through every page of a list or a whole log, or wait on purpose.
	bulk = []string{
		"queue list", "topic list", "subscription list", "group list", "key list", "schedule list", "export", "apply -f EXPORTED",
		"import mns --from {url} --dry-run --prefix q000", "move q00000 empty",
	}
	bulkOfBinary = []string{"backup NEW_FILE", "restore BACKUP --data NEW_FILE", "check --wait 1s", "demo --pause 0s"}
	// untilReady are timed until they print the given text.
	untilReady = map[string]string{
		"serve --listen 127.0.0.1:0 --data NEW_FILE": "ready", "listen --topic busy --address 127.0.0.1:0": "Listening", "tail busy": "Following",
	}
)

func cliOperations() (ops []operation) {
	all := cli.Commands()
	add := func(like operation, lines ...string) {
		for _, line := range lines {
			op := like
			op.door, op.line = "cli", line
			if i := slices.IndexFunc(all, func(name string) bool { return strings.HasPrefix(line+" ", name+" ") }); i >= 0 {
				op.covers = all[i]
			}
			op.prepare = func(w *world) func() error {
				cmd := w.command(line)
				if ready := untilReady[line]; ready != "" {
					return func() error { return w.await(cmd, ready) }
				}
				return func() error { return w.run(cmd) }
			}
			ops = append(ops, op)
		}
	}
	add(operation{reads: true}, reading...)
	add(operation{}, changing...)
	add(operation{binaryOnly: true}, slices.Sorted(maps.Keys(untilReady))...)
	add(operation{bulk: true}, bulk...)
	add(operation{bulk: true, binaryOnly: true}, bulkOfBinary...)
	return ops
}

func (w *world) command(line string) *exec.Cmd {
	args := strings.Fields(w.expand(line))
	for i := range args {
		args[i] = w.file(args[i])
	}
	cmd := target.Command(w.b, args...)
	cmd.Env = append(cmd.Env, "KURIR_ENDPOINT="+w.url, "KURIR_ACCESS_KEY_ID="+target.KeyID, "KURIR_ACCESS_KEY_SECRET="+target.Secret)
	if args[0] == "import" {
		answer, err := w.do(w.jsonRequest(`PUT /v1/keys/importer {"role":"admin"}`))
		require.NoError(w.b, err)
		var key wire.Key
		require.NoError(w.b, json.Unmarshal([]byte(answer), &key))
		cmd.Env = append(cmd.Env, "ALIBABA_CLOUD_ACCESS_KEY_ID="+key.ID, "ALIBABA_CLOUD_ACCESS_KEY_SECRET="+key.Secret)
	}
	return cmd
}

// file makes the file that a word stands for, and returns its path. Any other word is returned as it is.
func (w *world) file(word string) string {
	if !slices.Contains([]string{"NEW_FILE", "ONE_QUEUE", "EXPORTED", "BACKUP"}, word) {
		return word
	}
	dir := w.b.TempDir()
	w.closers = append(w.closers, func() { require.NoError(w.b, os.RemoveAll(dir)) })
	path := filepath.Join(dir, "file")
	switch word {
	case "ONE_QUEUE":
		require.NoError(w.b, os.WriteFile(path, []byte("queues:\n  new: {}\n"), 0o600))
	case "EXPORTED":
		exported, err := w.command("export").Output()
		require.NoError(w.b, cmp.Or(err, os.WriteFile(path, exported, 0o600)))
	case "BACKUP":
		require.NoError(w.b, w.run(w.command("backup "+path)))
	}
	return path
}

// run fails with the command, unless that named the id that does not exist.
func (w *world) run(cmd *exec.Cmd) error {
	const notFound = 3
	var said bytes.Buffer
	cmd.Stderr = &said
	if err := cmd.Run(); err != nil && (cmd.ProcessState.ExitCode() != notFound || !slices.Contains(cmd.Args, w.known["absent"])) {
		return fmt.Errorf("%w: %s", err, &said)
	}
	return nil
}

// await starts a command, and leaves it running once it has printed the given text.
func (w *world) await(cmd *exec.Cmd, text string) error {
	said, err := cmd.StderrPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return err
	}
	w.closers = append(w.closers, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(said); lines.Scan(); {
		if strings.Contains(lines.Text(), text) {
			return nil
		}
	}
	return fmt.Errorf("it ended without saying %q", text)
}
