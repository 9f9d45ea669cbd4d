package topology

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Limits of a file. Aliases count each time they are used.
const (
	MaxFileBytes = 16 << 20
	maxEntries   = 1_000_000
	maxMerges    = 16
)

var syntaxHints = strings.NewReplacer("yaml: ", "",
	"cannot start any token", "cannot start any token, such as a tab in the indentation, a ``` fence, or an @ outside quotes",
	"did not find expected alphabetic or numeric character", "a value that starts with * or &, as a cron expression may, needs quotes")

// Parse reads and checks a topology file, whose name is for errors. Each error has a line number.
// Getenv resolves ${NAME} in endpoints, signing secrets and header values.
func Parse(name string, in io.Reader, getenv func(string) string) (*Topology, error) {
	text, err := io.ReadAll(io.LimitReader(in, MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > MaxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, MaxFileBytes>>20)
	}
	p := &parser{getenv: getenv, topology: &Topology{file: name, resources: map[Ref]*resource{}}}
	empty := true
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s is not YAML in UTF-8: %s", name, syntaxHints.Replace(err.Error()))
		}
		for _, root := range document.Content {
			empty = empty && isNull(root)
			p.root(root)
		}
	}
	if empty { // as a failed export leaves it; pruning by it would delete everything
		return nil, fmt.Errorf("%s is empty; write {} if you mean no resources", name)
	}
	if p.entriesSeen > maxEntries {
		return nil, fmt.Errorf("%s has more than %d entries, with its aliases expanded", name, maxEntries)
	}
	if err := p.err(name); err != nil {
		return nil, err
	}
	for _, r := range p.topology.sorted() {
		p.complete(r)
	}
	return p.topology, p.err(name)
}

type parser struct {
	problems
	getenv      func(string) string
	topology    *Topology
	entriesSeen int
}

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func exact(key string) string { return key }

// entries returns a mapping's own entries, and then those that it merges in with << and does not
// override. Keys are the same if fold makes them so.
func (p *parser) entries(node *yaml.Node, fold func(string) string) []entry {
	var all []entry
	taken := map[string]bool{}
	var collect func(node *yaml.Node, depth int)
	collect = func(node *yaml.Node, depth int) {
		node = resolve(node)
		p.entriesSeen += 1 + len(node.Content)/2
		switch {
		case p.entriesSeen > maxEntries, isNull(node):
			return
		case node.Kind != yaml.MappingNode:
			p.add(node.Line, "expected entries of the form name: value here, with a plain space after the colon")
			return
		case depth > maxMerges:
			p.add(node.Line, "merges are nested more than %d deep", maxMerges)
			return
		}
		var merged []*yaml.Node
		own := map[string]int{}
		for pair := range slices.Chunk(node.Content, 2) {
			key, value := resolve(pair[0]), resolve(pair[1])
			folded := fold(key.Value)
			switch {
			case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
				merged = append(merged, value.Content...)
			case key.ShortTag() == "!!merge":
				merged = append(merged, value)
			case own[folded] != 0:
				p.add(key.Line, "%.64q is also on line %d", key.Value, own[folded])
			default:
				own[folded] = key.Line
				if !taken[folded] {
					taken[folded], all = true, append(all, entry{key.Value, key.Line, value})
				}
			}
		}
		for _, source := range merged {
			collect(source, depth+1)
		}
	}
	collect(node, 0)
	return all
}

func (p *parser) root(node *yaml.Node) {
	for _, e := range p.entries(node, strings.ToLower) {
		if !p.section(e, Ref{}, model.QueueKind, model.TopicKind, model.TemplateKind) && !strings.HasPrefix(e.key, "x-") {
			p.add(e.line, "unknown key %.64q; the keys here are: queues, topics, templates", e.key)
		}
	}
}

// section reads the resources under e, if it is the section of one of the kinds.
func (p *parser) section(e entry, parent Ref, allowed ...model.Kind) bool {
	i := slices.IndexFunc(allowed, func(kind model.Kind) bool { return strings.EqualFold(e.key, sections[kind]) })
	if i < 0 {
		return false
	}
	for _, named := range p.entries(e.value, exact) {
		p.resource(parent.part(allowed[i], named.key), named)
	}
	return true
}

func (p *parser) resource(ref Ref, named entry) {
	if err := model.CheckName(ref.Kind, ref.Name); err != nil {
		p.add(named.line, "%v", err)
		return
	}
	r := &resource{Ref: ref, settings: blank(ref.Kind), line: named.line, lines: map[string]int{}}
	if earlier := p.topology.resources[ref]; earlier != nil {
		p.add(r.line, "the %v is also on line %d", ref, earlier.line)
	}
	p.topology.resources[ref] = r
	parts := partKinds[ref.Kind]
	for _, e := range p.entries(named.value, strings.ToLower) {
		if !p.section(e, ref, parts...) {
			p.setting(r, r.settings, e, parts)
		}
	}
}
