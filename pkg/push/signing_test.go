package push_test

import (
	"crypto"
	"crypto/md5"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/webhook"
	"github.com/kurir-mq/kurir/test/rig/transcript"
)

// RoundTrip serves the broker's certificates.
func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	certificate, err := w.Pusher.Certificate(w.ctx, strings.TrimPrefix(r.URL.String(), publicURL+endpoint.CertificatePath))
	response := httptest.NewRecorder()
	_, _ = response.Write(certificate)
	return response.Result(), err
}

func certificateURL(t *testing.T, r request) string {
	location, err := base64.StdEncoding.DecodeString(r.Header.Get("x-mns-signing-cert-url"))
	require.NoError(t, err)
	return string(location)
}

// verifyAsDocumented checks a signature as MNS's documentation describes, with no code of kurir's.
func verifyAsDocumented(t *testing.T, w *world, r request) {
	t.Helper()
	response, err := (&http.Client{Transport: w}).Get(certificateURL(t, r))
	require.NoError(t, err)
	defer response.Body.Close()
	served, _ := io.ReadAll(response.Body)
	block, _ := pem.Decode(served)
	certificate, err := x509.ParseCertificate(block.Bytes)
	require.NoError(t, err)
	key := certificate.PublicKey.(*rsa.PublicKey)
	require.Equal(t, 3, certificate.Version)
	require.Equal(t, 2048, key.N.BitLen())

	var signed []string
	for name := range r.Header {
		if name = strings.ToLower(name); strings.HasPrefix(name, "x-mns-") {
			signed = append(signed, name+":"+r.Header.Get(name)+"\n")
		}
	}
	slices.Sort(signed)
	digest := sha1.Sum(fmt.Appendf(nil, "POST\n%s\n%s\n%s\n%s%s",
		r.Header.Get("Content-MD5"), r.Header.Get("Content-Type"), r.Header.Get("Date"), strings.Join(signed, ""), r.RequestURI))
	signature, err := base64.StdEncoding.DecodeString(r.Header.Get("Authorization"))
	require.NoError(t, err)
	require.NoError(t, rsa.VerifyPKCS1v15(key, crypto.SHA1, digest[:], signature))
}

func envelope(t *testing.T, format model.Format, body string) map[string]string {
	t.Helper()
	fields := map[string]string{}
	if format == model.JSONFormat {
		require.NoError(t, json.Unmarshal([]byte(body), &fields))
		return fields
	}
	var document struct {
		XMLName  xml.Name `xml:"http://mns.aliyuncs.com/doc/v1/ Notification"`
		Children []struct {
			XMLName xml.Name
			Text    string `xml:",chardata"`
		} `xml:",any"`
	}
	require.NoError(t, xml.Unmarshal([]byte(body), &document))
	for _, child := range document.Children {
		fields[child.XMLName.Local] = child.Text
	}
	return fields
}

// verify runs the exported verifier on a push that was recorded, with its body replaced.
func verify(v *webhook.Verifier, r request, body string) error {
	again := r.Clone(r.Context())
	again.Body = io.NopCloser(strings.NewReader(body))
	_, err := v.Verify(again)
	return err
}

func TestReceiverWrittenFromTheMNSDocumentationVerifiesEveryFormat(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.net.wire = &transcript.Buffer{}
		const body = "a < b & \"é\"\r\n]]>"
		receivers := map[model.Format]*receiver{
			model.XMLFormat:        w.receiver("XML", status(204), mns(model.XMLFormat)),
			model.JSONFormat:       w.receiver("JSON", status(204), to("http://JSON.test/a%2Fb?z=1&a=%20"), mns(model.JSONFormat)),
			model.SimplifiedFormat: w.receiver("SIMPLIFIED", status(204), mns(model.SimplifiedFormat)),
		}
		id, published := w.publish(model.Content{Body: []byte(body), Tag: " spaced "})[0], time.Now()
		pass(time.Minute)

		for format, receiver := range receivers {
			require.Len(t, receiver.seen(), 1)
			r := receiver.seen()[0]
			verifyAsDocumented(t, w, r)
			assert.Equal(t, "2015-06-06", r.Header.Get("x-mns-version"))
			digest := fmt.Sprintf("%x", md5.Sum([]byte(r.body)))
			if format == model.SimplifiedFormat {
				assert.Equal(t, body, r.body)
				assert.Equal(t, "/notifications", r.RequestURI)
				assert.Equal(t, strings.ToUpper(digest), r.Header.Get("Content-MD5"))
				assert.Equal(t, "text/plain;charset=utf-8", r.Header.Get("Content-Type"))
				assert.Equal(t, id, r.Header.Get("x-mns-message-id"))
				assert.Equal(t, "spaced", r.Header.Get("x-mns-message-tag"))
				continue
			}
			assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(digest)), r.Header.Get("Content-MD5"))
			assert.Equal(t, map[string]string{
				"TopicOwner": root.Account, "TopicName": topic, "Subscriber": root.Account, "SubscriptionName": string(format),
				"MessageId": id, "Message": body, "MessageMD5": fmt.Sprintf("%X", md5.Sum([]byte(body))),
				"MessageTag": " spaced ", "PublishTime": strconv.FormatInt(published.UnixMilli(), 10),
			}, envelope(t, format, r.body))
		}
		// Alibaba's Java sample looks headers up in exactly this spelling.
		for _, name := range []string{"Content-md5", "Content-Type", "Date", "Authorization", "x-mns-signing-cert-url", "x-mns-request-id"} {
			assert.Equal(t, 3, strings.Count(w.net.wire.String(), "\r\n"+name+": "), name)
		}
		assert.NotContains(t, w.net.wire.String(), "X-Mns")
		assert.NotContains(t, w.net.wire.String(), "Idempotency")
	})
}

