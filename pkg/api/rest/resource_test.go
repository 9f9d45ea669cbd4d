package rest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func TestPutCreatesThenChangesOnlyWhatIsGiven(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /queues/dead", "")
	created := d.do("PUT /queues/q", `{"deadLetterQueue":"dead","maxReceiveCount":3}`)
	require.Equal(t, http.StatusCreated, created.Code)
	want := wire.QueueSettings{
		VisibilitySeconds: new(int64(30)), DelaySeconds: new(int64(0)), RetentionSeconds: new(int64(4 * 86400)),
		MaxBytes: new(65536), DeadLetterQueue: new("dead"), MaxReceiveCount: new(3), PollingWaitSeconds: new(int64(0)),
	}
	assert.Equal(t, want, decode[wire.Queue](created).QueueSettings)

	changed := d.do("PUT /queues/q", `{"visibilitySeconds":5,"deadLetterQueue":""}`)
	require.Equal(t, http.StatusOK, changed.Code)
	want.VisibilitySeconds, want.DeadLetterQueue = new(int64(5)), new("")
	assert.Equal(t, want, decode[wire.Queue](changed).QueueSettings)
	assert.Equal(t, want, decode[wire.Queue](d.must("PUT /queues/q", "")).QueueSettings)

	assert.Equal(t, http.StatusNoContent, d.do("DELETE /queues/q", "").Code)
	d.do("GET /queues/q", "").fails(http.StatusNotFound, model.QueueNotFound, `"q"`)
}

func TestEverySettingIsKeptAndCanBePutBack(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /queues/dead", "")
	d.must("PUT /topics/t", "")
	for _, c := range []struct{ path, settings string }{
		{"/queues/q", `{"visibilitySeconds":7,"delaySeconds":8,"retentionSeconds":90,"maxBytes":2000,"deadLetterQueue":"dead","maxReceiveCount":4,"pollingWaitSeconds":9}`},
		{"/topics/lite", `{"type":"lite","retentionSeconds":90,"maxBytes":2000,"liteIdleSeconds":70}`},
		{"/topics/lite/groups/g", `{"mode":"LITE_SELECTIVE","filter":{},"start":"latest","maxAttempts":2,"fifo":false,"exclusive":true}`},
		{"/topics/t/groups/g", `{"filter":{"type":"TAG","expression":"A"},"start":"2020-01-02T03:04:05.5Z","fifo":true}`},
		{"/topics/t/subscriptions/s", `{"endpoint":"http://127.0.0.1:1/","type":"http","format":"JSON","contentType":"text/plain",` +
			`"retry":"BACKOFF_RETRY","filter":{"type":"SQL92","expression":"a = 1"},"signing":"mns","headers":{},"maxRate":9,"timeoutSeconds":3,` +
			`"ratePeriodSeconds":60,"maxConcurrency":2,"retrySeconds":[1,5],"maxAttempts":4,"pauseAfterSeconds":600,"mnsPath":true,"description":"billing"}`},
		{"/keys/k", `{"role":"producer","prefix":"p","account":"other"}`},
		{"/sms-templates/otp", `{"text":"Code ${code}"}`},
	} {
		var want map[string]any
		require.NoError(t, json.Unmarshal([]byte(c.settings), &want))
		for _, body := range []string{c.settings, "", c.settings} {
			d.must("PUT "+c.path, body)
			got := decode[map[string]any](d.must("GET "+c.path, ""))
			for field, value := range want {
				assert.Equal(t, value, got[field], "%s of %s after PUT %s", field, c.path, body)
			}
		}
	}
}

