package console_test

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

var storedID = regexp.MustCompile(`Stored message (\w+)`)

func (b *browser) publish(fields ...string) (id string) {
	return storedID.FindStringSubmatch(b.submit("/topics/t/send", fields...))[1]
}

// await reloads a page until it matches.
func (b *browser) await(path, pattern string) {
	b.Helper()
	require.Eventually(b, func() bool {
		text := b.follow(b.get(path))
		return regexp.MustCompile("(?s)" + pattern).MatchString(text)
	}, time.Minute, 10*time.Millisecond, "%s on %s", pattern, path)
}

// withEndpoint subscribes a server that answers with the status it is given, or else 200.
func (b *browser) withEndpoint() (status *atomic.Int64, url string) {
	status = &atomic.Int64{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := int(status.Load()); code != 0 {
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(code)
			_, _ = fmt.Fprintf(w, "<html><head>%s</head><body>Cannot POST %s</body>", strings.Repeat("<meta>", 100), r.URL.Path)
		}
	}))
	b.Cleanup(server.Close)
	url = server.URL + "/hooks/billing"
	b.submit("/new/topic", "name", "t")
	b.submit("/new/subscription", "topic", "t", "name", "s", "endpoint", url, "retrySeconds", "3600", "maxAttempts", "2")
	return status, url
}

func TestAMessagesPageTellsItsWholeStory(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	status, url := b.withEndpoint()
	b.submit("/new/subscription", "topic", "t", "name", "other", "endpoint", url, "filter", "never")
	status.Store(http.StatusNotFound)
	id := b.publish("body", "the body", "deduplicationId", "order-7")
	story := "/topics/t/messages/" + id

	b.await(story, `the body.*Retrying.*Retry now.*404 Not Found.*`+url+`.*Cannot POST /hooks/billing.*other.*Filtered`)
	assert.NotContains(t, b.as(model.Caller{KeyID: "c", Role: model.Consumer}).read(story), "/hooks/billing")
	assert.NotContains(t, b.as(model.Caller{KeyID: "p", Role: model.Producer}).read(story), "the body")
	assert.Contains(t, b.submit(hookPath+"/retry", "id", id), "Now retrying 1 message.")
	b.await(hookPath+"/deliveries?state=dead", id)
	assert.Regexp(t, `(?s)could not be delivered.*Cannot POST /hooks/billing`, b.read(hookPath))

	status.Store(0)
	b.submit(hookPath+"/redrive", "id", id)
	b.await(story, `Delivered.*Resend.*Given up on.*Redriven.*200 OK`)
	b.submit(hookPath+"/resend", "ids", strings.ToLower(id)+"\r\n")
	b.await(hookPath, `>2</strong> delivered.*>2</strong> failed attempts`)
	assert.Contains(t, b.read(hookPath+"/deliveries?state=dead"), "No message is in this state.")

	assert.Equal(t, console.Prefix+story, b.get("/search?q=+"+strings.ToLower(id)).header.Get("Location"))
	assert.Contains(t, b.read("/search?q=order-7"), id)
	assert.Contains(t, b.read("/topics/t/messages?senderId=order-7"), id)
	assert.Contains(t, b.read("/topics/t/messages?from=soon"), "is not a time")
	invented := model.NewID(time.Now()).String()
	assert.Contains(t, b.read("/search?q="+invented), "No message has this id.")
	assert.Equal(t, http.StatusNotFound, b.get("/topics/t/messages/"+invented).status)
}

func TestRetryNowDoesNotWaitForTheBreaker(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	status, _ := b.withEndpoint()
	b.submit(hookPath+"/edit", "maxAttempts", "9")
	status.Store(http.StatusServiceUnavailable)
	_, err := b.Broker.Publish(t.Context(), root, "t", slices.Repeat([]model.Draft{{}}, 30), broker.AllOrNone)
	require.NoError(t, err)
	b.await(hookPath, "Breaker open")
	b.await("/events", `subscription\.failing.*503`)
	status.Store(0)
	b.submit(hookPath+"/retry", "all", "yes")
	assert.NotContains(t, b.read(hookPath), "Breaker open")
}

func TestSearchFindsNamesKeysAndQueuedMessages(t *testing.T) {
	t.Parallel()
	b := signedIn(t).withHook()
	b.submit("/new/queue", "name", "Old-jobs")
	b.submit("/new/key", "id", "old-key")
	assert.Regexp(t, `Old-jobs.*127.0.0.1:1/old.*old-key`, b.read("/search?q=OLD"))
	id := storedID.FindStringSubmatch(b.submit("/queues/Old-jobs/send", "body", "waiting"))[1]
	assert.Contains(t, b.follow(b.get("/search?q="+id)), "waiting</pre>")
	assert.Contains(t, b.as(model.Caller{KeyID: "narrow", Role: model.Admin, Prefix: "x"}).read("/search?q="+id), "No message has this id.")
}

