package rest_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/pkg/api/rest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// furnish creates the resources that lineFor names. Its subscription is paused, so nothing is pushed.
func (d door) furnish() {
	d.must("PUT /queues/q", "")
	d.must("PUT /topics/t", `{"type":"lite"}`)
	d.must("PUT /topics/t/groups/g", "")
	d.must("PUT /topics/t/subscriptions/s", `{"endpoint":"q","type":"queue"}`)
	d.must("POST /topics/t/subscriptions/s/pause", "")
	d.must("PUT /keys/k", "")
	d.must("PUT /sms-templates/otp", `{"text":"${code}"}`)
}

var names = strings.NewReplacer(
	"{schedule}", "daily", "{queue}", "q", "{topic}", "t", "{group}", "g", "{subscription}", "s", "{consumer}", "c", "{key}", "k", "{code}", "otp")

func lineFor(route rest.Route) string {
	return route.Method + " " + strings.TrimPrefix(names.Replace(route.Path), rest.Prefix)
}

func bodyFor(route rest.Route) string {
	switch id := route.ID; {
	case id == "sendToQueue":
		return `{"messages":[{"body":"x"}]}`
	case id == "sendToTopic":
		return `{"messages":[{"bodyBase64":"/w==","liteTopic":"l"}]}`
	case id == "putConsumer", id == "receiveFromGroup":
		return `{"liteTopics":["l"]}`
	case strings.HasPrefix(id, "ack"), strings.HasPrefix(id, "extend"), strings.HasPrefix(id, "cancel"), id == "commitInTopic":
		return `{"receipts":["junk"]}`
	case id == "putQueueSchedule":
		return `{"cron":"@daily","message":{"body":"x"}}`
	case id == "putTopicSchedule":
		return `{"cron":"@daily","message":{"liteTopic":"l"}}`
	case strings.HasPrefix(id, "replay"):
		return `{"liteTopic":"l"}`
	default:
		return ""
	}
}

func TestEveryRouteChecksTheKeyBeforeTheBody(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	wrong := d
	wrong.secret = "wrong"
	for _, route := range rest.Routes() {
		body := &endless{}
		wrong.serve(wrong.request(lineFor(route), body)).fails(http.StatusUnauthorized, model.Unauthenticated)

		anonymous := d.request(lineFor(route), body)
		anonymous.Header.Del("Authorization")
		refusal := d.serve(anonymous)
		refusal.fails(http.StatusUnauthorized, model.Unauthenticated, "HTTP Basic")
		assert.Contains(t, refusal.Header().Get("WWW-Authenticate"), "Basic")

		plaintext := d.request(lineFor(route), body)
		plaintext.RemoteAddr = "192.0.2.1:50000"
		d.serve(plaintext).fails(http.StatusForbidden, model.Forbidden, "--trusted-proxies", "--allow-plaintext")
		assert.Zero(t, body.read, route.ID)
	}
}

func TestAnotherSiteCannotPostThroughABrowser(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /queues/q", "")
	d.do("POST /queues/q/purge", "", "Sec-Fetch-Site", "cross-site").fails(http.StatusForbidden, model.Forbidden, "origin")
	d.must("POST /queues/q/purge", "", "Sec-Fetch-Site", "same-origin")
}

func TestAnotherAccountHasItsOwnSigningKeyButSharesKeyIDs(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /keys/k", "")
	stranger := d.as(`{"role":"admin","account":"other"}`)
	stranger.do("PUT /keys/k", `{"role":"admin"}`).fails(http.StatusConflict, model.AlreadyExists)
	assert.NotEqual(t, d.must("GET /signing", "").Body.String(), stranger.must("GET /signing", "").Body.String())
}

func TestKeyLife(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	key := decode[wire.Key](d.must("PUT /keys/ci", `{"role":"Producer","prefix":"ci-"}`))
	ci := d
	ci.id, ci.secret = key.ID, key.Secret
	assert.Equal(t, wire.Identity{ID: "ci", Account: *key.Account, Role: "producer", Prefix: "ci-"}, decode[wire.Identity](ci.must("GET /whoami", "")))
	for _, line := range []string{"GET /keys", "GET /keys/ci", "PUT /keys/ci"} {
		assert.NotContains(t, d.must(line, "").Body.String(), key.Secret)
	}
	d.must("DELETE /keys/ci", "")
	ci.do("GET /whoami", "").fails(http.StatusUnauthorized, model.Unauthenticated)
}
