package format_test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/store/embedded"
	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/target"
)

// refusal returns what kurir serve says as it refuses to start.
func refusal(t *testing.T, flags ...string) string {
	t.Helper()
	cmd := target.Command(t, append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	var output bytes.Buffer
	cmd.Stderr = &output
	require.NoError(t, cmd.Start())
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	var exit *exec.ExitError
	require.ErrorAs(t, cmd.Wait(), &exit)
	require.Equal(t, 1, exit.ExitCode(), output.String())
	return output.String()
}

func files(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			contents[path] = string(must(os.ReadFile(path))(t))
		}
		return err
	}))
	return contents
}

func TestServeRefusesAndKeepsAFolderThatItCannotRead(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ files, content, says string }{
		"newer":   {"FORMAT", "kurir store format 2\n", "upgrade kurir"},
		"damaged": {"db/MANIFEST-*", "this is not what a manifest holds", "the store is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			require.NoError(t, embedded.Unpack(bytes.NewReader(load(t, "testdata/format1.embedded.json.gz").Store), dir, embedded.Options{}))
			for _, path := range must(filepath.Glob(filepath.Join(dir, c.files)))(t) {
				require.NoError(t, os.WriteFile(path, []byte(c.content), 0o600))
			}
			before, said := files(t, dir), refusal(t, "--data", dir)
			assert.Contains(t, said, c.says)
			assert.Contains(t, said, dir)
			assert.Subset(t, files(t, dir), before)
		})
	}
}

func TestServeRefusesAndKeepsTablesThatItCannotRead(t *testing.T) {
	t.Parallel()
	for format, says := range map[string]string{"3": "upgrade kurir", "0": "damaged"} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			db := dynamotest.New(t)
			openTables(t, db, load(t, "testdata/format1.dynamodb.json.gz").Store)
			db.Load(t, []byte(`{"table":"-data","item":{"p":{"B":"Zg=="},"s":{"B":"AA=="},"n":{"N":"`+format+`"}}}`))
			before := db.Dump(t)
			said := refusal(t, "--store", "dynamodb", "--dynamodb-endpoint", db.Endpoint, "--table-prefix", db.Prefix)
			assert.Contains(t, said, says)
			assert.Contains(t, said, db.Prefix)
			assert.Equal(t, string(before), string(db.Dump(t)))
		})
	}
}
