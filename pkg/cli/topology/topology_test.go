package topology_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/kurir-mq/kurir/pkg/api/rest"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/cli/topology"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const (
	token  = "a-token-that-is-long-enough-to-show-its-end"
	secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
)

// Nothing is published in these tests, so no endpoint is ever called.
const full = `
x-patient: &patient {visibilitySeconds: 5m, maxReceiveCount: 3}
queues:
  a-jobs: {<<: *patient, deadLetterQueue: b-failed, maxReceiveCount: 5}
  b-failed: {<<: *patient, deadLetterQueue: c-last}
  c-last:
  "007": {maxBytes: 1MiB}
topics:
  orders:
    subscriptions:
      billing:
        endpoint: http://user:${TOKEN}@127.0.0.1/hook?q=$${x}
        signingSecret: ${SECRET}
        headers: {X-Token: "Bearer ${TOKEN}"}
        filter: {type: sql92, expression: "total > 100"}
      legacy: {endpoint: "http://127.0.0.1/mns", format: xml, signing: mns, retry: backoff_retry}
      typed: {endpoint: "http://127.0.0.1/mns", format: xml, contentType: application/json}
      copy: {type: queue, endpoint: a-jobs, filter: {expression: "b || a"}}
    groups:
      audit: {start: earliest, fifo: yes, filter: {expression: "b||a"}}
  chats:
    type: lite
    groups:
      bots: {exclusive: true}
templates:
  otp: {text: "  Code:\n${code} "}
`

type fixture struct {
	testing.TB
	api    *client.Client
	writes atomic.Int64
}

func serve(tb testing.TB) *fixture {
	f, door := &fixture{TB: tb}, rest.NewHandler(brokertest.NewHost(tb))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			f.writes.Add(1)
		}
		door.ServeHTTP(w, r)
	}))
	tb.Cleanup(server.Close)
	var err error
	f.api, err = client.New(client.Config{Endpoint: server.URL, KeyID: brokertest.RootKey.KeyID, Secret: brokertest.RootKey.Secret})
	require.NoError(tb, err)
	return f
}

func parse(text string) (*topology.Topology, error) {
	return topology.Parse("f.yaml", strings.NewReader(text), func(name string) string {
		return map[string]string{"TOKEN": token + "\r\n", "SECRET": secret}[name]
	})
}

func (f *fixture) plan(text string, options topology.Options) (*topology.Plan, error) {
	file, err := parse(text)
	if err != nil {
		return nil, err
	}
	return file.Plan(f.Context(), f.api, options)
}

// apply returns the plan's changes, in order.
func (f *fixture) apply(text string, options topology.Options) (changes []string) {
	f.Helper()
	plan, err := f.plan(text, options)
	require.NoError(f, err)
	require.NoError(f, plan.Apply(f.Context(), f.api, func(topology.Applied) {}))
	for _, c := range plan.Changes {
		changes = append(changes, strings.TrimSuffix(fmt.Sprint(c.Action, " ", c.Path(), " ", c.Differences), " []"))
	}
	return changes
}

func (f *fixture) export() string {
	var out strings.Builder
	require.NoError(f, topology.Export(f.Context(), f.api, "", &out))
	return out.String()
}

func TestASmallFileIsAppliedToALargeServerWithoutListingIt(t *testing.T) {
	f := serve(t)
	crowd := "queues:\n  z-first: {deadLetterQueue: z-second, maxReceiveCount: 1}\n  z-second: {deadLetterQueue: z-third, maxReceiveCount: 1}\n" +
		"  z-third:\n  z-target:\n  z-newer:\n"
	for i := range model.MaxPage {
		crowd += fmt.Sprintf("  q%d:\n", i)
	}
	f.apply(crowd, topology.Options{})

	const file = "queues: {z-third: {maxBytes: 1MiB}, z-new: {}, q1: {}}\ntopics: {t: {subscriptions: {s: {type: queue, endpoint: z-target}}}}"
	assert.Len(t, f.apply(file, topology.Options{}), 4)
	plan, err := f.plan(file, topology.Options{})
	require.NoError(t, err)
	assert.Equal(t, &topology.Plan{Unchanged: 5, Unlisted: model.MaxPage, MoreUnlisted: true}, plan)

	_, err = f.plan("queues: {z-third: {deadLetterQueue: z-first, maxReceiveCount: 1}}", topology.Options{})
	require.ErrorContains(t, err, "loop")
	_, err = f.plan("queues: {z-third: {deadLetterQueue: z, maxReceiveCount: 1}}", topology.Options{})
	require.ErrorContains(t, err, "neither in this file nor on the server")
	plan, err = f.plan("queues: {q1: {}}", topology.Options{Prune: true, Prefix: "z-"})
	require.NoError(t, err)
	assert.Equal(t, 6, plan.Count(topology.Delete))
}

