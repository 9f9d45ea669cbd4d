//go:build conformance

package console_test

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/rig/dynamotest"
	"github.com/kurir-mq/kurir/test/target"
)

// front ends TLS, and hands requests to its instances in rotation. It makes every click a double
// click: each POST goes out twice at once, and the browser gets only the answer that came last.
type front struct {
	*httptest.Server
	instances []http.Handler
	requests  atomic.Int64

	mu   sync.Mutex
	last doublePost
	// session is the latest Set-Cookie that began a session.
	session string
}

type doublePost struct {
	answers []*httptest.ResponseRecorder
	// again posts the same form once more, as a reload would.
	again func() *httptest.ResponseRecorder
}

func startFront(t *testing.T, targets ...*target.Target) *front {
	f := &front{}
	for _, tg := range targets {
		address, err := url.Parse(tg.URL)
		require.NoError(t, err)
		f.instances = append(f.instances, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(address)
			r.SetXForwarded()
			r.Out.Host = r.In.Host
		}})
	}
	f.Server = httptest.NewTLSServer(f)
	t.Cleanup(f.Close)
	return f
}

func startTwoBehindTLS(t *testing.T) (*target.Target, *front) {
	options := []target.Option{target.On(dynamotest.New(t)), target.Flags("--trusted-proxies", "127.0.0.1"), withRocketMQ}
	first, second := target.Start(t, options...), target.Start(t, options...)
	return first, startFront(t, first, second)
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		f.next().ServeHTTP(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body) // a short one is refused behind us
	post := doublePost{again: func() *httptest.ResponseRecorder {
		answer, twin := httptest.NewRecorder(), r.Clone(context.Background())
		twin.Body = io.NopCloser(bytes.NewReader(body))
		f.next().ServeHTTP(answer, twin)
		return answer
	}}
	answers := make(chan *httptest.ResponseRecorder)
	for range 2 {
		go func() { answers <- post.again() }()
	}
	post.answers = []*httptest.ResponseRecorder{<-answers, <-answers}
	kept := post.answers[1]

	f.mu.Lock()
	f.last = post
	cookies := kept.Header().Values("Set-Cookie")
	if i := slices.IndexFunc(cookies, func(cookie string) bool { return strings.HasPrefix(cookie, "kurir_session=") }); i >= 0 {
		f.session = cookies[i]
	}
	f.mu.Unlock()

	maps.Copy(w.Header(), kept.Header())
	w.WriteHeader(kept.Code)
	_, _ = w.Write(kept.Body.Bytes())
}

func (f *front) next() http.Handler { return f.instances[f.requests.Add(1)%int64(len(f.instances))] }

func (f *front) lastPost() doublePost {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last
}

func (f *front) sessionCookie() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.session
}
