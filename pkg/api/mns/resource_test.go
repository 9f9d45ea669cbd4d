package mns_test

import (
	"crypto/tls"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/mns"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	subscription = "/topics/t1/subscriptions/s1"
	toQueue      = "<Endpoint>acs:mns:0:127:queues/q1</Endpoint>"
	toLoopback   = "<Endpoint>http://127.0.0.1:1/hook</Endpoint>"
)

func seconds(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }

func TestResourcesAreCreatedChangedAndDeleted(t *testing.T) {
	for _, c := range []struct {
		kind, path, content, setting, value string
		defaults                            map[string]string
	}{
		{"Queue", "/queues/new", "", "VisibilityTimeout", "45", map[string]string{
			"QueueName": "new", "DelaySeconds": "0", "MaximumMessageSize": "65536", "MessageRetentionPeriod": "345600",
			"VisibilityTimeout": "30", "PollingWaitSeconds": "0", "LoggingEnabled": "False",
			"ActiveMessages": "0", "InactiveMessages": "0", "DelayMessages": "0",
		}},
		{"Topic", "/topics/new", "", "LoggingEnabled", "True", map[string]string{
			"TopicName": "new", "MaximumMessageSize": "65536", "MessageRetentionPeriod": "86400", "LoggingEnabled": "False", "MessageCount": "0",
		}},
		{"Subscription", subscription, toQueue, "FilterTag", " a||b*", map[string]string{
			"SubscriptionName": "s1", "Subscriber": "1234567890", "TopicOwner": "1234567890", "TopicName": "t1",
			"Endpoint": "acs:mns:0:127:queues/q1", "NotifyStrategy": "BACKOFF_RETRY", "NotifyContentFormat": "XML",
		}},
	} {
		t.Run(c.kind, func(t *testing.T) {
			simulate(t, func(t *testing.T, d *door) {
				change, want := tag(c.setting, c.value), c.defaults
				d.call("PUT "+c.path+"?metaoverride=true", tag(c.kind, change)).fails(http.StatusNotFound, c.kind+"NotExist", "does not exist")
				for _, status := range []int{http.StatusCreated, http.StatusNoContent} {
					assert.Equal(t, origin+c.path, d.call("PUT "+c.path, tag(c.kind, c.content)).is(status).header.Get("Location"))
				}
				d.call("PUT "+c.path, tag(c.kind, c.content+change)).fails(http.StatusConflict, c.kind+"AlreadyExist", "other settings")
				want["CreateTime"], want["LastModifyTime"] = seconds(time.Now()), seconds(time.Now())
				assert.Equal(t, want, d.call("GET "+c.path, "").is(http.StatusOK).fields())

				time.Sleep(time.Minute)
				d.call("PUT "+c.path+"?metaOverride=True", tag(c.kind, change)).is(http.StatusNoContent)
				want[c.setting], want["LastModifyTime"] = c.value, seconds(time.Now())
				got := d.call("GET "+c.path, "")
				assert.Equal(t, want, got.fields())
				d.call("PUT "+c.path, got.raw).is(http.StatusNoContent)

				for range 2 {
					d.call("DELETE "+c.path, "").is(http.StatusNoContent)
				}
				d.call("GET "+c.path, "").fails(http.StatusNotFound, c.kind+"NotExist", "does not exist")
			})
		})
	}
}

func TestSettingsHoldAtTheEdgesOfTheirRanges(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		for _, c := range []struct {
			name      string
			low, high int
		}{
			{"MessageRetentionPeriod", 60, 1296000}, {"DelaySeconds", 0, 604800}, {"MaximumMessageSize", 1024, 65536},
			{"VisibilityTimeout", 1, 43200}, {"PollingWaitSeconds", 0, 30}, {"MaxReceiveCount", 0, 1000},
		} {
			set := func(n int) *answer {
				return d.call("PUT /queues/q1?metaoverride=true", tag("Queue", tag(c.name, strconv.Itoa(n))))
			}
			set(c.low).is(http.StatusNoContent)
			set(c.high).is(http.StatusNoContent)
			set(c.low - 1).isInvalid("The value of " + c.name + " should between")
			set(c.high + 1).isInvalid("The value of " + c.name + " should between")
			assert.Equal(t, strconv.Itoa(c.high), d.call("GET /queues/q1", "").get(c.name))
		}
		d.call("PUT /queues/q1?metaoverride=true", tag("Queue", tag("VisibilityTimeout", "5")+tag("Visibility", "5"))).isInvalid(`"Visibility"`)
		assert.Equal(t, "43200", d.call("GET /queues/q1", "").get("VisibilityTimeout"))
	})
}

