package model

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
