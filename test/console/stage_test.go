//go:build conformance

package console_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/test/target"
)

// startEndpoint answers each push as its body asks: "die", "fail", or anything else.
func startEndpoint(t *testing.T) string {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) == "die" {
			w.Header().Set("Kurir-Retry", "never")
		}
		if string(body) == "die" || string(body) == "fail" {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	t.Cleanup(endpoint.Close)
	return endpoint.URL
}

// stage is the resources that one route acts on, all under one name of their own.
type stage struct {
	t              *testing.T
	tg             *target.Target
	route          console.Route
	name, endpoint string
	// delivered is the id of a message that has been delivered.
	delivered string
	// receipt is that of a held message or, where the route ends a transaction, of a half message.
	receipt string
}

var withRocketMQ = target.Flags("--rocketmq-listen=127.0.0.1:0")

// prepare leaves a transaction open on a topic, and returns its receipt.
func (s *stage) prepare(topic, body string) string {
	producer, err := rocketmqtest.Dial(s.tg.Fact("rocketmq"), rocketmqtest.Identity{KeyID: s.tg.KeyID, Secret: s.tg.Secret})
	if err != nil {
		s.t.Error(err) // stages are furnished in goroutines of their own
		return ""
	}
	defer producer.Conn.Close()
	receipt, err := producer.Prepare(s.t.Context(), rocketmqtest.Message(topic, []byte(body)))
	assert.NotEmpty(s.t, receipt, "%v", err)
	return receipt
}

// hold sends a message that is due in a month, and returns its receipt.
func (s *stage) hold(to, body string) string {
	draft := fmt.Sprintf(`{"body":%q,"deliverAt":%q}`, body, time.Now().AddDate(0, 1, 0).Format(time.RFC3339))
	return strings.Trim(receipts.FindStringSubmatch(s.call(http.MethodPost, to+"/messages", `{"messages":[`+draft+`]}`))[1], `"`)
}

var (
	receipts = regexp.MustCompile(`"receipt":("[^"]+")`)
	ids      = regexp.MustCompile(`"id":"([^"]+)"`)
	// lasting matches what an action changes, and time alone does not.
	lasting = regexp.MustCompile(`"(total|modified|created|paused|code)":[^,}]+`)
)

func (s *stage) has(wildcard string) bool { return strings.Contains(s.route.Path, "{"+wildcard+"}") }

// fill returns a route's path with this stage's names, below the console's prefix.
func (s *stage) fill(pattern string) string {
	return strings.NewReplacer(console.Prefix, "", "{queue}", s.name, "{topic}", s.name, "{subscription}", "s", "{group}", "g",
		"{schedule}", "yearly", "{key}", s.name, "{message}", s.delivered).Replace(pattern)
}

// subject returns the path of what the route acts on or creates, which the JSON API shares.
func (s *stage) subject() string {
	if kind, isNew := strings.CutPrefix(s.route.Path, console.Prefix+"/new/"); isNew {
		if kind == "subscription" || kind == "group" {
			return "/topics/" + s.name + "/" + kind + "s/" + s.name
		}
		return "/" + kind + "s/" + s.name
	}
	return s.fill(s.route.Path[:strings.LastIndex(s.route.Path, "}")+1])
}

func (s *stage) call(method, path, body string) string {
	status, answer := s.tg.Call(method, "/v1"+path, body)
	assert.Less(s.t, status, 300, "%s %s: %s", method, path, answer)
	return answer
}

func (s *stage) create() {
	settings := ""
	switch subject := s.subject(); {
	case strings.Contains(subject, "/subscriptions/"):
		settings = `{"endpoint":"` + s.endpoint + `","retrySeconds":[3600]}`
	case s.has("schedule"):
		settings = fmt.Sprintf(`{"cron":"0 0 29 2 *","message":{},"paused":%t}`, strings.HasSuffix(s.route.Path, "/resume"))
	case strings.Contains(subject, "/groups/"):
		settings = `{"maxAttempts":1}`
	case strings.HasPrefix(subject, "/queues/"):
		settings = `{"maxReceiveCount":1}`
	}
	s.call(http.MethodPut, s.subject(), settings)
}

func (s *stage) remove() { s.tg.Call(http.MethodDelete, "/v1"+s.subject(), "") } // the form may have done so

// furnish gives the subject a message in each state, and leaves nothing in motion.
func (s *stage) furnish() {
	topic, subject := "/topics/"+s.name, s.subject()
	for _, parent := range []string{topic, "/queues/" + s.name} {
		if strings.HasPrefix(subject, parent+"/") {
			s.call(http.MethodPut, parent, "")
		}
	}
	if !strings.Contains(s.route.Path, "{") {
		return
	}
	s.create()
	const three = `{"messages":[{"body":"pass"},{"body":"die"},{"body":"fail"}]}`
	switch action := path.Base(s.route.Path); {
	case s.has("schedule"):
	case action == "cancel":
		s.receipt = s.hold(subject, "pass")
	case action == "commit" || action == "roll-back":
		s.receipt = s.prepare(s.name, "pass")
	case s.has("subscription"):
		s.delivered = ids.FindStringSubmatch(s.call(http.MethodPost, topic+"/messages", three))[1]
		assert.Eventually(s.t, func() bool {
			states := s.call(http.MethodGet, subject+"/deliveries", "")
			return strings.Contains(states, `"delivered"`) && strings.Contains(states, `"dead"`) && strings.Contains(states, `"retrying"`)
		}, time.Minute, 200*time.Millisecond)
		if !strings.HasSuffix(s.route.Path, "/pause") {
			s.call(http.MethodPost, subject+"/pause", "")
		}
	case s.has("queue"), s.has("group"):
		to, _, _ := strings.Cut(subject, "/groups/")
		s.delivered = ids.FindStringSubmatch(s.call(http.MethodPost, to+"/messages", three))[1]
		receipt := receipts.FindStringSubmatch(s.call(http.MethodPost, subject+"/receive", `{"max":1,"waitSeconds":20}`))[1]
		s.call(http.MethodPost, subject+"/extend", `{"receipts":[`+receipt+`],"failed":true}`)
	}
}

func (s *stage) snapshot() []string {
	if s.subject() == "" {
		return ids.FindAllString(s.call(http.MethodGet, "/events?limit=1000", ""), -1)
	}
	_, answer := s.tg.Call(http.MethodGet, "/v1"+s.subject(), "")
	return lasting.FindAllString(answer, -1)
}