func TestATopicWithoutHistoryStillHasItsPages(t *testing.T) {
	t.Parallel()
	b := signedIn(t).withHook()
	b.submit("/topics/t/edit", "history", "no")
	b.publish()
	for _, path := range []string{"/topics/t", hookPath, hookPath + "/attempts", hookPath + "/messages"} {
		b.read(path)
	}
	assert.Contains(t, b.read(hookPath+"/deliveries"), "No history is kept")
}

func TestAlertsAreAddedAndTriedOnTheEventsPage(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	b.submit("/new/queue", "name", "alerts")
	assert.Contains(t, b.read("/events"), "Nobody is told of these events.")
	b.submit("/new/subscription?topic=kurir.events", "name", "ops", "endpoint", "alerts", "type", "queue")
	assert.Regexp(t, `Sent a test event.*>ops<.*>test<`, b.submit("/events/test"))
	b.await("/queues/alerts/messages", `"type":"test"`)

	const page = "/console/topics/kurir.events/subscriptions/ops"
	stranger := visit(t, b.Host)
	stranger.get("/sign-in")
	assert.Equal(t, page, stranger.post("/sign-in?next="+page, "id", "testid", "secret", "testsecret").header.Get("Location"))
}

// slowLog makes each step of a replay take a while.
type slowLog struct{ store.Store }

func (s slowLog) ReadLog(ctx context.Context, now time.Time, read store.LogRead) ([]store.LogEntry, string, error) {
	time.Sleep(2 * time.Second)
	return s.Store.ReadLog(ctx, now, read)
}

func TestARunningJobShowsItsProgressAndStops(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := signedIn(t, func(config *broker.Config) { config.Store = slowLog{embeddedtest.New(t)} })
		b.submit("/new/topic", "name", "t")
		for range 50 {
			_, err := b.Broker.Publish(t.Context(), root, "t", slices.Repeat([]model.Draft{{}}, model.MaxBatch), broker.AllOrNone)
			require.NoError(t, err)
		}
		time.Sleep(time.Minute)
		b.submit("/new/group", "topic", "t", "name", "g")
		assert.Regexp(t, `goes on in the background.*Running jobs.*Replay.*messages so far.*Stop`, b.submit("/topics/t/groups/g/replay", "from", "1999-01-01"))
		stop := b.open("/jobs")
		stop.path = "/jobs/stop"
		assert.Regexp(t, `Stopped the job.*No job is running`, b.follow(stop.send()))
		time.Sleep(time.Hour)
		counts, err := b.Broker.Inspector.Count(t.Context(), root, model.GroupRef("t", "g"))
		require.NoError(t, err)
		assert.Less(t, counts.Total(), int64(5000))
	})
}

var (
	markup = regexp.MustCompile(`<[^>]*>`)
	jargon = regexp.MustCompile(`(?i).{0,30}\b(topics?|subscriptions?|backlog|dead|redr[io]ve\w*|breaker|probe|purge\w*|push\w*|kurir|queues?)\b.{0,30}`)
)

func TestThePortalSpeaksACustomersWords(t *testing.T) {
	t.Parallel()
	admin := signedIn(t, func(config *broker.Config) { config.Push.AllowSubscriberEndpoints = config.Push.AllowEndpoints })
	status, url := admin.withEndpoint()
	status.Store(http.StatusServiceUnavailable)
	id := admin.publish()
	admin.await(hookPath, "Pushes failing")
	admin.submit(hookPath+"/retry", "id", id)
	admin.await(hookPath+"/deliveries?state=dead", id)
	admin.publish()
	admin.await(hookPath, "Pushes failing|Breaker open")

	link := regexp.MustCompile(`/portal\?link=\w+`).FindString(admin.submit("/topics/t/portal"))
	customer := visit(t, admin.Host)
	assert.Contains(t, customer.follow(customer.open(link).send()), "<h1>Endpoints")
	plain := func(page answer) {
		assert.Empty(t, jargon.FindAllString(html.UnescapeString(markup.ReplaceAllString(page.body, " ")), -1))
	}
	fill, served := strings.NewReplacer(console.Prefix, "", "{topic}", "t", "{subscription}", "s", "{message}", id), 0
	for _, route := range console.Routes() {
		if route.Method != http.MethodGet || route.Open {
			continue
		}
		if page := customer.get(fill.Replace(route.Path)); page.status == http.StatusOK {
			plain(page)
			served++
		}
	}
	assert.Greater(t, served, 15)

	plain(customer.open("/new/subscription").send("name", "s", "endpoint", url))
	assert.Contains(t, customer.open("/new/subscription").send("name", "dead-push", "endpoint", url).text(), "whsec_")
	assert.Contains(t, customer.submit("/topics/t/subscriptions/dead-push/delete"), "Deleted the endpoint dead-push.", "a name stays as it is")
	assert.Contains(t, customer.submit(hookPath+"/redrive", "id", id), "Resent 1 message.")
}
