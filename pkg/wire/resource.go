package wire

import "time"

// Counts sizes a backlog or a list of dead letters.
type Counts struct {
	Total            int64 `json:"total"`
	Active           int64 `json:"active" doc:"Ready to be delivered."`
	Inactive         int64 `json:"inactive" doc:"Leased, or waiting for a retry."`
	Delayed          int64 `json:"delayed" doc:"Not due yet."`
	OldestAgeSeconds int64 `json:"oldestAgeSeconds" doc:"How long the oldest message has been due. Delayed ones do not count."`
	Expired          int64 `json:"expired,omitzero" doc:"Messages lost to retention since the last purge. On DynamoDB it is an estimate."`
	Capped           bool  `json:"capped,omitzero" doc:"Counting stopped at the store's limit."`
}

// Status counts what a queue, subscription or group holds.
type Status struct {
	Backlog     Counts `json:"backlog"`
	DeadLetters Counts `json:"deadLetters"`
}

// Filter chooses among a topic's messages. The zero value passes all.
type Filter struct {
	Type       string `json:"type,omitzero" enum:"TAG,SQL92" doc:"Default TAG."`
	Expression string `json:"expression,omitzero" doc:"Empty passes all."`
}

// QueueSettings are what a queue's owner may change.
type QueueSettings struct {
	VisibilitySeconds  *int64  `json:"visibilitySeconds,omitzero" label:"Visibility" form:"main" doc:"How long a received message stays hidden from other consumers: 1 second to 12 hours, default 30 seconds."`
	DelaySeconds       *int64  `json:"delaySeconds,omitzero" label:"Delay" doc:"The delay of a message that names none: up to 7 days."`
	RetentionSeconds   *int64  `json:"retentionSeconds,omitzero" label:"Retention" form:"main" doc:"How long a message is kept, from its send: a minute to a year, default 4 days."`
	MaxBytes           *int    `json:"maxBytes,omitzero" label:"Largest body" doc:"The largest body: 1 KiB to 4 MiB, default 64 KiB."`
	DeadLetterQueue    *string `json:"deadLetterQueue,omitzero" label:"Dead-letter queue" doc:"The queue that dead letters go to. Empty keeps them with this queue."`
	MaxReceiveCount    *int    `json:"maxReceiveCount,omitzero" label:"Receives before a dead letter" form:"main" zero:"no limit" doc:"Receives before a message is a dead letter: up to 1000; 0 is no limit."`
	PollingWaitSeconds *int64  `json:"pollingWaitSeconds,omitzero" label:"MNS polling wait" doc:"How long an MNS receive waits if it names no time: up to 30 seconds."`
}

// Queue holds messages until they are received and acknowledged.
type Queue struct {
	Meta
	QueueSettings
	Status *Status `json:"status,omitzero"`
}

// TopicSettings are what a topic's owner may change, apart from Type.
type TopicSettings struct {
	Type             *string `json:"type,omitzero" label:"Type" form:"main" enum:"normal,lite" doc:"On a lite topic each message names a Lite topic. Default normal. It never changes."`
	RetentionSeconds *int64  `json:"retentionSeconds,omitzero" label:"Retention" form:"main" doc:"How long a message can be delivered or replayed, from when it is due: a minute to a year, default a day."`
	MaxBytes         *int    `json:"maxBytes,omitzero" label:"Largest body" doc:"The largest body: 1 KiB to 4 MiB, default 64 KiB."`
	LiteIdleSeconds  *int64  `json:"liteIdleSeconds,omitzero" label:"Lite idle time" zero:"for ever" doc:"How long a Lite topic lives after its last message; 0 is for ever."`
	History          *bool   `json:"history,omitzero" label:"History" model:"-" doc:"Record what becomes of each message, for 7 days or the retention if that is longer. Default true."`
}

// Topic hands each message to its subscriptions and groups.
type Topic struct {
	Meta
	TopicSettings
	Status *TopicStatus `json:"status,omitzero"`
}

// TopicStatus counts a topic's log.
type TopicStatus struct {
	Retained Counts `json:"retained" doc:"The messages that can be replayed."`
}