func TestATimeZoneInAnotherCaseIsTheSameZone(t *testing.T) {
	f := serve(t)
	const file = "queues: {q: {schedules: {s: {cron: '@daily', timeZone: europe/rome, message: x}}}}"
	f.apply(file, topology.Options{})
	stored, err := f.api.Queue("q").Schedule("s").Update(t.Context(), wire.ScheduleSettings{TimeZone: new("EUROPE/ROME")})
	require.NoError(t, err)
	assert.Equal(t, "Europe/Rome", *stored.TimeZone)
	assert.Empty(t, f.apply(file, topology.Options{}))
}

func TestApplyCreatesInOrderAndThenOnlyResendsSecrets(t *testing.T) {
	f := serve(t)
	changes := f.apply(full, topology.Options{})
	assert.Len(t, changes, 13)
	assert.NotContains(t, fmt.Sprint(changes), token)
	assert.NotContains(t, fmt.Sprint(changes), secret)

	jobs, err := f.api.Queue("a-jobs").Get(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 300, *jobs.VisibilitySeconds)
	assert.Equal(t, 5, *jobs.MaxReceiveCount)
	billing, err := f.api.Topic("orders").Subscription("billing").Get(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "****-end", billing.Headers["X-Token"])
	assert.Equal(t, []string{"resend orders/billing"}, f.apply(full, topology.Options{Prune: true}))
}

func TestExportThenApplyChangesNothing(t *testing.T) {
	f := serve(t)
	assert.Empty(t, f.apply(f.export(), topology.Options{Prune: true}))
	f.apply(full, topology.Options{})
	require.NoError(t, f.api.Queue("c-last").Delete(t.Context()), "a broken link is exported too")
	exported, writes := f.export(), f.writes.Load()
	for _, leak := range []string{token, secret, "-end", "retentionSeconds"} {
		assert.NotContains(t, exported, leak)
	}
	assert.Empty(t, f.apply(exported, topology.Options{Prune: true}))
	assert.Equal(t, writes, f.writes.Load())

	assert.Equal(t, []string{"update orders/billing [{filter SQL92 total > 100 SQL92 total > 5}]"},
		f.apply(strings.Replace(exported, "> 100", "> 5", 1), topology.Options{}))
	billing, err := f.api.Topic("orders").Subscription("billing").Get(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "****-end", billing.Headers["X-Token"], "the header has its value still")

	_, err = serve(t).plan(exported, topology.Options{})
	require.ErrorContains(t, err, "the value of X-Token is masked")
	require.ErrorContains(t, err, "the password is masked")
}

func TestDefaultsAreTheServers(t *testing.T) {
	f := serve(t)
	topic := f.api.Topic("t")
	_, err := f.api.Queue("q").Create(t.Context(), wire.QueueSettings{})
	require.NoError(t, err)
	_, err = topic.Create(t.Context(), wire.TopicSettings{})
	require.NoError(t, err)
	_, err = topic.Group("g").Create(t.Context(), wire.GroupSettings{})
	require.NoError(t, err)
	_, err = topic.Subscription("s").Create(t.Context(), wire.SubscriptionSettings{Endpoint: new("http://127.0.0.1/"), Format: new("XML")})
	require.NoError(t, err)
	assert.Equal(t, `queues:
  q: {}
topics:
  t:
    subscriptions:
      s:
        endpoint: http://127.0.0.1/
        format: XML
    groups:
      g: {}
`, f.export())
}

