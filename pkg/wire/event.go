package wire

import "time"

// EventsTopic is the topic on which each account hears of its own trouble. An alert is a subscription to it.
const EventsTopic = "kurir.events"

// Event tells of an incident. It is also the body of a message on EventsTopic, which may be a digest
// of many incidents of one type.
type Event struct {
	ID        string     `json:"id"`
	Type      string     `json:"type" enum:"subscription.failing,subscription.recovered,subscription.paused,dead-letters.added,backlog.old,backlog.expiring,backlog.expired,disk.low,test"`
	At        time.Time  `json:"at"`
	Account   string     `json:"account"`
	Resource  Resource   `json:"resource,omitzero" doc:"Absent from a digest, and from an event about the server."`
	Resources []Resource `json:"resources,omitzero" doc:"Those of a digest."`
	Cause     string     `json:"cause"`
	Count     int64      `json:"count,omitzero" doc:"The messages that became dead letters or expired."`
	URL       string     `json:"url" doc:"The page of the console to look at."`
	Text      string     `json:"text" doc:"One sentence for people."`
}

// Resource names a queue, subscription or group.
type Resource struct {
	Kind  string `json:"kind" enum:"queue,subscription,group"`
	Topic string `json:"topic,omitzero"`
	Name  string `json:"name"`
}
