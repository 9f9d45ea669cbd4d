package lane

import (
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kurir-mq/kurir/pkg/model"
)

// A stored message is in the protobuf wire format, so a later version can add fields. These numbers
// are the stored format. Empty and zero fields are left out; times are Unix milliseconds.
const (
	fieldID protowire.Number = iota + 1
	fieldBody
	fieldTag
	fieldProperty
	fieldAttribute
	fieldOrderKey
	fieldLiteTopic
	fieldPriority
	fieldSent
	fieldDue
	fieldExpires
	fieldOffset
	fieldLiteEpoch
	fieldOrigin
	fieldRetained
)

// The fields of a property, an attribute and an origin.
const (
	fieldName protowire.Number = iota + 1
	fieldValue
	fieldType
	fieldSystem
	fieldSource
	fieldAttempts
	fieldAt
	fieldNote
)

var errDamaged = errors.New("a stored message is damaged")

// Encode returns the stored form of a message. Generated code takes twice as long: see BenchmarkCodec.
func Encode(m *model.Message) []byte {
	b := make([]byte, 0, len(m.Body)+128)
	b = appendText(b, fieldID, m.ID)
	b = appendText(b, fieldBody, m.Body)
	b = appendText(b, fieldTag, m.Tag)
	for _, p := range m.Properties {
		property := appendNumber(appendPair(p.Name, p.Value), fieldType, uint64(p.Type))
		b = appendText(b, fieldProperty, appendNumber(property, fieldSystem, protowire.EncodeBool(p.System)))
	}
	for name, value := range m.Attributes {
		b = appendText(b, fieldAttribute, appendPair(name, value))
	}
	b = appendText(b, fieldOrderKey, m.OrderKey)
	b = appendText(b, fieldLiteTopic, m.LiteTopic)
	b = appendNumber(b, fieldPriority, uint64(m.Priority))
	b = appendNumber(b, fieldSent, millis(m.Sent))
	b = appendNumber(b, fieldDue, millis(m.Due))
	b = appendNumber(b, fieldExpires, millis(m.Expires))
	b = appendNumber(b, fieldOffset, uint64(m.Offset))
	b = appendNumber(b, fieldLiteEpoch, m.LiteEpoch)
	b = appendNumber(b, fieldRetained, millis(m.RetainedFrom))
	if o := m.Origin; o != nil {
		origin := appendText(appendPair(o.Name, o.Reason), fieldSource, o.Source[:])
		origin = appendText(appendNumber(origin, fieldAttempts, uint64(o.Attempts)), fieldNote, o.Note)
		b = appendText(b, fieldOrigin, appendNumber(origin, fieldAt, millis(o.At)))
	}
	return b
}

// Decode reads what Encode wrote. The message's body is part of payload.
func Decode(payload []byte) (model.Message, error) {
	var m model.Message
	err := eachField(payload, func(field protowire.Number, number uint64, text []byte) error {
		switch field {
		case fieldID:
			m.ID = string(text)
		case fieldBody:
			m.Body = slices.Clip(text)
		case fieldTag:
			m.Tag = string(text)
		case fieldOrderKey:
			m.OrderKey = string(text)
		case fieldLiteTopic:
			m.LiteTopic = string(text)
		case fieldPriority:
			m.Priority = int(number)
		case fieldSent:
			m.Sent = fromMillis(number)
		case fieldDue:
			m.Due = fromMillis(number)
		case fieldExpires:
			m.Expires = fromMillis(number)
		case fieldRetained:
			m.RetainedFrom = fromMillis(number)
		case fieldOffset:
			m.Offset = int64(number)
		case fieldLiteEpoch:
			m.LiteEpoch = number
		case fieldProperty, fieldAttribute, fieldOrigin:
			return decodeNested(&m, field, text)
		}
		return nil
	})
	if err == nil && m.ID == "" {
		err = errDamaged
	}
	return m, err
}

func decodeNested(m *model.Message, field protowire.Number, encoded []byte) error {
	var numbers [fieldNote + 1]uint64
	var texts [fieldNote + 1][]byte
	err := eachField(encoded, func(field protowire.Number, number uint64, text []byte) error {
		if field <= fieldNote {
			numbers[field], texts[field] = number, text
		}
		return nil
	})
	name, value := string(texts[fieldName]), string(texts[fieldValue])
	switch field {
	case fieldProperty:
		m.Properties = append(m.Properties, model.Property{
			Name: name, Value: value, Type: model.PropertyType(numbers[fieldType]), System: numbers[fieldSystem] != 0,
		})
	case fieldAttribute:
		if m.Attributes == nil {
			m.Attributes = map[string]string{}
		}
		m.Attributes[name] = value
	default:
		m.Origin = &model.Origin{
			Name: name, Reason: value, Attempts: int(numbers[fieldAttempts]), At: fromMillis(numbers[fieldAt]),
			Note: append([]byte(nil), texts[fieldNote]...),
		}
		copy(m.Origin.Source[:], texts[fieldSource])
	}
	return err
}

func eachField(b []byte, visit func(field protowire.Number, number uint64, text []byte) error) error {
	for len(b) > 0 {
		field, kind, n := protowire.ConsumeTag(b)
		if n < 0 {
			return errDamaged
		}
		b = b[n:]
		var number uint64
		var text []byte
		switch kind {
		case protowire.VarintType:
			number, n = protowire.ConsumeVarint(b)
		case protowire.BytesType:
			text, n = protowire.ConsumeBytes(b)
		default:
			n = protowire.ConsumeFieldValue(field, kind, b)
		}
		if n < 0 {
			return errDamaged
		}
		if err := visit(field, number, text); err != nil {
			return err
		}
		b = b[n:]
	}
	return nil
}

func appendPair(name, value string) []byte {
	return appendText(appendText(nil, fieldName, name), fieldValue, value)
}

func appendText[T string | []byte](b []byte, field protowire.Number, text T) []byte {
	if len(text) == 0 {
		return b
	}
	b = protowire.AppendTag(b, field, protowire.BytesType)
	return append(protowire.AppendVarint(b, uint64(len(text))), text...)
}

func appendNumber(b []byte, field protowire.Number, number uint64) []byte {
	if number == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), number)
}

func millis(t time.Time) uint64 { return uint64(max(t.UnixMilli(), 0)) }

func fromMillis(ms uint64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(ms))
}
