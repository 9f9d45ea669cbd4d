package cli_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestActingOnMessagesByID(t *testing.T) {
	const unknown = "00000000000000000000000000000001"
	s := serve(t)
	s.ok("topic create t")
	s.ok("group create t/g --tags a")
	s.ok("subscription create t/s --to http://127.0.0.1:1/")
	s.ok("subscription pause t/s")
	ids := strings.Fields(s.ok("publish t one two --tag a") + s.ok("publish t three --tag b"))

	got := s.feed("", "purge t/g --yes --id", ids[0]+","+unknown)
	assert.Equal(t, 3, got.code)
	assert.Equal(t, "Deleted 1 message.\n", got.out)
	assert.Contains(t, got.err, unknown)
	assert.NotContains(t, got.err, ids[0])
	assert.Equal(t, "two\n", s.ok("receive t/g"))

	assert.Equal(t, "Replayed 1 message.\n", s.ok("replay t/g --yes --id", ids[0]))
	assert.Equal(t, "one\n", s.ok("receive t/g"))
	s.fails(1, "filter does not pass", "replay t/g --yes --id", ids[2], "--id", unknown)
	s.fails(2, "not both", "replay t/g --yes --from 1h --id", ids[0])
	s.fails(3, unknown, "redrive t/g --json --id", unknown)
	s.fails(3, unknown, "retry t/s --id", unknown)
	assert.Equal(t, "Brought forward 0 messages.\n", s.ok("retry t/s"))
	for _, command := range []string{"purge t/s --yes", "replay t/s --yes", "redrive t/s", "retry t/s"} {
		s.fails(2, "--id is empty", command+" --id", "")
	}
	assert.Regexp(t, `EXPIRED.*\nt/s .* 3 +3 `, s.ok("subscription list"))
	assert.Empty(t, s.ok("jobs"))
	s.fails(3, "no job", "job stop", unknown)
}

func TestJobsAreNamedListedAndStopped(t *testing.T) {
	s := serve(t)
	answers := map[string]string{
		"POST /v1/queues/q/redrive": `{"messages":250,"done":false,"job":"J1"}`,
		"GET /v1/jobs":              `{"items":[{"id":"J1","type":"replay","resource":{"kind":"group","topic":"t","name":"g"},"messages":500}]}`,
		"DELETE /v1/jobs/J1":        "",
	}
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, expected := answers[r.Method+" "+r.URL.Path]
		assert.True(t, expected, r.URL)
		_, _ = w.Write([]byte(answer))
	}))
	defer slow.Close()
	t.Setenv("KURIR_ENDPOINT", slow.URL)
	assert.Contains(t, s.ok("redrive q"), "kurir job stop J1")
	assert.Regexp(t, `J1 +replay +group t/g +500`, s.ok("job list"))
	assert.Contains(t, s.feed("", "job stop J1").err, "Stopped J1.")
}
