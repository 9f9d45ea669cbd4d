package push_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
)

func TestRedirectFailsAndIsNotFollowed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		elsewhere := w.host("elsewhere", status(200))
		w.receiver("hook", func(w http.ResponseWriter, r request) {
			http.Redirect(w, r.Request, "http://elsewhere.test/new?token=abc", http.StatusTemporaryRedirect)
		})
		w.publish(text("a"))
		pass(time.Second / 2)
		assert.Empty(t, elsewhere.seen())
		assert.Equal(t, "the endpoint answered 307 Temporary Redirect; the redirect to http://elsewhere.test/new is not followed",
			w.health("hook").LastFailure.Error)
	})
}

func TestRedirectDoesNotShowTheEndpointsPath(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.receiver("hook", func(w http.ResponseWriter, r request) {
			http.Redirect(w, r.Request, "https://hook.test"+r.URL.Path, http.StatusPermanentRedirect)
		}, to("http://hook.test/services/token"))
		w.publish(text("a"))
		pass(time.Second / 2)
		assert.Contains(t, w.health("hook").LastFailure.Error, "the redirect to https://hook.test[path] is not followed")
	})
}

// raw answers with the given bytes, then with more every so often, until the pusher hangs up.
func raw(start, more string, gap time.Duration, written *atomic.Int64) func(http.ResponseWriter, request) {
	return func(w http.ResponseWriter, _ request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		for n, err := conn.Write([]byte(start)); err == nil; n, err = conn.Write([]byte(more)) {
			written.Add(int64(n))
			time.Sleep(gap)
		}
	}
}

func TestEndlessAnswersCostBoundedTimeAndMemory(t *testing.T) {
	const failing = "HTTP/1.1 500 Oops\r\n\r\n"
	kilobyte := strings.Repeat("x", 1024)
	for name, test := range map[string]struct {
		start, more string
		gap, within time.Duration
		failure     string
	}{
		"dripping headers":  {"HTTP/1.1 200 OK\r\nA: ", "x", 100 * time.Millisecond, 5 * time.Second, "timed out"},
		"endless headers":   {"HTTP/1.1 200 OK\r\n", "A: " + kilobyte + "\r\n", 0, 0, "headers exceeded"},
		"endless 100s":      {"", "HTTP/1.1 100 Continue\r\n\r\n", 0, 0, "exceeded"},
		"dripping body":     {failing, "x", 100 * time.Millisecond, 250 * time.Millisecond, "500"},
		"endless body":      {failing, kilobyte, 0, 0, "500"},
		"endless success":   {"HTTP/1.1 200 OK\r\n\r\n", kilobyte, 0, 0, ""},
		"dripping success":  {"HTTP/1.1 200 OK\r\n\r\n", "x", 100 * time.Millisecond, 0, ""},
		"switched protocol": {"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n", "x", 100 * time.Millisecond, 0, "101"},
		"not HTTP":          {strings.Repeat("\xff", 9000) + "\r\n", "x", 0, 0, "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				var written atomic.Int64
				w.receiver("hook", raw(test.start, test.more, test.gap, &written), backoff, timeout(5*time.Second))
				w.publish(text("a"))
				pass(6 * time.Second)
				assert.Less(t, written.Load(), int64(64<<10))
				failure := w.health("hook").LastFailure
				if test.failure == "" {
					assert.Nil(t, failure)
					assert.Zero(t, w.backlog("hook"))
					return
				}
				require.NotNil(t, failure)
				assert.Contains(t, failure.Error, test.failure)
				assert.LessOrEqual(t, failure.Latency, test.within)
				assert.LessOrEqual(t, len(failure.Error+failure.Response), 700)
			})
		})
	}
}

func TestNameThatTurnsPrivateIsStoppedAtDialTime(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", func(w http.ResponseWriter, _ request) { w.Header().Set("Connection", "close") })
		w.publish(text("a"))
		pass(time.Second)
		w.net.answer.Store(new(netip.MustParseAddr("::ffff:10.1.2.3")))
		w.publish(text("b"))
		pass(time.Minute)
		assert.Equal(t, []string{"a"}, receiver.bodies())
		assert.Contains(t, w.health("hook").LastFailure.Error, "10.1.2.3 is not a public address; the server's --allow-endpoints")
	})
}

