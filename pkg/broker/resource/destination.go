package resource

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/kurir-mq/kurir/pkg/lane"
	"github.com/kurir-mq/kurir/pkg/model"
)

// Destination is a queue or a topic: what messages are sent to. Just one of the two is set.
type Destination struct {
	Queue *model.Queue
	Topic *model.Topic
}

// Destination returns the queue or topic that ref names.
func (d *Directory) Destination(ctx context.Context, who model.Caller, action model.Action, ref model.Ref) (to Destination, err error) {
	switch ref.Kind {
	case model.QueueKind:
		to.Queue, err = d.Queue(ctx, who, action, ref.Name)
	case model.TopicKind:
		to.Topic, err = d.Topic(ctx, who, action, ref.Name)
	default:
		err = ref.Unsuited()
	}
	return to, err
}

// Meta returns that of the queue or topic.
func (to Destination) Meta() *model.Meta {
	if to.Queue != nil {
		return &to.Queue.Meta
	}
	return &to.Topic.Meta
}

// Ref names the queue or topic.
func (to Destination) Ref() model.Ref {
	if to.Queue != nil {
		return to.Queue.Ref()
	}
	return to.Topic.Ref()
}

// Retention returns that of the queue or topic.
func (to Destination) Retention() time.Duration {
	if to.Queue != nil {
		return to.Queue.Retention
	}
	return to.Topic.Retention
}

// Admit is that of the queue or topic.
func (to Destination) Admit(draft *model.Draft, id model.ID, now time.Time) (model.Message, error) {
	if to.Queue != nil {
		return to.Queue.Admit(draft, id, now)
	}
	return to.Topic.Admit(draft, id, now)
}

// IDAt returns the ID of the message that the thing with the ID source sends at the given time. It is
// always the same, and has the stamp that Topic.NewMessageID gives.
func (to Destination) IDAt(at time.Time, source model.ID) model.ID {
	id := source.At(at).Derive(source)
	binary.BigEndian.PutUint16(id[14:], to.Meta().ID.Stamp())
	return id
}

// HeldOf opens the messages that wait for their time to enter a queue or topic.
func (d *Directory) HeldOf(to Destination) lane.Held {
	if to.Queue != nil {
		return d.Lanes.HeldOfQueue(to.Queue)
	}
	return d.Lanes.HeldOfTopic(to.Topic)
}

// ViewOfHeld returns the view of one of a destination's lanes of held messages.
func ViewOfHeld(to Destination, held lane.Held) View {
	return View{Source: &Source{Ref: to.Ref(), Meta: to.Meta(), Queue: to.Queue, Topic: to.Topic}, Own: held.Lane, sole: true}
}
