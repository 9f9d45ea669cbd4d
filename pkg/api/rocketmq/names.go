package rocketmq

import (
	"cmp"
	"context"
	"strings"

	"github.com/kurir-mq/kurir/pkg/api/rocketmq/rmqpb"
	"github.com/kurir-mq/kurir/pkg/model"
)

const (
	// deadLetterPrefix and a group's name make the topic from which its dead letters are consumed.
	deadLetterPrefix   = "%DLQ%"
	namespaceSeparator = "%"
)

// topicPrefix is what the names of the topics in the caller's namespace start with. Only the header
// tells the namespace, as the Node client leaves it out of most requests.
func (c *call) topicPrefix() string {
	if c.namespace == "" {
		return ""
	}
	return c.namespace + namespaceSeparator
}

// topicName returns the broker's name for a topic.
func (c *call) topicName(topic *rmqpb.Resource) (string, error) {
	if _, dead := deadLettersOf(topic); dead {
		return "", refusal(rmqpb.Code_ILLEGAL_TOPIC, "%.256q holds a group's dead letters, and can only be consumed", topic.GetName())
	}
	name := topic.GetName()
	if name != "" {
		name = c.topicPrefix() + name
	}
	return name, as(rmqpb.Code_ILLEGAL_TOPIC, model.CheckName(model.TopicKind, name))
}

// deadLettersOf returns the group whose dead letters the topic stands for.
func deadLettersOf(topic *rmqpb.Resource) (group string, dead bool) {
	return strings.CutPrefix(topic.GetName(), deadLetterPrefix)
}

func checkGroupName(name string) error {
	return as(rmqpb.Code_ILLEGAL_CONSUMER_GROUP, model.CheckName(model.GroupKind, name))
}

func (c *call) groupRef(topic, group *rmqpb.Resource) (model.Ref, error) {
	name, err := c.topicName(topic)
	return model.GroupRef(name, group.GetName()), cmp.Or(err, checkGroupName(group.GetName()))
}

// ensureTopic makes a topic on its first use, and fails if it has another type than the client's.
func (c *call) ensureTopic(ctx context.Context, action model.Action, name string, lite bool) error {
	if err := c.who.May(action, name); err != nil {
		return err
	}
	wanted := model.NormalTopic
	if lite {
		wanted = model.LiteTopic
	}
	topic, err := c.broker.EnsureTopic(ctx, c.who, name, wanted)
	if err != nil {
		return explainMissingTopic(err)
	}
	if topic.Type != wanted {
		return model.Errorf(model.TypeConflict, "the topic %q is of type %s, and this client needs one of type %s", name, topic.Type, wanted)
	}
	return nil
}

func explainMissingTopic(err error) error {
	if model.CodeOf(err) != model.TopicNotFound {
		return err
	}
	return model.Errorf(model.TopicNotFound, "%v, and only an admin key creates one by using it", err)
}

// receiptHandle is a receipt plus two facts that the request which uses it lacks. They need no
// signature: a receipt works only for its own group.
type receiptHandle struct {
	receipt string
	// pushed is set for a push consumer, which changes the invisible time only when it fails.
	pushed bool
	// deadIn is the topic of a dead letter, since one dead-letter topic spans all of a group's.
	deadIn string
}

func (h receiptHandle) String() string {
	switch {
	case h.pushed:
		return h.receipt + ".p" + h.deadIn
	case h.deadIn != "":
		return h.receipt + ".s" + h.deadIn
	}
	return h.receipt
}

func parseReceiptHandle(text string) receiptHandle {
	receipt, additions, _ := strings.Cut(text, ".")
	if additions == "" {
		return receiptHandle{receipt: receipt}
	}
	return receiptHandle{receipt: receipt, pushed: additions[0] == 'p', deadIn: additions[1:]}
}

// leasedFrom returns where the message that a handle is for was received.
func (c *call) leasedFrom(topic, group *rmqpb.Resource, handle receiptHandle) (model.Ref, error) {
	if name, dead := deadLettersOf(topic); dead {
		if model.CheckName(model.TopicKind, handle.deadIn) != nil {
			return model.Ref{}, model.Errorf(model.InvalidReceipt, "this is not the receipt handle of a dead letter")
		}
		return model.GroupRef(handle.deadIn, name).DeadLetters(), checkGroupName(name)
	}
	return c.groupRef(topic, group)
}