// SubscriptionSettings are what a subscription's owner may change.
type SubscriptionSettings struct {
	Endpoint          *string           `json:"endpoint,omitzero" label:"Endpoint" form:"required" flag:"to" doc:"Where pushes go: a URL, the ARN of a Lambda function or SQS queue or, with its type, a queue name, mail address, phone number or AppKey. Needed on creation."`
	Type              *string           `json:"type,omitzero" label:"Endpoint type" form:"main" enum:"http,queue,mail,sms,mobile,lambda,sqs" doc:"Lets the endpoint be a bare queue name, address, phone number or AppKey."`
	Format            *string           `json:"format,omitzero" label:"Format" enum:"SIMPLIFIED,JSON,XML" doc:"The envelope. Default SIMPLIFIED, the body alone."`
	ContentType       *string           `json:"contentType,omitzero" label:"Content type" zero:"the format's" doc:"The Content-Type of a push. Default application/json, unless the format is XML."`
	Retry             *string           `json:"retry,omitzero" label:"Retry" enum:"EXPONENTIAL_DECAY_RETRY,BACKOFF_RETRY" doc:"Exponential decay, the default, retries 176 times over a day, and backoff 3 times within a minute."`
	Filter            *Filter           `json:"filter,omitzero" label:"Filter" flag:"-"`
	Signing           *string           `json:"signing,omitzero" label:"Signing" enum:"standard-webhooks,mns" doc:"How pushes are signed. Default standard-webhooks."`
	SigningSecret     *string           `json:"signingSecret,omitzero" model:"Secret" secret:"true" doc:"It starts with whsec_. If omitted on creation, it is generated and shown once."`
	Headers           map[string]string `json:"headers,omitzero" label:"Headers" flag:"-" doc:"Sent with each push, and replaced as a whole. Values are shown masked, and one that is left masked stays as it is."`
	MaxRate           *int              `json:"maxRate,omitzero" label:"Pushes in a period" zero:"default" doc:"Pushes in each rate period, evenly spaced; 0 leaves the cap of the endpoint's type."`
	RatePeriodSeconds *int64            `json:"ratePeriodSeconds,omitzero" label:"Rate period" doc:"The time in which the maximum rate counts: 1 second to a day, default 1 second."`
	MaxConcurrency    *int              `json:"maxConcurrency,omitzero" label:"Requests at once" zero:"default" doc:"Requests open at once, across all instances: 1 to 1000; 0 leaves 64, or 8 for mail."`
	TimeoutSeconds    *int64            `json:"timeoutSeconds,omitzero" label:"Timeout" doc:"For one push: 1 to 840 seconds, default 15."`
	RetrySeconds      []int64           `json:"retrySeconds,omitzero" label:"Retry gaps" model:"RetryGaps" flag:"retry-gaps" doc:"Up to 200 waits between attempts, in place of the retry policy. The last repeats up to the maximum of attempts."`
	MaxAttempts       *int              `json:"maxAttempts,omitzero" label:"Attempts before a dead letter" zero:"the schedule's" doc:"Attempts before a message is a dead letter: 1 to 1000; 0 leaves as many as the schedule has."`
	PauseAfterSeconds *int64            `json:"pauseAfterSeconds,omitzero" label:"Pause after failing for" zero:"never" doc:"Pauses the subscription once every push has failed for this long. 0, the default, never does."`
	MNSPath           *bool             `json:"mnsPath,omitzero" label:"MNS path" model:"-" flag:"mns-path" doc:"Pushes to /notifications if the URL has no path, as MNS does."`
	Description       *string           `json:"description,omitzero" label:"Description" doc:"A note for people, of up to 1024 characters."`
	PublicOnly        *bool             `json:"publicOnly,omitzero" label:"Public addresses only" doc:"Pushes only to addresses that subscribers may reach. It is set when a subscriber makes or edits the subscription, and ends with an admin's new endpoint unless it is given again."`
	// Paused is for requests. An answer has it as Subscription.Paused, and leaves this one nil.
	Paused *bool `json:"paused,omitzero" model:"-" doc:"Pauses or resumes the subscription in the same step as its other settings change."`
}

// Subscription pushes a topic's messages to one endpoint.
type Subscription struct {
	Meta
	Topic string `json:"topic"`
	SubscriptionSettings
	Paused bool                `json:"paused"`
	Status *SubscriptionStatus `json:"status,omitzero"`
}

