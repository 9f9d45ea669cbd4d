package mnsaccount

import (
	"context"
	"crypto/md5" //nolint:gosec // the protocol's digest
	"encoding/base64"
	"encoding/hex"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/wire"
)

const maxBatch = 16

// Backlog is a handle on the messages of a queue.
type Backlog struct {
	account *Account
	path    string
}

// Backlog returns a handle on the messages of a queue.
func (a *Account) Backlog(queue string) Backlog {
	return Backlog{a, "/queues/" + url.PathEscape(queue)}
}

type property struct{ Name, Value, Type string }

type message struct {
	ID      string `xml:"MessageId"`
	GroupID string `xml:"MessageGroupId"`
	Body    struct {
		Text string `xml:",chardata"`
		Raw  string `xml:",innerxml"`
	} `xml:"MessageBody"`
	ReceiptHandle, MessageBodyMD5, MessageBodyEncoding, MessageTag string

	Priority int
	User     []property `xml:"UserProperties>PropertyValue"`
	System   []property `xml:"SystemProperties>SystemPropertyValue"`
}

// Receive leases a batch for the queue's visibility timeout. It is empty if nothing came in time.
func (b Backlog) Receive(ctx context.Context, wait time.Duration) ([]wire.Message, error) {
	var answer struct {
		XMLName xml.Name `xml:"Messages"`
		Message []message
	}
	path := fmt.Sprintf("%s/messages?numOfMessages=%d&waitseconds=%d", b.path, maxBatch, int(wait.Seconds()))
	if err := b.account.call(ctx, http.MethodGet, path, nil, nil, &answer); err != nil && client.CodeOf(err) != "MessageNotExist" {
		return nil, err
	}
	batch := make([]wire.Message, len(answer.Message))
	for i := range answer.Message {
		if err := answer.Message[i].read(&batch[i]); err != nil {
			return nil, fmt.Errorf("the message %s, which stays in MNS: %w", answer.Message[i].ID, err)
		}
	}
	return batch, nil
}

func (m *message) read(into *wire.Message) error {
	body, err := m.body()
	*into = wire.Message{
		ID: m.ID, Receipt: m.ReceiptHandle, BodyBase64: body, Tag: m.MessageTag, Priority: m.Priority, OrderKey: m.GroupID,
	}
	if len(m.User)+len(m.System) > 0 {
		into.Properties, into.PropertyTypes, into.SystemProperties = map[string]string{}, map[string]string{}, map[string]string{}
	}
	for _, p := range m.User {
		into.Properties[p.Name] = p.Value
		if kind := strings.ToLower(p.Type); kind != "" && kind != "string" {
			into.PropertyTypes[p.Name] = kind
		}
	}
	for _, p := range m.System {
		into.SystemProperties[p.Name] = p.Value
	}
	return err
}

// body returns the body as it is stored. Base64 that an SDK added stays, for an SDK to take off.
func (m *message) body() ([]byte, error) {
	text := m.Body.Text
	if !m.matches(text) {
		// XML turns a carriage return that is not escaped into a line feed.
		escaped := "<body>" + strings.ReplaceAll(m.Body.Raw, "\r", "&#13;") + "</body>"
		if xml.Unmarshal([]byte(escaped), &text) != nil || !m.matches(text) {
			return nil, fmt.Errorf("its body does not have the MD5 %.32q", m.MessageBodyMD5)
		}
	}
	if m.MessageBodyEncoding == "base64" {
		return base64.StdEncoding.DecodeString(text)
	}
	return []byte(text), nil
}

func (m *message) matches(text string) bool {
	sum := md5.Sum([]byte(text)) //nolint:gosec // the protocol's digest
	return strings.EqualFold(hex.EncodeToString(sum[:]), m.MessageBodyMD5)
}

// Delete deletes the messages of one batch, and fails unless all are deleted.
func (b Backlog) Delete(ctx context.Context, receipts []string) error {
	body, err := xml.Marshal(struct {
		XMLName       xml.Name
		ReceiptHandle []string
	}{xml.Name{Space: mnssign.Namespace, Local: "ReceiptHandles"}, receipts})
	if err == nil {
		err = b.account.call(ctx, http.MethodDelete, b.path+"/messages", nil, body, nil)
	}
	if err != nil {
		return fmt.Errorf("%w (if their leases ran out, raise the queue's VisibilityTimeout)", err)
	}
	return nil
}

// HandBack makes messages visible in a second, the least that MNS allows. If it cannot, their leases run out.
func (b Backlog) HandBack(ctx context.Context, receipts []string) {
	for _, receipt := range receipts {
		path := b.path + "/messages?ReceiptHandle=" + url.QueryEscape(receipt) + "&VisibilityTimeout=1"
		if b.account.call(ctx, http.MethodPut, path, nil, nil, nil) != nil {
			return
		}
	}
}

// Status counts the queue's messages.
func (b Backlog) Status(ctx context.Context) (wire.Status, error) {
	var q Queue
	err := b.account.call(ctx, http.MethodGet, b.path, nil, nil, &q)
	return wire.Status{Backlog: wire.Counts{
		Active: q.ActiveMessages, Inactive: q.InactiveMessages, Delayed: q.DelayMessages, Total: q.ActiveMessages + q.InactiveMessages + q.DelayMessages,
	}}, err
}
