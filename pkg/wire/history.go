package wire

import "time"

// Published is what a topic's history keeps of a message itself.
type Published struct {
	ID              string    `json:"id"`
	SentAt          time.Time `json:"sentAt"`
	DueAt           time.Time `json:"dueAt,omitzero" doc:"When a delayed message is or was due."`
	Tag             string    `json:"tag,omitzero"`
	DeduplicationID string    `json:"deduplicationId,omitzero"`
	Held            bool      `json:"held,omitzero" doc:"It waits for its deliverAt, which is dueAt. sentAt is when it was handed over."`
	Cancelled       bool      `json:"cancelled,omitzero" doc:"It was held for a deliverAt, and cancelled before that. sentAt is when it would have been published."`
}

// Story is what became of a message that was published.
type Story struct {
	Published
	Message    *Message   `json:"message,omitzero" doc:"Present while the topic retains it, for a key that may read messages."`
	Deliveries []Delivery `json:"deliveries" nullable:"false" doc:"One for each subscription that the message met."`
}

// The states of a Delivery.
const (
	Delivered = "delivered"
	Waiting   = "waiting"
	Retrying  = "retrying"
	Dead      = "dead"
	Filtered  = "filtered"
	Discarded = "discarded"
	Unknown   = "unknown"
)

// Delivery is what became of one message for one subscription.
type Delivery struct {
	Subscription string    `json:"subscription"`
	MessageID    string    `json:"messageId"`
	SentAt       time.Time `json:"sentAt"`
	Tag          string    `json:"tag,omitzero"`
	State        string    `json:"state" enum:"delivered,waiting,retrying,dead,filtered,discarded,unknown" doc:"discarded is purged or cancelled. unknown has left the subscription with no record of how, as after a crash."`
	Attempts     []Attempt `json:"attempts" nullable:"false" doc:"The latest attempts, oldest first. The deliveries of one answer share 1000."`
	AttemptCount int       `json:"attemptCount" doc:"All attempts, listed or not."`
	Moves        []Move    `json:"moves,omitzero" doc:"What happened other than by a push, oldest first."`
	NextTry      time.Time `json:"nextTry,omitzero" doc:"When a message that is waiting or retrying is due."`
	Reason       string    `json:"reason,omitzero" doc:"Why a dead message was given up on."`
}

// Move is something that happened to a subscription's message other than by a push.
type Move struct {
	At   time.Time `json:"at"`
	Kind string    `json:"kind" enum:"dead-lettered,redriven,replayed,discarded"`
}
