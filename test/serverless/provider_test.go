package serverless_test

import (
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-smtp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/test/rig/lambdatest"
)

// notified returns what SNS has taken, once that is n messages.
func notified(t *testing.T, stack *lambdatest.Stack, n int) []lambdatest.Notification {
	t.Helper()
	eventually(t, func() bool { return len(stack.Notifications()) >= n }, "%d calls to SNS", n)
	return stack.Notifications()
}

func TestSMSGoesOutWithSettingsFromASecret(t *testing.T) {
	t.Parallel()
	stack, c := deploy(t, lambdatest.Options{Settings: `{"KURIR_SMS_PROVIDER": "sns"}`, Parameters: map[string]string{"AllowSns": "true"}})
	topic := c.topic()
	c.put(subscription, object{"type": "sms", "endpoint": "+15555550100"})
	c.send(topic, "m")
	assert.Equal(t, []lambdatest.Notification{{To: "+15555550100", Message: "m"}}, notified(t, stack, 1))
}

func TestMobilePushReachesADeviceThatSNSHasDisabled(t *testing.T) {
	t.Parallel()
	stack, c := deploy(t, lambdatest.Options{
		Settings:   `{"KURIR_MOBILE_PROVIDER": "sns", "KURIR_MOBILE_APPS": "shop=arn:aws:sns:us-east-1:123456789012:app/GCM/shop"}`,
		Parameters: map[string]string{"AllowSns": "true"},
	})
	topic := c.topic()
	c.put(subscription, object{"type": "mobile", "endpoint": "shop"})
	for i, body := range []string{"first", "second"} {
		require.NoError(t, c.trySend(topic, object{"body": body, "attributes": object{"Push": object{"Target": "DEVICE", "TargetValue": "token"}}}))
		got := notified(t, stack, i+1)[i]
		assert.Equal(t, "token", got.To)
		assert.Contains(t, got.Message, `"default":"`+body+`"`)
		stack.DisableDevice("token")
	}
	c.awaitStatus("no dead letter", nothingLeft)
}

// mailbox is an SMTP server's session. It turns the first mail away, as greylisting does.
type mailbox struct {
	to         string
	greylisted *atomic.Bool
	inbox      chan<- string
}

func (*mailbox) Mail(string, *smtp.MailOptions) error { return nil }
func (*mailbox) Reset()                               {}
func (*mailbox) Logout() error                        { return nil }

func (m *mailbox) Rcpt(to string, _ *smtp.RcptOptions) error {
	if !m.greylisted.Swap(true) {
		return &smtp.SMTPError{Code: 451, Message: "try again later"}
	}
	m.to = to
	return nil
}

func (m *mailbox) Data(r io.Reader) error {
	text, err := io.ReadAll(r)
	m.inbox <- m.to + "\n" + string(text)
	return err
}

func TestMailGoesOutAndIsRetried(t *testing.T) {
	t.Parallel()
	inbox := make(chan string, 10)
	var greylisted atomic.Bool
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) {
		return &mailbox{greylisted: &greylisted, inbox: inbox}, nil
	}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go server.Serve(listener) //nolint:errcheck // It ends with the test.
	t.Cleanup(func() { _ = server.Close() })

	_, c := deploy(t, lambdatest.Options{
		Settings: fmt.Sprintf(`{"KURIR_SMTP_URL": "smtp://%s", "KURIR_MAIL_FROM": "mq@example.com"}`, listener.Addr()),
	})
	topic := c.topic()
	c.put(subscription, object{"type": "mail", "endpoint": "ops@example.com"})
	require.NoError(t, c.trySend(topic, object{"body": "It has shipped", "attributes": object{"DirectMail": object{"Subject": "Your order"}}}))
	eventually(t, func() bool { return len(inbox) > 0 }, "the mail")
	assert.Regexp(t, `(?s)^ops@example.com\n.*Subject: Your order.*It has shipped`, <-inbox)
	c.awaitStatus("the mail to be deleted", nothingLeft)
	assert.Empty(t, inbox)
}