// SubscriptionStatus says how a subscription and its endpoint are doing.
type SubscriptionStatus struct {
	Status
	Breaker     string    `json:"breaker" enum:"closed,open,half-open"`
	ProbeAt     time.Time `json:"probeAt,omitzero" doc:"When an open breaker next lets a request through."`
	LastError   *Attempt  `json:"lastError,omitzero"`
	PauseReason string    `json:"pauseReason,omitzero" doc:"Why kurir paused the subscription. Absent if its owner did."`
}

// Attempt is one push.
type Attempt struct {
	At            time.Time `json:"at"`
	MessageID     string    `json:"messageId"`
	Attempt       int       `json:"attempt" doc:"Counts from 1."`
	Status        int       `json:"status,omitzero" doc:"The endpoint's HTTP status, if it answered."`
	Error         string    `json:"error,omitzero" doc:"Absent if the push succeeded."`
	LatencyMillis int64     `json:"latencyMillis"`
	Response      string    `json:"response,omitzero" doc:"The start of the answer's body."`
	NextTry       time.Time `json:"nextTry,omitzero" doc:"Absent if the push succeeded, or the message became a dead letter."`
	Endpoint      string    `json:"endpoint,omitzero" doc:"Where the push went, masked as the subscription's endpoint is, and without its query."`
}

// SecretRotation asks for a new signing secret.
type SecretRotation struct {
	SigningSecret  string `json:"signingSecret,omitzero" doc:"Generated if omitted."`
	OverlapSeconds *int64 `json:"overlapSeconds,omitzero" doc:"How long the old secret signs too: up to 7 days, default one."`
}

// Secret is a subscription's new signing secret.
type Secret struct {
	SigningSecret string `json:"signingSecret"`
}

// The starts of a group that are not times.
const (
	Latest   = "latest"
	Earliest = "earliest"
)

// GroupSettings are what a group's owner may change, apart from Mode and Start.
type GroupSettings struct {
	Mode        *string `json:"mode,omitzero" label:"Mode" flag:"-" enum:"CLUSTERING,LITE_SELECTIVE" doc:"Default the one that suits the topic's type."`
	Filter      *Filter `json:"filter,omitzero" label:"Filter" form:"main" flag:"-"`
	Start       *string `json:"start,omitzero" label:"Start" form:"main" flag:"-" model:"-" doc:"latest (default), earliest or a time such as 2027-01-31T08:00:00Z. It counts only on creation."`
	MaxAttempts *int    `json:"maxAttempts,omitzero" label:"Receives before a dead letter" doc:"Receives before a message is a dead letter: 1 to 1000, default 17."`
	FIFO        *bool   `json:"fifo,omitzero" label:"FIFO" doc:"Asks RocketMQ push consumers to work serially. Order keys hold either way."`
	Exclusive   *bool   `json:"exclusive,omitzero" label:"Exclusive" doc:"On a lite topic, gives each Lite topic to the consumer that named it last."`
}

// Group is one consumer group's progress on one topic.
type Group struct {
	Meta
	Topic string `json:"topic"`
	GroupSettings
	Status *GroupStatus `json:"status,omitzero"`
}

// GroupStatus says how a group is doing, and what its consumers disagree on.
type GroupStatus struct {
	Status
	Filling         bool             `json:"filling" doc:"Messages are still being copied in from the topic's log."`
	FilterConflicts []FilterConflict `json:"filterConflicts" nullable:"false" doc:"The filters refused in the last hour."`
	BadFilter       string           `json:"badFilter,omitzero" doc:"What is wrong with an expression that a RocketMQ consumer offered."`
	BadFilterAt     time.Time        `json:"badFilterAt,omitzero"`
}

// FilterConflict is a filter that was refused from Since to Last, because another was in use.
type FilterConflict struct {
	Filter Filter    `json:"filter"`
	Since  time.Time `json:"since"`
	Last   time.Time `json:"last"`
}

// LiteSelection replaces a consumer's Lite topics.
type LiteSelection struct {
	LiteTopics []string `json:"liteTopics" nullable:"false" doc:"Up to 2000."`
}

// LiteSet is the Lite topics that a consumer has named.
type LiteSet struct {
	LiteTopics     []string `json:"liteTopics" nullable:"false" doc:"Those that it is served."`
	LostLiteTopics []string `json:"lostLiteTopics" nullable:"false" doc:"Those that another consumer of an exclusive group owns."`
}
