package server

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnswersOfEverySizeArriveWholeOverOneConnection(t *testing.T) {
	text := bytes.Repeat([]byte("0123456"), maxCoalesced/4)
	for name, start := range map[string]func(*httptest.Server){"plain": (*httptest.Server).Start, "TLS": (*httptest.Server).StartTLS} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(coalescing(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				size, _ := strconv.Atoi(r.URL.RawQuery)
				w.Header().Set("Client", r.RemoteAddr)
				_, _ = w.Write(text[:size])
				_, _ = w.Write([]byte("end"))
			})))
			server.Listener, server.Config.ConnContext = coalescingListener{server.Listener.(*net.TCPListener)}, withConn
			start(server)
			defer server.Close()
			clients := map[string]bool{}
			for _, size := range []int{1, minCoalesced, 4096, 20_000, maxCoalesced, maxCoalesced + 1, 1} {
				request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"?"+strconv.Itoa(size), nil)
				require.NoError(t, err)
				response, err := server.Client().Do(request)
				require.NoError(t, err)
				body, err := io.ReadAll(response.Body)
				require.NoError(t, err)
				require.NoError(t, response.Body.Close())
				require.Equal(t, string(text[:size])+"end", string(body))
				clients[response.Header.Get("Client")] = true
			}
			require.Len(t, clients, 1)
		})
	}
}
