package access_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/app/server"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// private is in the owner's settings and bodies.
const (
	private     = "private"
	privateBody = private + " body"
)

type key = mnssign.Key

var root = key{ID: "testid", Secret: "testsecret"}

// world is a server with one of everything.
type world struct {
	t      *testing.T
	server *server.Server
	// receiver is the URL that the subscriptions name.
	receiver string
	// bystander is the key that the operations on keys name.
	bystander key
	// leases and delays hold a working receipt for each resource, by its path.
	leases, delays map[string]string
	browsers       map[key]*browser
	// job runs until it is stopped.
	job model.ID
	// published is the id of a message on the topic.
	published string
}

func newWorld(t *testing.T) *world {
	settings, err := app.SettingsFrom(map[string]string{
		"KURIR_ACCESS_KEY_ID": root.ID, "KURIR_ACCESS_KEY_SECRET": root.Secret,
		"KURIR_ALLOW_ENDPOINTS": "127.0.0.1", "KURIR_ALLOW_SUBSCRIBER_ENDPOINTS": "127.0.0.1",
	})
	require.NoError(t, err)
	w := &world{t: t, leases: map[string]string{}, delays: map[string]string{}, browsers: map[key]*browser{}}
	receiver := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(receiver.Close)
	w.receiver = receiver.URL
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	w.server, err = server.Start(t.Context(), server.Config{
		Listen: "127.0.0.1:0", RocketMQListen: "127.0.0.1:0", Data: t.TempDir(), Settings: settings,
	}, log)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, w.server.Close()) })
	return w
}

const (
	queue        = "/v1/queues/shop-q"
	topic        = "/v1/topics/shop-t"
	subscription = topic + "/subscriptions/s"
	group        = topic + "/groups/g"
	liteTopic    = "/v1/topics/shop-lite"
	liteGroup    = liteTopic + "/groups/g"
	consumer     = liteGroup + "/consumers/c"
)

// furnish makes what is missing, with messages in every state. Nothing is pushed.
func (w *world) furnish() {
	w.must("PUT "+queue, `{"visibilitySeconds":3600}`)
	w.must("PUT "+topic, "")
	w.must("PUT /v1/topics/shop", "")
	w.must("PUT "+group, "")
	w.must("PUT "+subscription, `{"endpoint":"`+w.receiver+`/`+private+`"}`)
	w.must("POST "+subscription+"/pause", "")
	w.must("PUT "+liteTopic, `{"type":"lite"}`)
	w.must("PUT "+liteGroup, "")
	w.must("PUT "+consumer, `{"liteTopics":["`+private+`"]}`)
	w.must("PUT /v1/sms-templates/otp", `{"text":"${code}"}`)
	if made := decode[wire.Key](w, w.must("PUT /v1/keys/k", "")); made.Secret != "" {
		w.bystander = key{ID: made.ID, Secret: made.Secret}
	}
	if w.job == (model.ID{}) {
		w.startJob()
	}
	draft := `{"body":"` + privateBody + `"`
	for to, from := range map[string]string{queue: queue, topic: group} {
		w.must("PUT "+to+"/schedules/yearly", `{"cron":"0 0 29 2 *","message":`+draft+`}}`)
		sent := w.must("POST "+to+"/messages", `{"messages":[`+draft+`,"delaySeconds":3600},`+draft+`},`+draft+`}]}`)
		w.delays[to] = decode[wire.SentBatch](w, sent).Messages[0].Receipt
		if to == topic {
			w.published = decode[wire.SentBatch](w, sent).Messages[0].ID
		}
		w.leases[from] = decode[wire.Received](w, w.must("POST "+from+"/receive", `{"visibilitySeconds":3600}`)).Messages[0].Receipt
	}
}

// endless is the work of a job that never gets anywhere.
type endless struct{}

func (*endless) Kind() string  { return "endless" }
func (*endless) Title() string { return "redrive" }

func (*endless) Step(ctx context.Context, _ *agenda.Job) (agenda.Step, error) {
	<-ctx.Done()
	return agenda.Step{}, nil
}

func (w *world) startJob() {
	jobs := w.server.Broker.Jobs
	jobs.Register(func() agenda.Work { return &endless{} })
	w.job = model.NewID(time.Now())
	starter := model.Caller{Account: w.server.Account, Role: model.Subscriber, Topic: "shop-t"}
	job := &agenda.Job{ID: w.job, Who: starter, Ref: model.SubscriptionRef("shop-t", "s"), Work: &endless{}}
	require.NoError(w.t, jobs.Schedule(w.t.Context(), job, time.Now()))
	require.Eventually(w.t, func() bool { return strings.Contains(w.must("GET /v1/jobs", ""), "shop-t") }, time.Minute, 5*time.Millisecond)
}

var age = regexp.MustCompile(`"oldestAgeSeconds":\d+`)

// snapshot returns all that the owner can see.
func (w *world) snapshot() (answers []string) {
	for _, path := range []string{
		"/v1/queues?status", "/v1/topics?status", topic + "/subscriptions?status", topic + "/groups?status",
		liteTopic + "/groups?status", consumer, queue + "/messages", group + "/messages", subscription + "/messages",
		queue + "/schedules", topic + "/schedules", "/v1/sms-templates", "/v1/signing", "/v1/keys/k", "/v1/jobs",
	} {
		answers = append(answers, age.ReplaceAllString(w.must("GET "+path, ""), ""))
	}
	for _, k := range decode[wire.Page[wire.Key]](w, w.must("GET /v1/keys", "")).Items {
		if *k.Account == w.server.Account {
			answers = append(answers, k.ID)
		}
	}
	_, account := w.mns(root, http.MethodGet, "/?accountmeta=true", "")
	return append(answers, account)
}

func (w *world) keyFor(c column) key {
	k := root
	if c.key != "" {
		made := decode[wire.Key](w, w.must("POST /v1/keys", c.key))
		k = key{ID: made.ID, Secret: made.Secret}
	}
	if c.spoil != nil {
		c.spoil(w, &k)
	}
	return k
}

func (w *world) must(line, body string) string {
	w.t.Helper()
	status, answer := w.json(root, line, body)
	require.Less(w.t, status, http.StatusMultipleChoices, "%s: %s", line, answer)
	return answer
}

func (w *world) json(as key, line, body string) (int, string) {
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequest(method, w.server.URL+path, strings.NewReader(body))
	require.NoError(w.t, err)
	if as.ID != "" {
		r.SetBasicAuth(as.ID, as.Secret)
	}
	return w.do(r)
}

func (w *world) mns(as key, method, path, body string) (int, string) {
	r, err := as.NewRequest(w.t.Context(), method, w.server.URL+path, []byte(body))
	require.NoError(w.t, err)
	if as.ID == "" {
		r.Header.Del("Authorization")
	}
	return w.do(r)
}

func (w *world) do(r *http.Request) (int, string) {
	response, err := http.DefaultClient.Do(r)
	require.NoError(w.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(w.t, err)
	return response.StatusCode, string(answer)
}

func decode[T any](w *world, text string) (value T) {
	require.NoError(w.t, json.Unmarshal([]byte(text), &value))
	return value
}
