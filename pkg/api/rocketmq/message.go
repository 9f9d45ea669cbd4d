package rocketmq

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/md5" //nolint:gosec // the one digest that all clients write alike; it only detects damage
	"encoding/hex"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/model"
)

// The system properties that keep what the core has no field for. SQL92 filters can name them.
const (
	keysProperty         = "KEYS"
	bornHostProperty     = "__BORNHOST"
	bornTimeProperty     = "BORN_TIMESTAMP"
	priorityProperty     = "PRIORITY"
	deliveryTimeProperty = "TIMER_DELIVER_MS"
)

func toDraft(message *rmqpb.Message) (draft model.Draft, err error) {
	system := message.GetSystemProperties()
	draft = model.Draft{ID: system.GetMessageId(), Content: model.Content{
		Tag: system.GetTag(), OrderKey: system.GetMessageGroup(), LiteTopic: system.GetLiteTopic(),
		// RocketMQ's lowest priority is 0 and higher numbers go first. In the core, 1 goes first.
		Priority: max(model.DefaultPriority-int(system.GetPriority()), model.HighestPriority),
	}}
	if draft.Body, err = unpack(message.GetBody(), system.GetBodyEncoding()); err != nil {
		return draft, err
	}
	if draft.Properties, err = toProperties(message); err != nil {
		return draft, err
	}
	if due := system.GetDeliveryTimestamp(); due != nil {
		setDeliveryTime(&draft, due.AsTime())
	}
	return draft, checkDraft(&draft, system)
}

// setDeliveryTime delays a message or, beyond the longest delay, holds it.
func setDeliveryTime(draft *model.Draft, due time.Time) {
	if delay := max(time.Until(due), 0); delay <= model.MaxDelay {
		draft.Delay = &delay
		return
	}
	draft.DeliverAt = due
	draft.Properties = append(draft.Properties, model.Property{Name: deliveryTimeProperty, Value: strconv.FormatInt(due.UnixMilli(), 10), System: true})
}

func unpack(body []byte, encoding rmqpb.Encoding) ([]byte, error) {
	if encoding != rmqpb.Encoding_GZIP {
		return body, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(body))
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(reader, model.MaxBodyLimit+1))
	}
	if err != nil {
		return nil, refusal(rmqpb.Code_MESSAGE_CORRUPTED, "the body is marked as GZIP but cannot be unpacked: %v", err)
	}
	return body, nil
}

func toProperties(message *rmqpb.Message) ([]model.Property, error) {
	user, system := message.GetUserProperties(), message.GetSystemProperties()
	if err := model.InRange("the number of properties", len(user), 0, model.MaxProperties); err != nil {
		return nil, as(rmqpb.Code_MESSAGE_PROPERTIES_TOO_LARGE, err)
	}
	properties := make([]model.Property, 0, len(user)+3)
	for name, value := range user {
		properties = append(properties, model.Property{Name: name, Value: value})
	}
	slices.SortFunc(properties, func(a, b model.Property) int { return cmp.Compare(a.Name, b.Name) })
	keep := func(name, value string) {
		if value != "" {
			properties = append(properties, model.Property{Name: name, Value: value, System: true})
		}
	}
	keep(keysProperty, strings.Join(system.GetKeys(), " "))
	keep(model.TraceParent, system.GetTraceContext())
	keep(bornHostProperty, system.GetBornHost())
	if born := system.GetBornTimestamp(); born.IsValid() {
		keep(bornTimeProperty, strconv.FormatInt(born.AsTime().UnixMilli(), 10))
	}
	if system != nil && system.Priority != nil {
		keep(priorityProperty, strconv.Itoa(int(system.GetPriority())))
	}
	return properties, nil
}

// checkDraft applies the protocol's rules and the core's, and reports each with the protocol's code.
func checkDraft(draft *model.Draft, system *rmqpb.SystemProperties) error {
	switch kind := system.GetMessageType(); {
	case len(draft.Body) == 0:
		return refusal(rmqpb.Code_MESSAGE_BODY_EMPTY, "the message body is empty")
	case len(draft.Body) > model.MaxBodyLimit:
		return refusal(rmqpb.Code_MESSAGE_BODY_TOO_LARGE, "a message body may have %d bytes", model.MaxBodyLimit)
	case strings.Contains(draft.Tag, "|") || draft.Tag != "" && strings.TrimSpace(draft.Tag) == "":
		return refusal(rmqpb.Code_ILLEGAL_MESSAGE_TAG, "a tag cannot be blank or hold '|'")
	case system.GetPriority() < 0:
		return refusal(rmqpb.Code_BAD_REQUEST, "a priority cannot be negative")
	case kind == rmqpb.MessageType_FIFO && draft.OrderKey == "":
		return refusal(rmqpb.Code_ILLEGAL_MESSAGE_GROUP, "a FIFO message needs a message group")
	case kind == rmqpb.MessageType_DELAY && system.GetDeliveryTimestamp() == nil:
		return refusal(rmqpb.Code_ILLEGAL_DELIVERY_TIME, "a DELAY message needs a delivery time")
	case time.Until(draft.DeliverAt) > model.MaxHold:
		return refusal(rmqpb.Code_ILLEGAL_DELIVERY_TIME, "the delivery time may be at most %d days ahead", model.MaxHold/model.Day)
	case kind == rmqpb.MessageType_LITE || draft.LiteTopic != "":
		if err := model.CheckLiteTopic(draft.LiteTopic); err != nil {
			return as(rmqpb.Code_ILLEGAL_LITE_TOPIC, err)
		}
	}
	err := draft.Check(model.MaxBodyLimit)
	if model.CodeOf(err) == model.TooLarge {
		return as(rmqpb.Code_MESSAGE_PROPERTIES_TOO_LARGE, err)
	}
	if err == nil {
		return nil
	}
	return cmp.Or(
		as(rmqpb.Code_ILLEGAL_MESSAGE_TAG, model.CheckLabel("the tag", draft.Tag)),
		as(rmqpb.Code_ILLEGAL_MESSAGE_GROUP, model.CheckLabel("the message group", draft.OrderKey)),
		as(rmqpb.Code_ILLEGAL_MESSAGE_ID, model.CheckLabel("the message id", draft.ID)),
		err,
	)
}

