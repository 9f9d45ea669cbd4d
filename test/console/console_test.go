//go:build conformance

// Package console_test drives the console of the real binary and of the Lambda functions in Chromium.
package console_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/wire"
	"github.com/kurir-mq/kurir/test/target"
)

// hostile tries to leave an attribute, a text area and a pre, and is too long for one line of a phone.
func hostile(field string) string {
	return `"'></textarea></pre><img src=x onerror=alert(1)><script>alert(2)</script>&amp;` + field + strings.Repeat("W", 60)
}

// The subtests of each test run one after the other, since a browser shares cookies among ports.
func TestConformanceConsole(t *testing.T) {
	chromium := startChromium(t)
	t.Run("embedded", func(t *testing.T) {
		tg := target.Start(t)
		b := openTab(chromium, t, tg.URL)
		findAndMendAFailure(b, tg)
		assert.Contains(t, b.open("/"), "Last hour")
		redriveOnAPhone(b, tg)
		useAKey(b)
	})
	t.Run("two instances on DynamoDB behind TLS", func(t *testing.T) {
		tg, proxy := startTwoBehindTLS(t)
		b := openTab(chromium, t, proxy.URL)
		findAndMendAFailure(b, tg)
		assert.Regexp(t, `^kurir_session=.*; Secure;`, proxy.sessionCookie())
	})
	t.Run("lambda", func(t *testing.T) {
		tg := target.StartOnLambda(t)
		b := openTab(chromium, t, startFront(t, tg).URL)
		findAndMendAFailure(b, tg)
		assert.NotContains(t, b.open("/"), "Last hour")
	})
}

func findAndMendAFailure(b *browser, tg *target.Target) {
	t := b.t
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/mended" {
			http.Error(w, hostile("answer"), http.StatusInternalServerError)
		}
	}))
	t.Cleanup(endpoint.Close)
	b.do(chromedp.EmulateViewport(1280, 800))

	b.open("/topics")
	assert.Contains(t, b.signIn(tg.KeyID, "wrong"), "secret is wrong")
	b.open("/topics")
	assert.Contains(t, b.signIn(tg.KeyID, tg.Secret), "No topics yet")
	b.click("New topic")
	b.fill("Name", hostile("name"))
	b.click("Create")
	assert.Equal(t, hostile("name"), evaluate[string](b, control("Name")+".value"))
	b.fill("Name", "orders|%41")
	b.click("Create")

	b.click("New subscription")
	address, filter := endpoint.URL+`/?"'><script>alert(3)</script>`, "TAGS <> '"+strings.ReplaceAll(hostile("filter"), "'", "")+"'"
	b.fill("Name", "billing", "Endpoint", address, "Filter language", "SQL92", "Filter", filter,
		"Headers", "X-Note: "+hostile("header")+"<a>", "Content type", `text/plain; note="<script>alert(4)</script>"`)
	require.Contains(t, b.click("Create"), "whsec_")
	status := b.click("Done")
	for _, shown := range []string{address, filter, "W<a>", "<script>alert(4)"} {
		assert.Contains(t, status, shown)
	}
	b.click("orders|%41")
	b.click("Publish a message")
	b.fill("Body", hostile("body"), "Tag", hostile("tag"), "Deduplication id", hostile("sender"), "Properties", "<i>="+hostile("property"))
	require.Contains(t, b.click("Publish"), "Stored message")
	id := evaluate[string](b, `document.querySelector("h1 code").textContent`)

	const path = "/topics/orders%7C%2541/subscriptions/billing"
	b.await("/", "Pushes failing")
	b.click("billing")
	b.await(path, hostile("answer")) // the answer comes with the next batch of history
	assert.Contains(t, b.click("Pause"), "Paused.")
	b.do(chromedp.EmulateViewport(360, 740))
	backlog := b.await(path+"/messages", hostile("body"))
	assert.Contains(t, backlog, hostile("tag"))
	assert.Contains(t, backlog, "<i>="+hostile("property"))
	b.click("Its attempts")
	story := b.await("/search?q="+strings.ToLower(id), hostile("answer"))
	for _, shown := range []string{hostile("body"), hostile("sender"), endpoint.URL + "/?****", "Retrying"} {
		assert.Contains(t, story, shown)
	}
	b.await("/search?q="+url.QueryEscape(hostile("sender")), id)
	b.open("/subscriptions?q=" + url.QueryEscape(hostile("search")))
	assert.Equal(t, hostile("search"), evaluate[string](b, `document.querySelector("main [type=search]").value`))
	assert.Contains(t, b.open("/subscriptions?q=SCRIPT"), address)

	b.click("billing")
	b.click("Edit")
	assert.Equal(t, filter, evaluate[string](b, control("Filter")+".value"))
	b.fill("Endpoint", endpoint.URL+"/mended")
	b.click("Save")
	b.click("Resume")
	b.await(path+"/deliveries?state=delivered", id)
	b.await(path, "1 delivered")
	assert.NotEmpty(t, evaluate[int](b, `document.querySelectorAll(".chart rect.bad").length`))
	assert.Contains(t, b.click("Resend"), "Resent 1 message.")
	b.await(path, "2 delivered")
}

func redriveOnAPhone(b *browser, tg *target.Target) {
	t := b.t
	light := evaluate[string](b, `getComputedStyle(document.body).backgroundColor`)
	b.prefer("dark")
	assert.NotEqual(t, light, evaluate[string](b, `getComputedStyle(document.body).backgroundColor`))

	b.open("/new/queue")
	b.fill("Name", "jobs", "Visibility (seconds)", "1", "Receives before a dead letter", "1")
	b.click("Create")
	for range 2 {
		b.click("Send a message")
		b.fill("Body", hostile("job"), "Order key", hostile("key"))
		b.click("Send")
	}
	queue := tg.Client().Queue("jobs")
	require.Eventually(t, func() bool {
		_, receiveErr := queue.Receive(t.Context(), wire.Receive{Max: 2})
		shown, err := queue.Get(t.Context())
		return receiveErr == nil && err == nil && shown.Status.DeadLetters.Total == 2
	}, time.Minute, 100*time.Millisecond)

	b.open("/")
	b.click("jobs")
	dead := b.click("Inspect")
	assert.Contains(t, dead, hostile("job"))
	assert.Contains(t, dead, hostile("key"))
	b.do(chromedp.Click("(//input[@type='checkbox'])[1]"))
	assert.Contains(t, b.click("Redrive ticked"), "Redrove 1 message.")
	assert.Contains(t, b.click("Redrive all"), "Redrive 1 dead letter of jobs?")
	assert.Contains(t, b.click("Redrive"), "Redrove 1 message.")

	assert.Contains(t, b.click("Delete"), "backlog (2)")
	b.click("Cancel")
	b.click("Delete")
	assert.Contains(t, b.click("Delete"), "No queues yet")
}

func useAKey(b *browser) {
	b.open("/keys")
	b.click("New key")
	b.fill("Id", "support", "Name prefix", "mail-")
	b.click("Create")
	secret := evaluate[string](b, `[...document.querySelectorAll(".secret code")].at(-1).textContent`)
	assert.NotContains(b.t, b.click("Done"), secret)
	b.click("Sign out")
	assert.Contains(b.t, b.signIn("support", secret), "There are no queues")
	assert.Contains(b.t, b.open("/keys"), "needs an admin key")
	assert.Contains(b.t, b.click("Sign out"), "Sign in")
}
