package topology

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// The settings that need more than their type tells.
const (
	endpointKey        = "endpoint"
	secretKey          = "signingSecret"
	headersKey         = "headers"
	typeKey            = "type"
	contentTypeKey     = "contentType"
	startKey           = "start"
	modeKey            = "mode"
	maxBytesKey        = "maxBytes"
	deadLetterQueueKey = "deadLetterQueue"
)

// setting stores e in the field that it names. Parts are the sections that it could have named.
func (p *parser) setting(r *resource, settings any, e entry, parts []model.Kind) {
	var known []string
	for f := range fields(settings) {
		if !strings.EqualFold(f.name, e.key) {
			known = append(known, f.name)
			continue
		}
		if settings == r.settings {
			r.lines[f.name] = e.line
		}
		if err := p.value(r, f, e.value); err != nil {
			p.add(e.line, "%v: %s: %v", r.Ref, f.name, err)
		}
		return
	}
	for _, kind := range parts {
		known = append(known, sections[kind])
	}
	p.add(e.line, "%v: unknown key %.64q; the keys here are: %s", r.Ref, e.key, strings.Join(known, ", "))
}

func (p *parser) value(r *resource, f field, node *yaml.Node) error {
	switch into := f.value.Interface().(type) {
	case *wire.Filter:
		if node.Kind != yaml.MappingNode {
			return errors.New("expected {type: TAG or SQL92, expression: ...}")
		}
		for _, e := range p.entries(node, strings.ToLower) {
			p.setting(r, into, e, nil)
		}
		return nil
	case map[string]string:
		for _, e := range p.entries(node, strings.ToLower) {
			text, err := scalar(e.value)
			if err == nil {
				into[e.key], err = p.expand(text)
			}
			if err != nil {
				p.add(e.line, "%v: the header %.64s: %v", r.Ref, e.key, err)
			}
		}
		return nil
	}
	text, err := scalar(node)
	if err != nil {
		return err
	}
	if f.name == endpointKey || f.name == secretKey {
		r.secretEndpoint = r.secretEndpoint || f.name == endpointKey && reference.MatchString(text)
		if text, err = p.expand(text); err != nil {
			return err
		}
	}
	return f.set(text)
}

// scalar returns a value as it was typed, so that +62812 and 007 stay what they are.
func scalar(node *yaml.Node) (string, error) {
	if node.Kind != yaml.ScalarNode || isNull(node) {
		return "", errors.New("expected one value")
	}
	if !strings.HasPrefix(node.ShortTag(), "!!") {
		return "", fmt.Errorf("YAML reads %.64s as a tag: put the value in quotes", node.Tag)
	}
	return node.Value, nil
}

func (f field) set(text string) (err error) {
	if f.value.Kind() == reflect.Pointer {
		f.value.Set(reflect.New(f.value.Type().Elem()))
		f.value = f.value.Elem()
	}
	switch into := f.value.Addr().Interface().(type) {
	case *int64:
		return (*units.Seconds)(into).UnmarshalText([]byte(text))
	case *int:
		if f.name == maxBytesKey {
			return (*units.Bytes)(into).UnmarshalText([]byte(text))
		}
		if *into, err = strconv.Atoi(strings.TrimSpace(text)); err != nil {
			return fmt.Errorf("%.64q is not a whole number", text)
		}
	case *bool:
		if (&yaml.Node{Kind: yaml.ScalarNode, Value: strings.ToLower(strings.TrimSpace(text))}).Decode(into) != nil || text == "" {
			return fmt.Errorf("%.64q is neither true nor false", text)
		}
	case *string:
		if *into = text; f.enum == "" {
			return nil
		}
		words := strings.Split(f.enum, ",")
		i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, strings.TrimSpace(text)) })
		if i < 0 {
			return fmt.Errorf("%.64q is not one of %s", text, strings.Join(words, ", "))
		}
		*into = words[i]
	}
	return nil
}

// reference matches $${, which stands for ${, or else whatever starts like a reference.
var (
	reference     = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	wellReference = regexp.MustCompile(`^\$\{(\w+)\}$`)
)

func (p *parser) expand(text string) (expanded string, err error) {
	expanded = reference.ReplaceAllStringFunc(text, func(found string) string {
		if found == "$${" {
			return "${"
		}
		match := wellReference.FindStringSubmatch(found)
		if match == nil {
			err = errors.New("write a variable as ${NAME}, and a plain ${ as $${")
			return ""
		}
		value := strings.TrimSpace(p.getenv(match[1]))
		if value == "" {
			err = fmt.Errorf("the environment variable %s is not set", match[1])
		}
		return value
	})
	return strings.TrimSpace(expanded), err
}
