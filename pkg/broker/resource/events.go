package resource

import (
	"context"
	"slices"

	"github.com/kurir-mq/kurir/pkg/model"
)

// eventsTopic returns an account's model.EventsTopic, which is stored when it is first named.
func (d *Directory) eventsTopic(ctx context.Context, account string) (*model.Topic, error) {
	return d.Catalog.Topics.Ensure(ctx, account, model.EventsTopic, func() (*model.Topic, error) {
		return &model.Topic{Meta: model.NewMeta(account, model.EventsTopic, d.Now()), TopicSettings: model.DefaultTopicSettings()}, nil
	})
}

// withoutUnusedEvents takes model.EventsTopic off a list, unless the caller can reach it and it has a
// subscription or a group.
func (d *Directory) withoutUnusedEvents(ctx context.Context, who model.Caller, topics []*model.Topic) ([]*model.Topic, error) {
	i := slices.IndexFunc(topics, func(topic *model.Topic) bool { return topic.Name == model.EventsTopic })
	if i < 0 {
		return topics, nil
	}
	recipients, err := d.Recipients(ctx, topics[i])
	if len(recipients) == 0 || who.May(model.Inspect, model.EventsTopic) != nil {
		topics = slices.Delete(topics, i, i+1)
	}
	return topics, err
}
