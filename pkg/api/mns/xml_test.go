package mns_test

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/broker/brokertest"
	"github.com/kurir-mq/kurir/pkg/model"
)

func md5Of(text string) string { return fmt.Sprintf("%X", md5.Sum([]byte(text))) }

var malformed = []string{
	"", "\uFEFF\r\n", "hello", `{"MessageBody": "x"}`, "<", "<Message", "<Message>", "<Message></Message", "</Message>",
	"<Message><MessageBody>x</Message></MessageBody>",
	tag("Message", body("x")) + "tail",
	tag("Message", body("x")) + "<Message/>",
	tag("Message", body("x")) + "<!-- open",
	tag("Message", body("x")) + "<![CDATA[x]]>",
	tag("Message", body("a < b")),
	tag("Message", body("a<b and c>d")),
	tag("Message", body("a & b")),
	tag("Message", body("a<?php ?>")),
	tag("Message", body("&nbsp;")),
	tag("Message", body("&amp")),
	tag("Message", body("&65;")),
	tag("Message", body("&#0;")),
	tag("Message", body("&#xD800;")),
	tag("Message", body("&#x110000;")),
	tag("Message", body("\x00")),
	tag("Message", body("\xff")),
	tag("Message", body("\uFFFF")),
	tag("Message", body("<![CDATA[open")),
	"<Message a=b>" + body("x") + "</Message>",
	"<Message ?>" + body("x") + "</Message>",
	`<?xml version="1.0" encoding="GBK"?>` + tag("Message", body("x")),
	`<?xml version="1.0">` + tag("Message", body("x")),
	`<!DOCTYPE m [<!ENTITY e "text">]>` + tag("Message", body("&e;")),
	strings.Repeat("<a>", 100000) + strings.Repeat("</a>", 100000),
	tag("Messages", strings.Repeat("<a/>", 100000)),
}

func TestMalformedXMLChangesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		for _, document := range malformed {
			got := d.call("POST "+messages, document)
			assert.Equal(t, "400 MalformedXML", fmt.Sprint(got.status, " ", got.get("Code")), "%.80q", document)
		}
		assert.Equal(t, "0 0 0", d.counts())
	})
}

func TestXMLOfTheWrongShapeNamesItsFault(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		d.send("").isInvalid("needs a MessageBody")
		d.send("stray" + body("x")).isInvalid("not text")
		d.send(body("x") + body("y")).isInvalid("MessageBody is given twice")
		d.send(body("<b>x</b>")).isInvalid("&lt;")
		d.send(body("x") + tag("DelaySecond", "5")).isInvalid(`no element "DelaySecond"`)
		d.send(body("!") + tag("MessageBodyEncoding", "base64")).isInvalid("base64")
		d.send(body("x") + tag("MessageBodyEncoding", "gzip")).isInvalid("gzip")
		d.send(body("x") + tag("MessageAttributes", tag("DirectMail", "{"))).isInvalid("JSON")
		d.send(body("x") + tag("MessageAttributes", tag("Fax", "{}"))).isInvalid("Fax")
		d.call("POST "+messages, "<Queue/>").isInvalid(`takes a Message element, not "Queue"`)
		d.call("POST "+messages, tag("Messages", body("x"))).isInvalid("MessageBody")
		d.call("DELETE /queues/q1", "<Queue/>").isInvalid("takes no body")
		d.call("DELETE "+messages+"?ReceiptHandle=a", tag("ReceiptHandles", tag("ReceiptHandle", "b"))).isInvalid("not in both")
		assert.Equal(t, "0 0 0", d.counts())
	})
}

func TestWhatIsNotInTheAPIIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		for _, line := range []string{"GET /", "GET /v2", "GET /queues//messages", "GET /queues/q1/other", "PUT /queues/", "POST /queues/q1"} {
			d.call(line, "").fails(http.StatusBadRequest, "InvalidRequestURL", "the MNS API has no")
		}
		d.send(body("x")).is(http.StatusCreated)
		for _, query := range []string{"peek=true", "waitseconds=1&WaitSeconds=2", "waitseconds=%zz"} {
			assert.Equal(t, "InvalidQueryString", d.call("GET "+messages+"?"+query, "").get("Code"), query)
		}
		d.call("GET "+messages+"?peekonly=yes", "").isInvalid("peekonly")
		assert.Equal(t, "1 0 0", d.counts())
		assert.NotEmpty(t, d.call("GET "+messages+"/?PeekOnly=FALSE", "").get("ReceiptHandle"))
	})
}

