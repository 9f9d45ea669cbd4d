package lane

import (
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/store"
)

// Policy is all that tells one lane from another.
type Policy struct {
	Retention Retention
	// MaxAttempts is how often a message may be received before it is a dead letter. Zero is no limit.
	MaxAttempts int
	// DeadLane takes the dead letters, unless DeadLetterQueue names a queue that exists. It is zero
	// for a lane that holds dead letters itself.
	DeadLane        model.ID
	DeadLetterQueue string
	// Pushed says that kurir delivers the messages itself. Only a request that is really made counts
	// as an attempt, and a message that expires becomes a dead letter.
	Pushed bool
	// holds is set for a Held.
	holds bool
}

// Lane is the backlog or the dead letters of a queue, group or subscription, as that was configured
// when the Lane was opened. Opening one costs nothing.
type Lane struct {
	Policy
	// ID is new after each purge.
	ID model.ID

	keeper *Keeper
	owner  *model.Meta
	// scope is what receipts are valid for. It outlives a purge, so that they then count as stale.
	scope model.ID
	// topic is the log that numbers the lane's messages. It is zero for a queue, which numbers its own.
	topic     model.ID
	topicName string
	// subscribed is the topic of a subscription, in its dead letters too. It is zero for other lanes.
	subscribed model.ID
}

// OfQueue opens a queue's backlog.
func (k *Keeper) OfQueue(q *model.Queue) *Lane {
	return &Lane{keeper: k, ID: q.Lane, owner: &q.Meta, scope: q.ID, Policy: Policy{
		Retention:   Retention{q.Retention, q.RetentionLowered},
		MaxAttempts: q.MaxReceiveCount, DeadLane: q.DeadLane, DeadLetterQueue: q.DeadLetterQueue,
	}}
}

// OfGroup opens a group's backlog.
func (k *Keeper) OfGroup(t *model.Topic, g *model.Group) *Lane {
	return &Lane{keeper: k, ID: g.Lane, owner: &g.Meta, scope: g.ID, topic: t.ID, topicName: t.Name, Policy: Policy{
		Retention: Retention{t.Retention, t.RetentionLowered}, MaxAttempts: g.MaxAttempts, DeadLane: g.DeadLane,
	}}
}

// OfSubscription opens a subscription's backlog.
func (k *Keeper) OfSubscription(t *model.Topic, s *model.Subscription) *Lane {
	return &Lane{keeper: k, ID: s.Lane, owner: &s.Meta, scope: s.ID, topic: t.ID, topicName: t.Name, subscribed: t.ID, Policy: Policy{
		Retention: Retention{t.Retention, t.RetentionLowered}, DeadLane: s.DeadLane, Pushed: true,
	}}
}

// Dead opens the dead letters that a backlog keeps itself.
func (l *Lane) Dead() *Lane {
	return &Lane{
		keeper: l.keeper, ID: l.DeadLane, owner: l.owner, scope: l.scope.Derive(l.scope), topicName: l.topicName, subscribed: l.subscribed,
		Policy: Policy{Retention: Retention{Length: model.DeadLetterRetention}},
	}
}

// Target returns the place of a message that is new in the lane. Its token is 0 until it is claimed.
func (l *Lane) Target(message *model.Message) store.Target {
	priority := uint8(message.Priority)
	if l.Pushed {
		priority = UntriedPriority
	}
	return store.Target{
		Lane: l.ID, Expires: message.Expires.Add(l.grace()),
		State: store.State{Due: message.Due, Priority: priority},
	}
}

// grace is how long an entry outlives its message. It keeps the store's clean-up from removing a
// push before it has become a dead letter.
func (p *Policy) grace() time.Duration {
	if p.Pushed {
		return model.DeadLetterRetention
	}
	return 0
}
