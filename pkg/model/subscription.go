package model

import (
	"cmp"
	"net/url"
	"time"
	"unicode/utf8"
)

// EndpointType says how a subscription's messages are delivered.
type EndpointType string

// Endpoint types.
const (
	HTTPEndpoint   EndpointType = "http"
	QueueEndpoint  EndpointType = "queue"
	MailEndpoint   EndpointType = "mail"
	SMSEndpoint    EndpointType = "sms"
	MobileEndpoint EndpointType = "mobile"
	LambdaEndpoint EndpointType = "lambda"
	SQSEndpoint    EndpointType = "sqs"
)

// Format says how a pushed message is wrapped.
type Format string

// Push formats. SimplifiedFormat is the body alone.
const (
	XMLFormat        Format = "XML"
	JSONFormat       Format = "JSON"
	SimplifiedFormat Format = "SIMPLIFIED"
)

// RetryPolicy names a schedule for failed pushes.
type RetryPolicy string

// Retry policies.
const (
	BackoffRetry     RetryPolicy = "BACKOFF_RETRY"
	ExponentialRetry RetryPolicy = "EXPONENTIAL_DECAY_RETRY"
)

// SigningScheme names a way to sign HTTP pushes.
type SigningScheme string

// Signing schemes.
const (
	MNSSigning     SigningScheme = "mns"
	WebhookSigning SigningScheme = "standard-webhooks"
)

// Limits of a subscription's settings.
const (
	DefaultPushTimeout = 15 * time.Second
	MNSPushTimeout     = 5 * time.Second
	// MaxPushTimeout leaves a minute of a Lambda function's longest life.
	MaxPushTimeout       = 14 * time.Minute
	MaxPushConcurrency   = 1000
	MaxRetryGaps         = 200
	MaxDescriptionLength = 1024
	MaxPushRate          = 20000
)

// Subscription pushes a topic's messages to one endpoint.
type Subscription struct {
	Meta
	Lanes
	Topic   string `json:"topic"`
	TopicID ID     `json:"topicId"`
	SubscriptionSettings
	Paused bool `json:"paused,omitempty"`
	// EndpointChanged is when the endpoint was last replaced, or zero. Earlier failures are not this one's.
	EndpointChanged time.Time `json:"endpointChanged,omitzero"`
	// PauseReason says why kurir paused the subscription. It is empty if its owner did.
	PauseReason string `json:"pauseReason,omitempty"`
	// Alerted is the event that last said that it fails or was paused, until it has recovered.
	Alerted EventType `json:"alerted,omitempty"`
	// OldSecret signs beside Secret until OldSecretUntil, after a rotation.
	OldSecret      string    `json:"oldSecret,omitempty"`
	OldSecretUntil time.Time `json:"oldSecretUntil,omitzero"`
}

// Preset gives a record that is stored without a RatePeriod the one that it has always had.
func (s *Subscription) Preset() { s.RatePeriod = time.Second }