var bodyForms = map[string]string{
	"":                           "",
	" \t\n ":                     " \t\n ",
	"a\r\nb\rc":                  "a\r\nb\rc",
	"a&#13;&#xA;b":               "a\r\nb",
	"&amp;lt;&apos;&#x1F600;é":   "&lt;'😀é",
	"]]&gt;\uFEFF\uFFFD\u0085":   "]]>\uFEFF\uFFFD\u0085",
	"a<![CDATA[<&amp;\r\n]]>b":   "a<&amp;\r\nb",
	"<![CDATA[]]>a<!-- note -->": "a",
}

func TestABodyComesBackAsItWasSent(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		for written, want := range bodyForms {
			assert.Equal(t, md5Of(want), d.send(body(written)).is(http.StatusCreated).get("MessageBodyMD5"))
			got := d.receive()
			assert.Equal(t, want, got.get("MessageBody"))
			assert.Equal(t, md5Of(want), got.get("MessageBodyMD5"))
			assert.NotContains(t, got.raw, "MessageBodyEncoding")
			assert.NotContains(t, got.raw, "CDATA", "the PHP SDK cannot read it")
		}
	})
}

func TestABodyThatXMLCannotCarryTravelsAsBase64(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		for _, raw := range []string{"\x00", "caf\xe9", "\x1b[0m", "\uFFFE"} {
			encoded := base64.StdEncoding.EncodeToString([]byte(raw))
			assert.Equal(t, md5Of(encoded), d.send(body(encoded)+tag("MessageBodyEncoding", "Base64")).get("MessageBodyMD5"))
			stored, err := d.broker.Inspector.Peek(t.Context(), brokertest.Root, model.QueueRef("q1"), 1)
			require.NoError(t, err)
			assert.Equal(t, raw, string(stored[0].Body))
			assert.Subset(t, d.receive().fields(), map[string]string{
				"MessageBody": encoded, "MessageBodyEncoding": "base64", "MessageBodyMD5": md5Of(encoded),
			})
		}
	})
}

func TestADocumentAsPeopleSaveItEqualsACleanOne(t *testing.T) {
	simulate(t, func(_ *testing.T, d *door) {
		d.call("PUT /queues/q2", "<Queue><VisibilityTimeout>45</VisibilityTimeout><LoggingEnabled>true</LoggingEnabled></Queue>").is(http.StatusCreated)
		d.call("PUT /queues/q2", "\uFEFF\r\n<?xml version='1.0' encoding='utf-8' standalone='no'?>\r\n<!-- orders -->\r\n"+
			"<m:Queue xmlns:m='http://mns.aliyuncs.com/doc/v1/'>\r\n\t<m:LoggingEnabled> TRUE </m:LoggingEnabled >\r\n\r\n"+
			"\t<m:VisibilityTimeout>\r\n\t\t045\r\n\t</m:VisibilityTimeout>\r\n</m:Queue>\r\n").is(http.StatusNoContent)
	})
}

// FuzzXML checks that a document is stored as encoding/xml reads it, or else gets a 400.
func FuzzXML(f *testing.F) {
	for _, document := range malformed {
		f.Add(document[:min(len(document), 200)])
	}
	for written := range bodyForms {
		f.Add(tag("Message", body(written)))
	}
	f.Add(tag("Message", body("x")+tag("UserProperties", property("n", "1", "NUMBER"))+tag("Priority", "1")))
	f.Add(tag("Messages", tag("Message", body("x"))+"<Message/>"))
	d := newDoor(f)
	f.Fuzz(func(t *testing.T, document string) {
		d := &door{t, d.broker, d.handler, d.key}
		got := d.call("POST "+messages, document)
		if got.XMLName.Local == "Error" {
			got.is(http.StatusBadRequest)
			return
		}
		var want tree
		if got.XMLName.Local == "Message" && !strings.Contains(document, "\r") && xml.Unmarshal([]byte(document), &want) == nil {
			assert.Equal(t, md5Of(want.get("MessageBody")), got.get("MessageBodyMD5"))
		}
	})
}

