package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/wire"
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

func TestTailFromWithinAMillisecondPrintsItsMessagesOnce(t *testing.T) {
	s := serve(t)
	s.ok("topic create t")
	s.ok("publish t past")
	var past wire.Message
	require.NoError(t, json.Unmarshal([]byte(s.ok("tail t --from earliest -n 1 --json")), &past))
	tail := s.start(nil, "tail t -n 2 --from", past.SentAt.Add(time.Microsecond).Format(time.RFC3339Nano)).says("Following")
	s.ok("publish t live")
	assert.Equal(t, "past\nlive\n", tail.wait().out)
}

// editing returns the URL of a proxy that passes each answer, with the last segment of its path, through edit.
func (s shell) editing(edit func(last string, answer []byte) []byte) string {
	return behind(s.T, s.url, func(r *http.Response) error {
		defer r.Body.Close()
		answer, err := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(edit(path.Base(r.Request.URL.Path), answer)))
		r.Header.Del("Content-Length")
		return err
	})
}

func TestTailPrintsEachOfTheMessagesThatASenderGaveOneID(t *testing.T) {
	s := serve(t)
	s.ok("topic create t")
	s.ok("publish t past")
	endpoint := s.editing(func(_ string, answer []byte) []byte {
		return regexp.MustCompile(`"id":"\w+"`).ReplaceAll(answer, []byte(`"id":"own"`))
	})
	tail := s.start(nil, "tail t --from earliest -n 2 --endpoint", endpoint).says("Following")
	time.Sleep(time.Millisecond)
	s.ok("publish t live")
	assert.Equal(t, "past\nlive\n", tail.wait().out)
}

func TestTailWithASlowReaderMissesNothingThatWasBeingStored(t *testing.T) {
	s := serve(t)
	s.ok("topic create t")
	s.ok("publish t first late last")
	// The log is read past the second before that is stored, and its end is read an hour later.
	endpoint := s.editing(func(last string, answer []byte) []byte {
		var page wire.Page[wire.Message]
		if last != "log" || json.Unmarshal(answer, &page) != nil {
			return answer
		}
		page.Items = []wire.Message{page.Items[0], page.Items[2]}
		page.Items[1].SentAt = time.Now().Add(time.Hour)
		answer, err := json.Marshal(page)
		assert.NoError(t, err)
		return answer
	})
	assert.Equal(t, "first\nlate\n", s.ok("tail t --from earliest -n 2 --endpoint", endpoint))
}