// SubscriptionSettings are what a subscription's owner may change.
type SubscriptionSettings struct {
	// Endpoint is kept as it was given. Type may be left empty unless Endpoint is a bare queue
	// name, address, phone number or AppKey; a stored subscription always has one.
	Endpoint string       `json:"endpoint"`
	Type     EndpointType `json:"type"`
	// DefaultPath is where pushes go when the URL has no path. MNS uses /notifications.
	DefaultPath string `json:"defaultPath,omitempty"`
	Format      Format `json:"format"`
	// ContentType overrides the one that goes with Format.
	ContentType string        `json:"contentType,omitempty"`
	Retry       RetryPolicy   `json:"retry"`
	Filter      Filter        `json:"filter,omitzero"`
	Signing     SigningScheme `json:"signing"`
	// Secret is for WebhookSigning. Left empty, it is generated.
	Secret  string            `json:"secret,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	// MaxRate is in pushes for each RatePeriod. Zero leaves the cap of the endpoint's type.
	MaxRate    int           `json:"maxRate,omitempty"`
	RatePeriod time.Duration `json:"ratePeriod,omitempty"`
	// MaxConcurrency is the most requests open at once. Zero leaves the cap of the endpoint's type.
	MaxConcurrency int           `json:"maxConcurrency,omitempty"`
	Timeout        time.Duration `json:"timeout"`
	// RetryGaps, unless empty, take the place of Retry.
	RetryGaps []time.Duration `json:"retryGaps,omitempty"`
	// MaxAttempts is zero for as many as the schedule has.
	MaxAttempts int `json:"maxAttempts,omitempty"`
	// PauseAfter, unless zero, is how long every push may fail before the subscription is paused.
	PauseAfter  time.Duration `json:"pauseAfter,omitempty"`
	Description string        `json:"description,omitempty"`
	// PublicOnly limits pushes to the addresses that are open to subscribers. Any change by a
	// subscriber sets it, and it ends when an admin chooses another endpoint without asking for it.
	PublicOnly bool `json:"bySubscriber,omitempty"`
}

// MNSSubscriptionDefaults returns the settings that an MNS user expects.
func MNSSubscriptionDefaults() SubscriptionSettings {
	return SubscriptionSettings{
		DefaultPath: "/notifications", Format: XMLFormat, Retry: BackoffRetry,
		Signing: MNSSigning, Timeout: MNSPushTimeout, RatePeriod: time.Second,
	}
}

// WebhookSubscriptionDefaults returns the settings that a webhook user expects.
func WebhookSubscriptionDefaults() SubscriptionSettings {
	return SubscriptionSettings{
		Format: SimplifiedFormat, ContentType: "application/json", Retry: ExponentialRetry,
		Signing: WebhookSigning, Timeout: DefaultPushTimeout, RatePeriod: time.Second,
	}
}

// Check reports a setting that is out of range. Package endpoint checks the endpoint, headers and secret.
func (s *SubscriptionSettings) Check() error {
	return cmp.Or(
		oneOf("the format", s.Format, XMLFormat, JSONFormat, SimplifiedFormat),
		oneOf("the retry policy", s.Retry, BackoffRetry, ExponentialRetry),
		oneOf("the signing scheme", s.Signing, MNSSigning, WebhookSigning),
		InRange("the maximum rate", s.MaxRate, 0, MaxPushRate),
		SecondsInRange("the timeout", s.Timeout, time.Second, MaxPushTimeout),
		CheckLabel("the content type", s.ContentType),
		SecondsInRange("the rate's period", s.RatePeriod, time.Second, Day),
		InRange("the maximum concurrency", s.MaxConcurrency, 0, MaxPushConcurrency),
		SecondsInRange("the time before a pause", s.PauseAfter, 0, MaxRetention),
		InRange("the description's length", utf8.RuneCountInString(s.Description), 0, MaxDescriptionLength),
		s.checkSchedule(),
	)
}

// MaskedPassword stands for the secret in an endpoint's URL.
const MaskedPassword = "xxxxx"

// MaskedValue stands for a header's value, or starts what is shown of a long one.
const MaskedValue = "****"

// MaskEndpoint hides the password in a URL. A user without one is a token, and is hidden too.
func MaskEndpoint(endpoint string) string {
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.User == nil {
		return endpoint
	}
	user := parsed.User.Username()
	if password, _ := parsed.User.Password(); password == "" {
		user = MaskedPassword
	}
	parsed.User = url.UserPassword(user, MaskedPassword)
	return parsed.String()
}

// BreakerState says whether a subscription's endpoint is being spared.
type BreakerState string

// Breaker states.
const (
	BreakerClosed   BreakerState = "closed"
	BreakerOpen     BreakerState = "open"
	BreakerHalfOpen BreakerState = "half-open"
)

// Attempt records one push. It has an Error if it failed.
type Attempt struct {
	At        time.Time `json:"at"`
	MessageID string    `json:"messageId"`
	// Number counts from 1.
	Number int `json:"number"`
	// Status is 0 when no answer came.
	Status  int           `json:"status,omitempty"`
	Error   string        `json:"error"`
	Latency time.Duration `json:"latency"`
	// Response is the start of the answer's body, as valid UTF-8.
	Response string `json:"response,omitempty"`
	// NextTry is zero when the message became a dead letter.
	NextTry time.Time `json:"nextTry,omitzero"`
	// Endpoint is where the push went, without its password and query. Only history has it.
	Endpoint string `json:"-"`
}

// Health is how a subscription's endpoint has been doing.
type Health struct {
	Breaker BreakerState
	// ProbeAt is when an open breaker next lets a request through.
	ProbeAt     time.Time
	LastFailure *Attempt
}

// Template is the text of an SMS, with ${name} fields.
type Template struct {
	Meta
	Text string `json:"text"`
}