func TestBodyThatAnEnvelopeCannotCarryIsMarkedBase64(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		for format, body := range map[model.Format]string{model.XMLFormat: "a\x00b", model.JSONFormat: "\xff\xfe"} {
			receiver := w.receiver(string(format), status(200), func(s *model.SubscriptionSettings) { s.Format = format })
			w.publish(text(body))
			pass(time.Second)
			fields := envelope(t, format, receiver.bodies()[0])
			assert.Equal(t, "base64", fields["MessageEncoding"])
			assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(body)), fields["Message"])
		}
	})
}

func TestRotatedKeyGetsANewURLUnderTheSamePrefix(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.receiver("hook", status(200), mns(model.XMLFormat))
		w.publish(text("before"))
		pass(time.Second)
		rotated, err := w.RotateSigningKey(w.ctx, root)
		require.NoError(t, err)
		w.publish(text("after"))
		pass(time.Second)

		before, after := receiver.seen()[0], receiver.seen()[1]
		assert.NotEqual(t, rotated, certificateURL(t, before))
		assert.Equal(t, rotated, certificateURL(t, after))
		prefix, err := w.Pusher.CertificatePrefix(w.ctx, root.Account)
		require.NoError(t, err)
		ours := &webhook.Verifier{Topic: topic, CertificatePrefix: prefix, Transport: w}
		require.NoError(t, verify(ours, before, before.body))
		require.NoError(t, verify(ours, after, after.body))
		require.ErrorContains(t, verify(ours, after, before.body), "Content-MD5")

		prefix, err = w.Pusher.CertificatePrefix(w.ctx, root.Account[:5])
		require.NoError(t, err)
		require.ErrorContains(t, verify(&webhook.Verifier{Topic: topic, CertificatePrefix: prefix, Transport: w}, after, after.body), "prefix")
		after.Header.Set(webhook.TopicHeader, "payments")
		ours.Topic = "payments"
		require.ErrorContains(t, verify(ours, after, after.body), "signature")

		_, err = w.Pusher.Certificate(w.ctx, "none.pem")
		assert.Equal(t, model.NotFound, model.CodeOf(err))
	})
}

func TestStandardWebhooksLibraryVerifiesPushesAcrossARotation(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		receiver := w.host("hook", status(200))
		old := w.subscribe("hook", to("http://hook.test")).Secret
		accepts := func(secret string) bool {
			id := w.publish(text(`{"n":1}`))[0]
			pass(time.Second)
			r := receiver.seen()[len(receiver.seen())-1]
			assert.Equal(t, id, r.Header.Get("webhook-id"))
			assert.Equal(t, "application/json", r.Header.Get("Content-Type"))
			library, err := standardwebhooks.NewWebhook(secret)
			require.NoError(t, err)
			accepted := library.Verify([]byte(r.body), r.Header) == nil
			assert.Equal(t, accepted, verify(&webhook.Verifier{Topic: topic, Secret: secret}, r, r.body) == nil)
			return accepted
		}
		assert.True(t, accepts(old))
		assert.False(t, accepts(endpoint.NewSecret()))

		fresh, err := w.RotateSecret(w.ctx, root, topic, "hook", "", time.Hour)
		require.NoError(t, err)
		assert.True(t, accepts(old))
		assert.True(t, accepts(fresh))
		pass(time.Hour)
		assert.False(t, accepts(old))
		assert.True(t, accepts(fresh))
	})
}

func TestHeadersCredentialsAndTraceContextTravel(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
		receiver := w.receiver("hook", status(200), to("http://ann:p%40ss@hook.test"), func(s *model.SubscriptionSettings) {
			s.Headers = map[string]string{"x-api-key": "k", "user-agent": "mine"}
		})
		w.publish(model.Content{Properties: []model.Property{
			{Name: model.TraceParent, Value: trace, System: true}, {Name: "baggage", Value: "a\r\nInjected: 1", System: true},
		}})
		pass(time.Second)

		require.Len(t, receiver.seen(), 1)
		r := receiver.seen()[0]
		user, password, _ := r.BasicAuth()
		assert.Equal(t, "ann p@ss /", user+" "+password+" "+r.RequestURI)
		assert.Equal(t, trace, r.Header.Get("traceparent"))
		assert.Equal(t, "k", r.Header.Get("X-Api-Key"))
		assert.Equal(t, []string{"mine"}, r.Header.Values("User-Agent"))
		assert.Empty(t, r.Header.Get("Injected")+r.Header.Get("baggage"))
	})
}
