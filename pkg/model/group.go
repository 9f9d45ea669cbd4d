package model

import (
	"cmp"
	"time"
)

// GroupMode says how a group's consumers share a topic.
type GroupMode string

// Group modes. Clustering goes with normal topics, LiteSelective with those of type lite.
const (
	Clustering    GroupMode = "CLUSTERING"
	LiteSelective GroupMode = "LITE_SELECTIVE"
)

// Mode returns the mode that groups of a topic of this type have.
func (t TopicType) Mode() GroupMode {
	if t == LiteTopic {
		return LiteSelective
	}
	return Clustering
}

// Earliest is the start of a group that wants all that its topic still holds.
var Earliest = time.UnixMilli(0).UTC()

// Group is one consumer group's progress on one topic.
type Group struct {
	Meta
	Lanes
	Topic   string `json:"topic"`
	TopicID ID     `json:"topicId"`
	GroupSettings
	// FilterSince is from when the group gets what Filter passes, by routing or by a backfill.
	FilterSince time.Time `json:"filterSince"`
	// Former are the last few filters before it, oldest first.
	Former []Coverage `json:"former,omitempty"`
	// Backfills are stretches of the log that the group is still owed.
	Backfills []Backfill `json:"fills,omitempty"`
	// BackfillHorizon is where the latest backfill ends. What is published before it may arrive both ways.
	BackfillHorizon time.Time `json:"fillHorizon,omitzero"`
}

// GroupSettings are what a group's owner may change, apart from Mode and Start.
type GroupSettings struct {
	Mode   GroupMode `json:"mode"`
	Filter Filter    `json:"filter,omitzero"`
	// Start is the publish time from which a new group gets messages. Zero means from now.
	Start       time.Time `json:"start,omitzero"`
	MaxAttempts int       `json:"maxAttempts"`
	// FIFO asks RocketMQ push consumers to work through a batch serially. Order keys hold either way.
	FIFO bool `json:"fifo,omitempty"`
	// Exclusive gives each Lite topic to the consumer that named it last.
	Exclusive bool `json:"exclusive,omitempty"`
}

// DefaultGroupSettings returns the settings of a group for which none were given.
func DefaultGroupSettings(topic TopicType) GroupSettings {
	return GroupSettings{Mode: topic.Mode(), MaxAttempts: 17}
}

// Check reports a setting that is out of range or does not suit the topic.
func (s *GroupSettings) Check(topic TopicType) error {
	if err := cmp.Or(
		oneOf("the mode", s.Mode, Clustering, LiteSelective),
		InRange("the maximum of attempts", s.MaxAttempts, 1, MaxAttemptsLimit),
	); err != nil {
		return err
	}
	switch {
	case s.Mode != topic.Mode():
		return Errorf(TypeConflict, "a topic of type %s takes groups of mode %s, not %s", topic, topic.Mode(), s.Mode)
	case s.Mode == LiteSelective && s.Filter != Filter{}:
		return Errorf(InvalidFilter, "a LITE_SELECTIVE group takes no filter: its consumers name their Lite topics")
	case s.Mode != LiteSelective && s.Exclusive:
		return Errorf(InvalidArgument, "only a LITE_SELECTIVE group can be exclusive")
	}
	return nil
}

// Backfill is a stretch of a topic's log, from From up to To, to be copied to a group.
type Backfill struct {
	ID     ID        `json:"id"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
	Filter Filter    `json:"filter,omitzero"`
	// Except is what earlier filters gave the group. It is empty for the first backfill of a new group.
	Except []Coverage `json:"except,omitempty"`
}

// Coverage is the messages that a filter passes among those published from From up to To.
type Coverage struct {
	Filter Filter    `json:"filter,omitzero"`
	From   time.Time `json:"from"`
	To     time.Time `json:"to"`
}

// ConsumerBackoffs are the pauses after a consumer's first, second and later failures of a message.
// The last repeats. They are the ones that RocketMQ's clients expect.
var ConsumerBackoffs = []time.Duration{
	time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 3 * time.Minute, 4 * time.Minute, 5 * time.Minute,
	6 * time.Minute, 7 * time.Minute, 8 * time.Minute, 9 * time.Minute, 10 * time.Minute,
	20 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour,
}

// ConsumerBackoff returns the pause after the failure of an attempt, counted from 1.
func ConsumerBackoff(attempt int) time.Duration {
	return ConsumerBackoffs[min(max(attempt, 1), len(ConsumerBackoffs))-1]
}
