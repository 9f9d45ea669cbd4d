package cli_test

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/cli/check"
)

// failedSteps runs a check, and sees that it leaves nothing behind.
func (s shell) failedSteps(args ...string) (failed []string) {
	got := s.feed("", "check --json --wait 1", args...)
	for line := range strings.Lines(got.out) {
		var result check.Result
		if err := json.Unmarshal([]byte(line), &result); err != nil {
			s.Errorf("%q: %v", line, err)
		}
		if result.Outcome == check.Failed {
			assert.NotEmpty(s, result.Advice)
			assert.Contains(s, got.err, result.Step)
			failed = append(failed, result.Step)
		}
	}
	assert.Equal(s, min(len(failed), 1), got.code, got.err)
	return failed
}

// harm is what a proxy does wrong. It may answer itself, and then returns true.
type harm func(w http.ResponseWriter, r *http.Request) (answered bool)

// lowerCase undoes net/http's capitals, as a good proxy would never have added them.
type lowerCase struct{ http.ResponseWriter }

func (w lowerCase) WriteHeader(status int) {
	id := w.Header().Values("X-Mns-Request-Id")
	w.Header().Del("X-Mns-Request-Id")
	w.Header()["x-mns-request-id"] = id
	w.ResponseWriter.WriteHeader(status)
}

func (s shell) proxy(do harm, keepCase bool) string {
	to, err := url.Parse(s.url)
	require.NoError(s, err)
	forward := httputil.NewSingleHostReverseProxy(to)
	// Closing a test server closes the default transport's connections, which can fail a request.
	own := &http.Transport{}
	s.Cleanup(own.CloseIdleConnections)
	forward.Transport = own
	forward.ErrorLog = log.New(io.Discard, "", 0)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if keepCase {
			w = lowerCase{w}
		}
		// The server goes on using its own request, so the harm is done to a copy.
		r = r.Clone(r.Context())
		if !do(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	s.Cleanup(front.Close)
	return front.URL
}

func changing(change func(*http.Request)) harm {
	return func(_ http.ResponseWriter, r *http.Request) bool {
		change(r)
		return false
	}
}

func TestCheckNamesWhatAProxyBreaks(t *testing.T) {
	s := serve(t)
	const capitals = "MNS lower-case response headers"
	var checks sync.WaitGroup
	for step, do := range map[string]harm{
		"":                   changing(func(*http.Request) {}),
		capitals:             changing(func(*http.Request) {}),
		"credentials":        changing(func(r *http.Request) { r.Header.Del("Authorization") }),
		"MNS exact query":    changing(func(r *http.Request) { r.URL.RawQuery = r.URL.Query().Encode() }),
		"MNS signed headers": changing(func(r *http.Request) { r.Header.Del("Content-Md5") }),
		"MNS DELETE with a body": changing(func(r *http.Request) {
			if r.Method == http.MethodDelete {
				r.Body, r.ContentLength = http.NoBody, 0
			}
		}),
		"clock": func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Date", time.Now().Add(10*time.Minute).UTC().Format(http.TimeFormat))
			return false
		},
		"reachable": func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(http.StatusForbidden)
			return true
		},
	} {
		front := s.proxy(do, step != capitals)
		checks.Go(func() { assert.Equal(t, step, strings.Join(s.failedSteps("--endpoint", front), ";")) })
	}
	impatient := s.proxy(func(w http.ResponseWriter, r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if !strings.Contains(string(body), `"waitSeconds":30`) {
			return false
		}
		w.WriteHeader(http.StatusGatewayTimeout)
		return true
	}, true)
	assert.Equal(t, []string{"long poll"}, s.failedSteps("--endpoint", impatient, "--wait", "30"))
	checks.Wait()
	assert.Equal(t, "{}\n", s.ok("export"))
}

func TestCheckNamesAWrongPublicURLAndAFailingEndpoint(t *testing.T) {
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	s := serve(t, "KURIR_PUBLIC_URL="+other.URL)
	assert.Equal(t, []string{"certificate URL", "HTTP push"}, s.failedSteps("--push-to", other.URL))
}

func TestAnInterruptedCheckCleansUp(t *testing.T) {
	s := serve(t)
	checking := s.start(nil, "check")
	require.Eventually(t, func() bool { return strings.Contains(checking.out.String(), "lower-case") }, patience, 5*time.Millisecond)
	checking.interrupt()
	assert.Equal(t, 130, checking.wait().code)
	assert.Equal(t, "{}\n", s.ok("export"))
}
