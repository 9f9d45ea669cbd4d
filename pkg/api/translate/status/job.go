package status

import (
	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Job shows a job that is running.
func Job(r *agenda.Running) wire.Job {
	return wire.Job{
		ID: r.ID.String(), Type: r.Title, Messages: r.Messages, StartedAt: r.ID.Time().UTC(), UpdatedAt: r.Updated.UTC(),
		Resource: wire.JobResource{Kind: string(r.Ref.Kind), Topic: r.Ref.Topic, Name: r.Ref.Name},
	}
}

// Progress shows how far a job got.
func Progress(p agenda.Progress) wire.Progress {
	shown := wire.Progress{Messages: p.Messages, Done: p.Done}
	if !p.Done {
		shown.Job = p.Job.String()
	}
	return shown
}

// ResultsOfIDs shows what became of the messages with the given ids.
func ResultsOfIDs(ids []string, r backlog.Results) wire.Progress {
	shown := wire.Progress{Messages: r.Messages, Done: true, Results: make([]wire.Result, len(r.Errs))}
	for i, err := range r.Errs {
		shown.Results[i] = Result(err)
		shown.Results[i].MessageID = ids[i]
	}
	return shown
}

// Result shows the failure of one receipt or message id, or for nil its success.
func Result(err error) wire.Result {
	if err != nil {
		return wire.Result{Code: model.CodeOf(err), Detail: err.Error()}
	}
	return wire.Result{OK: true}
}

// ReadRange returns the part of a topic's log that a replay chooses.
func ReadRange(in *wire.Replay) backlog.Range {
	return backlog.Range{From: in.From, To: in.To, LiteTopic: in.LiteTopic, FromOffset: in.FromOffset, SkipWaiting: in.SkipWaiting}
}
