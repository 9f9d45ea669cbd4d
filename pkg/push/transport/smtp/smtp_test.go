package smtp_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http/httptest"
	"net/mail"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	gosmtp "github.com/emersion/go-smtp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
	"github.com/kurir-mq/kurir/pkg/push/transport/smtp"
)

type received struct {
	from, to, data string
	encrypted      bool
}

// session wants the password "p@ss", and answers a receiver such as 550@example.com with that code.
type session struct {
	mail     received
	loggedIn bool
	inbox    chan<- received
}

func (s *session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		if s.loggedIn = user == "ann" && password == "p@ss"; !s.loggedIn {
			return gosmtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *session) Mail(from string, _ *gosmtp.MailOptions) error {
	if s.mail.from = from; !s.loggedIn {
		return gosmtp.ErrAuthRequired
	}
	return nil
}

func (s *session) Rcpt(to string, _ *gosmtp.RcptOptions) error {
	s.mail.to += to
	if code, err := strconv.Atoi(strings.TrimSuffix(to, "@example.com")); err == nil {
		return &gosmtp.SMTPError{Code: code, Message: "not for you"}
	}
	return nil
}

func (s *session) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	s.mail.data = string(data)
	s.inbox <- s.mail
	return err
}

func (s *session) Reset()        {}
func (s *session) Logout() error { return nil }

