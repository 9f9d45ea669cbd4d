package cli_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTailPrintsThePastAndThenWhatComesOnceEach(t *testing.T) {
	s := serve(t)
	s.ok("topic create t")
	s.ok("publish t held --deliver-at", time.Now().Add(200*time.Millisecond).Format(time.RFC3339Nano))
	require.Equal(t, "held\n", s.ok("tail t --from earliest -n 1"))
	var lines strings.Builder
	for i := range 2500 {
		fmt.Fprintln(&lines, i)
	}
	require.Zero(t, s.feed(lines.String(), "publish t").code)
	assert.Equal(t, "held\n0\n", s.ok("tail t --from earliest -n 2"))

	tail := s.start(nil, "tail t --from earliest -n 2502").says("Following")
	s.ok("publish t live")
	assert.Equal(t, "held\n"+lines.String()+"live\n", tail.wait().out)
}

func TestTailKeepsADelayedMessageUntilItIsDue(t *testing.T) {
	s := serve(t)
	s.ok("topic create t")
	s.ok("publish t first")
	s.ok("publish t delayed --delay 1h")
	s.ok("publish t last")
	assert.Equal(t, "first\nlast\n", s.ok("tail t --from earliest -n 2"))
}

func TestTailOfThePastRefusesABadFilter(t *testing.T) {
	s := serve(t)
	s.ok("topic create t")
	s.ok("publish t small --property total=5")
	s.ok("publish t large --property total=500")
	assert.Equal(t, "large\n", s.ok("tail t --from 1h -n 1 --sql", "total > 100"))
	s.fails(1, "||", "tail t --from 1h --tags a,b")
	s.fails(3, "does not exist", "tail typo --from 1h")
}
