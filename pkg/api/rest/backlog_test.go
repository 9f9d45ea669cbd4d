package rest_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func TestNoIDsNeverMeansAll(t *testing.T) {
	t.Parallel()
	const sub = "/topics/t/subscriptions/s"
	d := newDoor(t)
	d.must("PUT /topics/t", "")
	d.must("PUT "+sub, `{"endpoint":"http://127.0.0.1:1/"}`)
	d.must("POST "+sub+"/pause", "")
	d.must("POST /topics/t/messages", `{"messages":[{"body":"kept"}]}`)
	for _, verb := range []string{"/purge", "/redrive", "/replay", "/retry"} {
		for body, complaint := range map[string]string{
			`{"messageIds":[]}`: "is empty", `{"MESSAGEIDS":null}`: "is null", `{"messageIds":[""]}`: "cannot be empty",
		} {
			d.do("POST "+sub+verb, body).fails(http.StatusBadRequest, model.InvalidArgument, complaint)
		}
	}
	d.do("POST "+sub+"/replay", `{"messageIds":["a"],"from":"2020-01-01T00:00:00Z"}`).fails(http.StatusBadRequest, model.InvalidArgument, "not both")
	assert.EqualValues(t, 1, decode[wire.Subscription](d.must("GET "+sub, "")).Status.Backlog.Total)
	assert.Equal(t, http.StatusNoContent, d.must("POST "+sub+"/purge", "").Code)
}

func TestARefusedReceiveAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	d := newDoor(t)
	d.must("PUT /queues/q", "")
	d.must("POST /queues/q/messages", `{"messages":[{"body":"x"}]}`)
	ack := `"ack":["` + d.receive("/queues/q", `{"ack":[]}`)[0].Receipt + `"]`
	d.do("POST /queues/q/receive", `{"max":101,`+ack+`}`).fails(http.StatusBadRequest, model.InvalidArgument)
	assert.JSONEq(t, `{"messages":[],"ackResults":[{"ok":true}]}`, d.must("POST /queues/q/receive", `{`+ack+`}`).Body.String())
	d.do("POST /queues/q/extend", `{"receipts":["r"],"failed":true,"untried":true}`).fails(http.StatusBadRequest, model.InvalidArgument, "leave out failed")
}