func TestProxySettingIsIgnoredAloud(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://proxy.test")
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(200))
		w.publish(text("a"))
		pass(time.Second)
		assert.Equal(t, "/", receiver.seen()[0].RequestURI, "a proxy would be sent the whole URL")
		assert.Contains(t, w.logs.String(), "HTTP_PROXY and HTTPS_PROXY do not apply")
	})
}

func TestCredentialsReachNoLogEvenIfTheEndpointEchoesThem(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		secrets := func(s *model.SubscriptionSettings) { s.Headers = map[string]string{"X-Key": "Bearer sesame-header"} }
		w.receiver("echo", func(w http.ResponseWriter, r request) {
			w.Header().Set("Location", "https://echo.test"+r.RequestURI)
			w.WriteHeader(http.StatusMovedPermanently)
			echo := fmt.Appendf(nil, "%s %s %s ", r.RequestURI, r.Header.Get("X-Key"), r.Header.Get("Authorization"))
			_, _ = w.Write(append(append(echo, bytes.Repeat([]byte("."), 256-len(echo)-8)...), "sesame-query"...))
		}, to("http://ann:sesame-password@echo.test/in?token=sesame-query"), secrets, backoff)
		w.subscribe("unknown", to("http://ann:sesame-password@unknown.test/in?token=sesame-query"), secrets, backoff)
		w.publish(text("a"))
		pass(2 * time.Minute)

		assert.Contains(t, w.attempts("echo", "")[0].Response, "/in?[hidden] [hidden] Basic [hidden] ...")
		for _, name := range []string{"echo", "unknown"} {
			assert.NotContains(t, fmt.Sprint(w.attempts(name, ""), w.deadLetters(name)[0].Origin), "sesame")
		}
		assert.Contains(t, w.logs.String(), "dead letters")
		assert.NotContains(t, w.logs.String(), "sesame")
	})
}

func TestTokenInAPathIsHiddenWhereverItIsEchoed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const token = "sesame-0123456789"
		w.receiver("echo", func(w http.ResponseWriter, _ request) {
			w.Header().Set("Location", "/v2/"+token)
			w.WriteHeader(http.StatusMovedPermanently)
			_, _ = w.Write([]byte(`{"path":"\/hooks\/` + token + `"}`))
		}, to("http://echo.test/hooks/"+token), backoff)
		w.publish(text("a"))
		pass(2 * time.Minute)

		attempt := w.attempts("echo", "")[0]
		assert.Contains(t, attempt.Response, `"\/hooks\/[hidden]"`)
		assert.Contains(t, w.logs.String(), "/v2/[hidden]")
		assert.NotContains(t, w.logs.String(), "sesame")
	})
}

func TestEndpointThatDropsTheConnectionIsNotSentTheMessageOnEveryOther(t *testing.T) {
	// One that drops it at once may have been closing it as idle, and never have seen the request.
	for after, want := range map[time.Duration]int{0: 2, 10 * time.Second: 1} {
		simulate(t, func(t *testing.T, w *world) {
			var dropped atomic.Int32
			w.receiver("hook", func(_ http.ResponseWriter, r request) {
				if r.body != "fatal" {
					time.Sleep(10 * time.Millisecond)
					return
				}
				dropped.Add(1)
				time.Sleep(after)
				panic(http.ErrAbortHandler)
			}, func(s *model.SubscriptionSettings) { s.MaxAttempts = 1 })
			w.publish(numbered(0, 20)...)
			pass(time.Second)
			w.publish(text("fatal"))
			pass(time.Minute)
			assert.EqualValues(t, want, dropped.Load(), after)
			assert.Equal(t, "the endpoint closed the connection without an answer", w.deadLetters("hook")[0].Origin.Reason)
		})
	}
}
