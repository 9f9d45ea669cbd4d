package push_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

// recorder is a provider that remembers what it was asked to send.
type recorder struct {
	answer  func(*transport.Notice) error
	mu      sync.Mutex
	notices []transport.Notice
}

func (r *recorder) Send(_ context.Context, notice *transport.Notice) error {
	r.mu.Lock()
	r.notices = append(r.notices, *notice)
	r.mu.Unlock()
	if r.answer == nil {
		return nil
	}
	return r.answer(notice)
}

// sent returns a line for each notice.
func (r *recorder) sent() (lines []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.notices {
		fields := []string{n.To, n.TargetValue, n.Sender, n.Title, n.Text}
		if n.HTML {
			fields = append(fields, "html")
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(fields, func(f string) bool { return f == "" }), "|"))
	}
	return lines
}

func providing(sender transport.Provider) func(*broker.Config) {
	provider := endpoint.Provider{Sender: sender, Accounts: []string{root.Account}}
	return func(c *broker.Config) { c.Push.Mail, c.Push.SMS, c.Push.Mobile = provider, provider, provider }
}

func attributed(element, attributes string) model.Content {
	return model.Content{Body: []byte("body"), Attributes: map[string]string{element: attributes}}
}

const anyPhone = "sms:directsms:anonymous"

func TestAttributesShapeWhatProvidersSend(t *testing.T) {
	for name, test := range map[string]struct {
		endpoint, element, attributes string
		want                          []string
		refusal                       string
	}{
		"mail without attributes": {endpoint: "mail:directmail:a@example.com", want: []string{"a@example.com|news|body"}},
		"mail from Go": {"mail:directmail:a@example.com", "DirectMail",
			`{"Subject":"Hi\r\nBcc: x","AccountName":"b@example.com","AddressType":0,"IsHtml":1,"ReplyToAddress":0}`,
			[]string{"a@example.com|Hi Bcc: x|body|html"}, ""},
		"mail to the message's receivers": {"mail:directmail:anonymous", "DM", `{"mailAddress":"a@example.com, b@example.com","isHtml":"False"}`,
			[]string{"a@example.com|news|body", "b@example.com|news|body"}, ""},
		"a fixed address is not overridden": {"sms:directsms:+62 812345", "DirectSMS", `{"Receiver":"+6299999"}`, []string{"+62812345|body"}, ""},
		"one text for all": {anyPhone, "DirectSMS",
			`{"FreeSignName":"Toko","TemplateCode":"otp","Type":"singleContent","Receiver":"11111,22222,11111,","SmsParams":"{\"name\":\"${code}\",\"code\":7}"}`,
			[]string{"11111|Toko|${code}: 7", "22222|Toko|${code}: 7"}, ""},
		"a text for each": {anyPhone, "DirectSMS",
			`{"TemplateCode":"otp","Type":"multiContent","SmsParams":{"11111":{"name":"A","code":"1"},"22 222":{"name":"B","code":"2"}}}`,
			[]string{"11111|A: 1", "22222|B: 2"}, ""},
		"newer Java": {anyPhone, "DYSMS", `{"PhoneNumber":"11111"}`, []string{"11111|body"}, ""},
		"devices": {"push:app", "Push", `{"Target":"device","TargetValue":"t1,t2","Title":"T","Body":"B"}`,
			[]string{"app|t1|T|B", "app|t2|T|B"}, ""},

		"unknown template":  {anyPhone, "DirectSMS", `{"Receiver":"11111","TemplateCode":"nope"}`, nil, `no SMS template "nope"`},
		"missing parameter": {anyPhone, "DirectSMS", `{"Receiver":"11111","TemplateCode":"otp","SmsParams":"{\"name\":\"A\"}"}`, nil, "needs the parameter code"},
		"no receiver":       {anyPhone, "DirectSMS", `{}`, nil, "Receiver must name 1 to 100"},
		"bad receiver":      {anyPhone, "DirectSMS", `{"Receiver":"11111,me"}`, nil, `"me" is not a phone number`},
		"bad parameters":    {anyPhone, "DirectSMS", `{"Receiver":"11111","SmsParams":"[1]"}`, nil, "SmsParams is not"},
		"bad JSON":          {"push:app", "Push", `{"Title":`, nil, "the attribute Push is not"},
	} {
		t.Run(name, func(t *testing.T) {
			provider := &recorder{}
			simulate(t, func(t *testing.T, w *world) {
				_, _, err := w.PutTemplate(w.ctx, root, "otp", "${name}: ${code}")
				require.NoError(t, err)
				w.subscribe("s", to(test.endpoint))
				w.publish(attributed(test.element, test.attributes))
				pass(0)
				assert.Equal(t, test.want, provider.sent())
				assert.Zero(t, w.backlog("s"))
				if dead := w.deadLetters("s"); test.refusal == "" {
					assert.Empty(t, dead)
				} else {
					require.Len(t, dead, 1)
					assert.Contains(t, dead[0].Origin.Reason, test.refusal)
				}
			}, providing(provider))
		})
	}
}