func fromDelivery(topic *rmqpb.Resource, delivery *model.Delivery, handle receiptHandle) *rmqpb.Message {
	sent := timestamppb.New(delivery.Sent)
	system := &rmqpb.SystemProperties{
		MessageId: delivery.ID, MessageType: rmqpb.MessageType_NORMAL,
		Tag: optional(delivery.Tag), MessageGroup: optional(delivery.OrderKey), LiteTopic: optional(delivery.LiteTopic),
		BornTimestamp: sent, StoreTimestamp: sent, StoreHost: brokerName, QueueOffset: &delivery.Offset,
		ReceiptHandle: new(handle.String()), DeliveryAttempt: new(int32(delivery.Attempts)),
	}
	message := &rmqpb.Message{Topic: topic, SystemProperties: system}
	setBody(message, delivery.Body, rmqpb.Encoding_IDENTITY)
	if delivery.Priority < model.DefaultPriority {
		system.Priority = new(int32(model.DefaultPriority - delivery.Priority))
	}
	for _, property := range delivery.Properties {
		setProperty(message, property)
	}
	if delivery.Due.After(delivery.Sent) {
		system.DeliveryTimestamp = timestamppb.New(delivery.Due)
	}
	switch {
	case system.LiteTopic != nil:
		system.MessageType = rmqpb.MessageType_LITE
	case system.MessageGroup != nil:
		system.MessageType = rmqpb.MessageType_FIFO
	case system.DeliveryTimestamp != nil:
		system.MessageType = rmqpb.MessageType_DELAY
	case system.Priority != nil:
		system.MessageType = rmqpb.MessageType_PRIORITY
	}
	return message
}

func setBody(message *rmqpb.Message, body []byte, encoding rmqpb.Encoding) {
	sum := md5.Sum(body) //nolint:gosec // see the import
	message.Body, message.SystemProperties.BodyEncoding = body, encoding
	// The digest must be in upper case, or push consumers treat the body as damaged.
	message.SystemProperties.BodyDigest = &rmqpb.Digest{Type: rmqpb.DigestType_MD5, Checksum: strings.ToUpper(hex.EncodeToString(sum[:]))}
}

// setProperty puts a property in its own field or, if the protocol has none, among the user's.
func setProperty(message *rmqpb.Message, property model.Property) {
	if property.System && setSystemProperty(message.SystemProperties, property.Name, property.Value) {
		return
	}
	if message.UserProperties == nil {
		message.UserProperties = map[string]string{}
	}
	if _, taken := message.UserProperties[property.Name]; !taken || !property.System {
		message.UserProperties[property.Name] = property.Value
	}
}

func setSystemProperty(system *rmqpb.SystemProperties, name, value string) (known bool) {
	switch name {
	case keysProperty:
		system.Keys = strings.Fields(value)
	case model.TraceParent:
		system.TraceContext = new(value)
	case bornHostProperty:
		system.BornHost = value
	case bornTimeProperty:
		if millis, err := strconv.ParseInt(value, 10, 48); err == nil {
			system.BornTimestamp = timestamppb.New(time.UnixMilli(millis))
		}
	case deliveryTimeProperty:
		if millis, err := strconv.ParseInt(value, 10, 48); err == nil {
			system.DeliveryTimestamp = timestamppb.New(time.UnixMilli(millis))
		}
	case priorityProperty:
		if priority, err := strconv.ParseInt(value, 10, 32); err == nil {
			system.Priority = new(int32(priority))
		}
	default:
		return false
	}
	return true
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return new(text)
}

func toFilter(expression *rmqpb.FilterExpression) *model.Filter {
	if expression == nil {
		return nil
	}
	filter := &model.Filter{Type: model.TagFilter, Expression: expression.GetExpression()}
	if expression.GetType() == rmqpb.FilterType_SQL {
		filter.Type = model.SQLFilter
	}
	return filter
}
