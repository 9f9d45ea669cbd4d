package broker

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/broker/resource"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/parallel"
)

// PutTopic creates or changes a topic. Edit may be nil, and may be called more than once.
func (b *Broker) PutTopic(
	ctx context.Context, who model.Caller, name string, mode PutMode, edit func(*model.TopicSettings),
) (topic *model.Topic, created bool, err error) {
	if err := who.May(model.Manage, name); err != nil {
		return nil, false, err
	}
	retention := retentionChange{b: b, who: who, ref: model.TopicRef(name)}
	topic, created, err = resource.Put[model.Topic, model.TopicSettings]{
		Kind: model.TopicKind, Table: b.dir.Catalog.Topics, Scope: who.Account, Name: name,
		Mode: mode, Defaults: model.DefaultTopicSettings(), Edit: edit,
		Parts: func(t *model.Topic) (*model.Meta, *model.TopicSettings) { return &t.Meta, &t.TopicSettings },
		Blank: func() (*model.Topic, error) {
			return &model.Topic{Meta: model.NewMeta(who.Account, name, b.dir.Now())}, nil
		},
		Check: func(t *model.Topic, old *model.TopicSettings) error {
			if name == model.EventsTopic && (t.Type != model.NormalTopic || t.MaxBytes != model.DefaultBodyLimit) {
				return model.Errorf(model.InvalidArgument, "the type and the body limit of %s cannot change", name)
			}
			if err := t.Check(); err != nil || old == nil || mode == Create {
				return err
			}
			if old.Type != t.Type {
				return model.Errorf(model.TypeConflict, "the topic %q is of type %s, and a topic's type cannot change", name, old.Type)
			}
			if old.HistoryRetention() != t.HistoryRetention() {
				if err := b.Backlogs.ScheduleHistoryRetention(ctx, who, t); err != nil {
					return err
				}
			}
			return retention.begin(ctx, &t.Meta, old.Retention, t.Retention, &t.RetentionChanged, &t.RetentionLowered)
		},
	}.Apply(ctx, b.dir)
	if err == nil && retention.begun {
		err = b.Backlogs.ApplyTopicRetention(ctx, topic)
	}
	return topic, created, err
}

// EnsureTopic returns a topic, of whatever type it has. If there is none and the caller may create
// it, it is made with the given type and the largest body limit.
func (b *Broker) EnsureTopic(ctx context.Context, who model.Caller, name string, typ model.TopicType) (*model.Topic, error) {
	topic, err := b.Topic(ctx, who, name)
	if model.CodeOf(err) != model.TopicNotFound || who.May(model.Manage, name) != nil {
		return topic, err
	}
	topic, _, err = b.PutTopic(ctx, who, name, Create, func(s *model.TopicSettings) {
		s.Type, s.MaxBytes = typ, model.MaxBodyLimit
	})
	if model.CodeOf(err) == model.AlreadyExists {
		return b.Topic(ctx, who, name)
	}
	return topic, err
}

// Topic returns a topic.
func (b *Broker) Topic(ctx context.Context, who model.Caller, name string) (*model.Topic, error) {
	return b.dir.Topic(ctx, who, model.Inspect, name)
}

// Topics lists the topics that the caller can reach.
func (b *Broker) Topics(ctx context.Context, who model.Caller, page Page) ([]*model.Topic, string, error) {
	return b.dir.Topics(ctx, who, page)
}

// DeleteTopic deletes a topic with its log, subscriptions and groups.
func (b *Broker) DeleteTopic(ctx context.Context, who model.Caller, name string) error {
	if err := who.May(model.Manage, name); err != nil {
		return err
	}
	return resource.Remove(ctx, b.dir, b.dir.Catalog.Topics, model.TopicKind, who.Account, name, func(ctx context.Context, topic *model.Topic) error {
		to, err := b.recipients(ctx, topic)
		return cmp.Or(err,
			parallel.Each(len(to.subscriptions), func(i int) error { return b.removeSubscription(ctx, topic, to.subscriptions[i].Name) }),
			parallel.Each(len(to.groups), func(i int) error { return b.Groups.Remove(ctx, topic, to.groups[i].Name) }),
			b.dir.Lanes.Drop(ctx, topic.ID),
			b.Scheduler.Forget(ctx, resource.Destination{Topic: topic}),
			b.History.ForgetTopic(ctx, topic),
		)
	})
}
