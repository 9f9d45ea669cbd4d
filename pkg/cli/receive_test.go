package cli_test

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReceiveNeedsOneRequestForEachBatch(t *testing.T) {
	s := serve(t)
	s.ok("queue create q")
	require.Zero(t, s.feed(strings.Repeat("line\n", 450), "send q").code)
	server, err := url.Parse(s.url)
	require.NoError(t, err)
	var requests atomic.Int32
	counter := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		requests.Add(1)
		r.SetURL(server)
	}})
	defer counter.Close()
	assert.Equal(t, 450, strings.Count(s.ok("receive q --count 450 --endpoint", counter.URL), "line"))
	assert.EqualValues(t, 5+1, requests.Load(), "only the last batch needs a request to delete it")
	assert.Regexp(t, `backlog.total +0\n`, s.ok("queue show q"))
}
