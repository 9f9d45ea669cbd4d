package wire

import (
	"encoding/json"
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Draft is a message to send or publish.
type Draft struct {
	Body             string                     `json:"body,omitzero" doc:"The body as text."`
	BodyBase64       []byte                     `json:"bodyBase64,omitzero" doc:"The body as bytes, instead of body."`
	Tag              string                     `json:"tag,omitzero"`
	Properties       map[string]string          `json:"properties,omitzero" doc:"Up to 128. SQL92 filters read them."`
	PropertyTypes    map[string]string          `json:"propertyTypes,omitzero" doc:"number, boolean or binary (base64), for properties that MNS clients should read with a type."`
	SystemProperties map[string]string          `json:"systemProperties,omitzero" doc:"Those that protocols define, such as traceparent and KEYS."`
	Attributes       map[string]json.RawMessage `json:"attributes,omitzero" doc:"Objects for mail, SMS and mobile pushes, by MNS element name, such as DirectMail."`
	DelaySeconds     *int64                     `json:"delaySeconds,omitzero" doc:"Up to 604800. It overrides the queue's delay."`
	DeliverAt        time.Time                  `json:"deliverAt,omitzero" doc:"Holds the message until then, up to 365 days ahead. Recipients, order and retention count from that moment."`
	Priority         int                        `json:"priority,omitzero" doc:"1 (first) to 16, default 8."`
	OrderKey         string                     `json:"orderKey,omitzero" doc:"Messages with the same key leave in order, to one holder at a time."`
	LiteTopic        string                     `json:"liteTopic,omitzero" doc:"Needed on a topic of type lite, and only there."`
	DeduplicationID  string                     `json:"deduplicationId,omitzero" doc:"A repeat within 5 minutes stores nothing new."`
}

// Batch is 1 to 100 drafts. If one is refused, none is stored.
type Batch struct {
	Messages []Draft `json:"messages" nullable:"false" minItems:"1" maxItems:"100"`
}

// Sent is what became of one draft.
type Sent struct {
	ID        string `json:"id"`
	Offset    *int64 `json:"offset,omitzero" doc:"The place, from 0, among messages with the same order key or Lite topic."`
	Receipt   string `json:"receipt,omitzero" doc:"Cancels a delayed or held message."`
	Held      bool   `json:"held,omitzero" doc:"The message waits for its deliverAt, and gets its offset then."`
	Duplicate bool   `json:"duplicate,omitzero" doc:"The deduplication id was used before; the rest describes that message."`
}

// SentBatch answers a Batch, in its order.
type SentBatch struct {
	Messages []Sent `json:"messages" nullable:"false"`
}

// Message is a message as a queue, group or subscription holds it.
type Message struct {
	ID               string                     `json:"id" doc:"The same across retries, redrive and replay."`
	Body             *string                    `json:"body,omitzero" doc:"The body, if it is UTF-8."`
	BodyBase64       []byte                     `json:"bodyBase64,omitzero" doc:"The body, if it is not UTF-8."`
	Receipt          string                     `json:"receipt,omitzero" doc:"Acknowledges or extends a received message, once. Cancels a held one."`
	Attempt          int                        `json:"attempt" doc:"The receives or pushes so far, this one included."`
	Tag              string                     `json:"tag,omitzero"`
	Properties       map[string]string          `json:"properties,omitzero"`
	PropertyTypes    map[string]string          `json:"propertyTypes,omitzero" doc:"number, boolean or binary (base64), for properties that came with a type."`
	SystemProperties map[string]string          `json:"systemProperties,omitzero"`
	Attributes       map[string]json.RawMessage `json:"attributes,omitzero"`
	Priority         int                        `json:"priority"`
	OrderKey         string                     `json:"orderKey,omitzero"`
	LiteTopic        string                     `json:"liteTopic,omitzero"`
	Offset           *int64                     `json:"offset,omitzero" doc:"The place, from 0, among messages with the same order key or Lite topic."`
	State            string                     `json:"state" enum:"active,inactive,delayed,held"`
	SentAt           time.Time                  `json:"sentAt"`
	VisibleAt        time.Time                  `json:"visibleAt" doc:"When the lease or delay ends, or a held message is sent."`
	ExpiresAt        time.Time                  `json:"expiresAt"`
	FirstReceivedAt  time.Time                  `json:"firstReceivedAt,omitzero"`
	DeadLetter       *DeadLetter                `json:"deadLetter,omitzero"`
}

// Text returns the body as a string, whichever way it came.
func (m *Message) Text() string {
	if m.Body != nil {
		return *m.Body
	}
	return string(m.BodyBase64)
}

// Bytes returns the body, whichever way it came.
func (m *Message) Bytes() []byte {
	if m.Body != nil {
		return []byte(*m.Body)
	}
	return m.BodyBase64
}

// DeadLetter says why a message was given up on.
type DeadLetter struct {
	Source   string    `json:"source" doc:"The queue, group or subscription that gave up."`
	Reason   string    `json:"reason"`
	Attempts int       `json:"attempts"`
	At       time.Time `json:"at"`
}

// Receive asks for messages. The zero value takes one without waiting.
type Receive struct {
	Max               int      `json:"max,omitzero" doc:"1 (default) to 100."`
	WaitSeconds       int64    `json:"waitSeconds,omitzero" doc:"How long to wait for a first message: up to 30."`
	VisibilitySeconds int64    `json:"visibilitySeconds,omitzero" doc:"The length of the lease: up to 43200, default the queue's, or 30 for a group."`
	OnePerKey         bool     `json:"onePerKey,omitzero" doc:"At most one message of each order key or Lite topic, so the batch can be worked in parallel."`
	Filter            *Filter  `json:"filter,omitzero" doc:"For a CLUSTERING group. Default the group's own."`
	LiteTopics        []string `json:"liteTopics,omitzero" doc:"For a LITE_SELECTIVE group: up to 2000. Default the set remembered for consumer."`
	Consumer          string   `json:"consumer,omitzero" doc:"Names this consumer of a LITE_SELECTIVE group. An exclusive group needs it."`
	Ack               []string `json:"ack,omitempty" maxItems:"100" doc:"Receipts to acknowledge first, before any wait."`
}

// Received answers a Receive.
type Received struct {
	Messages       []Message `json:"messages" nullable:"false"`
	LostLiteTopics []string  `json:"lostLiteTopics,omitempty" doc:"The consumer's Lite topics that another one owns."`
	AckResults     []Result  `json:"ackResults,omitempty" doc:"A result for each receipt in ack."`
}

// Receipts names messages to acknowledge or cancel.
type Receipts struct {
	Receipts []string `json:"receipts" nullable:"false" minItems:"1" maxItems:"100"`
}

// Extend sets when leased messages become visible again.
type Extend struct {
	Receipts          []string `json:"receipts" nullable:"false" minItems:"1" maxItems:"100"`
	VisibilitySeconds *int64   `json:"visibilitySeconds,omitzero" doc:"From now; 0 hands the messages back. Default as in a receive, or 0 with failed, backoff or untried."`
	Failed            bool     `json:"failed,omitzero" doc:"The consumer failed and has let go. After its last attempt, a message is a dead letter at once."`
	Backoff           bool     `json:"backoff,omitzero" doc:"As failed, and hide each message for a time that grows with its attempts, from 1 s to 2 h."`
	Untried           bool     `json:"untried,omitzero" doc:"Hand the messages back now, and do not count this attempt."`
}

// Result is what became of one receipt, or of one message id.
type Result struct {
	MessageID string     `json:"messageId,omitzero" doc:"The id, if the call named messages by their ids."`
	OK        bool       `json:"ok"`
	Code      model.Code `json:"code,omitzero" doc:"For a receipt, invalid_receipt or stale_receipt. For a message id, not_found, busy or invalid_argument."`
	Detail    string     `json:"detail,omitzero"`
	Receipt   string     `json:"receipt,omitzero" doc:"After an extend, the receipt that replaces the old one."`
	VisibleAt time.Time  `json:"visibleAt,omitzero"`
}

// Err returns the failure as a *model.Error, or nil.
func (r Result) Err() error {
	if r.OK {
		return nil
	}
	return &model.Error{Code: r.Code, Message: r.Detail}
}

// Results holds a result for each receipt, in their order.
type Results struct {
	Results []Result `json:"results" nullable:"false"`
}