func TestNewNamesFollowTheRulesOfMNS(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		const subscriptions = "/topics/t1/subscriptions/"
		long := strings.Repeat("n", 256)
		for path, code := range map[string]string{
			"/queues/1-A": "", "/queues/" + long: "", "/queues/n" + long: "QueueNameLengthError",
			"/queues/a_b": "InvalidQueueName", "/queues/-a": "InvalidQueueName", "/queues/%C3%A9": "InvalidQueueName", "/queues/a%2Fb": "InvalidQueueName",
			"/topics/1-A": "", "/topics/n" + long: "TopicNameLengthError", "/topics/a.b": "TopicNameInvalid",
			subscriptions + long[1:]: "", subscriptions + long: "SubscriptionNameLengthError", subscriptions + "1a": "SubscriptionNameInvalid",
		} {
			document := ""
			if strings.HasPrefix(path, subscriptions) {
				document = tag("Subscription", toQueue)
			}
			assert.Equal(t, code, d.call("PUT "+path, document).get("Code"), path)
		}
	})
}

func TestListsArePagedByHeaders(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		for kind, path := range map[string]string{"Queue": "/queues", "Topic": "/topics", "Subscription": "/topics/t1/subscriptions"} {
			content := map[string]string{"Subscription": toQueue}[kind]
			for _, name := range []string{"p-c", "p-a", "other", "p-b"} {
				d.call("PUT "+path+"/"+name, tag(kind, content)).is(http.StatusCreated)
			}
			first := d.call("GET "+path, "", "x-mns-prefix: p-", "x-mns-ret-number: 2", "x-mns-with-meta: false").is(http.StatusOK)
			assert.Equal(t, kind+"s", first.XMLName.Local)
			require.Len(t, first.all(kind), 2)
			assert.Equal(t, map[string]string{kind + "URL": origin + path + "/p-a"}, first.Children[0].fields())

			last := d.call("GET "+path, "", "x-mns-prefix: p-", "x-mns-marker: "+first.get("NextMarker"), "x-mns-with-meta: True")
			require.Len(t, last.Children, 1)
			want := d.call("GET "+path+"/p-c", "").fields()
			want[kind+"URL"] = origin + path + "/p-c"
			assert.Equal(t, want, last.Children[0].fields())
			assert.NotContains(t, last.raw, "<!---->", "the Python SDK fails on an empty element in a list")
			d.call("GET "+path, "", "x-mns-ret-number: 1001").isInvalid("x-mns-ret-number")
		}
		d.send(body("x")).is(http.StatusCreated)
		assert.Equal(t, "1", d.call("GET /queues", "", "x-mns-prefix: q", "x-mns-with-meta: true").Children[0].get("ActiveMessages"))
	})
}

func TestURLsHaveTheSchemeThatTheClientUsed(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		for _, c := range []struct {
			tls             *tls.ConnectionState
			forwarded, want string
		}{{nil, "https, http", "https"}, {&tls.ConnectionState{}, "", "https"}, {&tls.ConnectionState{}, "http", "http"}} {
			r := d.request("PUT /queues/q1", "", "X-Forwarded-Proto: "+c.forwarded)
			r.TLS = c.tls
			assert.Equal(t, c.want+"://kurir.test/queues/q1", d.serve(r).header.Get("Location"))
		}
	})
}

