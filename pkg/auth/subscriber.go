package auth

import (
	"cmp"
	"context"

	"github.com/kurir-mq/kurir/pkg/model"
)

func checkTopic(grant model.Caller) error {
	switch subscriber := grant.Role == model.Subscriber; {
	case !subscriber && grant.Topic != "":
		return model.Errorf(model.InvalidArgument, "only a key with the role subscriber has a topic; a prefix limits the others")
	case !subscriber:
		return nil
	case grant.Topic == "":
		return model.Errorf(model.InvalidArgument, "a key with the role subscriber needs a topic, and needs it again if that was deleted")
	case grant.Prefix != "":
		return model.Errorf(model.InvalidArgument, "a key with the role subscriber reaches exactly its topic, and has no prefix")
	case grant.Topic == model.EventsTopic:
		return model.Errorf(model.InvalidArgument, "%s tells of the whole account, and is not for a subscriber", grant.Topic)
	}
	return model.CheckName(model.TopicKind, grant.Topic)
}

// setTopic gives a key the topic that has the name now, unless the key has that name already.
func (k *Keys) setTopic(ctx context.Context, key *model.Key, name string) error {
	if name == key.Topic {
		return nil
	}
	key.Topic, key.TopicID = name, model.ID{}
	if name == "" {
		return nil
	}
	topic, err := k.catalog.Topics.Get(ctx, key.Account, name)
	if topic == nil {
		return cmp.Or(err, model.Errorf(model.TopicNotFound, "the topic %q does not exist: create it before its subscriber's key", name))
	}
	key.TopicID = topic.ID
	return nil
}

// confirmTopic fails for a subscriber whose topic has been deleted, even if it was made again.
func (k *Keys) confirmTopic(ctx context.Context, key *model.Key) error {
	if key.Role != model.Subscriber {
		return nil
	}
	topic, err := k.catalog.Topics.Get(ctx, key.Account, key.Topic)
	if topic == nil || topic.ID != key.TopicID {
		return cmp.Or(err, errUnknown)
	}
	return nil
}

// dropDeletedTopic takes a topic that has been deleted off a key. An admin who reads the key and
// writes it back then cannot give it a new topic of that name by accident.
func (k *Keys) dropDeletedTopic(ctx context.Context, key *model.Key) error {
	err := k.confirmTopic(ctx, key)
	if model.CodeOf(err) == model.Unauthenticated {
		key.Topic, key.TopicID = "", model.ID{}
		return nil
	}
	return err
}
