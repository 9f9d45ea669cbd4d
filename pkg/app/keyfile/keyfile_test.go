package keyfile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app/keyfile"
)

func TestRivalFirstStartsAgreeOnOneKey(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "new", "key.env")
	_, err := keyfile.Load(path)
	require.ErrorIs(t, err, fs.ErrNotExist)

	var starts sync.WaitGroup
	var made atomic.Int32
	keys, errs := make([]keyfile.Key, 8), make([]error, 8)
	for i := range keys {
		starts.Go(func() {
			key, created, err := keyfile.Ensure(path)
			keys[i], errs[i] = key, err
			if created {
				made.Add(1)
			}
		})
	}
	starts.Wait()
	require.NoError(t, errors.Join(errs...))
	saved, err := keyfile.Load(path)
	require.NoError(t, err)
	assert.EqualValues(t, 1, made.Load())
	for _, key := range keys {
		assert.Equal(t, saved, key)
	}
	files, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, files, 1)
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key.env")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAnEditedFileIsRead(t *testing.T) {
	t.Parallel()
	path := write(t, "\ufeffexport KURIR_ACCESS_KEY_ID=root\r\n\r\n# rotated\r\nKURIR_ACCESS_KEY_SECRET = \"hunter2\"\r\n")
	key, err := keyfile.Load(path)
	require.NoError(t, err)
	assert.Equal(t, keyfile.Key{ID: "root", Secret: "hunter2", Path: path}, key)
}

func TestADamagedFileIsNeitherQuotedNorReplaced(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"", "KURIR_ACCESS_KEY_SECRET=hunter2", "KURIR_ACCESS_KEY_ID=a\nKURIR_ACCESS_KEY_SECRET=\"hunter2"} {
		path := write(t, text)
		_, _, err := keyfile.Ensure(path)
		require.ErrorContains(t, err, path)
		assert.NotContains(t, err.Error(), "hunter2")
		kept, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, text, string(kept))
	}
}
