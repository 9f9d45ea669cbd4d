package endpoint

import (
	"crypto/md5" //nolint:gosec // MNS's checksum, not a protection
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/xml"
	"strings"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/model"
)

var contentTypes = map[model.Format]string{
	model.XMLFormat:        "text/xml;charset=utf-8",
	model.JSONFormat:       "application/json;charset=utf-8",
	model.SimplifiedFormat: "text/plain;charset=utf-8",
}

// notification is the envelope of the XML and JSON formats.
type notification struct {
	XMLName          xml.Name `json:"-" xml:"http://mns.aliyuncs.com/doc/v1/ Notification"`
	TopicOwner       string
	TopicName        string
	Subscriber       string
	SubscriptionName string
	MessageID        string `json:"MessageId" xml:"MessageId"`
	Message          string
	MessageEncoding  string `json:",omitempty" xml:",omitempty"`
	MessageMD5       string
	MessageTag       string `json:",omitempty" xml:",omitempty"`
	PublishTime      int64  `json:",string"`
}

// render returns the message in the subscription's format.
func render(sub *model.Subscription, message *model.Message) []byte {
	if sub.Format == model.SimplifiedFormat {
		return message.Body
	}
	n := notification{
		TopicOwner: sub.Account, TopicName: sub.Topic, Subscriber: sub.Account, SubscriptionName: sub.Name,
		MessageID: message.ID, Message: string(message.Body), MessageTag: message.Tag, PublishTime: message.Sent.UnixMilli(),
	}
	if !utf8.Valid(message.Body) || sub.Format == model.XMLFormat && strings.ContainsFunc(n.Message, outsideXML) {
		n.Message, n.MessageEncoding = base64.StdEncoding.EncodeToString(message.Body), "base64"
	}
	n.MessageMD5 = upperMD5([]byte(n.Message))
	// Neither encoder can fail on strings and a number.
	if sub.Format == model.JSONFormat {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(&n)
		return []byte(strings.TrimSuffix(text.String(), "\n"))
	}
	text, _ := xml.Marshal(&n)
	return append([]byte(`<?xml version="1.0" encoding="utf-8"?>`+"\n"), text...)
}

// Memory returns about the most bytes that a push of the message holds, with the given stored size.
func Memory(sub *model.Subscription, message *model.Message, stored int) int {
	rendered, copies := len(message.Body), 0
	if sub.Format != model.SimplifiedFormat {
		// An envelope is made in a buffer that grows, from a copy of the body, and escapes take up to six bytes.
		copies = 4
		for _, c := range message.Body {
			if c < ' ' || c == '"' || c == '\\' || c == '&' || c == '<' || c == '>' || c == '\'' {
				rendered += 5
			}
		}
	}
	if sub.Type != model.HTTPEndpoint {
		copies += 3 // by the store or the provider's client
	}
	return stored + copies*rendered
}

func outsideXML(c rune) bool {
	return c < ' ' && c != '\t' && c != '\n' && c != '\r' || c == 0xFFFE || c == 0xFFFF
}

func upperMD5(data []byte) string {
	sum := md5.Sum(data) //nolint:gosec // as above
	return strings.ToUpper(hex.EncodeToString(sum[:]))
}
