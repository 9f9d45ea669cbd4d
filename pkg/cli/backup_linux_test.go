package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/cli"
)

func TestABackupIsNotWrittenToATerminal(t *testing.T) {
	serve(t)
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	require.NoError(t, err)
	defer terminal.Close()
	var complaint strings.Builder
	assert.Equal(t, 2, cli.Main(t.Context(), []string{"backup", "-"}, cli.Streams{Out: terminal, Err: &complaint}))
	assert.Contains(t, complaint.String(), "not written to a terminal")
}

func TestABackupReplacesTheFileThatALinkLeadsTo(t *testing.T) {
	s := serve(t)
	earlier, link := s.file("earlier"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(earlier, link))
	s.ok("backup", link)
	s.ok("restore", earlier, "--data", t.TempDir())

	// The link may be to a disk that is not mounted.
	require.NoError(t, os.Remove(earlier))
	s.fails(1, "not a plain file or a link to one", "backup", link)
}
