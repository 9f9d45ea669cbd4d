package embeddedtest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

// Pack returns the files of a closed store as embedded.Unpack takes them. Fixtures are kept so, since
// they pin the store's own format.
func Pack(tb testing.TB, fs vfs.FS, dir string) []byte {
	tb.Helper()
	var packed bytes.Buffer
	files, digest := tar.NewWriter(&packed), sha256.New()
	add := func(path string, records map[string]string) []byte {
		file, err := fs.Open(fs.PathJoin(dir, path))
		require.NoError(tb, err)
		defer file.Close()
		content, err := io.ReadAll(file)
		require.NoError(tb, err)
		require.NoError(tb, files.WriteHeader(&tar.Header{Name: path, Size: int64(len(content)), Mode: 0o600, PAXRecords: records}))
		_, err = files.Write(content)
		require.NoError(tb, err)
		return content
	}
	names, err := fs.List(fs.PathJoin(dir, "db"))
	require.NoError(tb, err)
	for _, name := range slices.Sorted(slices.Values(names)) {
		digest.Write(append([]byte(name), add("db/"+name, nil)...))
	}
	add("FORMAT", map[string]string{"comment": hex.EncodeToString(digest.Sum(nil))})
	require.NoError(tb, files.Close())
	return packed.Bytes()
}
