package model

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"
)

// Role says what an access key may do.
type Role string

// Roles.
const (
	Admin    Role = "admin"
	Producer Role = "producer"
	Consumer Role = "consumer"
	// Subscriber is for a team's own customer, who manages the HTTP subscriptions of one topic.
	Subscriber Role = "subscriber"
)

// Check reports an unknown role.
func (r Role) Check() error { return oneOf("the role", r, Admin, Producer, Consumer, Subscriber) }

// Action is what an operation needs to be allowed.
type Action string

// Actions.
const (
	// Inspect reads settings and counts, never bodies.
	Inspect Action = "inspect"
	Produce Action = "send to"
	// Consume reads and settles messages, and registers a group by its first receive.
	Consume Action = "consume from"
	// Trace reads messages and what became of their pushes, and changes nothing.
	Trace  Action = "read the messages of"
	Manage Action = "manage"
)

// Caller is who a request acts as.
type Caller struct {
	KeyID   string `json:"id"`
	Account string `json:"account"`
	Role    Role   `json:"role"`
	// Prefix limits the caller to queues and topics whose names start with it.
	Prefix string `json:"prefix,omitempty"`
	// Topic is all that a Subscriber reaches. No other role has one.
	Topic string `json:"topic,omitempty"`
	// TopicID keeps the key from a later topic of the same name, which may be another customer's.
	TopicID ID `json:"topicId,omitzero"`
	// ExpiresAt, unless zero, is when the key stops working.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Serial tells a stored key from an earlier one that had the same id.
	Serial string `json:"serial,omitempty"`
	// Root is the operator's key, which also manages the keys of other accounts.
	Root bool `json:"-"`
}

// May returns a Forbidden error unless the caller may act on the queue or topic of this name, with
// all its parts. A subscriber never may, so what is open to one asks MayOn instead.
func (c Caller) May(action Action, name string) error {
	allowed := c.Role == Admin || action == Inspect ||
		c.Role == Producer && action == Produce || c.Role == Consumer && (action == Consume || action == Trace)
	switch {
	case c.Role == Subscriber:
		return c.beyondSubscriber()
	case !allowed:
		return Errorf(Forbidden, "a key with the role %s may not %s %.256q", c.Role, action, name)
	case !strings.HasPrefix(name, c.Prefix):
		return Errorf(Forbidden, "this key reaches only names that start with %q, not %.256q", c.Prefix, name)
	case name == EventsTopic && action == Produce:
		return Errorf(Forbidden, "only kurir publishes to %s", EventsTopic)
	case name == EventsTopic && c.Prefix != "":
		return Errorf(Forbidden, "%s tells of the whole account, so it needs a key without a name prefix", EventsTopic)
	}
	return nil
}

// MayOn is May for one resource. A subscriber may inspect and trace its topic, and do anything but
// send with that topic's subscriptions. MayHandle then tells which of those are its own.
func (c Caller) MayOn(action Action, ref Ref) error {
	ownTopic := ref.Kind == TopicKind && (action == Inspect || action == Trace)
	ownSubscription := ref.Kind == SubscriptionKind && action != Produce
	if c.Role == Subscriber && ref.Guarded() == c.Topic && (ownTopic || ownSubscription) {
		return nil
	}
	return c.May(action, ref.Guarded())
}

// MayHandle keeps a subscriber from the subscriptions of its topic that do not push over HTTP.
func (c Caller) MayHandle(sub *Subscription) error {
	if c.Role == Subscriber && sub.Type != HTTPEndpoint {
		return c.beyondSubscriber()
	}
	return nil
}

// MayReadAccount returns a Forbidden error unless the caller may list and read what its account shares.
func (c Caller) MayReadAccount() error { return c.May(Inspect, c.Prefix) }

func (c Caller) beyondSubscriber() error {
	return Errorf(Forbidden, "this key reaches only the HTTP subscriptions of the topic %q", c.Topic)
}

// Expired reports whether the caller's key has stopped working.
func (c Caller) Expired(now time.Time) bool { return !c.ExpiresAt.IsZero() && !now.Before(c.ExpiresAt) }

// MayManageAccount returns a Forbidden error unless the caller may change what its whole account shares.
func (c Caller) MayManageAccount() error {
	if c.Role != Admin || c.Prefix != "" {
		return Errorf(Forbidden, "this needs an admin key without a name prefix")
	}
	return nil
}

// Key is an access key. Secret is stored as it is, since the protocols sign with it.
type Key struct {
	Caller
	Secret  string    `json:"secret"`
	Created time.Time `json:"created"`
	// Issuer is set for the key of a portal's visitor, which works only while the issuer's does.
	Issuer *Caller `json:"issuer,omitempty"`
}

// Expiry implements catalog.Expiring. Only a visitor's key is removed: any other stays listed.
func (k *Key) Expiry() time.Time {
	if k.Issuer == nil {
		return time.Time{}
	}
	return k.ExpiresAt
}

// Version changes whenever what the key may do changes, and when it is made anew.
func (k *Key) Version() string {
	encoded, _ := json.Marshal(k.Caller) // cannot fail
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:12])
}

// AccountSettings are MNS account attributes. They are kept for its SDKs and change nothing.
type AccountSettings struct {
	LoggingBucket string `json:"loggingBucket,omitempty"`
	TraceEnabled  bool   `json:"traceEnabled,omitempty"`
}
