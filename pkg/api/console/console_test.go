package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/metric"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store/embedded/embeddedtest"
)

func TestFormsKeepWhatWasTyped(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	for visibility, want := range map[string]string{"soon": `Visibility (seconds): "soon" is not a whole number`, "0": "Visibility must be between 1 and"} {
		page := b.post("/new/queue", "name", "a|b%", "visibility", visibility, "delay", "7")
		assert.Equal(t, http.StatusBadRequest, page.status)
		for _, part := range []string{want, `value="a|b%"`, `value="7"`, `value="` + visibility + `"`} {
			assert.Contains(t, page.text(), part)
		}
	}
	assert.Contains(t, b.submit("/new/queue", "name", " a|b% ", "delay", "7"), "Created the queue a|b%.")
	assert.Equal(t, http.StatusConflict, b.post("/new/queue", "name", "a|b%", "delay", "7").status)

	const path = "/queues/a%7Cb%25"
	assert.NotContains(t, b.read(path), "Created the queue", "a notice is shown once")
	b.submit(path+"/edit", "visibility", "90", "delay", "7")
	queue, err := b.Broker.Queue(t.Context(), root, "a|b%")
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{90 * time.Second, 7 * time.Second}, []time.Duration{queue.Visibility, queue.Delay})
	assert.Equal(t, http.StatusRequestEntityTooLarge, b.post(path+"/edit", "delay", strings.Repeat("1", 1<<20)).status)

	assert.Contains(t, b.read(path+"/delete"), "cannot be undone")
	b.read(path)
	assert.Contains(t, b.submit(path+"/delete"), "No queues yet.")
}

func TestSendAndPeek(t *testing.T) {
	t.Parallel()
	b, ref := signedIn(t), model.QueueRef("q")
	b.submit("/new/queue", "name", "q")
	b.submit("/queues/q/send", "body", " <b>one</b>\r\ntwo\r\n", "tag", "paid", "properties", "a = 1=1\r\n\r\nb=\r\n", "priority", "2")
	sent := b.backlog(ref)[0]
	assert.Equal(t, model.Content{
		Body: []byte(" <b>one</b>\ntwo\n"), Tag: "paid", Priority: 2, Properties: []model.Property{{Name: "a", Value: "1=1"}, {Name: "b"}},
	}, sent.Content)
	assert.Contains(t, b.get("/queues/q/messages").body, "&lt;b&gt;one&lt;/b&gt;")
	assert.Contains(t, b.post("/queues/q/send", "properties", "a=1\nnonsense").text(), "line 2 must look like name=value")
	assert.Contains(t, b.post("/queues/q/send", "encoding", "base64", "body", "!").text(), "not base64")
	assert.Contains(t, b.submit("/queues/q/purge"), "Purged the backlog.")

	b.submit("/queues/q/send", "encoding", "base64", "body", "/wAB\r\n")
	assert.Equal(t, []byte{0xff, 0, 1}, b.backlog(ref)[0].Body)
	assert.Regexp(t, `/wAB</pre><small>Not text, so shown as base64`, b.read("/queues/q/messages"))
	b.submit("/queues/q/purge")

	b.submit("/queues/q/send", "body", "x"+strings.Repeat("é", 1000)+"the end")
	list := b.read("/queues/q/messages")
	assert.True(t, utf8.ValidString(list))
	assert.Contains(t, list, "Only the first 1 KiB is shown.")
	assert.NotContains(t, list, "the end")
	assert.Contains(t, b.read("/queues/q/messages?id="+b.backlog(ref)[0].ID), "the end")
}

func TestABacklogOfDelayedMessagesHasNoAge(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	b.submit("/new/queue", "name", "q", "delay", "3600")
	b.submit("/queues/q/send", "body", "later")
	require.Len(t, b.backlog(model.QueueRef("q")), 1)
	for _, path := range []string{"/queues", "/queues/q"} {
		assert.NotRegexp(t, "\\d{3}\u00a0d", b.read(path), path)
	}
}

func TestSecretsAreShownOnce(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	b.submit("/new/topic", "name", "t")
	const path = "/topics/t/subscriptions/s"
	first := secretIn(b.submit("/new/subscription?topic=t", "topic", "t", "name", "s",
		"endpoint", "http://user:hunter2@127.0.0.1:1/", "headers", "X-Key: hunter3"))[1]
	second := secretIn(b.submit(path + "/rotate-secret"))[1]
	assert.NotEqual(t, first, second)
	key := secretIn(b.submit("/new/key", "id", "ci", "role", "producer", "prefix", "t"))[1]
	assert.Equal(t, http.StatusConflict, b.post("/new/key", "id", "ci", "role", "admin").status)
	assert.Contains(t, visit(t, b.Host).signIn("ci", key).read("/"), "producer of t*")

	for _, page := range []string{"/subscriptions", "/topics/t", path, path + "/edit", "/keys", "/keys/ci/edit"} {
		text := b.read(page)
		for _, secret := range []string{first, second, key, "hunter"} {
			assert.NotContains(t, text, secret, page)
		}
	}
	// The content type that the form showed follows the format, since it was not changed.
	b.submit(path+"/edit", "format", "XML", "contentType", "application/json", "filterType", "SQL92", "filter", "a > 1")
	sub, err := b.Broker.Subscription(t.Context(), root, "t", "s")
	require.NoError(t, err)
	assert.Empty(t, sub.ContentType)
	assert.Equal(t, model.Filter{Type: model.SQLFilter, Expression: "a > 1"}, sub.Filter)
}