func property(name, value, kind string) string {
	return tag("PropertyValue", tag("Name", name)+tag("Value", value)+tag("Type", kind))
}

func systemProperty(name, value string) string {
	return strings.ReplaceAll(property(name, value, "STRING"), "PropertyValue", "SystemPropertyValue")
}

// properties lists a message's user or system properties as "name TYPE value".
func properties(message tree, list string) (lines []string) {
	for _, group := range message.all(list) {
		for _, p := range group.Children {
			lines = append(lines, p.get("Name")+" "+p.get("Type")+" "+p.get("Value"))
		}
	}
	return lines
}

func TestPropertiesKeepTheirTypes(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		d.send(body("x") + tag("SystemProperties", systemProperty("baggage", "k=v")) + tag("UserProperties",
			property("a.b", " &lt;\r ", "string")+property("n", " -1.5e3 ", "NUMBER")+property("b", "True", "BOOLEAN")+
				property("raw", "AP8=", "BINARY")+property("unchecked", "many", "NUMBER"))).is(http.StatusCreated)
		got := d.receive()
		assert.Equal(t, []string{"a.b STRING  <\r ", "n NUMBER -1.5e3", "b BOOLEAN true", "raw BINARY AP8=", "unchecked STRING many"},
			properties(got.tree, "UserProperties"))
		assert.Equal(t, []string{"baggage STRING k=v"}, properties(got.tree, "SystemProperties"))
		assert.Contains(t, got.raw, "<UserProperties>\n")
		assert.Contains(t, got.raw, "<SystemProperties>\n")
	})
}

func TestBadPropertiesAreRefused(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		for cause, list := range map[string]string{
			"no dot":        property(".a", "", "STRING"),
			`"a b"`:         property("a b", "", "STRING"),
			"given twice":   property("a", "", "STRING") + property("a", "", "STRING"),
			"DATE":          property("a", "", "DATE"),
			"maybe":         property("a", "maybe", "BOOLEAN"),
			"is BINARY":     property("a", "!", "BINARY"),
			"may have 4096": property("a", strings.Repeat("x", 4097), "STRING"),
			"not 51":        strings.Repeat(property("a", "", "STRING"), 51),
		} {
			d.send(body("x") + tag("UserProperties", list)).isInvalid(cause)
		}
		d.send(body("x") + tag("SystemProperties", systemProperty("KEYS", "k"))).isInvalid("no system property")
		assert.Equal(t, "0 0 0", d.counts())
	})
}

func TestPropertiesFromOtherDoorsAreShownAsTheSDKsCanReadThem(t *testing.T) {
	simulate(t, func(t *testing.T, d *door) {
		_, err := d.broker.Send(t.Context(), brokertest.Root, "q1", []model.Draft{{ID: "<id>", Content: model.Content{
			Tag: "longer than MNS allows",
			Properties: []model.Property{
				{Name: "KEYS", Value: "k", System: true}, {Name: model.TraceParent, Value: "00-1", System: true},
				{Name: "any <name>", Value: "\x01"}, {Name: "flag", Value: "1", Type: model.BooleanProperty},
			},
		}}}, broker.AllOrNone)
		require.NoError(t, err)
		got := d.receive()
		assert.Subset(t, got.fields(), map[string]string{"MessageId": "<id>", "MessageTag": "longer than MNS allows"})
		assert.Equal(t, []string{"any <name> BINARY AQ==", "flag STRING 1"}, properties(got.tree, "UserProperties"))
		assert.Equal(t, []string{"traceparent STRING 00-1"}, properties(got.tree, "SystemProperties"))
	})
}
