package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/transport"
)

const (
	maxReceivers = 100
	maxTitle     = 256
)

// scalar is a JSON string, number or boolean, as text. SDKs differ in which they send.
type scalar string

// UnmarshalJSON implements json.Unmarshaler.
func (s *scalar) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"', 'n':
		return json.Unmarshal(data, (*string)(s))
	case '{', '[':
		return errors.New("a value must be text, a number or a boolean")
	}
	*s = scalar(data)
	return nil
}

// attributes holds the keys of every MessageAttributes element, in any letter case.
type attributes struct {
	Subject, IsHTML, MailAddress scalar

	FreeSignName, TemplateCode, Type, Receiver, PhoneNumber scalar
	SmsParams                                               json.RawMessage

	Target, TargetValue, DeviceType, PushType, Title, Body scalar
}

var attributeElements = map[model.EndpointType][]string{
	model.MailEndpoint:   {"DirectMail", "DM"},
	model.SMSEndpoint:    {"Dayu", "DirectSMS", "DYSMS"},
	model.MobileEndpoint: {"Push"},
}

func unsendable(format string, args ...any) error {
	return transport.Failf(transport.Permanent, format, args...)
}

// notices returns what each receiver of the message is sent. An error is a permanent
// *transport.Failure, or else the store's.
func (s *providerSender) notices(ctx context.Context, message *model.Message) ([]transport.Notice, error) {
	var given attributes
	for _, element := range attributeElements[s.sub.Type] {
		if text := strings.TrimSpace(message.Attributes[element]); text != "" {
			if err := json.Unmarshal([]byte(text), &given); err != nil {
				return nil, unsendable("the attribute %s is not a JSON object of plain values: %v", element, err)
			}
		}
	}
	base := transport.Notice{
		Type: s.sub.Type, Account: s.sub.Account, Topic: s.sub.Topic, Subscription: s.sub.Name,
		MessageID: message.ID, Tag: message.Tag, To: s.address, Text: string(message.Body),
	}
	if s.sub.Topic == model.EventsTopic {
		if err := spellEvent(&base, &given, message.Body); err != nil {
			return nil, unsendable("the event cannot be read: %v", err)
		}
	}
	var notices []transport.Notice
	var err error
	switch s.sub.Type {
	case model.MailEndpoint:
		base.Title = oneLine(cmp.Or(string(given.Subject), s.sub.Topic))
		base.HTML = given.IsHTML == "1" || strings.EqualFold(string(given.IsHTML), "true")
		notices, err = addressed(base, "MailAddress", split(given.MailAddress))
	case model.SMSEndpoint:
		notices, err = s.smsNotices(ctx, base, &given)
	default:
		notices, err = mobileNotices(base, &given)
	}
	for i := range notices {
		notice := &notices[i]
		if !utf8.ValidString(notice.Text) {
			return nil, unsendable("the body is not UTF-8 text, so it cannot be sent as %s", notice.Type)
		}
		notice.ID = fingerprint([]byte(strings.Join([]string{s.sub.ID.String(), message.ID, notice.To, notice.TargetValue}, "\x00")))
	}
	return notices, err
}

// spellEvent gives people an event's words in place of its JSON.
func spellEvent(notice *transport.Notice, given *attributes, body []byte) error {
	var event model.Event
	if err := json.Unmarshal(body, &event); err != nil {
		return err
	}
	given.Subject, given.Title = scalar(event.Subject()), scalar(event.Subject())
	text := []rune(event.Text)
	notice.Text = string(text[:min(len(text), maxSMSLength)])
	if notice.Type == model.MailEndpoint {
		notice.Text = event.Letter()
	}
	return nil
}

// addressed returns a notice for the subscription's own address or, if it is anonymous, for each
// that the message names in the given key.
func addressed(base transport.Notice, key string, named []string) ([]transport.Notice, error) {
	if base.To != anonymous {
		return []transport.Notice{base}, nil
	}
	if len(named) == 0 || len(named) > maxReceivers {
		return nil, unsendable("the subscription is anonymous, so the message's %s must name 1 to %d receivers, not %d", key, maxReceivers, len(named))
	}
	notices := make([]transport.Notice, len(named))
	for i, text := range named {
		var err error
		if base.To, err = parseAddress(base.Type, text); err != nil {
			return nil, unsendable("%v", err)
		}
		notices[i] = base
	}
	return notices, nil
}

