package translate

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// ReadDraft reads a message to send. It gets traceParent, unless that is empty or it has its own.
func ReadDraft(in *wire.Draft, traceParent string) (model.Draft, error) {
	draft := model.Draft{DeduplicationID: in.DeduplicationID, DeliverAt: in.DeliverAt, Content: model.Content{
		Body: in.BodyBase64, Tag: in.Tag, OrderKey: in.OrderKey, LiteTopic: in.LiteTopic, Priority: in.Priority,
	}}
	if in.Body != "" {
		if len(in.BodyBase64) > 0 {
			return draft, model.Errorf(model.InvalidArgument, "give body or bodyBase64, not both")
		}
		draft.Body = []byte(in.Body)
	}
	if in.DelaySeconds != nil {
		draft.Delay = new(model.Seconds(*in.DelaySeconds))
	}
	draft.Properties = appendProperties(appendProperties(nil, in.Properties, false), in.SystemProperties, true)
	for name, typeName := range in.PropertyTypes {
		if err := setPropertyType(draft.Properties, name, typeName); err != nil {
			return draft, err
		}
	}
	if _, traced := draft.Property(model.TraceParent); !traced && traceParent != "" && len(draft.Properties) < model.MaxProperties {
		draft.Properties = append(draft.Properties, model.Property{Name: model.TraceParent, Value: traceParent, System: true})
	}
	for name, value := range in.Attributes {
		if jsontext.Value(value).Kind() != '{' {
			return draft, model.Errorf(model.InvalidArgument, "the attribute %.64q must be an object", name)
		}
		insert(&draft.Attributes, name, string(value))
	}
	return draft, nil
}

func appendProperties(properties []model.Property, given map[string]string, system bool) []model.Property {
	if len(given) == 0 {
		return properties
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		properties = append(properties, model.Property{Name: name, Value: given[name], System: system})
	}
	return properties
}

var propertyTypes = map[model.PropertyType]string{
	model.NumberProperty: "number", model.BooleanProperty: "boolean", model.BinaryProperty: "binary",
}

func setPropertyType(properties []model.Property, name, typeName string) error {
	i := slices.IndexFunc(properties, func(p model.Property) bool { return p.Name == name && !p.System })
	if i < 0 {
		return model.Errorf(model.InvalidArgument, "propertyTypes names %.64q, which is not among the properties", name)
	}
	for kind, known := range propertyTypes {
		if strings.EqualFold(typeName, known) {
			properties[i].Type = kind
		}
	}
	switch properties[i].Type {
	case model.TextProperty:
		return model.Errorf(model.InvalidArgument, "the type of the property %.64q must be number, boolean or binary, not %.64q", name, typeName)
	case model.BinaryProperty:
		if _, err := base64.StdEncoding.DecodeString(properties[i].Value); err != nil {
			return model.Errorf(model.InvalidArgument, "the property %.64q is binary, but has %v", name, err)
		}
	}
	return nil
}

// Message shows a message.
func Message(d model.Delivery) wire.Message {
	shown := wire.Message{
		ID: d.ID, Receipt: d.Receipt, Attempt: d.Attempts, Tag: d.Tag, Priority: d.Priority,
		OrderKey: d.OrderKey, LiteTopic: d.LiteTopic, Offset: OffsetIn(&d.Content, d.Offset), State: string(d.State),
		SentAt: d.Sent.UTC(), VisibleAt: d.Visible.UTC(), ExpiresAt: d.Expires.UTC(), FirstReceivedAt: d.FirstReceived.UTC(),
	}
	if d.State == model.Held {
		shown.Offset = nil
	}
	if utf8.Valid(d.Body) && model.FitsAsText(d.Body) {
		shown.Body = new(string(d.Body))
	} else {
		shown.BodyBase64 = d.Body
	}
	for _, property := range d.Properties {
		if property.System {
			insert(&shown.SystemProperties, property.Name, property.Value)
			continue
		}
		insert(&shown.Properties, property.Name, property.Value)
		if name, typed := propertyTypes[property.Type]; typed {
			insert(&shown.PropertyTypes, property.Name, name)
		}
	}
	for name, text := range d.Attributes {
		insert(&shown.Attributes, name, showAttribute(text))
	}
	if origin := d.Origin; origin != nil {
		shown.DeadLetter = &wire.DeadLetter{Source: origin.Name, Reason: origin.Reason, Attempts: origin.Attempts, At: origin.At.UTC()}
	}
	return shown
}

// showAttribute gives text that came by another door, and is not JSON, as a string.
func showAttribute(text string) json.RawMessage {
	if value := jsontext.Value(text); value.IsValid() {
		return json.RawMessage(value)
	}
	quoted, _ := jsontext.AppendQuote(nil, text) // it replaces what is not UTF-8
	return quoted
}

// OffsetIn returns nil for an unordered message, whose offset means nothing.
func OffsetIn(content *model.Content, offset int64) *int64 {
	if content.Key() == "" {
		return nil
	}
	return &offset
}

// insert adds to a map that stays nil while it is empty.
func insert[V any](m *map[string]V, name string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[name] = value
}