func TestFromTroubleToRedrive(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b, sub, queue := signedIn(t), model.SubscriptionRef("t", "s"), model.QueueRef("q")
		const path = "/topics/t/subscriptions/s"
		b.submit("/new/queue", "name", "q")
		b.submit("/new/topic", "name", "t")
		b.submit("/new/subscription", "topic", "t", "name", "s", "endpoint", "q", "type", "queue", "retry", "BACKOFF_RETRY")
		assert.Contains(t, b.read("/"), "All is well")
		b.submit("/queues/q/delete")
		for _, body := range []string{"one", "two", "three"} {
			b.submit("/topics/t/send", "body", body)
		}
		time.Sleep(time.Second)
		assert.Regexp(t, `href="/console`+path+`".*Pushes failing.*does not exist`, b.read("/"))
		time.Sleep(2 * time.Minute)
		assert.Regexp(t, `3 messages could not be delivered.*does not exist.*Redrive all`, b.read(path))
		dead := b.backlog(sub.DeadLetters())
		attempts := b.read(path + "/attempts?id=" + dead[0].ID)
		assert.Contains(t, attempts, "attempt 4")
		assert.NotContains(t, attempts, dead[1].ID)

		b.submit("/new/queue", "name", "q")
		assert.Contains(t, b.submit(path+"/redrive"), "Nothing was redriven")
		assert.Contains(t, b.submit(path+"/redrive", "id", dead[0].ID), "Redrove 1 message.")
		time.Sleep(time.Second)
		assert.Len(t, b.backlog(queue), 1)
		b.submit(path + "/pause")
		assert.Contains(t, b.submit(path+"/redrive", "all", "yes"), "Redrove 2 messages.")
		assert.Contains(t, b.read("/"), "Paused")
		b.submit(path + "/resume")
		assert.Contains(t, b.submit(path+"/replay", "from", "2000-01-01T00:00"), "Replayed 3 messages.")
		time.Sleep(time.Second)
		assert.Len(t, b.backlog(queue), 6)
		assert.Contains(t, b.read("/"), "All is well")
	})
}

func TestAFilterThatMatchesNothingIsRefused(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	b.submit("/new/topic", "name", "t")
	for _, path := range []string{"/new/group", "/new/subscription"} {
		page := b.post(path, "topic", "t", "name", "n", "type", "queue", "endpoint", "q", "filter", "paid\r\nrefunded")
		assert.Equal(t, http.StatusBadRequest, page.status)
		assert.Contains(t, page.text(), "separate tags with ||")
	}
}

func TestAFilterConflictIsTrouble(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	b.submit("/new/topic", "name", "t")
	b.submit("/new/group", "topic", "t", "name", "g", "filter", "paid", "start", "earliest")
	_, err := b.Broker.Receive(t.Context(), root, model.GroupRef("t", "g"), broker.ReceiveOptions{})
	require.NoError(t, err)
	_, err = b.Broker.Groups.Join(t.Context(), root, "t", "g", &model.Filter{Expression: "refunded"}, nil)
	require.Equal(t, model.FilterConflict, model.CodeOf(err))
	assert.Contains(t, b.read("/"), "Filter conflict")
	assert.Regexp(t, `In use.*TAG: paid.*Refused.*TAG: refunded`, b.read("/topics/t/groups/g"))
}

func TestPagesSayWhatTheyDidNotLookAt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := signedIn(t, func(config *broker.Config) { config.Store = sharedStore{embeddedtest.New(t)} })
		for i := range 210 {
			b.submit("/new/queue", "name", fmt.Sprintf("Q%03d", i))
		}
		b.submit("/queues/Q209/send", "body", "forgotten")
		time.Sleep(time.Hour)
		first := b.read("/")
		assert.Contains(t, first, "covers only 200 resources")
		assert.NotContains(t, first, "All is well")
		assert.Regexp(t, `Q209.*Old backlog`, b.read(nextPage(first)))

		listed := 0
		for path := "/queues?q=q1"; path != ""; {
			text := b.read(path)
			listed, path = listed+strings.Count(text, `class="name"`), nextPage(text)
		}
		assert.Equal(t, 100, listed)
	})
}

func TestChartsNeedAHistoryAndTheWholeAccount(t *testing.T) {
	t.Parallel()
	b := signedIn(t)
	assert.NotContains(t, b.read("/"), "Last hour")
	history := &metric.Memory{}
	history.Add(root.Account, metric.PushFailed, 1234)
	b.History = history
	assert.Regexp(t, `Failed pushes</span><strong>1,234.*<rect class="bad" x="5\d1" y="0" width="8" height="100">`, b.read("/"))
	assert.NotContains(t, b.as(model.Caller{KeyID: "narrow", Role: model.Admin, Prefix: "a"}).read("/"), "Last hour")
}
