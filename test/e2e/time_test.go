package e2e_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/target"
)

func TestALocalTimeThatClocksSkipIsNeverTakenForAnEarlierOne(t *testing.T) {
	t.Parallel()
	tg := target.Start(t)
	run(t, tg.Command("queue", "create", "q"))
	for _, c := range []struct{ zone, typed, want string }{
		{"America/New_York", "2020-03-08 02:30", "2020-03-08T03:30:00-04:00"},
		{"America/New_York", "2020-03-08 01:30", "2020-03-08T01:30:00-05:00"},
		{"America/New_York", "2020-03-08 02:30 -05:00", "2020-03-08T03:30:00-04:00"},
		{"America/Santiago", "2020-09-06", "2020-09-06T01:00:00-03:00"},
		{"Europe/Rome", "2020-03-29 02:30", "2020-03-29T03:30:00+02:00"},
	} {
		send := tg.Command("send", "q", "x", "--deliver-at", c.typed)
		send.Env = append(send.Env, "TZ="+c.zone)
		want, err := time.Parse(time.RFC3339, c.want)
		require.NoError(t, err)
		said, _, _ := strings.Cut(run(t, send), " has passed")
		got, err := time.Parse(time.RFC3339, said)
		require.NoError(t, err)
		assert.Equal(t, want.UTC(), got.UTC(), "%s in %s", c.typed, c.zone)
	}
}