func TestADeadLetterSaysWhereItCameFrom(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		d.call("PUT /queues/work", tag("Queue", tag("DeadLetterQueue", "q1")+tag("MaxReceiveCount", "1"))).is(http.StatusCreated)
		assert.Subset(t, d.call("GET /queues/work", "").fields(), map[string]string{"DeadLetterQueue": "q1", "MaxReceiveCount": "1"})
		id := d.call("POST /queues/work/messages", tag("Message", body("x")+tag("SystemProperties", systemProperty("DLQSourceArn", "older")))).get("MessageId")
		d.call("GET /queues/work/messages", "").is(http.StatusOK)
		time.Sleep(30 * time.Second)
		d.call("GET /queues/work/messages", "").isEmpty()
		assert.Equal(t, []string{
			"DLQMessageType STRING QUEUE", "DLQSourceArn STRING acs:mns:local:1234567890:queues/work", "DLQOriginMessageId STRING " + id,
		}, properties(d.receive().tree, "SystemProperties"))

		d.call("PUT /queues/work?metaoverride=true", tag("Queue", "<DeadLetterQueue/>"+tag("MaxReceiveCount", "0"))).is(http.StatusNoContent)
		assert.NotRegexp(t, "DeadLetterQueue|MaxReceiveCount", d.call("GET /queues/work", "").raw)
	})
}

func TestAPublishIsFilteredAndDelayed(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		d.call("PUT "+subscription, tag("Subscription", toQueue+tag("FilterTag", "*")+tag("NotifyContentFormat", " simplified "))).is(http.StatusCreated)
		for _, messageTag := range []string{"other", "*"} {
			d.call("POST /topics/t1/messages", tag("Message", body(messageTag)+tag("MessageTag", messageTag)+tag("DelaySeconds", "10"))).is(http.StatusCreated)
		}
		start := time.Now()
		assert.Equal(t, "*", d.call("GET "+messages+"?waitseconds=30", "").get("MessageBody"))
		assert.WithinRange(t, time.Now(), start.Add(10*time.Second), start.Add(11*time.Second))
		d.call("GET "+messages+"?waitseconds=20", "").isEmpty()
	})
}

func TestMessageAttributesReachTheCore(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		d.send(body("x") + tag("MessageAttributes", tag("DirectMail", "{&#34;IsHtml&#34;:0}")+"<DirectSMS/>")).is(http.StatusCreated)
		stored, err := d.broker.Inspector.Peek(t.Context(), brokertest.Root, model.QueueRef("q1"), 1)
		require.NoError(t, err)
		assert.Equal(t, map[string]string{"DirectMail": `{"IsHtml":0}`}, stored[0].Attributes)
	})
}

func TestBadSubscriptionsAreRefused(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		subscribe := func(content string) *answer { return d.call("PUT "+subscription, tag("Subscription", content)) }
		subscribe("").fails(http.StatusBadRequest, "EndpointInvalid", "endpoint")
		subscribe(tag("Endpoint", "q1")).fails(http.StatusBadRequest, "EndpointInvalid", "acs:mns:")
		subscribe(toQueue + tag("NotifyContentFormat", "STREAM")).isInvalid("STREAM")
		subscribe(toQueue + tag("FilterTag", strings.Repeat("t", 17))).isInvalid("FilterTag may have 16")
		subscribe(toQueue + tag("MaxPushRate", "20001")).isInvalid("MaxPushRate")
		d.call("PUT /topics/none/subscriptions/s1", tag("Subscription", toQueue)).fails(http.StatusNotFound, "TopicNotExist", "none")
		assert.Empty(t, d.call("GET /topics/t1/subscriptions", "").Children)
	})
}

