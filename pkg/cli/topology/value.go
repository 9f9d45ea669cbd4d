package topology

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// The settings that need more than their type tells.
const (
	endpointKey        = "endpoint"
	filterKey          = "filter"
	headersKey         = "headers"
	typeKey            = "type"
	startKey           = "start"
	deadLetterQueueKey = "deadLetterQueue"
)

// setting stores e in the field that it names. Parts are the sections that it could have named.
func (p *parser) setting(r *resource, settings any, e entry, parts []model.Kind) {
	var known []string
	for _, s := range setting.Of(settings) {
		if !strings.EqualFold(s.Name, e.key) {
			known = append(known, s.Name)
			continue
		}
		if settings == r.settings {
			r.lines[s.Name] = e.line
		}
		if value, err := p.value(r, s.Declaration, e.value); err != nil {
			p.add(e.line, "%v: %s: %v", r.Ref, s.Name, err)
		} else {
			s.Set(value)
		}
		return
	}
	for _, kind := range parts {
		known = append(known, sections[kind])
	}
	p.add(e.line, "%v: unknown key %.64q; the keys here are: %s", r.Ref, e.key, strings.Join(known, ", "))
}

func (p *parser) value(r *resource, d *setting.Declaration, node *yaml.Node) (any, error) {
	switch {
	case d.Kind == setting.Filter:
		return p.filter(r, node)
	case d.Kind == setting.Draft:
		return p.draft(node)
	case d.Kind == setting.Pairs:
		return p.headers(r, node), nil
	case d.Kind == setting.SecondsList && node.Kind == yaml.SequenceNode:
		return p.secondsList(node)
	}
	text, err := scalar(node)
	if err != nil {
		return nil, err
	}
	if d.Name == endpointKey {
		r.secretEndpoint = reference.MatchString(text)
	}
	if d.Name == endpointKey || d.Secret {
		return p.expand(text)
	}
	return parseValue(d, text)
}

func (p *parser) filter(r *resource, node *yaml.Node) (filter wire.Filter, err error) {
	if node.Kind != yaml.MappingNode {
		return filter, errors.New("expected {type: TAG or SQL92, expression: ...}")
	}
	for _, e := range p.entries(node, strings.ToLower) {
		p.setting(r, &filter, e, nil)
	}
	return filter, nil
}

func (p *parser) headers(r *resource, node *yaml.Node) map[string]string {
	headers := map[string]string{}
	for _, e := range p.entries(node, strings.ToLower) {
		text, err := scalar(e.value)
		if err == nil {
			headers[e.key], err = p.expand(text)
		}
		if err != nil {
			p.add(e.line, "%v: the header %.64s: %v", r.Ref, e.key, err)
		}
	}
	return headers
}

func (p *parser) secondsList(node *yaml.Node) ([]int64, error) {
	list := []int64{}
	p.entriesSeen += len(node.Content)
	if p.entriesSeen > maxEntries {
		return list, nil // Parse refuses the file
	}
	for _, item := range node.Content {
		var gap units.Seconds
		text, err := scalar(resolve(item))
		if err == nil {
			err = gap.UnmarshalText([]byte(text))
		}
		if err != nil {
			return nil, err
		}
		list = append(list, int64(gap))
	}
	return list, nil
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

func parseValue(d *setting.Declaration, text string) (any, error) {
	switch d.Kind {
	case setting.Text:
		choice, found := d.Choice(text)
		if !found && d.Choices != nil {
			return nil, fmt.Errorf("%.64q is not one of %s", text, strings.Join(d.Choices, ", "))
		}
		return choice, nil
	case setting.Number:
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("%.64q is not a whole number", text)
		}
		return n, nil
	case setting.Switch:
		var on bool
		if (&yaml.Node{Kind: yaml.ScalarNode, Value: strings.ToLower(strings.TrimSpace(text))}).Decode(&on) != nil || text == "" {
			return nil, fmt.Errorf("%.64q is neither true nor false", text)
		}
		return on, nil
	default:
		withUnit := reflect.New(units.TypeOf(d.Kind))
		err := withUnit.Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
		return withUnit.Elem().Interface(), err
	}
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
