package topology

import (
	"context"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Export writes the file of the queues, topics and templates whose names start with prefix. It
// leaves out defaults and signing secrets, and masks header values, passwords and the tokens in URLs.
func Export(ctx context.Context, api *client.Client, prefix string, out io.Writer) error {
	return write(ctx, api, prefix, out, maskTokens)
}

// ExportWithTokens is Export, but leaves the paths and queries of endpoints as they are.
func ExportWithTokens(ctx context.Context, api *client.Client, prefix string, out io.Writer) error {
	return write(ctx, api, prefix, out, exact)
}

func write(ctx context.Context, api *client.Client, prefix string, out io.Writer, showEndpoint func(string) string) error {
	t, _, err := fetch(ctx, api, scope{prefix: prefix, opened: func(Ref) bool { return true }})
	if err != nil {
		return err
	}
	// The keys are those of resources, and of sections, which have no name.
	nodes := map[Ref]*yaml.Node{}
	root := mapping()
	for _, r := range t.sorted() {
		section := r.parent().part(r.Kind, "")
		if nodes[section] == nil {
			parent := root
			if r.parent().Name != "" {
				parent = nodes[r.parent()]
			}
			nodes[section] = put(parent, sections[r.Kind], mapping())
		}
		if s, is := r.settings.(*wire.SubscriptionSettings); is {
			s.Endpoint = new(showEndpoint(*s.Endpoint))
		}
		nodes[r.Ref] = put(nodes[section], r.Name, t.export(r))
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return err
	}
	return encoder.Close()
}

func mapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode} }

// text quotes whatever has a line break, since block styles do not keep every text as it is. It also
// quotes YAML's merge key, which the encoder would leave bare.
func text(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	if strings.ContainsAny(value, "\r\n") || value == "<<" {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func put(into *yaml.Node, key string, value *yaml.Node) *yaml.Node {
	into.Content = append(into.Content, text(key), value)
	return value
}

func (t *Topology) export(r *resource) *yaml.Node {
	usual := t.defaults(r.Ref)
	if s, is := usual.(*wire.SubscriptionSettings); is {
		// A URL needs no type, and the content type follows the format.
		format := r.settings.(*wire.SubscriptionSettings).Format
		s.Type, s.ContentType = new(string(model.HTTPEndpoint)), &subscriptionOf(&wire.SubscriptionSettings{Format: format}).ContentType
	}
	node, unusual := mapping(), differences(r, usual)
	for _, s := range setting.Of(r.settings) {
		if s.Kind == setting.Draft || slices.ContainsFunc(unusual, func(d Difference) bool { return d.Setting == s.Name }) {
			put(node, s.Name, exportValue(s))
		}
	}
	return node
}

func exportValue(s setting.Setting) *yaml.Node {
	node := mapping()
	switch value := s.Value().(type) {
	case wire.Filter:
		put(node, typeKey, text(value.Type))
		put(node, "expression", text(value.Expression))
	case wire.Draft:
		node = exportDraft(value)
	case map[string]string:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			put(node, name, text(keptValue))
		}
	case []int64:
		node = &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for _, n := range value {
			node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatInt(n, 10)})
		}
	case string:
		if s.Name == endpointKey {
			value = strings.ReplaceAll(value, "${", "$${")
		}
		node = text(value)
	default:
		node = &yaml.Node{Kind: yaml.ScalarNode, Value: show(s)}
	}
	return node
}
