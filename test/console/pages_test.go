//go:build conformance

package console_test

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/console"
	"github.com/kurir-mq/kurir/test/target"
)

var screenshots = flag.String("screenshots", "", "save every page in this folder, wide and narrow, light and dark")

// TestConformanceEveryPage opens each page of a small shop on a desk and on a phone, as its operator
// and as its customer.
func TestConformanceEveryPage(t *testing.T) {
	tg := target.Start(t, target.Flags("--allow-subscriber-endpoints", "127.0.0.1"), withRocketMQ)
	shop := openShop(t, tg)
	b := openTab(startChromium(t), t, tg.URL)
	b.look("visitor", "/sign-in")
	b.signIn(tg.KeyID, tg.Secret)

	fill := strings.NewReplacer(console.Prefix, "", "{queue}", "thumbnails", "{topic}", "orders", "{subscription}", "billing",
		"{group}", "analytics", "{schedule}", "nightly", "{key}", "storefront", "{message}", shop.delivered, "/search", "/search?q=order-1007")
	var pages []string
	for _, route := range console.Routes() {
		if path := fill.Replace(route.Path); route.Method == http.MethodGet && !route.Open {
			if strings.HasSuffix(path, "/replay") {
				path += "?from=2000-01-01"
			}
			pages = append(pages, path)
		}
	}
	b.open("/topics/orders/held")
	pages = append(pages, strings.TrimPrefix(evaluate[string](b, `document.querySelector("article a").getAttribute("href")`), console.Prefix))
	var open []string
	for _, page := range pages {
		b.look("operator", page)
		assert.Equal(t, http.StatusOK, b.status, page)
	}

	b.look("visitor", "/portal"+regexp.MustCompile(`\?link=\w+`).FindString(shop.call(http.MethodPost, "/topics/orders/portal", "")))
	b.click("Continue")
	for _, page := range pages {
		if !strings.Contains(page, "/queues/") && !strings.Contains(page, "/groups/") {
			b.look("customer", page)
			if b.status == http.StatusOK {
				open = append(open, page)
			}
		}
	}
	assert.Subset(t, open, []string{"/", "/topics/orders/messages/" + shop.delivered, "/topics/orders/subscriptions/billing/deliveries"})
}

var notInFileName = regexp.MustCompile(`[0-9A-F]{32}|\?.*|[^a-z]+`)

// look checks a page at both widths.
func (b *browser) look(who, path string) {
	b.do(chromedp.EmulateViewport(1280, 800))
	b.open(path)
	for _, width := range []int64{1280, 390} {
		b.do(chromedp.EmulateViewport(width, 800))
		assert.Empty(b.t, evaluate[[]string](b, flaws), "%s at %d", path, width)
		if *screenshots == "" || b.status != http.StatusOK {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			b.prefer(scheme)
			image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			require.NoError(b.t, err)
			name := fmt.Sprintf("%s%s.%d.%s.png", who, notInFileName.ReplaceAllString(path, "-"), width, scheme)
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name), image, 0o644))
		}
	}
}

// openShop makes a topic with one subscription in trouble, and a little of everything else.
func openShop(t *testing.T, tg *target.Target) *stage {
	var down atomic.Bool
	var warehouseCalls atomic.Int64
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch billing := r.URL.Path == "/hooks/billing"; {
		case billing && strings.Contains(string(body), "XXX"):
			w.Header().Set("Kurir-Retry", "never")
			http.Error(w, `{"error":"unknown currency XXX"}`, http.StatusUnprocessableEntity)
		case billing && down.Load():
			http.Error(w, `{"error":"database connection pool exhausted"}`, http.StatusServiceUnavailable)
		case r.URL.Path == "/hooks/warehouse" && warehouseCalls.Add(1) <= 2:
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(w, "<html><head><title>Error</title></head><body><pre>Cannot POST /hooks/warehouse</pre></body></html>")
		default:
			_, _ = io.WriteString(w, `{"received":true}`)
		}
	}))
	t.Cleanup(endpoint.Close)

	s := &stage{t: t, tg: tg}
	subscribe := func(name, more string) {
		s.call(http.MethodPut, "/topics/orders/subscriptions/"+name, `{"endpoint":"`+endpoint.URL+`/hooks/`+name+`",`+more+`}`)
	}
	await := func(path, wanted string) {
		require.Eventually(t, func() bool { return strings.Contains(s.call(http.MethodGet, path, ""), wanted) }, time.Minute, 100*time.Millisecond, wanted)
	}
	next := 1000
	publish := func(n int, currency string) string {
		var drafts []string
		for range n {
			next++
			drafts = append(drafts, fmt.Sprintf(`{"tag":"order.paid","deduplicationId":"order-%d","properties":{"region":"eu"},"body":%q}`,
				next, fmt.Sprintf(`{"order":%d,"total":149.5,"currency":%q}`, next, currency)))
		}
		return s.call(http.MethodPost, "/topics/orders/messages", `{"messages":[`+strings.Join(drafts, ",")+`]}`)
	}
	s.call(http.MethodPut, "/topics/orders", "")
	s.call(http.MethodPut, "/topics/orders/groups/analytics", "")
	s.call(http.MethodPut, "/queues/thumbnails", "")
	s.call(http.MethodPut, "/keys/storefront", `{"role":"producer","prefix":"orders"}`)
	s.call(http.MethodPut, "/topics/kurir.events/subscriptions/on-call", `{"endpoint":"`+endpoint.URL+`/alerts"}`)
	subscribe("billing", `"description":"Invoices and receipts"`)
	subscribe("warehouse", `"retrySeconds":[1],"maxAttempts":9`)
	subscribe("refunds", `"filter":{"expression":"order.refunded"}`)
	s.call(http.MethodPost, "/queues/thumbnails/messages", `{"messages":[{"body":"resize 7.png"}]}`)
	for _, to := range []string{"/queues/thumbnails", "/topics/orders"} {
		s.hold(to, `{"remind":"cart 1042"}`)
		s.call(http.MethodPut, to+"/schedules/nightly", `{"cron":"30 2 * * MON-FRI","timeZone":"America/Argentina/Buenos_Aires","message":{"body":"close the day","tag":"day.closed"}}`)
		s.call(http.MethodPut, to+"/schedules/quarterly-report", `{"cron":"0 6 1 */3 *","message":{"body":"report"},"paused":true}`)
	}
	s.prepare("orders", `{"order":1000,"total":20,"currency":"EUR"}`)

	s.delivered = ids.FindStringSubmatch(publish(1, "XXX"))[1]
	await("/topics/orders/subscriptions/warehouse/deliveries", `"delivered"`)
	publish(2, "XXX")
	publish(100, "EUR")
	await("/topics/orders/subscriptions/billing", `"backlog":{"total":0`)
	down.Store(true)
	publish(28, "EUR")
	await("/topics/orders/subscriptions/billing", `"breaker":"open"`)
	await("/events", "subscription.failing")
	return s
}
