package rest_test

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func TestBodyIsTextWhereItCanBe(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /queues/q", "")
	for _, c := range []struct{ draft, field, absent, value string }{
		{`{"body":"<é>\u0000\r\n\ufeff"}`, "body", "bodyBase64", "<é>\x00\r\n\ufeff"},
		{`{"bodyBase64":"aGk="}`, "body", "bodyBase64", "hi"},
		{`{"body":""}`, "body", "bodyBase64", ""},
		{`{"bodyBase64":"/wA="}`, "bodyBase64", "body", "/wA="},
	} {
		d.must("POST /queues/q/messages", `{"messages":[`+c.draft+`]}`)
		got := decode[map[string][]map[string]any](d.must("POST /queues/q/receive", ""))["messages"][0]
		assert.Equal(t, c.value, got[c.field])
		assert.NotContains(t, got, c.absent)
	}
	assert.JSONEq(t, `{"messages":[]}`, d.must("POST /queues/q/receive", "").Body.String())
}

func TestANullBodyIsRefused(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /queues/q", "")
	for _, draft := range []string{`{"body":null}`, `{"tag":"a","Body":null,"bodyBase64":null}`, `{"bodyBase64":null}`} {
		d.do("POST /queues/q/messages", `{"messages":[{"body":"x"},`+draft+`]}`).
			fails(http.StatusBadRequest, model.InvalidArgument, `the body of "messages.1" is null`)
	}
	assert.Empty(t, d.receive("/queues/q", ""))
	d.must("POST /queues/q/messages", `{"messages":[{"body":null,"bodyBase64":"aGk="},{"body":"","bodyBase64":null},{"tag":null}]}`)
}

func TestOnlyANewFilterThatMatchesNothingIsRefused(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /topics/t", "")
	const list = `"filter":{"expression":"a,b"}`
	requests := [][2]string{
		{"PUT /topics/t/subscriptions/s", `{"type":"queue","endpoint":"q",` + list + `}`},
		{"PUT /topics/t/groups/g", `{` + list + `}`},
		{"POST /topics/t/groups/g/receive", `{` + list + `}`},
	}
	for _, r := range requests {
		d.do(r[0], r[1]).fails(http.StatusBadRequest, model.InvalidFilter, "a || b")
	}
	d.do("GET /topics/t/groups/g", "").fails(http.StatusNotFound, model.GroupNotFound)

	stored := model.Filter{Expression: "a,b"}
	_, _, err := d.host.Broker.Groups.Put(t.Context(), brokertest.Root, "t", "g", broker.Create, func(s *model.GroupSettings) { s.Filter = stored })
	require.NoError(t, err)
	_, _, err = d.host.Broker.PutSubscription(t.Context(), brokertest.Root, broker.SubscriptionPut{
		Topic: "t", Name: "s", Defaults: model.WebhookSubscriptionDefaults(),
		Edit: func(s *model.SubscriptionSettings) { s.Type, s.Endpoint, s.Filter = model.QueueEndpoint, "q", stored },
	})
	require.NoError(t, err)
	for _, r := range requests {
		d.must(r[0], r[1])
	}
}

func TestMetadataComesBack(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /queues/q", "")
	sent := decode[wire.SentBatch](d.must("POST /queues/q/messages", `{"messages":[{"body":"x","tag":"A","priority":2,"orderKey":"k",
		"properties":{"n":"1","N":"2"},"systemProperties":{"KEYS":"o-1"},"attributes":{"DirectMail":{"Subject":"Hi"}}}]}`)).Messages[0]
	got := d.receive("/queues/q", "")[0]
	assert.Equal(t, []any{sent.ID, "A", 2, "k", 1, "inactive"}, []any{got.ID, got.Tag, got.Priority, got.OrderKey, got.Attempt, got.State})
	assert.Equal(t, new(int64(0)), got.Offset)
	assert.Equal(t, map[string]string{"n": "1", "N": "2"}, got.Properties)
	assert.Equal(t, map[string]string{"KEYS": "o-1"}, got.SystemProperties)
	assert.JSONEq(t, `{"Subject":"Hi"}`, string(got.Attributes["DirectMail"]))
}

func TestWhatOtherDoorsStoreIsShown(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /queues/q", "")
	_, err := d.host.Broker.Send(t.Context(), brokertest.Root, "q", []model.Draft{{Content: model.Content{
		Properties: []model.Property{{Name: "n", Value: "5", Type: model.NumberProperty}},
		Attributes: map[string]string{"Push": "{not JSON"},
	}}}, broker.AllOrNone)
	require.NoError(t, err)
	got := d.receive("/queues/q", "")[0]
	assert.Equal(t, map[string]string{"n": "number"}, got.PropertyTypes)
	assert.JSONEq(t, `"{not JSON"`, string(got.Attributes["Push"]))
	assert.Nil(t, got.Offset)
}

