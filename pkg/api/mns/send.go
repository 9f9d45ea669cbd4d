package mns

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/kurir-mq/kurir/pkg/broker"
	"github.com/kurir-mq/kurir/pkg/model"
)

const base64Encoding = "base64"

// submission is a Message element. Text is its MessageBody, which the MD5 in the answer is of.
type submission struct {
	*model.Draft
	text    []byte
	hasBody bool
	encoded bool
	result  broker.Sent
}

func (s *submission) read(message element) (err error) {
	if err := message.eachField(func(field element) error { return s.readField(message, field) }); err != nil {
		return err
	}
	if !s.hasBody {
		return invalidArgument.errorf("a Message needs a MessageBody")
	}
	s.Body = s.text
	if s.encoded {
		if s.Body, err = base64.StdEncoding.AppendDecode(nil, s.text); err != nil {
			return invalidArgument.errorf("MessageBody is marked as base64, but has %v", err)
		}
	}
	if len(s.Body) > maxBodyBytes {
		return invalidArgument.errorf("the message body has %d bytes; the limit of the MNS API is %d", len(s.Body), maxBodyBytes)
	}
	return checkLength("MessageTag", s.Tag, maxTagLength)
}

func (s *submission) readField(message, field element) (err error) {
	var n int64
	switch string(field.name()) {
	case "MessageBody":
		s.hasBody = true
		s.text, err = field.bytes()
	case "DelaySeconds":
		n, err = field.number("DelaySeconds", 0, maxDelay)
		s.Delay = new(model.Seconds(n))
	case "Priority":
		s.Priority, err = readPriority(field)
	case "MessageTag":
		s.Tag, err = field.text()
	case "MessageGroupId":
		s.OrderKey, err = field.text()
	case "DeduplicationId":
		s.DeduplicationID, err = field.text()
	case "MessageBodyEncoding":
		s.encoded = true
		_, err = parseChoice("MessageBodyEncoding", string(field[0].text), base64Encoding)
	case "MessageAttributes":
		s.Attributes, err = readAttributes(field)
	case userProperties.list:
		s.Properties, err = userProperties.read(field, s.Properties)
	case systemProperties.list:
		s.Properties, err = systemProperties.read(field, s.Properties)
	default:
		err = message.unknown(field)
	}
	return err
}

func readPriority(field element) (int, error) {
	text, err := field.word()
	if err != nil || text == "0" { // the Go SDK sends 0 for no priority
		return 0, err
	}
	priority, err := parseNumber("Priority", text, model.HighestPriority, model.LowestPriority)
	return int(priority), err
}

var attributeNames = []string{"DirectMail", "DirectSMS", "Push", "DM", "DYSMS", "Dayu", "WebSocket"}

func readAttributes(list element) (map[string]string, error) {
	attributes := map[string]string{}
	return attributes, list.eachField(func(field element) error {
		name := string(field.name())
		if !slices.Contains(attributeNames, name) {
			return list.unknown(field)
		}
		text, err := field.word()
		if text == "" {
			return err
		}
		if !json.Valid([]byte(text)) {
			return invalidArgument.errorf("the message attribute %s must hold JSON", name)
		}
		attributes[name] = text
		return nil
	})
}

type submitFunc func(context.Context, model.Caller, string, []model.Draft, broker.BatchMode) ([]broker.Sent, error)

func (c *call) sendMessage(ctx context.Context) error { return c.submit(ctx, c.host.Broker.Send) }

func (c *call) publishMessage(ctx context.Context) error { return c.submit(ctx, c.host.Broker.Publish) }

func (c *call) submit(ctx context.Context, store submitFunc) error {
	drafts := make([]model.Draft, 1)
	s := submission{Draft: &drafts[0]}
	if err := s.read(c.document); err != nil {
		return err
	}
	results, err := store(ctx, c.who, c.name, drafts, broker.AllOrNone)
	if err != nil {
		return err
	}
	s.result = results[0]
	c.reply(http.StatusCreated, "Message")
	c.writeSent(&s, true)
	return nil
}

func (c *call) writeSent(s *submission, inFull bool) {
	c.out.text("MessageId", s.result.ID)
	c.out.bodyMD5(s.text)
	if inFull {
		c.out.optional("ReceiptHandle", s.result.Receipt)
		c.out.optional("MessageGroupId", s.OrderKey)
		c.out.optional("DeduplicationId", s.DeduplicationID)
	}
}

func (c *call) batchSendMessage(ctx context.Context) error {
	batch, drafts, err := readBatch(c.document)
	if err != nil {
		return err
	}
	var results []broker.Sent
	if len(drafts) > 0 {
		if results, err = c.host.Broker.Send(ctx, c.who, c.name, drafts, broker.EachAlone); err != nil {
			return err
		}
	}
	var firstErr error
	for i := range batch {
		if batch[i].result.Err == nil {
			batch[i].result, results = results[0], results[1:]
		}
		firstErr = cmp.Or(firstErr, batch[i].result.Err)
	}
	c.reply(http.StatusCreated, "Messages")
	if firstErr != nil {
		c.status = http.StatusInternalServerError
	}
	for i := range batch {
		c.out.open("Message")
		if err := batch[i].result.Err; err != nil {
			c.entryError(err)
		} else {
			// In a partial failure, the Python SDK allows no element beyond the id and the MD5.
			c.writeSent(&batch[i], firstErr == nil)
		}
		c.out.close("Message")
	}
	return nil
}

// readBatch returns every entry, with an error in the result of each bad one, and the good ones' drafts.
func readBatch(document element) ([]submission, []model.Draft, error) {
	messages, err := document.items("Message", 1, maxBatch)
	if err != nil {
		return nil, nil, err
	}
	batch, drafts, size := make([]submission, len(messages)), make([]model.Draft, 0, len(messages)), 0
	for i := range batch {
		s, good := &batch[i], len(drafts)
		drafts = append(drafts, model.Draft{})
		s.Draft = &drafts[good]
		if s.result.Err = s.read(messages[i]); s.result.Err != nil {
			s.Draft, drafts = nil, drafts[:good]
			continue
		}
		size += len(s.Body)
	}
	if size > maxBodyBytes {
		return nil, nil, invalidArgument.errorf("the bodies of the batch have %d bytes together; the limit is %d", size, maxBodyBytes)
	}
	return batch, drafts, nil
}
