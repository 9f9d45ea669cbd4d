// Package wire holds the documents of the JSON API, for its server and its clients alike. The doc
// tags become the descriptions of the OpenAPI document. The other tags of a setting give it its flag
// and its place in the console; they are kurir's own, and may change.
//
// A settings type is both what a PUT takes and part of what a GET returns. In a PUT, a nil field
// keeps its value and a pointer to the zero value clears it. In an answer no setting is nil, apart
// from secrets.
package wire

import (
	"time"

	"github.com/kurir-mq/kurir/pkg/model"
)

// Problem is the body of every failed request (RFC 9457).
type Problem struct {
	Title  string     `json:"title" doc:"The name of the HTTP status."`
	Status int        `json:"status"`
	Code   model.Code `json:"code" doc:"The kind of failure. Codes are stable."`
	Detail string     `json:"detail" doc:"The cause, for people."`
}

// Page is one page of a list.
type Page[T any] struct {
	Items      []T    `json:"items" nullable:"false"`
	NextCursor string `json:"nextCursor,omitzero" doc:"The cursor of the next page. Only its absence ends the list."`
}

// Meta is what every resource has.
type Meta struct {
	Name     string    `json:"name"`
	Created  time.Time `json:"created"`
	Modified time.Time `json:"modified"`
	Version  string    `json:"version" doc:"Changes with the settings. In quotes, it is the ETag."`
}

// ETag returns the version as HTTP headers carry it.
func (m Meta) ETag() string { return `"` + m.Version + `"` }

// Identity is who a request acts as.
type Identity struct {
	ID        string    `json:"id" doc:"The access key id."`
	Account   string    `json:"account"`
	Role      string    `json:"role" enum:"admin,producer,consumer,subscriber"`
	Prefix    string    `json:"prefix" doc:"The key reaches only queues and topics whose names start with this."`
	Topic     string    `json:"topic,omitzero" doc:"The topic of a subscriber."`
	ExpiresAt time.Time `json:"expiresAt,omitzero" doc:"When the key stops working."`
	Root      bool      `json:"root" doc:"Whether this is the operator's key."`
}

// KeySettings say what an access key may do.
type KeySettings struct {
	Role      *string `json:"role,omitzero" label:"Role" form:"main" enum:"consumer,producer,admin,subscriber" doc:"A consumer (the default) reads messages, a producer sends, an admin does everything. A subscriber is a customer, who manages the HTTP subscriptions of one topic."`
	Prefix    *string `json:"prefix,omitzero" label:"Name prefix" form:"main" doc:"Limits the key to queues and topics whose names start with this. cust-1 also reaches cust-13, so end it with a separator."`
	Topic     *string `json:"topic,omitzero" label:"Topic" form:"main" doc:"The one topic that a subscriber reaches, which must exist. Deleting the topic empties this, and stops the key. No other role has one."`
	ExpiresAt *string `json:"expiresAt,omitzero" label:"Expires at" form:"main" zero:"never" flag:"-" model:"-" doc:"When the key stops working, such as 2027-01-31T08:00:00Z. Empty is never."`
	Account   *string `json:"account,omitzero" label:"Account" doc:"Default the caller's. Only the root key names another, which sees none of this one's resources. It never changes."`
}

// Key is an access key.
type Key struct {
	ID string `json:"id"`
	KeySettings
	Secret  string    `json:"secret,omitzero" doc:"Returned once, when the key is created."`
	Created time.Time `json:"created"`
	Version string    `json:"version" doc:"Changes with the settings. In quotes, it is the ETag."`
}

// ETag returns the version as HTTP headers carry it.
func (k Key) ETag() string { return Meta{Version: k.Version}.ETag() }

// Portal is a link for a topic's subscriber.
type Portal struct {
	URL       string    `json:"url" doc:"Signs one visitor in to the console, as a subscriber of the topic."`
	ExpiresAt time.Time `json:"expiresAt" doc:"Until when the link can be used."`
}

// TemplateSettings hold the text of an SMS template.
type TemplateSettings struct {
	Text *string `json:"text,omitzero" doc:"The text of the SMS, with ${name} fields. Needed on creation."`
}

// Template is an SMS template. Its name is its code.
type Template struct {
	Meta
	TemplateSettings
}

// Signing tells receivers how to trust an account's RSA-signed pushes.
type Signing struct {
	CertificatePrefix string `json:"certificatePrefix" doc:"The URL of each of the account's certificates starts with this."`
	CertificateURL    string `json:"certificateUrl,omitzero" doc:"The new certificate, after a rotation."`
}
