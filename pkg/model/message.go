package model

import (
	"cmp"
	"time"
	"unicode/utf8"
)

// PropertyType says how to read a property's value. The zero value is text.
type PropertyType uint8

// Property types. A binary value is held as base64.
const (
	TextProperty PropertyType = iota
	NumberProperty
	BooleanProperty
	BinaryProperty
)

// Property is a named value that travels with a message.
type Property struct {
	Name  string       `json:"name"`
	Value string       `json:"value"`
	Type  PropertyType `json:"type,omitempty"`
	// System marks a property that a protocol defines, such as traceparent or KEYS.
	System bool `json:"system,omitempty"`
}

// TraceParent names the system property that carries W3C trace context from publish to push.
const TraceParent = "traceparent"

// Content is the part of a message that its sender chose.
type Content struct {
	Body       []byte     `json:"body,omitempty"`
	Tag        string     `json:"tag,omitempty"`
	Properties []Property `json:"properties,omitempty"`
	// Attributes hold JSON text for mail, SMS and mobile pushes, by MNS element name ("DirectMail").
	Attributes map[string]string `json:"attributes,omitempty"`
	OrderKey   string            `json:"orderKey,omitempty"`
	LiteTopic  string            `json:"liteTopic,omitempty"`
	// Priority is 1 (first) to 16. A draft may leave it 0, for DefaultPriority.
	Priority int `json:"priority,omitempty"`
}

// Key returns the key that orders the message in a lane, or "" if it is unordered.
func (c *Content) Key() string { return cmp.Or(c.LiteTopic, c.OrderKey) }

// Property returns the value of a user or system property.
func (c *Content) Property(name string) (string, bool) {
	for i := range c.Properties {
		if c.Properties[i].Name == name {
			return c.Properties[i].Value, true
		}
	}
	return "", false
}

// Draft is a message as it is handed to a queue or topic.
type Draft struct {
	Content
	// ID is the sender's own message id, where its protocol has one. It does not deduplicate.
	ID string
	// Delay overrides the queue's delay, even when it is zero.
	Delay *time.Duration
	// DeliverAt, unless zero, holds the message until then. It overrides the queue's delay too.
	DeliverAt       time.Time
	DeduplicationID string
}

// Check reports what is wrong with the draft for a resource that takes bodies up to maxBytes.
func (d *Draft) Check(maxBytes int) error {
	if len(d.Body) > maxBytes {
		return Errorf(TooLarge, "the message body has %d bytes; the limit here is %d", len(d.Body), maxBytes)
	}
	if d.Delay != nil {
		if !d.DeliverAt.IsZero() {
			return Errorf(InvalidArgument, "give a delay or a time of delivery, not both")
		}
		if err := SecondsInRange("delay", *d.Delay, 0, MaxDelay); err != nil {
			return err
		}
	}
	if d.LiteTopic != "" {
		if d.OrderKey != "" {
			return Errorf(InvalidArgument, "a Lite topic is already ordered: leave out the order key")
		}
		if err := CheckLiteTopic(d.LiteTopic); err != nil {
			return err
		}
	}
	return cmp.Or(
		InRange("priority", cmp.Or(d.Priority, DefaultPriority), HighestPriority, LowestPriority),
		CheckLabel("the tag", d.Tag),
		CheckLabel("the order key", d.OrderKey),
		CheckLabel("the deduplication id", d.DeduplicationID),
		CheckLabel("the message id", d.ID),
		d.checkMetadata(),
	)
}

// HeldUntil returns when a draft that is handed over now is to be sent, or zero if that is at once.
func (d *Draft) HeldUntil(now time.Time) (time.Time, error) {
	switch {
	case !d.DeliverAt.After(now):
		return time.Time{}, nil
	case d.DeliverAt.After(now.Add(MaxHold)):
		return time.Time{}, Errorf(InvalidArgument, "the time of delivery may be at most %d days ahead, and %s is later",
			MaxHold/Day, d.DeliverAt.Format(time.RFC3339))
	}
	return CeilMilli(d.DeliverAt), nil
}

// Size returns the bytes of the body, the properties and the attributes.
func (c *Content) Size() int { return len(c.Body) + c.metadataSize() }

func (c *Content) metadataSize() (size int) {
	for _, property := range c.Properties {
		size += len(property.Name) + len(property.Value)
	}
	for name, value := range c.Attributes {
		size += len(name) + len(value)
	}
	return size
}

