package promises_test

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rocketmqtest"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// errRefused is a door's answer that a receipt does not work. Any other error leaves the outcome unknown.
var errRefused = errors.New("the receipt was refused")

// resource is a queue, a topic, or a topic's group.
type resource struct {
	queue, topic, group string
	// liteTopics lists, with commas, those of a topic of type lite, or those that a receive names.
	liteTopics string
}

type draft struct {
	// key is the Lite topic, on a topic that has those.
	body, key, tag, deduplicationID string
	priority                        int
	delay                           time.Duration
}

type delivery struct {
	body, id, receipt string
	attempt           int
}

// door is one protocol, spoken to one server with one key. It never retries.
type door interface {
	send(ctx context.Context, to resource, drafts []draft) (ids []string, err error)
	receive(ctx context.Context, from resource, most int, wait, visibility time.Duration) ([]delivery, error)
	ack(ctx context.Context, from resource, receipt string) error
	extend(ctx context.Context, from resource, receipt string, visibility time.Duration) (next string, err error)
}

func seconds(d time.Duration) int64 { return int64(d / time.Second) }

type jsonDoor struct{ *client.Client }

func (d jsonDoor) send(ctx context.Context, to resource, drafts []draft) (ids []string, err error) {
	sender := senderOf(d.Client, to)
	var batch []wire.Draft
	for _, m := range drafts {
		one := wire.Draft{Body: m.body, OrderKey: m.key, Tag: m.tag, Priority: m.priority, DeduplicationID: m.deduplicationID, DelaySeconds: new(seconds(m.delay))}
		if to.liteTopics != "" {
			one.OrderKey, one.LiteTopic = "", m.key
		}
		batch = append(batch, one)
	}
	sent, err := sender.Send(ctx, batch...)
	for _, m := range sent {
		ids = append(ids, m.ID)
	}
	return ids, err
}

func (d jsonDoor) receiver(from resource) client.Receiver {
	if from.group != "" {
		return d.Topic(from.topic).Group(from.group).Receiver
	}
	return d.Queue(from.queue).Receiver
}

func (d jsonDoor) receive(ctx context.Context, from resource, most int, wait, visibility time.Duration) (got []delivery, err error) {
	options := wire.Receive{Max: most, WaitSeconds: seconds(wait), VisibilitySeconds: seconds(visibility)}
	if from.liteTopics != "" {
		options.LiteTopics = strings.Split(from.liteTopics, ",")
	}
	answer, err := d.receiver(from).Receive(ctx, options)
	for _, m := range answer.Messages {
		got = append(got, delivery{m.Text(), m.ID, m.Receipt, m.Attempt})
	}
	return got, err
}

func (d jsonDoor) ack(ctx context.Context, from resource, receipt string) error {
	_, err := onlyResult(d.receiver(from).Ack(ctx, receipt))
	return err
}

func (d jsonDoor) extend(ctx context.Context, from resource, receipt string, visibility time.Duration) (string, error) {
	return onlyResult(d.receiver(from).Extend(ctx, wire.Extend{Receipts: []string{receipt}, VisibilitySeconds: new(seconds(visibility))}))
}

func onlyResult(results []wire.Result, err error) (receipt string, _ error) {
	if err != nil {
		return "", err
	}
	if !results[0].OK {
		return "", errRefused
	}
	return results[0].Receipt, nil
}

// mnsDoor sends one message at a time, and leases for the queue's own visibility.
type mnsDoor struct {
	url  string
	key  mnssign.Key
	http *http.Client
}

// mnsAnswer has the fields of every answer that is used.
type mnsAnswer struct {
	Code, MessageBody, ReceiptHandle string
	ID                               string `xml:"MessageId"`
	DequeueCount                     int
	Messages                         []mnsAnswer `xml:"Message"`
}

func (d mnsDoor) call(ctx context.Context, method string, at resource, query, body string) (answer mnsAnswer, err error) {
	path := "/queues/" + at.queue
	if at.topic != "" {
		path = "/topics/" + at.topic
	}
	request, err := d.key.NewRequest(ctx, method, d.url+path+"/messages"+query, []byte(body))
	if err != nil {
		return answer, err
	}
	response, err := d.http.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusNoContent {
		return answer, err
	}
	err = xml.Unmarshal(text, &answer)
	switch {
	case answer.Code == "MessageNotExist", answer.Code == "ReceiptHandleError":
		return answer, errRefused
	case response.StatusCode >= http.StatusMultipleChoices:
		return answer, fmt.Errorf("%s %s", response.Status, answer.Code)
	}
	return answer, err
}

