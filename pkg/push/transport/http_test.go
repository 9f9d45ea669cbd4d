package transport_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/webhook"
)

func TestHTTPSNeedsATrustedCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	defer server.Close()
	to, err := url.Parse(server.URL)
	require.NoError(t, err)

	_, failure := transport.NewClient(nil, nil, 1).Post(t.Context(), time.Minute, to, http.Header{}, nil)
	require.NotNil(t, failure)
	assert.Contains(t, failure.Reason, "certificate")
	trusting := transport.NewClient(nil, server.Client().Transport.(*http.Transport).TLSClientConfig, 1)
	_, failure = trusting.Post(t.Context(), time.Minute, to, http.Header{}, nil)
	assert.Nil(t, failure)
}

func TestConnectingEndsWithThePushThatBeganIt(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		synctest.Test(t, func(t *testing.T) {
			// Over http the dial gets no answer, and over https the handshake gets none.
			started, ended := time.Now(), make(chan time.Time, 1)
			client := transport.NewClient(func(ctx context.Context, _, _ string) (net.Conn, error) {
				if scheme == "http" {
					<-ctx.Done()
					ended <- time.Now()
					return nil, ctx.Err()
				}
				ours, theirs := net.Pipe()
				go func() {
					_, _ = io.Copy(io.Discard, theirs)
					ended <- time.Now()
				}()
				return ours, nil
			}, nil, 1)
			defer client.Close()
			_, failure := client.Post(t.Context(), time.Second, &url.URL{Scheme: scheme, Host: "silent.test"}, http.Header{}, nil)
			assert.Equal(t, "timed out waiting for an answer", failure.Reason)
			select {
			case at := <-ended:
				assert.Equal(t, time.Second, at.Sub(started), scheme)
			case <-time.After(time.Minute):
				assert.Fail(t, "it is still connecting", scheme)
			}
		})
	}
}

func TestGatewayIsSentSignedNoticesAndCanRefuseForGood(t *testing.T) {
	secret := endpoint.NewSecret()
	verifier := &webhook.Verifier{Topic: "news", Secret: secret}
	received := make(chan transport.Notice, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		verified, err := verifier.Verify(r)
		if err != nil {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		var notice transport.Notice
		assert.NoError(t, json.Unmarshal(verified.Body, &notice))
		received <- notice
		status, _ := strconv.Atoi(notice.Text)
		w.WriteHeader(status)
	}))
	defer server.Close()
	send := func(secret, text string) *transport.Failure {
		gateway, err := transport.NewGateway(server.URL, secret)
		require.NoError(t, err)
		return transport.AsFailure(gateway.Send(t.Context(), &transport.Notice{ID: "1", Type: model.SMSEndpoint, Topic: "news", To: "+62", Text: text}))
	}
	assert.Nil(t, send(secret, "202"))
	assert.Equal(t, transport.Notice{ID: "1", Type: model.SMSEndpoint, Topic: "news", To: "+62", Text: "202"}, <-received)
	assert.Equal(t, transport.Permanent, send(secret, "422").Fault)
	assert.Equal(t, transport.Unavailable, send(secret, "500").Fault)
	assert.Equal(t, transport.Unavailable, send(endpoint.NewSecret(), "200").Fault)

	_, err := transport.NewGateway("gateway.test", secret)
	require.ErrorContains(t, err, "URL")
	_, err = transport.NewGateway(server.URL, "")
	require.ErrorContains(t, err, "whsec_")
}
