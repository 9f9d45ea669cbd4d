package model

import "cmp"

// Ref names a resource that holds messages.
type Ref struct {
	Kind Kind `json:"kind"`
	// Topic is the parent of a subscription or group.
	Topic string `json:"topic,omitempty"`
	Name  string `json:"name"`
	// Dead names the resource's dead letters instead of its backlog.
	Dead bool `json:"dead,omitempty"`
}

// QueueRef names a queue.
func QueueRef(name string) Ref { return Ref{Kind: QueueKind, Name: name} }

// TopicRef names a topic.
func TopicRef(name string) Ref { return Ref{Kind: TopicKind, Name: name} }

// GroupRef names a group on a topic.
func GroupRef(topic, name string) Ref { return Ref{Kind: GroupKind, Topic: topic, Name: name} }

// SubscriptionRef names a subscription.
func SubscriptionRef(topic, name string) Ref {
	return Ref{Kind: SubscriptionKind, Topic: topic, Name: name}
}

// DeadLetters names the dead letters of r.
func (r Ref) DeadLetters() Ref {
	r.Dead = true
	return r
}

// Backlog undoes DeadLetters.
func (r Ref) Backlog() Ref {
	r.Dead = false
	return r
}

// Guarded returns the name that decides who may reach r: that of its queue or topic.
func (r Ref) Guarded() string { return cmp.Or(r.Topic, r.Name) }

// Unsuited returns the error for an operation that r's kind does not have.
func (r Ref) Unsuited() error {
	return Errorf(InvalidArgument, "this cannot be done with a %s", r.Kind)
}

// Ref names the queue.
func (q *Queue) Ref() Ref { return QueueRef(q.Name) }

// Ref names the topic.
func (t *Topic) Ref() Ref { return TopicRef(t.Name) }

// Ref names the group.
func (g *Group) Ref() Ref { return GroupRef(g.Topic, g.Name) }

// Ref names the subscription.
func (s *Subscription) Ref() Ref { return SubscriptionRef(s.Topic, s.Name) }

// ConsolePath starts the path of every page of the console.
const ConsolePath = "/console"
