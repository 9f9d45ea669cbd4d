package push_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
)

func typed(kind model.EndpointType, endpoint string) edit {
	return func(s *model.SubscriptionSettings) { s.Type, s.Endpoint = kind, endpoint }
}

func headers(pairs ...string) edit {
	return func(s *model.SubscriptionSettings) {
		s.Headers = map[string]string{}
		for pair := range slices.Chunk(pairs, 2) {
			s.Headers[pair[0]] = pair[1]
		}
	}
}

func TestEndpointsAreRecognisedAsPeopleTypeThem(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		for _, test := range []struct {
			given edit
			want  model.EndpointType
		}{
			{to(" HTTPS://Hook.test:8443/a?b=c\r\n"), model.HTTPEndpoint},
			{to("acs:mns:cn-hangzhou:127:queues/jobs"), model.QueueEndpoint},
			{typed(model.QueueEndpoint, "jobs"), model.QueueEndpoint},
			{to("mail:directmail:ann@example.com"), model.MailEndpoint},
			{typed(model.MailEndpoint, "Ann <ann@example.com>"), model.MailEndpoint},
			{to("sms:directsms:anonymous"), model.SMSEndpoint},
			{to("sms:dayu:13800000000"), model.SMSEndpoint},
			{typed(model.SMSEndpoint, "+62 812-3456-789"), model.SMSEndpoint},
			{to("push:12345"), model.MobileEndpoint},
		} {
			assert.Equal(t, test.want, w.subscribe("s", test.given).Type)
			require.NoError(t, w.DeleteSubscription(w.ctx, root, topic, "s"))
		}
	}, providing(&recorder{}))
}

func TestSubscribeNamesWhatIsWrong(t *testing.T) {
	hook := to("http://hook.test")
	simulate(t, func(t *testing.T, w *world) {
		w.queue("small", func(s *model.QueueSettings) { s.MaxBytes = 1024 })
		for _, test := range []struct {
			code  model.Code
			words string
			edits []edit
		}{
			{model.InvalidEndpoint, "1 to 2048", []edit{to("http://hook.test/" + strings.Repeat("a", 3000))}},
			{model.InvalidEndpoint, "must start with", []edit{to("ftp://hook.test")}},
			{model.InvalidEndpoint, "not a valid", []edit{to("http://ann:hunter2@")}},
			{model.InvalidEndpoint, "not a valid", []edit{to("http://hook.test/a\r\nHost: hunter2")}},
			{model.InvalidEndpoint, "port", []edit{to("http://hook.test:99999")}},
			{model.InvalidEndpoint, "reserved", []edit{to("http://hook.test/mns-reserverd-x")}},
			{model.InvalidEndpoint, "--allow-endpoints", []edit{to("http://10.0.0.1/?key=hunter2")}},
			{model.InvalidEndpoint, "--allow-endpoints", []edit{to("http://[::ffff:10.0.0.1]")}},
			{model.InvalidEndpoint, "of type http, not queue", []edit{typed(model.QueueEndpoint, "http://hook.test")}},
			{model.InvalidEndpoint, "type must be", []edit{typed("fax", "123")}},
			{model.InvalidEndpoint, "less than the topic's", []edit{typed(model.QueueEndpoint, "small")}},
			{model.InvalidEndpoint, "not a mail address", []edit{to("mail:directmail:a@example.com\r\nBcc: b@example.com")}},
			{model.InvalidEndpoint, "not a phone number", []edit{to("sms:directsms:call me")}},
			{model.InvalidEndpoint, "--mobile-provider", []edit{to("push:123")}},
			{model.Forbidden, "--sms-accounts", []edit{to("sms:directsms:+628123456789")}},
			{model.InvalidArgument, "SIMPLIFIED only", []edit{to("mail:directmail:a@example.com"), mns(model.XMLFormat)}},
			{model.InvalidArgument, "only an HTTP", []edit{typed(model.QueueEndpoint, "jobs"), headers("A", "b")}},
			{model.InvalidArgument, "set by the server", []edit{hook, headers("X-MNS-Topic-Name", "hunter2")}},
			{model.InvalidArgument, "set by the server", []edit{hook, headers("Webhook-Id", "hunter2")}},
			{model.InvalidArgument, "set by the server", []edit{hook, headers("HOST", "hunter2")}},
			{model.InvalidArgument, "line break", []edit{hook, headers("A", "hunter2\r\nB: c")}},
			{model.InvalidArgument, "not a header name", []edit{hook, headers("A b", "c")}},
			{model.InvalidArgument, "twice", []edit{hook, headers("A", "b", "a", "c")}},
			{model.InvalidArgument, "in all", []edit{hook, headers("A", strings.Repeat("b", 9000))}},
			{model.InvalidArgument, "Authorization", []edit{to("http://ann:hunter2@hook.test"), mns(model.XMLFormat)}},
			{model.InvalidArgument, "not both", []edit{to("http://ann:hunter2@hook.test"), headers("authorization", "b")}},
			{model.InvalidArgument, "whsec_", []edit{hook, func(s *model.SubscriptionSettings) { s.Secret = "hunter2" }}},
			{model.InvalidArgument, "content type", []edit{hook, func(s *model.SubscriptionSettings) { s.ContentType = "json" }}},
		} {
			_, err := w.put("s", test.edits...)
			require.ErrorContains(t, err, test.words)
			assert.Equal(t, test.code, model.CodeOf(err), test.words)
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}, func(c *broker.Config) {
		c.Push.SMS = endpoint.Provider{Sender: &recorder{}, Accounts: []string{"another"}}
	})
}

func TestCheckTemplate(t *testing.T) {
	require.NoError(t, endpoint.CheckTemplate("Kode ${code}: $5 {off}"))
	for _, bad := range []string{" ", "Hello ${name", "${}", "${a b}", "\xff", strings.Repeat("é", 1601)} {
		assert.Equal(t, model.InvalidArgument, model.CodeOf(endpoint.CheckTemplate(bad)), bad)
	}
}

func FuzzEndpoint(f *testing.F) {
	for _, seed := range []string{"acs:mns:r:1:queues/q", "http://a:b@[::1]:80/?x", "mail:directmail:a@b", "sms:dayu:+1 2345", "push:k"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name, ok := endpoint.QueueName(&model.Subscription{SubscriptionSettings: model.SubscriptionSettings{Endpoint: text}}); ok {
			require.NoError(t, model.CheckName(model.QueueKind, name))
			require.True(t, strings.HasSuffix(strings.TrimSpace(text), ":queues/"+name))
		}
	})
}