func (d mnsDoor) send(ctx context.Context, to resource, drafts []draft) ([]string, error) {
	m := drafts[0]
	answer, err := d.call(ctx, http.MethodPost, to, "", fmt.Sprintf("<Message><MessageBody>%s</MessageBody><DelaySeconds>%d</DelaySeconds>"+
		"<MessageGroupId>%s</MessageGroupId><DeduplicationId>%s</DeduplicationId></Message>", m.body, seconds(m.delay), m.key, m.deduplicationID))
	return []string{answer.ID}, err
}

func (d mnsDoor) receive(ctx context.Context, from resource, most int, wait, _ time.Duration) (got []delivery, err error) {
	answer, err := d.call(ctx, http.MethodGet, from, fmt.Sprintf("?numOfMessages=%d&waitseconds=%d", most, seconds(wait)), "")
	if errors.Is(err, errRefused) {
		return nil, nil
	}
	for _, m := range answer.Messages {
		got = append(got, delivery{m.MessageBody, m.ID, m.ReceiptHandle, m.DequeueCount})
	}
	return got, err
}

func (d mnsDoor) ack(ctx context.Context, from resource, receipt string) error {
	_, err := d.call(ctx, http.MethodDelete, from, "?ReceiptHandle="+url.QueryEscape(receipt), "")
	return err
}

func (d mnsDoor) extend(ctx context.Context, from resource, receipt string, visibility time.Duration) (string, error) {
	query := fmt.Sprintf("?ReceiptHandle=%s&VisibilityTimeout=%d", url.QueryEscape(receipt), seconds(visibility))
	answer, err := d.call(ctx, http.MethodPut, from, query, "")
	return answer.ReceiptHandle, err
}

// grpcDoor knows only topics and groups, and no deduplication.
type grpcDoor struct{ *rocketmqtest.Client }

func statusError(status *rmqpb.Status, err error) error {
	switch {
	case err != nil, status.GetCode() == rmqpb.Code_OK:
		return err
	case status.GetCode() == rmqpb.Code_INVALID_RECEIPT_HANDLE:
		return errRefused
	}
	return fmt.Errorf("%s: %s", status.GetCode(), status.GetMessage())
}

func (d grpcDoor) send(ctx context.Context, to resource, drafts []draft) (ids []string, err error) {
	request := &rmqpb.SendMessageRequest{}
	for _, m := range drafts {
		message := rocketmqtest.Message(to.topic, []byte(m.body))
		message.SystemProperties.MessageGroup = &m.key
		if m.delay > 0 {
			message.SystemProperties.DeliveryTimestamp = timestamppb.New(time.Now().Add(m.delay))
		}
		request.Messages = append(request.Messages, message)
	}
	response, err := d.SendMessage(ctx, request)
	for _, entry := range response.GetEntries() {
		ids = append(ids, entry.GetMessageId())
	}
	return ids, statusError(response.GetStatus(), err)
}

func (d grpcDoor) receive(ctx context.Context, from resource, most int, wait, visibility time.Duration) (got []delivery, err error) {
	request := rocketmqtest.Poll(from.topic, from.group, most, wait)
	request.InvisibleDuration = durationpb.New(visibility)
	messages, status, err := d.Receive(ctx, request)
	for _, m := range messages {
		system := m.GetSystemProperties()
		got = append(got, delivery{string(m.GetBody()), system.GetMessageId(), system.GetReceiptHandle(), int(system.GetDeliveryAttempt())})
	}
	return got, statusError(status, err)
}

func (d grpcDoor) ack(ctx context.Context, from resource, receipt string) error {
	message := rocketmqtest.Message(from.topic, nil)
	message.SystemProperties.ReceiptHandle = &receipt
	response, err := d.AckMessage(ctx, rocketmqtest.Acks(from.group, message))
	return statusError(response.GetStatus(), err)
}

func (d grpcDoor) extend(ctx context.Context, from resource, receipt string, visibility time.Duration) (string, error) {
	response, err := d.ChangeInvisibleDuration(ctx, &rmqpb.ChangeInvisibleDurationRequest{
		Topic: rocketmqtest.Named(from.topic), Group: rocketmqtest.Named(from.group),
		ReceiptHandle: receipt, InvisibleDuration: durationpb.New(visibility),
	})
	return response.GetReceiptHandle(), statusError(response.GetStatus(), err)
}
