package app_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/app"
)

func TestConnectionsToDynamoDBAreBounded(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(100 * time.Millisecond) // so that the requests overlap
		_, _ = io.WriteString(w, `{"Attributes": {"n": {"N": "1"}}}`)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	tables, err := app.DynamoDB(t.Context(), app.Settings{DynamoDBEndpoint: app.URL(server.URL)})
	require.NoError(t, err)
	var reads sync.WaitGroup
	for range 500 {
		reads.Go(func() {
			_, err := tables.GetRecord(t.Context(), time.Now(), "space", "name")
			assert.NoError(t, err)
		})
	}
	reads.Wait()
	assert.LessOrEqual(t, connections.Load(), int32(128))
}
