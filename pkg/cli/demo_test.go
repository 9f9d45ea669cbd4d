package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/fatih/color"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDemoShowsEachSceneAndLeavesNothing(t *testing.T) {
	scratch := t.TempDir()
	for _, name := range []string{"TMPDIR", "TMP", "HOME", "USERPROFILE"} {
		t.Setenv(name, scratch)
	}
	t.Setenv("KURIR_MAX_REQUESTS", "the demo must not read this")
	color.NoColor = true

	out := shell{T: t}.ok("demo --pause 0s")
	t.Log(out)
	shown := strings.Join(strings.Fields(out), " ")
	assert.Contains(t, shown, `✓ billing {"order":1001} signature verified`)
	assert.NotContains(t, shown, `billing {"order":1002}`)
	assert.Contains(t, shown, `✓ audit {"order":1003}`)
	assert.Equal(t, 2, strings.Count(shown, `✗ shipping {"order":1004}`))
	assert.Regexp(t, `kurir trace orders order-1004 .* billing: delivered .* shipping: delivered .* attempt 2 \S+ \d+ms `+
		`the endpoint answered 503 Service Unavailable the warehouse is offline .* attempt 3 \S+ \d+ms the endpoint answered 20`, shown)
	assert.Contains(t, shown, "billing 3 0 0 0 shipping 4 2 0 0 audit 4 0 0 0")

	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}
