package cli_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/wire"
)

func TestAlertsAreAddedTestedKeptByPruneAndRemoved(t *testing.T) {
	s, events := serve(t), make(chan wire.Event, 10)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var event wire.Event
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&event))
		events <- event
	}))
	defer chat.Close()
	target := chat.URL + "/hooks/path-secret"
	s.fails(2, "there is no alert", "alerts test")
	s.fails(2, "give a URL", "alerts add chat.example.com/hook")
	s.fails(2, "must be one of", "alerts add --types backlog.late", target)
	assert.Contains(t, s.feed("", "alerts add ops@example.com").err, "--smtp-url")
	assert.NotContains(t, s.ok("topic list"), wire.EventsTopic)

	s.ok("alerts add", target)
	s.ok("alerts add --test --types disk.low,backlog.old", target)
	select {
	case event := <-events:
		assert.Equal(t, "This is a test of kurir's alerts: the key testid asked for it.", event.Text)
	case <-time.After(patience):
		require.Fail(t, "the test event did not arrive")
	}
	assert.Contains(t, s.ok("events"), "This is a test")
	assert.Contains(t, s.ok("topic list"), wire.EventsTopic)
	s.fails(4, "only kurir publishes", "publish kurir.events forged")

	exported := s.file(s.ok("export"))
	s.ok("apply --prune --yes -f", s.file("queues: {jobs: {}}"))
	assert.Regexp(t, `^SUBSCRIPTION.*\nkurir.events/127-0-0-1-[0-9a-f]{6} .*\n$`, s.ok("alerts list"))
	s.ok("alerts remove", target)
	assert.NotContains(t, s.ok("topic list"), wire.EventsTopic)
	s.fails(3, "does not exist", "alerts remove", target)
	s.ok("apply -f", exported)
	s.ok("alerts remove", target)
}

func TestAKeysExpiryAndTopicAreSetAndCleared(t *testing.T) {
	s := serve(t)
	var key wire.Key
	run := func(words string) {
		key = wire.Key{}
		require.NoError(t, json.Unmarshal([]byte(s.ok(words+" --json")), &key))
	}
	s.ok("topic create acme")
	run("key create acme --role subscriber --topic acme --expires-at 30d")
	expires, err := time.Parse(time.RFC3339, *key.ExpiresAt)
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(30*24*time.Hour), expires, time.Hour)
	assert.Contains(t, s.ok("whoami --access-key-id acme --access-key-secret", key.Secret), "subscriber")
	s.fails(2, "such as 30d", "key update acme --expires-at 2030")
	assert.Contains(t, s.feed("", "key update acme --expires-at 2020-01-01").err, "the expiry has passed")
	run("key update acme --role consumer --expires-at never")
	assert.Equal(t, []string{"", ""}, []string{*key.Topic, *key.ExpiresAt})
}
