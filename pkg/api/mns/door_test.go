package mns_test

import (
	"encoding/xml"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/api/mns"
	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/mnssign"
)

const (
	origin   = "http://kurir.test"
	messages = "/queues/q1/messages"
)

// door is the handler, on a broker of its own that has the queue q1 and the topic t1.
type door struct {
	tb      testing.TB
	broker  *broker.Broker
	handler http.Handler
	key     mnssign.Key
}

func newDoor(tb testing.TB, options ...func(*broker.Config)) *door {
	tb.Helper()
	host := brokertest.NewHost(tb, options...)
	d := &door{tb, host.Broker, mns.NewHandler(host), mnssign.Key{ID: brokertest.RootKey.KeyID, Secret: brokertest.RootKey.Secret}}
	d.call("PUT /queues/q1", "<Queue/>").is(http.StatusCreated)
	d.call("PUT /topics/t1", "<Topic/>").is(http.StatusCreated)
	return d
}

// simulate runs a test in simulated time.
func simulate(t *testing.T, test func(*testing.T, *door)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newDoor(t)) })
}

// request returns a signed request. Line is "METHOD /path", and each header "name: value".
func (d *door) request(line, body string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Host = strings.TrimPrefix(origin, "http://")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	d.key.Sign(r, time.Now())
	return r
}

func (d *door) call(line, body string, headers ...string) *answer {
	d.tb.Helper()
	return d.serve(d.request(line, body, headers...))
}

func (d *door) serve(r *http.Request) *answer {
	d.tb.Helper()
	recorder := httptest.NewRecorder()
	d.handler.ServeHTTP(recorder, r)
	a := &answer{tb: d.tb, status: recorder.Code, header: recorder.Header(), raw: recorder.Body.String()}
	if a.raw != "" {
		require.NoError(d.tb, xml.Unmarshal([]byte(a.raw), &a.tree), a.raw)
	}
	return a
}

// send sends a Message with the given content.
func (d *door) send(content string) *answer {
	d.tb.Helper()
	return d.call("POST "+messages, "<Message>"+content+"</Message>")
}

func (d *door) receive() *answer {
	d.tb.Helper()
	return d.call("GET "+messages, "")
}

// counts returns q1's active, inactive and delayed messages, as "1 0 0".
func (d *door) counts() string {
	d.tb.Helper()
	q := d.call("GET /queues/q1", "").is(http.StatusOK)
	return q.get("ActiveMessages") + " " + q.get("InactiveMessages") + " " + q.get("DelayMessages")
}

// tree is an element as encoding/xml reads it.
type tree struct {
	XMLName  xml.Name
	Text     string `xml:",chardata"`
	Children []tree `xml:",any"`
}

func (e tree) all(name string) (found []tree) {
	for _, child := range e.Children {
		if child.XMLName.Local == name {
			found = append(found, child)
		}
	}
	return found
}

func (e tree) get(name string) string { return e.fields()[name] }

func (e tree) fields() map[string]string {
	fields := map[string]string{}
	for _, child := range e.Children {
		fields[child.XMLName.Local] = child.Text
	}
	return fields
}

type answer struct {
	tree
	tb     testing.TB
	status int
	header http.Header
	raw    string
}

func (a *answer) is(status int) *answer {
	a.tb.Helper()
	require.Equal(a.tb, status, a.status, a.raw)
	return a
}

// fails checks for an error, in the shape that every SDK demands, whose message names the cause.
func (a *answer) fails(status int, code, cause string) {
	a.tb.Helper()
	assert.Equal(a.tb, status, a.status, a.raw)
	assert.Equal(a.tb, xml.Name{Space: "http://mns.aliyuncs.com/doc/v1", Local: "Error"}, a.XMLName)
	assert.Equal(a.tb, code, a.get("Code"), a.raw)
	assert.Contains(a.tb, a.get("Message"), cause)
	assert.Regexp(a.tb, "^[0-9A-F]{24}$", a.get("RequestId"))
	assert.Equal(a.tb, []string{a.get("RequestId")}, map[string][]string(a.header)["x-mns-request-id"])
	assert.Equal(a.tb, origin, a.get("HostId"))
	assert.Equal(a.tb, "text/xml;charset=utf-8", a.header.Get("Content-Type"))
}

func (a *answer) isInvalid(cause string) {
	a.tb.Helper()
	a.fails(http.StatusBadRequest, "InvalidArgument", cause)
}

func (a *answer) isEmpty() {
	a.tb.Helper()
	a.fails(http.StatusNotFound, "MessageNotExist", "Message not exist.")
}

func tag(name, content string) string { return "<" + name + ">" + content + "</" + name + ">" }

func body(text string) string { return tag("MessageBody", text) }
