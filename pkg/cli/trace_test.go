package cli_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTraceTellsAMessagesStory(t *testing.T) {
	s := serve(t)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/shipping" {
			w.WriteHeader(http.StatusConflict)
			_, _ = io.WriteString(w, "no \x1b[31mstock")
		}
	}))
	t.Cleanup(receiver.Close)
	s.ok("topic create orders")
	s.ok("subscription create orders/billing --to", receiver.URL+"/billing?token=sesame")
	s.ok("subscription create orders/refunds --tags refunded --to", receiver.URL)
	s.ok("subscription create orders/shipping --max-attempts 1 --to", receiver.URL+"/shipping")
	id := strings.TrimSpace(s.ok("publish orders hello --tag paid --deduplication-id shop/17"))
	s.eventually("shipping: dead", "trace orders shop/17")
	story := s.eventually("billing: delivered", "trace orders "+strings.ToLower(id))
	t.Log(story)
	words := strings.Join(strings.Fields(story), " ")
	for _, part := range []string{
		"message " + id, "tag paid deduplication id shop/17 body hello", "attempt 1 " + receiver.URL + "/billing?**** ", "the endpoint answered 200",
		"refunds: filtered", "shipping: dead: the endpoint answered 409 Conflict", `no \x1b[31mstock`, "dead-lettered",
	} {
		assert.Contains(t, words, part)
	}
	assert.Contains(t, s.ok("trace orders shop/17 --json"), `"state":"filtered"`)
	for _, other := range []string{"shop/18", strings.Repeat("0", 32), ".."} {
		s.fails(3, "never published", "trace orders", other)
	}
	s.ok("publish orders later --deliver-at 30d --deduplication-id shop/19")
	assert.Contains(t, s.ok("trace orders shop/19"), "held since")
	assert.Contains(t, s.ok("topic messages orders --deduplication-id shop/19"), "held until")
	s.fails(3, `the topic "order" does not exist`, "trace order", id)

	assert.Contains(t, s.ok("topic messages orders --tag paid --from 1h"), id)
	assert.Empty(t, s.ok("topic messages orders --to 1h"))
	assert.Contains(t, s.ok("subscription deliveries orders/shipping --state DEAD"), id)
	assert.Empty(t, s.ok("subscription deliveries orders/shipping --state delivered"))
	s.fails(1, "the state must be one of", "subscription deliveries orders/shipping --state failed")

	s.ok("topic update orders --no-history")
	s.fails(1, "keeps no history", "trace orders", id)
	exported := s.ok("export")
	assert.Contains(t, exported, "history: false")
	s.ok("apply -f", s.file(strings.Replace(exported, "history: false", "history: true", 1)))
	s.ok("trace orders", id)
}
