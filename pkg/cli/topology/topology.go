// Package topology keeps a server's queues, topics, subscriptions, groups, schedules and SMS templates in a
// YAML file. It reads such a file, plans and applies the difference, and writes one.
package topology

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Ref names a resource. Topic is set for a subscription or a group, and Topic or Queue for a schedule.
type Ref struct {
	Kind  model.Kind `json:"kind"`
	Topic string     `json:"topic,omitzero"`
	Queue string     `json:"queue,omitzero"`
	Name  string     `json:"name"`
}

func (r Ref) String() string { return string(r.Kind) + " " + r.Path() }

// Path returns the name as commands take it.
func (r Ref) Path() string {
	if parent := r.parent(); r.Kind == model.ScheduleKind {
		return string(parent.Kind) + "/" + parent.Name + "/" + r.Name
	}
	return strings.TrimPrefix(r.Topic+"/"+r.Name, "/")
}

// parent returns the queue or topic that r is a part of. It has no name if r is not a part.
func (r Ref) parent() Ref {
	if r.Queue != "" {
		return queueRef(r.Queue)
	}
	return topicRef(r.Topic)
}

// part names a part of a queue or topic or, if r is zero, a resource that is not a part.
func (r Ref) part(kind model.Kind, name string) Ref {
	if r.Kind == model.QueueKind {
		return Ref{Kind: kind, Queue: r.Name, Name: name}
	}
	return Ref{Kind: kind, Topic: r.Name, Name: name}
}

// partKinds lists what a queue and a topic can have.
var partKinds = map[model.Kind][]model.Kind{
	model.QueueKind: {model.ScheduleKind}, model.TopicKind: {model.SubscriptionKind, model.GroupKind, model.ScheduleKind},
}

func queueRef(name string) Ref { return Ref{Kind: model.QueueKind, Name: name} }
func topicRef(name string) Ref { return Ref{Kind: model.TopicKind, Name: name} }

// kinds are in the order in which they can be created.
var kinds = []model.Kind{model.TemplateKind, model.QueueKind, model.TopicKind, model.SubscriptionKind, model.GroupKind, model.ScheduleKind}

// sections are the keys under which the kinds are listed.
var sections = map[model.Kind]string{
	model.TemplateKind: "templates", model.QueueKind: "queues", model.TopicKind: "topics",
	model.SubscriptionKind: "subscriptions", model.GroupKind: "groups", model.ScheduleKind: "schedules",
}

// Topology is a set of resources, from a file or from a server.
type Topology struct {
	file      string
	resources map[Ref]*resource
}

type resource struct {
	Ref
	// settings points to the kind's settings type in package wire. While a file is read it holds
	// what the file gives, and afterwards every setting.
	settings any
	// version is the server's. A file has none.
	version string
	// line is that of the name, and lines those of the settings that the file gives.
	line  int
	lines map[string]int
	// secretEndpoint is set if the endpoint has a part from the environment.
	secretEndpoint bool
}

func (t *Topology) sorted() []*resource {
	return slices.SortedFunc(maps.Values(t.resources), func(a, b *resource) int {
		return cmp.Or(cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)),
			cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Name, b.Name))
	})
}

// problems collects what is wrong with a file, so that one run shows it all.
type problems struct {
	found []problem
}

type problem struct {
	line int
	text string
}

func (p *problems) add(line int, format string, args ...any) {
	const most = 1000
	if len(p.found) < most {
		p.found = append(p.found, problem{line, fmt.Sprintf(format, args...)})
	}
}

// about adds a problem at the line of a setting, or else at that of the resource.
func (p *problems) about(r *resource, setting, format string, args ...any) {
	p.add(cmp.Or(r.lines[setting], r.line), "%v: %s", r.Ref, fmt.Sprintf(format, args...))
}

func (p *problems) err(file string) error {
	const shown = 20
	slices.SortFunc(p.found, func(a, b problem) int { return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.text, b.text)) })
	var all []error
	for i, found := range slices.Compact(p.found) {
		if i == shown {
			all = append(all, errors.New("and more"))
			break
		}
		all = append(all, fmt.Errorf("%s:%d: %s", file, found.line, found.text))
	}
	return errors.Join(all...)
}