func (s *providerSender) smsNotices(ctx context.Context, base transport.Notice, given *attributes) ([]transport.Notice, error) {
	base.Sender = oneLine(string(given.FreeSignName))
	named := split(cmp.Or(given.Receiver, given.PhoneNumber))
	var common map[string]scalar
	var personal map[string]map[string]scalar
	var err error
	if strings.EqualFold(string(given.Type), "multiContent") {
		personal, err = personalParameters(given.SmsParams)
		named = slices.Sorted(maps.Keys(personal))
	} else {
		err = decodeParameters(given.SmsParams, &common)
	}
	if err != nil {
		return nil, err
	}
	notices, err := addressed(base, "Receiver", named)
	if err != nil {
		return nil, err
	}
	var template *model.Template
	if code := strings.TrimSpace(string(given.TemplateCode)); code != "" {
		if template, err = s.catalog.Templates.Get(ctx, s.sub.Account, code); err != nil {
			return nil, err
		} else if template == nil {
			return nil, unsendable("there is no SMS template %.64q; store it at /v1/sms-templates/{code}", code)
		}
	}
	for i := range notices {
		notice, values := &notices[i], common
		if personal != nil {
			values = personal[notice.To]
		}
		if template != nil {
			if notice.Text, err = fillTemplate(template, values); err != nil {
				return nil, err
			}
		}
		if notice.Text == "" || utf8.RuneCountInString(notice.Text) > maxSMSLength {
			return nil, unsendable("an SMS must have 1 to %d characters", maxSMSLength)
		}
	}
	return notices, nil
}

// personalParameters reads SmsParams that hold each phone number's own values.
func personalParameters(raw json.RawMessage) (map[string]map[string]scalar, error) {
	var given map[string]map[string]scalar
	if err := decodeParameters(raw, &given); err != nil {
		return nil, err
	}
	byNumber := map[string]map[string]scalar{}
	for text, values := range given {
		number, err := parseAddress(model.SMSEndpoint, text)
		if err != nil {
			return nil, unsendable("%v", err)
		}
		byNumber[number] = values
	}
	return byNumber, nil
}

// decodeParameters reads SmsParams, which SDKs send as JSON inside a string.
func decodeParameters(raw json.RawMessage, into any) error {
	var quoted string
	if json.Unmarshal(raw, &quoted) == nil {
		raw = json.RawMessage(quoted)
	}
	if len(raw) == 0 {
		return nil
	}
	if err := json.Unmarshal(raw, into); err != nil {
		return unsendable("SmsParams is not a JSON object of the shape that Type calls for: %v", err)
	}
	return nil
}

func mobileNotices(base transport.Notice, given *attributes) ([]transport.Notice, error) {
	base.Title, base.Text = oneLine(string(given.Title)), cmp.Or(string(given.Body), base.Text)
	base.Target = strings.ToUpper(strings.TrimSpace(string(given.Target)))
	base.DeviceType, base.PushType = string(given.DeviceType), string(given.PushType)
	if base.Target == "ALL" || base.Target == "" && given.TargetValue == "" {
		return []transport.Notice{base}, nil
	}
	base.Target = cmp.Or(base.Target, "DEVICE")
	values := split(given.TargetValue)
	if len(values) == 0 || len(values) > maxReceivers {
		return nil, unsendable("TargetValue must name 1 to %d receivers, not %d", maxReceivers, len(values))
	}
	notices := make([]transport.Notice, len(values))
	for i, value := range values {
		notices[i] = base
		notices[i].TargetValue = value
	}
	return notices, nil
}

func split(list scalar) []string {
	var items []string
	for item := range strings.SplitSeq(string(list), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// oneLine makes text safe for a header.
func oneLine(text string) string {
	line := []rune(strings.Join(strings.FieldsFunc(text, unicode.IsControl), " "))
	return string(line[:min(len(line), maxTitle)])
}