func TestTraceParentHeader(t *testing.T) {
	t.Parallel()
	const header = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	d := newDoor(t)
	d.must("PUT /queues/q", "")
	d.must("POST /queues/q/messages", `{"messages":[{"body":"bare"},{"body":"own","systemProperties":{"traceparent":"mine"}}]}`, "traceparent", header)
	d.must("POST /queues/q/messages", `{"messages":[{"body":"malformed"}]}`, "traceparent", "junk")
	got := map[string]string{}
	for _, message := range d.receive("/queues/q", `{"max":3}`) {
		got[message.Text()] = message.SystemProperties["traceparent"]
	}
	assert.Equal(t, map[string]string{"bare": header, "own": "mine", "malformed": ""}, got)
}

func TestExtend(t *testing.T) {
	t.Parallel()
	for options, want := range map[string]struct {
		hidden  time.Duration
		attempt int
	}{
		``:                       {45 * time.Second, 2},
		`,"visibilitySeconds":7`: {7 * time.Second, 2},
		`,"visibilitySeconds":0`: {0, 2},
		`,"backoff":true`:        {time.Second, 2},
		`,"untried":true`:        {0, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			d := newDoor(t)
			d.must("PUT /queues/q", `{"visibilitySeconds":45}`)
			d.must("POST /queues/q/messages", `{"messages":[{"body":"x"}]}`)
			receipt := d.receive("/queues/q", "")[0].Receipt
			body := fmt.Sprintf(`{"receipts":[%q,"junk"]%s}`, receipt, options)
			results := decode[wire.Results](d.must("POST /queues/q/extend", body)).Results
			require.True(t, results[0].OK, options)
			assert.Equal(t, want.hidden, time.Until(results[0].VisibleAt), options)
			assert.Equal(t, model.InvalidReceipt, results[1].Code)
			assert.Equal(t, model.StaleReceipt, decode[wire.Results](d.must("POST /queues/q/extend", body)).Results[0].Code)

			time.Sleep(want.hidden)
			status := decode[wire.Queue](d.must("GET /queues/q", "")).Status
			assert.Equal(t, int64(want.hidden.Seconds()), status.Backlog.OldestAgeSeconds)
			assert.Equal(t, want.attempt, d.receive("/queues/q", "")[0].Attempt, options)
		})
	}
}

func TestGroupShowsABadFilterFromAnotherDoor(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /topics/t", "")
	d.do("POST /topics/t/groups/g/receive", `{"filter":{"type":"SQL92","expression":"a = 1 b"}}`).
		fails(http.StatusBadRequest, model.InvalidFilter, "position 7")
	_, err := d.host.Broker.Groups.Join(t.Context(), brokertest.Root, "t", "g", &model.Filter{Type: model.SQLFilter, Expression: "a = 1 b"}, nil)
	require.Error(t, err)
	assert.Contains(t, decode[wire.Group](d.must("GET /topics/t/groups/g", "")).Status.BadFilter, "position 7")
}

func TestExhaustedPushIsADeadLetterToRedrive(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const path = "/topics/t/subscriptions/s"
		d := newDoor(t)
		d.must("PUT /topics/t", "")
		d.must("PUT "+path, `{"type":"queue","endpoint":"q","retry":"backoff_retry"}`)
		id := decode[wire.SentBatch](d.must("POST /topics/t/messages", `{"messages":[{"body":"x"}]}`)).Messages[0].ID
		time.Sleep(2 * time.Minute)

		status := decode[wire.Subscription](d.must("GET "+path, "")).Status
		assert.Equal(t, []int64{0, 1}, []int64{status.Backlog.Total, status.DeadLetters.Total})
		assert.Zero(t, status.LastError.NextTry)
		first := decode[wire.Page[wire.Attempt]](d.must("GET "+path+"/attempts?limit=3&messageId="+id, ""))
		last := decode[wire.Page[wire.Attempt]](d.must("GET "+path+"/attempts?messageId="+id+"&cursor="+first.NextCursor, ""))
		assert.Equal(t, []int{3, 4, 1, 1}, []int{len(first.Items), first.Items[0].Attempt, len(last.Items), last.Items[0].Attempt})
		dead := decode[wire.Page[wire.Message]](d.must("GET "+path+"/dead-letters", "")).Items[0]
		assert.Contains(t, dead.DeadLetter.Reason, "the queue q does not exist")

		d.must("PUT /queues/q", "")
		assert.JSONEq(t, `{"messages":1,"done":true}`, d.must("POST "+path+"/redrive", "").Body.String())
		assert.Equal(t, id, d.receive("/queues/q", `{"waitSeconds":30}`)[0].ID)
	})
}

func TestAScheduleKeepsANullInsideAnAttribute(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /queues/q", "")
	got := d.must("PUT /queues/q/schedules/s", `{"cron":"@daily","message":{"body":"x","attributes":{"DirectMail":{"Subject":null}}}}`)
	assert.JSONEq(t, `{"Subject":null}`, string(decode[wire.Schedule](got).Message.Attributes["DirectMail"]))
}
