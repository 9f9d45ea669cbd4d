package topology

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/cron"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

func senderOf(api *client.Client, ref Ref) client.Sender {
	if ref.Kind == model.QueueKind {
		return api.Queue(ref.Name).Sender
	}
	return api.Topic(ref.Name).Sender
}

func (t *Topology) resolveSchedule(ref Ref, given *wire.ScheduleSettings) (*wire.ScheduleSettings, error) {
	queue, topic := model.DefaultQueueSettings(), model.DefaultTopicSettings()
	admit := queue.Admit
	switch parent := t.resources[ref.parent()].settings.(type) {
	case *wire.QueueSettings:
		translate.EditQueue(parent)(&queue)
	case *wire.TopicSettings:
		translate.EditTopic(parent)(&topic)
		admit = topic.Admit
	}
	var s model.ScheduleSettings
	edit, err := translate.EditSchedule(given)
	edit(&s)
	err = cmp.Or(err, s.Complete(admit))
	// The timing is judged first, so that blame does not take its fault for the message's.
	if timetable, badTiming := cron.Check(s.Cron, s.TimeZone, time.Now()); badTiming == nil {
		s.TimeZone = timetable.Zone()
	} else if s.Cron != "" {
		err = badTiming
	}
	return new(translate.ScheduleSettings(&s)), err
}

// draft reads a schedule's message: its fields, or its body alone.
func (p *parser) draft(node *yaml.Node) (draft wire.Draft, err error) {
	if node.Kind != yaml.MappingNode {
		draft.Body, err = scalar(node)
		return draft, err
	}
	for _, e := range p.entries(node, strings.ToLower) {
		if err := p.draftField(&draft, e); err != nil {
			return draft, fmt.Errorf("%.64s: %w", e.key, err)
		}
	}
	return draft, nil
}

func (p *parser) draftField(draft *wire.Draft, e entry) (err error) {
	key := strings.ToLower(e.key)
	text, notScalar := scalar(e.value)
	if field := map[string]*string{"body": &draft.Body, "tag": &draft.Tag, "orderkey": &draft.OrderKey, "litetopic": &draft.LiteTopic}[key]; field != nil {
		*field = text
		return notScalar
	}
	switch key {
	case "bodybase64":
		draft.BodyBase64, err = base64.StdEncoding.DecodeString(text)
		return cmp.Or(notScalar, err)
	case "priority":
		if draft.Priority, err = strconv.Atoi(strings.TrimSpace(text)); err != nil {
			return errors.New("expected a whole number")
		}
	case "properties":
		draft.Properties, err = readPairs(p, e.value, scalar)
	case "systemproperties":
		draft.SystemProperties, err = readPairs(p, e.value, scalar)
	case "attributes":
		draft.Attributes, err = readPairs(p, e.value, jsonOf)
	default:
		err = errors.New("unknown key; the keys here are: body, bodyBase64, tag, properties, systemProperties, attributes, priority, orderKey, liteTopic")
	}
	return err
}

func readPairs[V any](p *parser, node *yaml.Node, read func(*yaml.Node) (V, error)) (pairs map[string]V, err error) {
	pairs = map[string]V{}
	for _, e := range p.entries(node, exact) {
		if pairs[e.key], err = read(e.value); err != nil {
			return nil, fmt.Errorf("%.64s: %w", e.key, err)
		}
	}
	return pairs, nil
}

// jsonOf reads an object, written in YAML or as JSON text.
func jsonOf(node *yaml.Node) (json.RawMessage, error) {
	if node.Kind == yaml.ScalarNode {
		return json.Marshal(json.RawMessage(node.Value))
	}
	keepAsTyped(node, map[*yaml.Node]bool{})
	var object map[string]any
	if err := node.Decode(&object); err != nil {
		return nil, err
	}
	return json.Marshal(object)
}

// keepAsTyped marks as text what YAML reads as a number or a time and JSON would not: a key, or a
// value such as +62812 or 007.
func keepAsTyped(node *yaml.Node, seen map[*yaml.Node]bool) {
	if seen[node] {
		return
	}
	seen[node] = true
	for i, child := range node.Content {
		child = resolve(child)
		switch child.ShortTag() {
		case "!!int", "!!float", "!!timestamp":
			if isKey := node.Kind == yaml.MappingNode && i%2 == 0; isKey || !json.Valid([]byte(child.Value)) {
				child.Tag = "!!str"
			}
		default:
			keepAsTyped(child, seen)
		}
	}
}

func showDraft(draft wire.Draft) string {
	encoded, _ := json.Marshal(draft) // cannot fail: its attributes have been read as JSON
	return string(encoded)
}

func exportDraft(draft wire.Draft) *yaml.Node {
	node := mapping()
	field := func(key, value string) {
		if value != "" {
			put(node, key, text(value))
		}
	}
	pairs := func(key string, values map[string]string) {
		if len(values) > 0 {
			into := put(node, key, mapping())
			for _, name := range slices.Sorted(maps.Keys(values)) {
				put(into, name, text(values[name]))
			}
		}
	}
	field("body", draft.Body)
	field("bodyBase64", base64.StdEncoding.EncodeToString(draft.BodyBase64))
	field("tag", draft.Tag)
	field("orderKey", draft.OrderKey)
	field("liteTopic", draft.LiteTopic)
	if draft.Priority != 0 {
		put(node, "priority", &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.Itoa(draft.Priority)})
	}
	attributes := map[string]string{}
	for name, value := range draft.Attributes {
		attributes[name] = string(value)
	}
	pairs("properties", draft.Properties)
	pairs("systemProperties", draft.SystemProperties)
	pairs("attributes", attributes)
	return node
}
