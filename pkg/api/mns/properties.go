package mns

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/model"
)

// The system properties that say where a dead letter came from.
const (
	dlqType      = "DLQMessageType"
	dlqSource    = "DLQSourceArn"
	dlqMessageID = "DLQOriginMessageId"
)

// systemNames are all that MNS knows. The Java SDK throws on any other.
var systemNames = []string{model.TraceParent, "tracestate", "baggage", dlqType, dlqSource, dlqMessageID}

var typeNames = []string{
	model.TextProperty: "STRING", model.NumberProperty: "NUMBER", model.BooleanProperty: "BOOLEAN", model.BinaryProperty: "BINARY",
}

// sdkNumber is what both Java and Python read as a number.
var sdkNumber = regexp.MustCompile(`^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|NaN|Infinity)$`)

// propertyList is the user or the system properties of a message.
type propertyList struct {
	list, item string
	system     bool
}

var (
	userProperties   = propertyList{"UserProperties", "PropertyValue", false}
	systemProperties = propertyList{"SystemProperties", "SystemPropertyValue", true}
)

// read appends the list's properties to those given.
func (l *propertyList) read(list element, properties []model.Property) ([]model.Property, error) {
	items, err := list.items(l.item, 0, maxUserProperties)
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		property, err := readProperty(item)
		property.System = l.system
		if err = cmp.Or(err, checkProperty(&property)); err != nil {
			return nil, err
		}
		properties = append(properties, property)
	}
	return properties, nil
}

func readProperty(item element) (property model.Property, err error) {
	typeName := typeNames[model.TextProperty]
	err = item.eachField(func(field element) (err error) {
		switch string(field.name()) {
		case "Name":
			property.Name, err = field.word()
		case "Value":
			property.Value, err = field.text()
		case "Type":
			typeName, err = parseChoice("a property's Type", string(field[0].text), typeNames...)
		default:
			err = item.unknown(field)
		}
		return err
	})
	if err != nil {
		return property, err
	}
	property.Type = model.PropertyType(slices.Index(typeNames, typeName))
	if property.Type != model.TextProperty {
		property.Value = strings.TrimSpace(property.Value)
	}
	return property, nil
}

func checkProperty(p *model.Property) (err error) {
	if p.System && (!slices.Contains(systemNames, p.Name) || p.Type != model.TextProperty) {
		return invalidArgument.errorf("%.64q is no system property: those are %v, each a STRING", p.Name, systemNames)
	}
	if p.Name == "" || len(p.Name) > model.MaxKeyLength || !spelledWith(p.Name, "_-.") || strings.Trim(p.Name, ".") != p.Name {
		return invalidArgument.errorf("the property name %.64q must be 1 to %d letters, digits and any of _-. with no dot at either end",
			p.Name, model.MaxKeyLength)
	}
	switch p.Type {
	case model.BooleanProperty:
		p.Value, err = parseChoice("the property "+p.Name, p.Value, "true", "false")
	case model.BinaryProperty:
		if _, invalid := base64.StdEncoding.DecodeString(p.Value); invalid != nil {
			err = invalidArgument.errorf("the property %s is BINARY, but has %v", p.Name, invalid)
		}
	}
	return cmp.Or(err, checkLength("the property "+p.Name, p.Value, maxPropertyLength))
}

func writeProperties(out *writer, account string, message *model.Message) {
	var user, system []model.Property
	if message.Origin != nil {
		system = []model.Property{
			{Name: dlqType, Value: "QUEUE"},
			{Name: dlqSource, Value: queueARN(account, message.Origin.Name)},
			{Name: dlqMessageID, Value: message.ID},
		}
	}
	for _, p := range message.Properties {
		if !p.System {
			user = append(user, readable(p))
		} else if slices.Contains(systemNames, p.Name) && !slices.ContainsFunc(system, func(s model.Property) bool { return s.Name == p.Name }) {
			system = append(system, model.Property{Name: p.Name, Value: p.Value})
		}
	}
	// The PHP SDK 1.4.0 reads user properties to the end of the document, so they come last.
	systemProperties.write(out, system)
	userProperties.write(out, user)
}

// readable gives a property a type under which the SDKs can read it: one that they cannot would
// make every receive of its message throw.
func readable(p model.Property) model.Property {
	switch {
	case !carriable([]byte(p.Value)):
		p.Type, p.Value = model.BinaryProperty, base64.StdEncoding.EncodeToString([]byte(p.Value))
	case p.Type == model.NumberProperty && !sdkNumber.MatchString(p.Value),
		p.Type == model.BooleanProperty && !strings.EqualFold(p.Value, "true") && !strings.EqualFold(p.Value, "false"),
		int(p.Type) >= len(typeNames):
		p.Type = model.TextProperty
	}
	return p
}

func (l *propertyList) write(out *writer, properties []model.Property) {
	if len(properties) == 0 {
		return
	}
	out.open(l.list)
	out.raw("\n") // the Python SDK 1.2.2 crashes without white space here
	for _, p := range properties {
		out.open(l.item)
		for _, field := range [...][2]string{{"Name", p.Name}, {"Value", p.Value}, {"Type", typeNames[p.Type]}} {
			out.text(field[0], field[1])
			out.raw("\n") // the PHP SDK 1.4.0 skips whatever follows each of these
		}
		out.close(l.item)
	}
	out.close(l.list)
}