func TestOnlyPruneDeletes(t *testing.T) {
	f := serve(t)
	f.apply("queues: {my-a: {delaySeconds: 5}, my-b: , other: }\ntopics: {my-t: {groups: {g: , h: }}, my-u: {groups: {g: }}}", topology.Options{})
	smaller := "queues: {my-a: }\ntopics: {my-t: {groups: {g: }}}"
	assert.Equal(t, []string{"update my-a [{delaySeconds 5 0}]"}, f.apply(smaller, topology.Options{}))
	assert.Equal(t, []string{"delete my-t/h", "delete my-u", "delete my-b"}, f.apply(smaller, topology.Options{Prune: true, Prefix: "my-"}))
	assert.Equal(t, "queues:\n  my-a: {}\n  other: {}\ntopics:\n  my-t:\n    groups:\n      g: {}\n", f.export())
}

func TestAFailureStopsBeforeAnyDeletion(t *testing.T) {
	f := serve(t)
	f.apply("queues: {old: }", topology.Options{})
	plan, err := f.plan("topics: {t: {subscriptions: {s: {endpoint: 'mailto:a@example.com'}}}}", topology.Options{Prune: true})
	require.NoError(t, err)
	require.ErrorContains(t, plan.Apply(t.Context(), f.api, func(topology.Applied) {}), "create the subscription t/s")
	assert.Contains(t, f.export(), "old")
}

func TestABadFileNamesItsLine(t *testing.T) {
	f := serve(t)
	f.apply("queues: {there: }\ntopics: {normal: }", topology.Options{})
	const sub = "topics:\n t:\n  subscriptions:\n   s:\n    endpoint: http://127.0.0.1/\n    "
	bomb := "x-0: &x0 {a: }\n"
	for i := range 12 {
		bomb += fmt.Sprintf("x-%d: &x%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*x%d,", i), 9))
	}
	for text, want := range map[string]string{
		"# nothing\n":                         "f.yaml is empty",
		"queues:\n\tq:":                       "line 2",
		"```yaml\nqueues:":                    "fence",
		"queues:\n q:\n  maxBytes:\u00a02048": "f.yaml:3: expected entries of the form name: value here, with a plain space",
		"cron: */5 * * * *":                   "needs quotes",
		"cron: @daily":                        "@ outside quotes",
		"queus:":                              `f.yaml:1: unknown key "queus"`,
		"queues:\n - q":                       "f.yaml:2: expected entries",
		"queues:\n q:\n q:":                   `f.yaml:3: "q" is also on line 2`,
		"queues: {q: }\n---\nqueues:\n q:":    "f.yaml:4: the queue q is also on line 1",
		"queues:\n a b:":                      "f.yaml:2: the queue name",
		"queues: &q {<<: *q}":                 "nested",
		bomb + "queues: *x12":                 "aliases expanded",
		"queues:\n q:\n  visibility: 5":       `f.yaml:3: queue q: unknown key "visibility"; the keys here are: visibilitySeconds`,
		"queues:\n q:\n  delaySeconds:":       "f.yaml:3: queue q: delaySeconds: expected one value",
		"queues:\n q:\n  visibilitySeconds: 2d\n  maxReceiveCount: 1": "f.yaml:3: queue q: visibility must be between",
		"queues:\n q:\n  maxReceiveCount: 1.5":                        "f.yaml:3: queue q: maxReceiveCount",
		"queues:\n q:\n  maxReceiveCount: 1\n  deadLetterQueue: q":    "f.yaml:4: queue q: dead-letter queues cannot form a loop",
		"queues:\n q:\n  maxReceiveCount: 1\n  deadLetterQueue: r":    `f.yaml:4: queue q: the queue "r" is neither`,
		"queues: {q: {maxReceiveCount: 1, deadLetterQueue: there}}":   "which would be pruned",
		"topics:\n normal:\n  type: lite":                             "f.yaml:3: topic normal: it is of type normal",
		"topics:\n t:\n  groups:\n   g:\n    start: soon":             "f.yaml:5: group t/g: start must be",
		"topics:\n t:\n  subscriptions:\n   s:":                       "f.yaml:4: subscription t/s: the endpoint",
		sub + "format: yaml":                                          "f.yaml:6: subscription t/s: format",
		sub + "filter: {type: SQL92, expression: 'a >'}":              "f.yaml:6: subscription t/s: invalid SQL92",
		sub + "filter: {expression: 'a,b'}":                           "f.yaml:6: subscription t/s: a TAG filter reads",
		sub + "filter: {sql: a}":                                      `f.yaml:6: subscription t/s: unknown key "sql"`,
		sub + "headers: {Host: a}":                                    "f.yaml:6: subscription t/s: the header Host",
		sub + "signingSecret: ${UNSET}":                               "f.yaml:6: subscription t/s: signingSecret: the environment variable UNSET",
		sub + "signingSecret: short":                                  "f.yaml:6: subscription t/s",
		"templates:\n otp:\n  text: ${":                               "template otp",
	} {
		_, err := f.plan(text, topology.Options{Prune: true})
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	f := serve(t)
	f.apply(full, topology.Options{})
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(full)
	require.NoError(t, err)
	for _, text := range []string{
		"\ufeff" + full, strings.ReplaceAll(full, "\n", "\r\n"), wide, "---" + full + "---\n",
		strings.NewReplacer("queues:", "Queues:", "maxBytes", "maxbytes", "lite", "LITE").Replace(full),
	} {
		assert.Equal(t, []string{"resend orders/billing"}, f.apply(text, topology.Options{Prune: true}))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(full)
	f.Add("queues: &q {<<: *q}")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parse(text); err != nil {
			require.NotContains(t, err.Error(), token)
			require.Contains(t, err.Error(), "f.yaml")
		}
	})
}

