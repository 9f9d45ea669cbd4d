package mns_test

import (
	"context"
	"encoding/xml"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	pushendpoint "github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

// The Go and PHP SDKs are not run. These tests send requests of their shape, and read the answers as they do.

func TestRequestsShapedAsTheGoSDKs(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		call := func(line, document string) *answer {
			return d.call(line, document, "Content-Type: application/xml", "Content-MD5: "+mnssign.ContentMD5([]byte(document)))
		}
		settings := tag("Queue", tag("DelaySeconds", "60")+tag("PollingWaitSeconds", "0")+tag("LoggingEnabled", "false")+tag("Slices", "2"))
		call("PUT /queues/go", settings).is(http.StatusCreated)
		call("PUT /queues/go?metaoverride=true", settings).is(http.StatusNoContent)
		message := tag("Message", body("&#34;a&#34;&#xD;&#xA;")+tag("DelaySeconds", "0")+tag("Priority", "0"))
		call("POST /queues/go/messages", tag("Messages", message+message)).is(http.StatusCreated)
		assert.Len(t, call("GET /queues/go/messages?numOfMessages=16&peekonly=true", "").all("Message"), 2)

		var batch struct {
			XMLName  xml.Name `xml:"Messages"`
			Messages []struct {
				MessageBody, ReceiptHandle                                             string
				EnqueueTime, NextVisibleTime, FirstDequeueTime, DequeueCount, Priority int64
			} `xml:"Message"`
		}
		require.NoError(t, xml.Unmarshal([]byte(call("GET /queues/go/messages?numOfMessages=1", "").is(http.StatusOK).raw), &batch))
		require.Len(t, batch.Messages, 1)
		assert.Equal(t, "\"a\"\r\n", batch.Messages[0].MessageBody)
		assert.EqualValues(t, 8, batch.Messages[0].Priority)
		call("DELETE /queues/go/messages?ReceiptHandle="+url.QueryEscape(batch.Messages[0].ReceiptHandle), "").is(http.StatusNoContent)

		var queue struct {
			XMLName            xml.Name `xml:"Queue"`
			MaximumMessageSize int32
			ActiveMessages     int64
			LoggingEnabled     bool
		}
		require.NoError(t, xml.Unmarshal([]byte(call("GET /queues/go", "").raw), &queue))
		assert.EqualValues(t, 1, queue.ActiveMessages)
	})
}

func TestRequestsShapedAsThePHPSDKs(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		call := func(line, root, content string) *answer {
			if root != "" {
				content = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<" + root + ` xmlns="http://mns.aliyuncs.com/doc/v1/">` + content + "</" + root + ">\n"
			}
			return d.call(line, content, "Content-Type: text/xml")
		}
		call("PUT /queues/q1?metaoverride=true", "Queue", tag("LoggingEnabled", "True")).is(http.StatusNoContent)
		assert.Equal(t, "True", call("GET /queues/q1", "", "").is(http.StatusOK).get("LoggingEnabled"))
		call("PUT "+subscription, "Subscription", toQueue).is(http.StatusCreated)
		for path, parts := range map[string]int{"/queues": 5, "/topics": 5, "/topics/t1/subscriptions": 7} {
			assert.Len(t, strings.Split(call("GET "+path, "", "").is(http.StatusOK).Children[0].Children[0].Text, "/"), parts)
		}

		call("POST "+messages, "Message", body("YQ==")).is(http.StatusCreated)
		handle := call("GET "+messages+"?waitseconds=3", "", "").is(http.StatusOK).get("ReceiptHandle")
		handle = call("PUT "+messages+"?receiptHandle="+url.QueryEscape(handle)+"&visibilityTimeout=5", "", "").is(http.StatusOK).get("ReceiptHandle")
		call("DELETE "+messages, "ReceiptHandles", tag("ReceiptHandle", handle)).is(http.StatusNoContent)
		call("POST /topics/t1/messages", "Message", body("x")+tag("MessageAttributes", tag("WebSocket", `{"ImportanceLevel":1}`))).is(http.StatusCreated)
	})
}

// phpMessage is what the PHP SDK 1.4.0 makes of a message.
type phpMessage struct {
	body         string
	system, user map[string]string
}

// phpReader moves through a document as that SDK does.
type phpReader struct {
	*xml.Decoder
	// name is that of the current tag, whether it opens or closes. Text is the current text.
	name, text string
	closes     bool
}