func TestRetrySkipsReceiversAlreadyServed(t *testing.T) {
	busy := true
	provider := &recorder{answer: func(n *transport.Notice) error {
		if n.To == "11111" {
			return transport.Failf(transport.Permanent, "no such number")
		}
		if n.To == "33333" && busy {
			busy = false
			return transport.Failf(transport.Unavailable, "busy")
		}
		return nil
	}}
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("s", to(anyPhone))
		w.publish(attributed("DirectSMS", `{"Receiver":"11111,22222,33333"}`))
		pass(time.Hour)
		assert.Equal(t, []string{"11111|body", "22222|body", "33333|body", "11111|body", "33333|body"}, provider.sent())
		assert.Equal(t, provider.notices[2].ID, provider.notices[4].ID)
		assert.Equal(t, "11111: no such number", w.deadLetters("s")[0].Origin.Reason)
	}, providing(provider))
}

func TestRedriveSkipsReceiversAlreadyServed(t *testing.T) {
	var mended atomic.Bool
	provider := &recorder{answer: func(n *transport.Notice) error {
		if n.To == "22222" && !mended.Load() {
			return transport.Failf(transport.Permanent, "barred")
		}
		return nil
	}}
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("s", to(anyPhone))
		w.publish(attributed("DirectSMS", `{"Receiver":"11111,22222"}`))
		for _, mend := range []bool{false, true} {
			pass(time.Second)
			mended.Store(mend)
			_, err := w.Backlogs.Redrive(w.ctx, root, model.SubscriptionRef(topic, "s"))
			require.NoError(t, err)
		}
		pass(time.Second)
		assert.Equal(t, []string{"11111|body", "22222|body", "22222|body", "22222|body"}, provider.sent())
		assert.Empty(t, w.deadLetters("s"))
	}, providing(provider))
}

// hundredPhones is a message for the numbers from 10000 to 10099.
func hundredPhones() model.Content {
	var numbers []string
	for i := range 100 {
		numbers = append(numbers, strconv.Itoa(10000+i))
	}
	return attributed("DirectSMS", `{"Receiver":"`+strings.Join(numbers, ",")+`"}`)
}

func TestOneRefusedReceiverDoesNotUseUpTheAttemptsOfTheRest(t *testing.T) {
	provider := &recorder{answer: func(n *transport.Notice) error {
		if n.To == "10000" {
			return transport.Failf(transport.Permanent, "no such number")
		}
		time.Sleep(time.Second)
		return nil
	}}
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("s", to(anyPhone), backoff)
		w.publish(hundredPhones())
		pass(time.Hour)
		assert.Len(t, slices.DeleteFunc(provider.sent(), func(line string) bool { return line == "10000|body" }), 99)
		assert.Equal(t, "10000: no such number", w.deadLetters("s")[0].Origin.Reason)
	}, providing(provider))
}

func TestManySlowReceiversSpendNoAttempts(t *testing.T) {
	provider := &recorder{answer: func(*transport.Notice) error {
		time.Sleep(3 * time.Second)
		return nil
	}}
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("s", to(anyPhone), backoff)
		w.publish(hundredPhones())
		pass(time.Hour)
		assert.Len(t, provider.sent(), 100)
		assert.Empty(t, w.attempts("s", ""))
		assert.Zero(t, w.backlog("s"))
	}, providing(provider))
}

func TestWithdrawnGrantStopsThePushes(t *testing.T) {
	provider := &recorder{}
	simulate(t, func(t *testing.T, w *world) {
		w.subscribe("s", to("sms:directsms:11111"))
		w.stopWork()
		w.config.Push.SMS.Accounts = nil
		w.start()
		w.publish(text("a"))
		pass(time.Minute)
		assert.Empty(t, provider.sent())
		assert.Contains(t, w.health("s").LastFailure.Error, "--sms-accounts")
	}, providing(provider))
}

func FuzzAttributes(f *testing.F) {
	f.Add("Hi ${a}", `{"Receiver":"11111","TemplateCode":"t","SmsParams":"{\"a\":1}"}`)
	f.Add("${", `{"Type":"multiContent","SmsParams":{"11111":null},"Subject":null}`)
	f.Fuzz(func(t *testing.T, template, attributes string) {
		provider := &recorder{}
		simulate(t, func(t *testing.T, w *world) {
			_, _, _ = w.PutTemplate(w.ctx, root, "t", template)
			w.subscribe("s", to(anyPhone))
			w.publish(attributed("DirectSMS", attributes))
			pass(0)
			require.NotEqual(t, len(provider.sent()) > 0, len(w.deadLetters("s")) > 0, "a message is either sent or explained")
		}, providing(provider))
	})
}
