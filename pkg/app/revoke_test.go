package app_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/model"
)

// lateBody calls meanwhile before each read.
type lateBody struct {
	io.ReadCloser
	meanwhile func()
}

func (b lateBody) Read(p []byte) (int, error) {
	b.meanwhile()
	return b.ReadCloser.Read(p)
}

func TestABodyThatArrivesAfterItsKeyWasRevokedIsRefused(t *testing.T) {
	t.Parallel()
	a := newApp(t)
	handler := a.Handler()
	root, err := a.Broker.Keys.Authenticate(t.Context(), keyID, secret)
	require.NoError(t, err)
	for _, door := range []struct {
		path, body string
		status     int
	}{{"/v1/queues/late", "{}", http.StatusUnauthorized}, {"/queues/late", "<Queue/>", http.StatusForbidden}} {
		key, err := a.Broker.Keys.Put(t.Context(), root, model.Caller{KeyID: "leaked", Role: model.Admin})
		require.NoError(t, err)
		r := request(http.MethodPut, door.path, strings.NewReader(door.body))
		r.SetBasicAuth(key.KeyID, key.Secret)
		if !strings.HasPrefix(door.path, "/v1") {
			mnssign.Key{ID: key.KeyID, Secret: key.Secret}.Sign(r, time.Now())
		}
		read := false
		r.Body = lateBody{r.Body, func() { read, _ = true, a.Broker.Keys.Revoke(t.Context(), root, key.KeyID) }}
		assert.Equal(t, door.status, serve(handler, r).Code, door.path)
		assert.True(t, read, "the key was accepted at first")
		assert.Equal(t, http.StatusNotFound, call(handler, http.MethodGet, "/v1/queues/late", "").Code)
	}
}
