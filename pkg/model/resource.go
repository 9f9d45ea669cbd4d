package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"time"
)

// Kind names a kind of resource.
type Kind string

// The kinds of resource.
const (
	QueueKind        Kind = "queue"
	TopicKind        Kind = "topic"
	SubscriptionKind Kind = "subscription"
	GroupKind        Kind = "group"
	TemplateKind     Kind = "SMS template"
	ScheduleKind     Kind = "schedule"
)

// Meta is what every resource has. The JSON tags in this package are the stored format.
type Meta struct {
	// ID is new each time a resource of this name is created.
	ID       ID        `json:"id"`
	Account  string    `json:"account"`
	Name     string    `json:"name"`
	Created  time.Time `json:"created"`
	Modified time.Time `json:"modified"`
}

// NewMeta returns the Meta of a resource that is created now.
func NewMeta(account, name string, now time.Time) Meta {
	return Meta{ID: NewID(now), Account: account, Name: name, Created: now.UTC(), Modified: now.UTC()}
}

// Version changes whenever the resource's settings do, and when it is made anew.
func (m *Meta) Version() string {
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(m.ID[:], uint64(m.Modified.UnixNano())))
	return hex.EncodeToString(sum[:12])
}

// Touch records a change of settings. Modified always advances, since Version rests on it.
func (m *Meta) Touch(now time.Time) { m.Modified = Later(now, m.Modified.Add(time.Nanosecond)).UTC() }

// Lanes names the two lanes of a queue, subscription or group. Purging replaces one.
type Lanes struct {
	Lane     ID `json:"lane"`
	DeadLane ID `json:"deadLane"`
}

// NewLanes returns two empty lanes.
func NewLanes(now time.Time) Lanes { return Lanes{Lane: NewID(now), DeadLane: NewID(now)} }

// Queue holds messages until they are received and deleted.
type Queue struct {
	Meta
	Lanes
	QueueSettings
	// RetentionLowered is when the retention was last shortened, or zero.
	RetentionLowered time.Time `json:"retentionLowered,omitzero"`
	// RetentionChanged is when it was last raised or shortened, or zero.
	RetentionChanged time.Time `json:"retentionChanged,omitzero"`
}

// QueueSettings are what a queue's owner may change.
type QueueSettings struct {
	Visibility time.Duration `json:"visibility"`
	Delay      time.Duration `json:"delay,omitempty"`
	Retention  time.Duration `json:"retention"`
	MaxBytes   int           `json:"maxBytes"`
	// PollingWait and Logging are MNS attributes; only that door reads them.
	PollingWait time.Duration `json:"pollingWait,omitempty"`
	Logging     bool          `json:"logging,omitempty"`
	// A message received MaxReceiveCount times moves to DeadLetterQueue or, without one, to the
	// queue's own dead letters. Zero means no limit.
	DeadLetterQueue string `json:"deadLetterQueue,omitempty"`
	MaxReceiveCount int    `json:"maxReceiveCount,omitempty"`
}

// DefaultQueueSettings returns the settings of a queue for which none were given.
func DefaultQueueSettings() QueueSettings {
	return QueueSettings{Visibility: DefaultVisibility, Retention: 4 * Day, MaxBytes: DefaultBodyLimit}
}

// Check reports a setting that is out of range.
func (s *QueueSettings) Check() error {
	if s.DeadLetterQueue != "" && s.MaxReceiveCount == 0 {
		return Errorf(InvalidArgument, "a dead-letter queue needs a maximum receive count")
	}
	return cmp.Or(
		SecondsInRange("visibility", s.Visibility, time.Second, MaxVisibility),
		SecondsInRange("delay", s.Delay, 0, MaxDelay),
		SecondsInRange("retention", s.Retention, MinRetention, MaxRetention),
		SecondsInRange("polling wait", s.PollingWait, 0, MaxWait),
		InRange("the body limit", s.MaxBytes, MinBodyLimit, MaxBodyLimit),
		InRange("the maximum receive count", s.MaxReceiveCount, 0, MaxAttemptsLimit),
		s.checkDelay(s.Delay),
	)
}

func (s *QueueSettings) checkDelay(delay time.Duration) error {
	if delay >= s.Retention {
		return Errorf(InvalidArgument, "a delay of %.0f seconds outlasts the queue's retention of %.0f seconds",
			delay.Seconds(), s.Retention.Seconds())
	}
	return nil
}

// Admit turns a draft, sent now, into a message of this queue.
func (s *QueueSettings) Admit(draft *Draft, id ID, now time.Time) (Message, error) {
	if draft.LiteTopic != "" {
		return Message{}, Errorf(InvalidArgument, "a queue has no Lite topics: use an order key")
	}
	message := newMessage(draft, id, now, s.Delay)
	message.Expires = message.Sent.Add(s.Retention)
	if message.Due.After(message.Sent) {
		message.RetainedFrom = message.Sent
	}
	return message, cmp.Or(draft.Check(s.MaxBytes), s.checkDelay(message.Due.Sub(message.Sent)))
}

