package model

import (
	"cmp"
	"net/url"
	"strings"
	"time"
)

// EventsTopic is the topic on which each account hears of its own trouble. No other name has a dot.
const EventsTopic = "kurir.events"

// EventType says what an event tells of. It is also the tag of the event's message.
type EventType string

// The types of event.
const (
	SubscriptionFailing   EventType = "subscription.failing"
	SubscriptionRecovered EventType = "subscription.recovered"
	SubscriptionPaused    EventType = "subscription.paused"
	DeadLettersAdded      EventType = "dead-letters.added"
	BacklogOld            EventType = "backlog.old"
	BacklogExpiring       EventType = "backlog.expiring"
	BacklogExpired        EventType = "backlog.expired"
	DiskLow               EventType = "disk.low"
	TestEvent             EventType = "test"
)

// Event tells of one incident or, as a digest, of many of one type. The JSON tags are both the stored
// format and the body of its message, which is public.
type Event struct {
	ID      ID        `json:"id"`
	Type    EventType `json:"type"`
	At      time.Time `json:"at"`
	Account string    `json:"account"`
	// Resource is zero for a digest, and for an event about the server.
	Resource Ref `json:"resource,omitzero"`
	// Resources are those of a digest.
	Resources []Ref  `json:"resources,omitempty"`
	Cause     string `json:"cause"`
	// Count is the number of messages that became dead letters or expired.
	Count int64  `json:"count,omitempty"`
	URL   string `json:"url"`
	// Text is one sentence for people.
	Text string `json:"text"`
}

// Subject returns the subject of a mail about the event.
func (e *Event) Subject() string {
	return strings.TrimSpace("[kurir] " + string(e.Type) + " " + e.Resource.Path())
}

// Letter returns the text of a mail about the event.
func (e *Event) Letter() string {
	lines := []string{e.Text, "", e.URL, "", "Account " + e.Account + ", " + e.At.UTC().Format(time.RFC3339)}
	for _, ref := range e.Resources {
		lines = append(lines, string(ref.Kind)+" "+ref.Path())
	}
	return strings.Join(lines, "\n") + "\n"
}

// Path returns the name of r as commands take it: TOPIC/NAME for a subscription or group.
func (r Ref) Path() string { return strings.TrimPrefix(r.Topic+"/"+r.Name, "/") }

// ConsolePage returns the path of r's page in the console.
func (r Ref) ConsolePage() string {
	var parent string
	if r.Topic != "" {
		parent = TopicRef(r.Topic).ConsolePage()
	}
	return cmp.Or(parent, ConsolePath) + "/" + string(r.Kind) + "s/" + url.PathEscape(r.Name)
}

// Loss is how many of a backlog's messages had expired when that was last noticed, and when that was.
type Loss struct {
	// Lane is the backlog that Expired is of. A purge starts the count again.
	Lane    ID        `json:"lane"`
	Expired int64     `json:"expired"`
	At      time.Time `json:"at"`
}

// Disk is the space on the embedded store's disk, in bytes.
type Disk struct {
	Free, Total uint64
	// Reserve is the free space below which sends are refused.
	Reserve uint64
}