type server struct {
	address string
	roots   *x509.CertPool
	inbox   chan received
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serve starts a mail server whose security is "starttls", "tls" or "none".
func serve(t *testing.T, security string) *server {
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	listener := listen(t)
	s := &server{address: listener.Addr().String(), roots: x509.NewCertPool(), inbox: make(chan received, 10)}
	s.roots.AddCert(issuer.Certificate())
	daemon := gosmtp.NewServer(gosmtp.BackendFunc(func(conn *gosmtp.Conn) (gosmtp.Session, error) {
		_, encrypted := conn.TLSConnectionState()
		return &session{mail: received{encrypted: encrypted}, inbox: s.inbox}, nil
	}))
	daemon.AllowInsecureAuth, daemon.ErrorLog = true, slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	switch config := (&tls.Config{Certificates: issuer.TLS.Certificates}); security {
	case "starttls":
		daemon.TLSConfig = config
	case "tls":
		listener = tls.NewListener(listener, config)
	}
	go func() { _ = daemon.Serve(listener) }()
	t.Cleanup(func() { daemon.Close() })
	return s
}

func (s *server) mailer(t *testing.T, location string) *smtp.Mailer {
	mailer, err := smtp.New(strings.Replace(location, "HOST", s.address, 1), "Toko Kita <kurir@example.com>")
	require.NoError(t, err)
	mailer.TLS.RootCAs = s.roots
	return mailer
}

func send(ctx context.Context, mailer *smtp.Mailer, to string) *transport.Failure {
	return transport.AsFailure(mailer.Send(ctx, &transport.Notice{ID: "1", To: to, Title: "a\r\nBcc: b", Tag: "a\r\nBcc: b", Text: "hi"}))
}

func TestPublishedMailArrivesOverTLSWithItsSubjectAndHTML(t *testing.T) {
	s := serve(t, "starttls")
	b := brokertest.New(t, func(c *broker.Config) {
		c.Push.Mail = endpoint.Provider{Sender: s.mailer(t, "smtp://ann:p%40ss@HOST?tls=on"), Accounts: []string{endpoint.EveryAccount}}
	})
	_, _, err := b.PutTopic(t.Context(), brokertest.Root, "news", broker.Upsert, func(*model.TopicSettings) {})
	require.NoError(t, err)
	_, _, err = b.PutSubscription(t.Context(), brokertest.Root, broker.SubscriptionPut{
		Topic: "news", Name: "s", Defaults: model.WebhookSubscriptionDefaults(),
		Edit: func(s *model.SubscriptionSettings) { s.Endpoint = "mail:directmail:budi@example.com" },
	})
	require.NoError(t, err)
	const body = "<p>Halo é</p>\r\n.\r\nQUIT\r\n"
	_, err = b.Publish(t.Context(), brokertest.Root, "news", []model.Draft{{Content: model.Content{
		Body: []byte(body), Attributes: map[string]string{"DirectMail": `{"Subject":"Pesanan é\r\nBcc: eve@example.com","IsHtml":1}`},
	}}}, broker.AllOrNone)
	require.NoError(t, err)

	got := <-s.inbox
	assert.Equal(t, received{"kurir@example.com", "budi@example.com", got.data, true}, got)
	message, err := mail.ReadMessage(strings.NewReader(got.data))
	require.NoError(t, err)
	subject, err := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
	require.NoError(t, err)
	assert.Equal(t, "Pesanan é Bcc: eve@example.com", subject)
	assert.Empty(t, message.Header.Get("Bcc"))
	assert.Contains(t, message.Header.Get("Content-Type"), "text/html")
	text, err := io.ReadAll(quotedprintable.NewReader(message.Body))
	require.NoError(t, err)
	assert.Equal(t, body, string(text))
}

func TestLineBreakInASubjectOrTagInjectsNoHeader(t *testing.T) {
	for security, location := range map[string]string{"tls": "smtps://ann:p%40ss@HOST", "none": "smtp://ann:p%40ss@HOST"} {
		s := serve(t, security)
		require.Nil(t, send(t.Context(), s.mailer(t, location), "budi@example.com"))
		got := <-s.inbox
		assert.Equal(t, security == "tls", got.encrypted)
		assert.NotContains(t, got.data, "\nBcc")
	}
}

func TestOnlyARefusalOfTheMailItselfIsPermanent(t *testing.T) {
	s := serve(t, "none")
	for _, test := range []struct {
		location, to, words string
		fault               transport.Fault
	}{
		{"smtp://ann:p%40ss@HOST", "550@example.com", "550 5.0.0 not for you", transport.Permanent},
		{"smtp://ann:p%40ss@HOST", "452@example.com", "452", transport.Rejected},
		{"smtp://ann:wrong@HOST", "budi@example.com", "535", transport.Unavailable},
		{"smtp://HOST", "budi@example.com", "authenticate", transport.Unavailable},
		{"smtp://ann:p%40ss@HOST?tls=on", "budi@example.com", "does not offer STARTTLS", transport.Unavailable},
	} {
		failure := send(t.Context(), s.mailer(t, test.location), test.to)
		require.NotNil(t, failure, test.words)
		assert.Contains(t, failure.Reason, test.words)
		assert.Equal(t, test.fault, failure.Fault, test.words)
	}

	untrusted := serve(t, "starttls")
	untrusted.roots = x509.NewCertPool()
	assert.Contains(t, send(t.Context(), untrusted.mailer(t, "smtp://ann:p%40ss@HOST?tls=on"), "budi@example.com").Reason, "certificate")
}

func TestSilentServerTimesOut(t *testing.T) {
	silent := &server{address: listen(t).Addr().String()}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	assert.Contains(t, send(ctx, silent.mailer(t, "smtp://HOST"), "budi@example.com").Reason, "timed out")
}

func TestBadSettingsAreExplainedWithoutThePassword(t *testing.T) {
	for location, words := range map[string]string{
		"mail.test:587":                        "must look like",
		"smtp://ann:hunter2/x@mail.test":       "percent-encoded",
		"smtp://ann:hunter2@mail.test?tls=off": "not sent without TLS",
		"smtp://ann:hunter2@mail.test?ssl=1":   "only options",
	} {
		_, err := smtp.New(location, "kurir@example.com")
		require.ErrorContains(t, err, words)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := smtp.New("smtp://mail.test", "kurir")
	require.ErrorContains(t, err, "not a mail address")
}
