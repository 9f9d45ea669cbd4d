package topology

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Action is what is done to a resource.
type Action string

// The actions. Resend is for a subscription that looks the same, but has secrets in the file.
const (
	Create Action = "create"
	Update Action = "update"
	Resend Action = "resend"
	Delete Action = "delete"
)

// Change is one step of a plan. For a new resource, the differences are those from the defaults.
type Change struct {
	Action Action `json:"action"`
	Ref
	Differences []Difference `json:"differences,omitzero"`

	settings any
	// version is the one that the plan saw.
	version string
	// Changes of one stage are independent, and come after those of earlier stages.
	stage, depth int
}

// Plan is what would make a server match a file.
type Plan struct {
	Changes   []Change
	Unchanged int
	// Unlisted counts the resources that only the server has and that stay, apart from their parts.
	Unlisted int
	// MoreUnlisted says that the server has too many resources to count them all.
	MoreUnlisted bool
}

// Count returns the number of changes with the action.
func (p *Plan) Count(action Action) (n int) {
	for i := range p.Changes {
		if p.Changes[i].Action == action {
			n++
		}
	}
	return n
}

// Options shape a plan.
type Options struct {
	// Prune deletes what the file does not list.
	Prune bool
	// Prefix spares the queues, topics and templates whose names do not start with it.
	Prefix string
}

type planner struct {
	problems
	Options
	file, server *Topology
	// depths holds the length of each queue's chain of dead-letter queues.
	depths map[string]int
}

// Plan compares the file with a server, and changes nothing there. It fails, with line numbers, if
// the two do not fit together.
func (t *Topology) Plan(ctx context.Context, api *client.Client, options Options) (*Plan, error) {
	within := scope{opened: func(parent Ref) bool { return t.resources[parent] != nil }}
	if !options.Prune {
		within.needed = t
	}
	server, whole, err := fetch(ctx, api, within)
	if err != nil {
		return nil, err
	}
	p, plan := &planner{Options: options, file: t, server: server, depths: map[string]int{}}, &Plan{MoreUnlisted: !whole}
	parts := map[Ref]int{}
	for _, old := range server.sorted() {
		parts[Ref{Kind: old.Kind, Topic: old.Topic}]++
		if p.pruned(old.Ref) {
			plan.Changes = append(plan.Changes, Change{Action: Delete, Ref: old.Ref, version: old.version, stage: 2*len(kinds) - slices.Index(kinds, old.Kind)})
		} else if t.resources[old.Ref] == nil {
			plan.Unlisted++
		}
	}
	for _, r := range t.sorted() {
		change := p.compare(r)
		if change.Action == Create {
			siblings := Ref{Kind: r.Kind, Topic: r.Topic}
			parts[siblings]++
			if limit := partLimits[r.Kind]; limit > 0 && parts[siblings] == limit+1 {
				p.about(r, "", "a topic can have %d %ss, and deletions come last", limit, r.Kind)
			}
		}
		p.checkLinks(r, &change)
		if change.Action == "" {
			plan.Unchanged++
		} else {
			plan.Changes = append(plan.Changes, change)
		}
	}
	slices.SortStableFunc(plan.Changes, compareStages)
	return plan, p.err(t.file)
}

var partLimits = map[model.Kind]int{model.SubscriptionKind: model.MaxSubscriptions, model.GroupKind: model.MaxGroups}

func compareStages(a, b Change) int {
	return cmp.Or(cmp.Compare(a.stage, b.stage), cmp.Compare(a.depth, b.depth))
}

func (p *planner) pruned(ref Ref) bool {
	if ref == topicRef(model.EventsTopic) {
		return false // a file that says nothing of alerts leaves them alone
	}
	return p.Prune && p.file.resources[ref] == nil && p.server.resources[ref] != nil && strings.HasPrefix(cmp.Or(ref.parent().Name, ref.Name), p.Prefix)
}

// compare returns a change without an action if there is nothing to do.
func (p *planner) compare(r *resource) Change {
	change := Change{Ref: r.Ref, settings: r.settings, stage: slices.Index(kinds, r.Kind)}
	old := p.server.resources[r.Ref]
	p.checkFilter(r, old)
	givesSecret := p.keepSecrets(r, old)
	if old == nil {
		change.Action, change.Differences = Create, differences(r, p.file.defaults(r.Ref))
		return change
	}
	change.version = old.version
	change.Differences = slices.DeleteFunc(differences(r, old.settings), func(d Difference) bool {
		if r.Kind == model.TopicKind && d.Setting == typeKey {
			p.about(r, typeKey, "it is of type %s, and a topic's type cannot change", d.From)
		}
		return d.Setting == startKey // it counts only on creation
	})
	if len(change.Differences) > 0 {
		change.Action = Update
	} else if givesSecret {
		change.Action = Resend
	}
	return change
}

// queue returns a queue as it will be after the plan, or nil.
func (p *planner) queue(name string) *wire.QueueSettings {
	ref := queueRef(name)
	if r := cmp.Or(p.file.resources[ref], p.server.resources[ref]); r != nil && !p.pruned(ref) {
		return r.settings.(*wire.QueueSettings)
	}
	return nil
}

// link returns the queue that a resource leads to, if any, and the key that names it.
func (r *resource) link() (target, key string) {
	switch s := r.settings.(type) {
	case *wire.QueueSettings:
		return *s.DeadLetterQueue, deadLetterQueueKey
	case *wire.SubscriptionSettings:
		target, _ = endpoint.QueueName(subscriptionOf(s))
		return target, endpointKey
	}
	return "", ""
}

// checkLinks checks the queue that a resource leads to. A link that is broken already and does not
// change is let be, so that an export can always be applied.
func (p *planner) checkLinks(r *resource, change *Change) {
	target, key := r.link()
	if r.Kind == model.QueueKind {
		if change.depth = p.depth(r.Name); change.depth == looping {
			p.about(r, key, "dead-letter queues cannot form a loop")
		}
	}
	queue := p.queue(target)
	switch {
	case target == "":
	case p.pruned(queueRef(target)):
		p.about(r, key, "it leads to the queue %s, which would be pruned", target)
	case change.Action == "":
	case queue == nil:
		p.about(r, key, "the queue %.256q is neither in this file nor on the server", target)
	case r.Kind == model.SubscriptionKind:
		if err := endpoint.CheckFit(target, *queue.MaxBytes, *p.file.topicSettings(r.Topic).MaxBytes); err != nil {
			p.about(r, key, "%v", err)
		}
	}
}

const looping = -1

func (p *planner) depth(name string) int {
	queue := p.queue(name)
	if depth, known := p.depths[name]; known || queue == nil {
		return depth
	}
	p.depths[name] = looping
	if below := p.depth(*queue.DeadLetterQueue); below != looping {
		p.depths[name] = below + 1
	}
	return p.depths[name]
}