func newMessage(draft *Draft, id ID, now time.Time, delay time.Duration) Message {
	if draft.Delay != nil {
		delay = *draft.Delay
	} else if !draft.DeliverAt.IsZero() {
		delay = 0
	}
	message := Message{Content: draft.Content, ID: draft.ID, Sent: time.UnixMilli(now.UnixMilli())}
	if message.ID == "" {
		message.ID = id.String()
	}
	message.Priority = cmp.Or(draft.Priority, DefaultPriority)
	message.Due = message.Sent
	if delay > 0 {
		message.Due = CeilMilli(now.Add(delay))
	}
	return message
}

// CeilMilli rounds t up to a whole millisecond, the precision of stored times.
func CeilMilli(t time.Time) time.Time {
	return time.UnixMilli(t.Add(time.Millisecond - 1).UnixMilli())
}

// TopicType says whether a topic's messages belong to Lite topics.
type TopicType string

// Topic types.
const (
	NormalTopic TopicType = "normal"
	LiteTopic   TopicType = "lite"
)

// Topic hands each message to its subscriptions and groups. Its ID also names its log.
type Topic struct {
	Meta
	TopicSettings
	// RetentionLowered is when the retention was last shortened, or zero.
	RetentionLowered time.Time `json:"retentionLowered,omitzero"`
	// RetentionChanged is when it was last raised or shortened, or zero.
	RetentionChanged time.Time `json:"retentionChanged,omitzero"`
}

// NewMessageID returns the ID of a message that is published now.
func (t *Topic) NewMessageID(now time.Time) ID {
	id := NewID(now)
	binary.BigEndian.PutUint16(id[14:], t.ID.Stamp())
	return id
}

// CheckLite returns a TypeConflict unless the topic has Lite topics.
func (t *Topic) CheckLite() error {
	if t.Type != LiteTopic {
		return Errorf(TypeConflict, "the topic %q is of type %s, and has no Lite topics", t.Name, t.Type)
	}
	return nil
}

// TopicSettings are what a topic's owner may change, apart from Type.
type TopicSettings struct {
	Type      TopicType     `json:"type"`
	Retention time.Duration `json:"retention"`
	MaxBytes  int           `json:"maxBytes"`
	// LiteIdle is how long a Lite topic lives after its last message. Zero means for ever.
	LiteIdle time.Duration `json:"liteIdle,omitempty"`
	Logging  bool          `json:"logging,omitempty"`
	// NoHistory stops recording what becomes of the topic's messages.
	NoHistory bool `json:"noHistory,omitempty"`
}

// HistoryRetention returns how long history is kept after the last thing that happened to a message.
func (s *TopicSettings) HistoryRetention() time.Duration {
	return max(s.Retention, MinHistoryRetention)
}

// DefaultTopicSettings returns the settings of a topic for which none were given.
func DefaultTopicSettings() TopicSettings {
	return TopicSettings{Type: NormalTopic, Retention: Day, MaxBytes: DefaultBodyLimit}
}

// Check reports a setting that is out of range.
func (s *TopicSettings) Check() error {
	if s.LiteIdle != 0 && s.Type != LiteTopic {
		return Errorf(InvalidArgument, "only a topic of type lite has an idle time")
	}
	return cmp.Or(
		oneOf("the topic type", s.Type, NormalTopic, LiteTopic),
		SecondsInRange("retention", s.Retention, MinRetention, MaxRetention),
		SecondsInRange("the Lite idle time", s.LiteIdle, 0, MaxRetention),
		InRange("the body limit", s.MaxBytes, MinBodyLimit, MaxBodyLimit),
	)
}

// Admit turns a draft, published now, into a message of this topic.
func (s *TopicSettings) Admit(draft *Draft, id ID, now time.Time) (Message, error) {
	if s.Type == LiteTopic && draft.LiteTopic == "" {
		return Message{}, Errorf(TypeConflict, "the topic is of type lite, so each message must name its Lite topic")
	}
	if s.Type != LiteTopic && draft.LiteTopic != "" {
		return Message{}, Errorf(TypeConflict, "the topic is of type %s; only one of type lite has Lite topics", s.Type)
	}
	message := newMessage(draft, id, now, 0)
	message.Expires = message.Due.Add(s.Retention)
	return message, draft.Check(s.MaxBytes)
}

// FilterType names a filter language.
type FilterType string

// Filter languages.
const (
	TagFilter FilterType = "TAG"
	SQLFilter FilterType = "SQL92"
)

// Filter chooses among a topic's messages. The zero value passes all.
type Filter struct {
	Type       FilterType `json:"type,omitempty"`
	Expression string     `json:"expression,omitempty"`
}
