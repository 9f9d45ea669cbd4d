package wire

import "time"

// Purge says what to delete.
type Purge struct {
	DeadLetters bool     `json:"deadLetters,omitzero" doc:"Delete from the dead letters instead of the backlog."`
	MessageIDs  []string `json:"messageIds,omitzero" minItems:"1" maxItems:"100" doc:"Default all."`
}

// Redrive chooses dead letters to deliver again.
type Redrive struct {
	MessageIDs []string `json:"messageIds,omitzero" minItems:"1" maxItems:"100" doc:"Default all."`
}

// Retry chooses pushes that are to be tried again now, instead of when their schedule says.
type Retry struct {
	MessageIDs []string `json:"messageIds,omitzero" minItems:"1" maxItems:"100" doc:"Default all that wait for a retry."`
}

// Replay chooses messages from a topic's log: by time, by place in a Lite topic, or by id.
type Replay struct {
	From        time.Time `json:"from,omitzero" doc:"The first publish time."`
	To          time.Time `json:"to,omitzero" doc:"The publish time to stop before. Default now."`
	LiteTopic   string    `json:"liteTopic,omitzero"`
	FromOffset  int64     `json:"fromOffset,omitzero"`
	SkipWaiting bool      `json:"skipWaiting,omitzero" doc:"Leaves out the messages that are still in the backlog from their publish."`
	MessageIDs  []string  `json:"messageIds,omitzero" minItems:"1" maxItems:"100" doc:"Instead of all the other fields."`
}

// Progress says how far a redrive, replay or retry got before the answer, or what a call did with message ids.
type Progress struct {
	Messages int      `json:"messages"`
	Done     bool     `json:"done" doc:"If false, the rest goes on in the background, and survives a restart."`
	Job      string   `json:"job,omitzero" doc:"The id of the job that does the rest, unless done."`
	Results  []Result `json:"results,omitempty" doc:"A result for each of messageIds, in their order."`
}

// Job is long work that goes on in the background.
type Job struct {
	ID        string      `json:"id"`
	Type      string      `json:"type" enum:"replay,redrive,retry,backfill,purge"`
	Resource  JobResource `json:"resource"`
	Messages  int         `json:"messages" doc:"How many it has handled. A crash can make this inexact."`
	StartedAt time.Time   `json:"startedAt"`
	UpdatedAt time.Time   `json:"updatedAt" doc:"When it last reported progress."`
}

// JobResource names what a job works on.
type JobResource struct {
	Kind  string `json:"kind" enum:"queue,subscription,group"`
	Topic string `json:"topic,omitzero" doc:"The topic of a subscription or group."`
	Name  string `json:"name"`
}
