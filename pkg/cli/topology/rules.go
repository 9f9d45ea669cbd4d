package topology

import (
	"cmp"
	"slices"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/api/translate"
	"github.com/kurir-mq/kurir/pkg/filter"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/push/endpoint"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// blank returns the settings of a kind with none given.
func blank(kind model.Kind) any {
	switch kind {
	case model.QueueKind:
		return &wire.QueueSettings{}
	case model.TopicKind:
		return &wire.TopicSettings{}
	case model.SubscriptionKind:
		return &wire.SubscriptionSettings{}
	case model.GroupKind:
		return &wire.GroupSettings{}
	case model.ScheduleKind:
		return &wire.ScheduleSettings{}
	default:
		return &wire.TemplateSettings{}
	}
}

// resolve does what a server does to create a resource: it applies the given settings to the defaults,
// and checks them. It returns them as the server would show them, even with an error.
func (t *Topology) resolve(ref Ref, given any) (settings any, err error) {
	switch given := given.(type) {
	case *wire.QueueSettings:
		queue := model.Queue{QueueSettings: model.DefaultQueueSettings()}
		translate.EditQueue(given)(&queue.QueueSettings)
		return new(translate.Queue(&queue).QueueSettings), queue.Check()
	case *wire.TopicSettings:
		topic := model.Topic{TopicSettings: model.DefaultTopicSettings()}
		translate.EditTopic(given)(&topic.TopicSettings)
		return new(translate.Topic(&topic).TopicSettings), topic.Check()
	case *wire.SubscriptionSettings:
		sub := subscriptionOf(given)
		sub.Filter, err = filter.Normalize(sub.Filter)
		err = cmp.Or(err, sub.Check(), endpoint.CheckSettings(sub))
		shown := translate.Subscription(sub).SubscriptionSettings
		shown.Paused = cmp.Or(given.Paused, new(false))
		return &shown, err
	case *wire.ScheduleSettings:
		return t.resolveSchedule(ref, given)
	case *wire.GroupSettings:
		topicType := model.TopicType(*t.topicSettings(ref.Topic).Type)
		group := model.Group{GroupSettings: model.DefaultGroupSettings(topicType)}
		edit, badStart := translate.EditGroup(given)
		edit(&group.GroupSettings)
		group.Filter, err = filter.Normalize(group.Filter)
		return new(translate.Group(&group).GroupSettings), cmp.Or(err, badStart, group.Check(topicType))
	default:
		text := cmp.Or(given.(*wire.TemplateSettings).Text, new(""))
		return &wire.TemplateSettings{Text: text}, endpoint.CheckTemplate(*text)
	}
}

func subscriptionOf(given *wire.SubscriptionSettings) *model.Subscription {
	sub := &model.Subscription{SubscriptionSettings: model.WebhookSubscriptionDefaults()}
	translate.EditSubscription(given)(&sub.SubscriptionSettings)
	return sub
}

// defaults returns the settings of a resource for which a file gives none.
func (t *Topology) defaults(ref Ref) any {
	settings, _ := t.resolve(ref, blank(ref.Kind)) // some lack a setting that is needed
	return settings
}

func (t *Topology) topicSettings(name string) *wire.TopicSettings {
	return t.resources[topicRef(name)].settings.(*wire.TopicSettings)
}

// complete replaces the settings that the file gives a resource with all of them. A topic must be
// completed before its groups.
func (p *parser) complete(r *resource) {
	settings, err := p.topology.resolve(r.Ref, r.settings)
	if err != nil {
		p.about(r, p.blame(r, err), "%v", err)
	}
	leaveAlone(r, settings)
	r.settings = settings
}

// blame finds the key that an error is about, which the rules do not name: the last one without
// which the error would be another.
func (p *parser) blame(r *resource, err error) string {
	if model.CodeOf(err) == model.InvalidEndpoint {
		return endpointKey
	}
	for _, s := range slices.Backward(setting.Of(r.settings)) {
		if !s.Given() {
			continue
		}
		given := s.Value()
		s.Set(nil)
		_, without := p.topology.resolve(r.Ref, r.settings)
		s.Set(given)
		if without == nil || without.Error() != err.Error() {
			return s.Name
		}
	}
	return ""
}

// checkFilter refuses a likely mistake in a filter that the server does not have yet. Old may be nil.
func (p *planner) checkFilter(r, old *resource) {
	stored := func() model.Filter {
		if old == nil {
			return model.Filter{}
		}
		return *translate.ReadFilter(old.filter())
	}
	if err := translate.CheckFilter(r.filter(), stored); err != nil {
		p.about(r, filterKey, "%v", err)
	}
}

// filter returns nil for a kind that has none.
func (r *resource) filter() *wire.Filter {
	for _, s := range setting.Of(r.settings) {
		if s.Kind == setting.Filter {
			return new(s.Value().(wire.Filter))
		}
	}
	return nil
}
