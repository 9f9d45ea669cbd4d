// Package metric names what kurir measures, so that each host can export it in its own way.
package metric

import "time"

// Counter names something that is counted.
type Counter string

// The counters.
const (
	Sent         Counter = "messages_sent"
	Published    Counter = "messages_published"
	Received     Counter = "messages_received"
	Acknowledged Counter = "messages_acknowledged"
	DeadLettered Counter = "dead_letters"
	Pushed       Counter = "pushes_delivered"
	PushFailed   Counter = "pushes_failed"
	BreakerTrips Counter = "breaker_trips"
	Expired      Counter = "messages_expired"
	Events       Counter = "events"
	Refused      Counter = "requests_refused"
	Errors       Counter = "internal_errors"
)

// Counters lists every counter.
var Counters = []Counter{
	Sent, Published, Received, Acknowledged, DeadLettered, Pushed, PushFailed, BreakerTrips, Expired, Events, Refused, Errors,
}

// Timer names something that is timed.
type Timer string

// The timers.
const (
	// PushLatency is the length of one push request.
	PushLatency Timer = "push_latency"
	// PushLag runs from when a message was due until it was delivered.
	PushLag Timer = "push_lag"
)

// Timers lists every timer.
var Timers = []Timer{PushLatency, PushLag}

// Recorder takes measurements. It is safe for concurrent use and does not block. The account is
// empty for a measurement that belongs to none.
type Recorder interface {
	Add(account string, counter Counter, n int)
	Observe(account string, timer Timer, d time.Duration)
}

// Discard is a Recorder that keeps nothing.
type Discard struct{}

// Add implements Recorder.
func (Discard) Add(string, Counter, int) {}

// Observe implements Recorder.
func (Discard) Observe(string, Timer, time.Duration) {}
