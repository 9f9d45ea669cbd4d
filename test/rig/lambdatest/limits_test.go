package lambdatest

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGovernorGivesABusyProcessItsShare(t *testing.T) {
	for _, step := range []time.Duration{time.Millisecond, 5 * time.Millisecond, 300 * time.Millisecond} {
		began := time.Unix(0, 0)
		now, used := began.Add(time.Hour), time.Duration(0)
		g := newGovernor(512, used, began)
		require.Zero(t, g.debt(used, now), "an idle hour earns no more than a period")
		for began = now; used < 3*time.Second; {
			used, now = used+step, now.Add(step)
			now = now.Add(g.debt(used, now))
		}
		assert.InEpsilon(t, 512.0/1769, used.Seconds()/now.Sub(began).Seconds(), 0.01)
	}
}

func TestDescriptorLimitCannotBeRaised(t *testing.T) {
	command := withDescriptorLimit("/bin/sh")
	shell := exec.CommandContext(t.Context(), command[0], command[1:]...)
	shell.Stdin = strings.NewReader("ulimit -Hn")
	limit, err := shell.Output()
	require.NoError(t, err)
	assert.Equal(t, "1024\n", string(limit))
}