func TestConditionalPuts(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /topics/t", "")
	for path, bodies := range map[string][2]string{
		"/queues/q":                 {`{"maxBytes":2000}`, `{"maxBytes":3000}`},
		"/topics/other":             {`{"maxBytes":2000}`, `{"maxBytes":3000}`},
		"/topics/t/groups/g":        {`{"maxAttempts":2}`, `{"maxAttempts":3}`},
		"/topics/t/subscriptions/s": {`{"endpoint":"http://127.0.0.1:1/a"}`, `{"endpoint":"http://127.0.0.1:1/b"}`},
		"/keys/k":                   {`{"role":"producer"}`, `{"role":"admin"}`},
		"/sms-templates/otp":        {`{"text":"a"}`, `{"text":"b"}`},
	} {
		assert.Equal(t, http.StatusNotFound, d.do("PUT "+path, bodies[0], "If-Match", "*").Code, path)
		assert.Equal(t, http.StatusCreated, d.do("PUT "+path, bodies[0], "If-None-Match", "*").Code, path)
		before := d.must("GET "+path, "").Body.String()
		for _, body := range bodies {
			d.do("PUT "+path, body, "If-None-Match", "*").fails(http.StatusPreconditionFailed, model.AlreadyExists, path[1:])
		}
		assert.Equal(t, before, d.must("GET "+path, "").Body.String())
		assert.Equal(t, http.StatusOK, d.do("PUT "+path, bodies[1], "If-Match", "*").Code, path)
		assert.NotEqual(t, before, d.must("GET "+path, "").Body.String())
	}
}

func TestSubscriptionDefaultsAndSecrets(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	const path = "/topics/t/subscriptions/s"
	put := func(body string) wire.Subscription { return decode[wire.Subscription](d.must("PUT "+path, body)) }
	d.must("PUT /topics/t", "")
	d.do("PUT "+path, "").fails(http.StatusBadRequest, model.InvalidEndpoint, "endpoint")

	sub := put(`{"endpoint":"http://127.0.0.1:1","headers":{"X-Token":"hunter2"},"filter":{"expression":"A"}}`)
	assert.Equal(t, []string{"SIMPLIFIED", "application/json", "EXPONENTIAL_DECAY_RETRY", "standard-webhooks"},
		[]string{*sub.Format, *sub.ContentType, *sub.Retry, *sub.Signing})
	for _, line := range []string{"GET " + path, "PUT " + path, "GET /topics/t/subscriptions"} {
		body := d.must(line, "").Body.String()
		assert.NotContains(t, body, *sub.SigningSecret)
		assert.NotContains(t, body, "hunter2")
		assert.Contains(t, body, "X-Token")
	}

	assert.Empty(t, *put(`{"format":"xml"}`).ContentType, "XML is not labelled as JSON")
	assert.Equal(t, "application/json", *put(`{"format":"simplified"}`).ContentType)
	put(`{"contentType":"text/csv"}`)
	assert.Equal(t, "text/csv", *put(`{"format":"XML"}`).ContentType)
	cleared := put(`{"headers":{},"filter":{}}`)
	assert.Empty(t, cleared.Headers)
	assert.Zero(t, *cleared.Filter)
}

func TestListsArePaged(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	for i := range 5 {
		d.must(fmt.Sprintf("PUT /queues/job-%d", i), "")
	}
	d.must("PUT /queues/other", "")
	d.must("POST /queues/job-3/messages", `{"messages":[{"body":"a"},{"body":"b"},{"body":"c","delaySeconds":60}]}`)
	d.receive("/queues/job-3", "")

	first := decode[wire.Page[wire.Queue]](d.must("GET /queues?prefix=job-&limit=3", ""))
	require.Len(t, first.Items, 3)
	assert.Nil(t, first.Items[0].Status)
	last := decode[wire.Page[wire.Queue]](d.must("GET /queues?prefix=job-&limit=3&status&cursor="+first.NextCursor, ""))
	require.Len(t, last.Items, 2)
	assert.Empty(t, last.NextCursor)
	assert.Equal(t, "job-3", last.Items[0].Name)
	backlog := last.Items[0].Status.Backlog
	assert.Equal(t, []int64{3, 1, 1, 1}, []int64{backlog.Total, backlog.Active, backlog.Inactive, backlog.Delayed})
	assert.Zero(t, *last.Items[1].Status)
	assert.JSONEq(t, `{"items":[]}`, d.must("GET /topics?status=true", "").Body.String())
}