func (c *Content) checkMetadata() error {
	system := 0
	for i := range c.Properties {
		if c.Properties[i].System {
			system++
		}
	}
	if count := max(system, len(c.Properties)-system); count > MaxProperties {
		return Errorf(InvalidArgument, "a message may have %d properties, not %d", MaxProperties, count)
	}
	for i, property := range c.Properties {
		if property.Name == "" || !utf8.ValidString(property.Value) {
			return Errorf(InvalidArgument, "a property needs a name and a UTF-8 value")
		}
		if err := CheckLabel("a property name", property.Name); err != nil {
			return err
		}
		for _, earlier := range c.Properties[:i] {
			if earlier.Name == property.Name && earlier.System == property.System {
				return Errorf(InvalidArgument, "the property %q is given twice", property.Name)
			}
		}
	}
	size := c.metadataSize()
	if size > MaxMetadataBytes {
		return Errorf(TooLarge, "the message's properties have %d bytes; the limit is %d", size, MaxMetadataBytes)
	}
	if size > MaxLargeMetadataBytes && len(c.Body) > LargeBody {
		return Errorf(TooLarge, "the message's properties have %d bytes; beside a body of over %d bytes the limit is %d",
			size, LargeBody, MaxLargeMetadataBytes)
	}
	return nil
}

// Message is a draft that was accepted. Times are whole milliseconds.
type Message struct {
	Content
	// ID stays the same across retries, dead-lettering, redrive and replay.
	ID string
	// Due is Sent plus the delay. The message is never delivered before Due or from Expires on.
	Sent, Due, Expires time.Time
	// RetainedFrom is when its retention starts. Zero means at Due.
	RetainedFrom time.Time
	// Offset is the message's place, from 0, among those with its Key.
	Offset int64
	// LiteEpoch tells one life of an expiring Lite topic from the next.
	LiteEpoch uint64
	// Origin is set on a dead letter.
	Origin *Origin
}

// Origin says where a dead letter came from, and why.
type Origin struct {
	// Source is the ID of the queue, group or subscription that gave up; Name is its name.
	Source   ID
	Name     string
	Reason   string
	Attempts int
	At       time.Time
	// Note is what the source wants back with the message if it is redriven. It is opaque.
	Note []byte
}

// State is where a message stands. It is derived from the time, never stored.
type State string

// The states of a message that is neither deleted nor expired.
const (
	Active   State = "active"
	Inactive State = "inactive"
	Delayed  State = "delayed"
	// Held is a message that has yet to enter its queue or topic.
	Held State = "held"
)

// Delivery is a message as one lane holds it.
type Delivery struct {
	Message
	// Entry names this copy of the message; replay and redrive make new copies.
	Entry ID
	// Receipt is empty unless the message was received.
	Receipt string
	State   State
	// Attempts counts receives, this one included, or push requests that were really tried.
	Attempts int
	// FirstReceived is zero until the first receive.
	FirstReceived time.Time
	// Visible is when the lease or delay ends.
	Visible time.Time
}

// Counts sizes a lane.
type Counts struct {
	Active, Inactive, Delayed int64
	// Capped says that counting stopped at the store's limit, so the figures are approximate.
	Capped bool
	// Oldest is the earliest time at which a counted message first became due, or zero. It leaves
	// out those that are delayed. For a log it is when the oldest message was sent.
	Oldest time.Time
	// Expired is how many messages have ever expired here instead of being removed.
	Expired int64
}

// Total returns the number of messages in all states.
func (c Counts) Total() int64 { return c.Active + c.Inactive + c.Delayed }

// Add counts one more message, which is or was first due at the given time.
func (c *Counts) Add(state State, due time.Time) {
	switch state {
	case Active:
		c.Merge(Counts{Active: 1, Oldest: due})
	case Inactive:
		c.Merge(Counts{Inactive: 1, Oldest: due})
	case Delayed:
		c.Delayed++
	}
}

// Merge adds the messages that other counts.
func (c *Counts) Merge(other Counts) {
	c.Active, c.Inactive, c.Delayed = c.Active+other.Active, c.Inactive+other.Inactive, c.Delayed+other.Delayed
	c.Expired, c.Capped = c.Expired+other.Expired, c.Capped || other.Capped
	if c.Oldest.IsZero() || !other.Oldest.IsZero() && other.Oldest.Before(c.Oldest) {
		c.Oldest = other.Oldest
	}
}