func TestAGeneratedSecretIsShownOnce(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		scheme := tag("SigningScheme", "Standard-Webhooks")
		document := tag("Subscription", toLoopback+scheme+tag("MaxPushRate", "5"))
		secret := d.call("PUT "+subscription, document).is(http.StatusCreated).get("SigningSecret")
		assert.Regexp(t, "^whsec_", secret)
		assert.Empty(t, d.call("PUT "+subscription, document).is(http.StatusNoContent).raw)
		got := d.call("GET "+subscription, "")
		assert.Subset(t, got.fields(), map[string]string{"SigningScheme": "standard-webhooks", "MaxPushRate": "5"})
		assert.NotContains(t, got.raw, "Secret")

		d.call("PUT "+subscription+"-given", tag("Subscription", toLoopback+scheme+tag("SigningSecret", secret))).is(http.StatusCreated)
		d.call("PUT "+subscription+"-later", tag("Subscription", toLoopback)).is(http.StatusCreated)
		changed := d.call("PUT "+subscription+"-later?metaoverride=true", tag("Subscription", scheme)).is(http.StatusOK)
		assert.Regexp(t, "^whsec_", changed.get("SigningSecret"))
	})
}

func TestWhatAnotherDoorMadeIsShownAndSurvivesBeingSentBack(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		queue, _, err := d.broker.PutQueue(t.Context(), brokertest.Root, "%a|b_c", broker.Create, func(s *model.QueueSettings) { s.MaxBytes = model.MaxBodyLimit })
		require.NoError(t, err)
		sub, _, err := d.broker.PutSubscription(t.Context(), brokertest.Root, broker.SubscriptionPut{
			Topic: "t1", Name: "s1", Defaults: model.MNSSubscriptionDefaults(),
			Edit: func(s *model.SubscriptionSettings) {
				s.Type, s.Endpoint, s.Filter = model.QueueEndpoint, "q1", model.Filter{Type: model.SQLFilter, Expression: "n < 3"}
			},
		})
		require.NoError(t, err)
		time.Sleep(time.Minute)

		queuePath := strings.TrimPrefix(d.call("GET /queues", "").Children[0].get("QueueURL"), origin)
		for _, path := range []string{queuePath, subscription} {
			d.call("PUT "+path+"?metaoverride=true", d.call("GET "+path, "").is(http.StatusOK).raw).is(http.StatusNoContent)
		}
		assert.Subset(t, d.call("GET "+queuePath, "").fields(), map[string]string{
			"QueueName": queue.Name, "MaximumMessageSize": "4194304", "LastModifyTime": seconds(queue.Modified),
		})
		assert.Subset(t, d.call("GET "+subscription, "").fields(), map[string]string{
			"Endpoint": "acs:mns:local:1234567890:queues/q1", "FilterExpression": "n < 3", "LastModifyTime": seconds(sub.Modified),
		})
	})
}

func TestAccountAttributesAreKept(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		d.call("PUT /?accountmeta=true", tag("Account", tag("LoggingBucket", "logs"))).is(http.StatusNoContent)
		d.call("PUT /?accountmeta=true", tag("Account", tag("TraceEnabled", "1"))).is(http.StatusNoContent)
		assert.Equal(t, map[string]string{"AccountId": "1234567890", "LoggingBucket": "logs", "TraceEnabled": "1"},
			d.call("GET /?accountmeta=true", "").is(http.StatusOK).fields())
		assert.NotEmpty(t, d.call("POST /commonbuy/openservice", "").is(http.StatusOK).get("OrderId"))
	})
}

func TestEachListedOperationIsReachedByItsOwnShape(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		require.Len(t, mns.Operations(), 28)
		names := strings.NewReplacer("{queue}", "q2", "{topic}", "t2", "{subscription}", "s2")
		for _, op := range mns.Operations() {
			query := strings.ReplaceAll(strings.Join(append(op.Query, ""), "=true&"), "numOfMessages=true", "numOfMessages=2")
			document := ""
			if op.Document != "" {
				document = "<" + op.Document + "/>"
			}
			got := d.call(op.Method+" "+names.Replace(op.Path)+"?"+query, document)
			assert.NotRegexp(t, "InvalidRequestURL|InvalidQueryString|MalformedXML|InternalError| takes ", got.raw, op.Name)
		}
	})
}