func (r *phpReader) read() bool {
	token, err := r.Token()
	r.name, r.text, r.closes = "", "", false
	switch token := token.(type) {
	case xml.StartElement:
		r.name = token.Name.Local
	case xml.EndElement:
		r.name, r.closes = token.Name.Local, true
	case xml.CharData:
		r.text = strings.TrimSpace(string(token))
	}
	return err == nil
}

func (r *phpReader) until(closing string) bool { return r.read() && (!r.closes || r.name != closing) }

// properties reads to the tag that closes list. With anyTag it takes a field's closing tag for an
// opening one too, and so skips what follows it.
func (r *phpReader) properties(list, item string, anyTag bool) map[string]string {
	found := map[string]string{}
	for r.until(list) {
		if r.name != item || r.closes {
			continue
		}
		fields := map[string]string{}
		for r.until(item) {
			if name := r.name; name != "" && (anyTag || !r.closes) && r.read() && r.text != "" {
				fields[name] = r.text
			}
		}
		if fields["Type"] != "" {
			found[fields["Name"]] = fields["Value"]
		}
	}
	return found
}

func readAsPHP(document string) (all []phpMessage) {
	r := &phpReader{Decoder: xml.NewDecoder(strings.NewReader(document))}
	for r.read() {
		if r.name != "Message" || r.closes {
			continue
		}
		var m phpMessage
		for r.until("Message") {
			switch {
			case r.closes:
			case r.name == "MessageBody" && r.read():
				m.body = r.text
			case r.name == "SystemProperties":
				m.system = r.properties("SystemProperties", "SystemPropertyValue", true)
			case r.name == "UserProperties":
				m.user = r.properties("the end of the document", "PropertyValue", false)
			}
		}
		all = append(all, m)
	}
	return all
}

func TestThePHPSDKReadsEveryMessageOfABatchWithSystemProperties(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		fields := func(name string) string { return tag("Name", name) + tag("Value", "v") + tag("Type", "STRING") }
		system := tag("SystemProperties", tag("SystemPropertyValue", fields("traceparent"))+tag("SystemPropertyValue", fields("baggage")))
		traced := map[string]string{"traceparent": "v", "baggage": "v"}
		d.send(body("a") + system).is(http.StatusCreated)
		d.send(body("b") + system).is(http.StatusCreated)
		d.send(body("c") + tag("UserProperties", tag("PropertyValue", fields("own"))) + system).is(http.StatusCreated)
		assert.Equal(t, []phpMessage{{"a", traced, nil}, {"b", traced, nil}, {"c", traced, map[string]string{"own": "v"}}},
			readAsPHP(d.call("GET "+messages+"?numOfMessages=3", "").is(http.StatusOK).raw))
	})
}

type silentProvider struct{}

func (silentProvider) Send(context.Context, *transport.Notice) error { return nil }

// The PHP SDK and Java's 1.1.9 send no NotifyContentFormat unless the caller sets one.
func TestMailAndSMSSubscriptionsNeedNoFormat(t *testing.T) {
	t.Parallel()
	d := newDoor(t, func(config *broker.Config) {
		provider := pushendpoint.Provider{Sender: silentProvider{}, Accounts: []string{pushendpoint.EveryAccount}}
		config.Push.Mail, config.Push.SMS = provider, provider
	})
	for name, c := range map[string]struct{ endpoint, format string }{
		"mail":  {"mail:directmail:ops@example.com", "SIMPLIFIED"},
		"sms":   {"sms:directsms:anonymous", "SIMPLIFIED"},
		"queue": {"acs:mns:local:1:queues/q1", "XML"},
	} {
		path, endpoint := "/topics/t1/subscriptions/"+name, tag("Endpoint", c.endpoint)
		d.call("PUT "+path, tag("Subscription", endpoint)).is(http.StatusCreated)
		d.call("PUT "+path, tag("Subscription", endpoint)).is(http.StatusNoContent)
		assert.Equal(t, c.format, d.call("GET "+path, "").get("NotifyContentFormat"))
	}
	d.call("PUT "+subscription, tag("Subscription", tag("Endpoint", "sms:directsms:anonymous")+tag("NotifyContentFormat", "XML"))).isInvalid("SIMPLIFIED only")
}