// large has 1,000 queues, and 100 topics with 100 subscriptions each.
func large() string {
	var text strings.Builder
	text.WriteString("queues:\n")
	for q := range 1000 {
		fmt.Fprintf(&text, "  q%d: {visibilitySeconds: 60}\n", q)
	}
	text.WriteString("topics:\n")
	for t := range 100 {
		fmt.Fprintf(&text, "  t%d:\n    subscriptions:\n", t)
		for s := range 100 {
			fmt.Fprintf(&text, "      s%d: {endpoint: 'http://127.0.0.1/%d/%[1]d', filter: {expression: tag%[1]d}}\n", s, t)
		}
	}
	return text.String()
}

func BenchmarkLarge(b *testing.B) {
	text := large()
	b.Run("create", func(b *testing.B) {
		for b.Loop() {
			require.Len(b, serve(b).apply(text, topology.Options{}), 11100)
		}
	})
	f := serve(b)
	f.apply(text, topology.Options{})
	b.Run("unchanged", func(b *testing.B) {
		for b.Loop() {
			require.Empty(b, f.apply(text, topology.Options{Prune: true}))
		}
	})
	b.Run("export", func(b *testing.B) {
		for b.Loop() {
			f.export()
		}
	})
	b.Run("page of queues with counts", func(b *testing.B) {
		for b.Loop() {
			_, err := f.api.Queues(client.ListOptions{Status: true}).Page(b.Context(), "")
			require.NoError(b, err)
		}
	})
	b.Run("page of subscriptions with counts", func(b *testing.B) {
		for b.Loop() {
			_, err := f.api.Topic("t7").Subscriptions(client.ListOptions{Status: true}).Page(b.Context(), "")
			require.NoError(b, err)
		}
	})
}

func TestTheManualsFileIsGood(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/topology.md")
	require.NoError(t, err)
	_, text, _ := strings.Cut(string(manual), "```yaml\n")
	text, _, _ = strings.Cut(text, "```")
	plan, err := serve(t).plan(strings.ReplaceAll(text, "BILLING_", ""), topology.Options{})
	require.NoError(t, err)
	assert.Equal(t, 7, plan.Count(topology.Create))
}
