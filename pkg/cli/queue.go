package cli

import (
	"context"
	"iter"

	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type queueCommands struct {
	Create createCommand[queueFlags, wire.QueueSettings, wire.Queue] `cmd:"" help:"Create a queue."`
	Existing[queueFlags, wire.QueueSettings, wire.Queue]
}

type queueFlags struct {
	Visibility      *units.Seconds `placeholder:"30s" help:"How long a received message stays hidden."`
	Delay           *units.Seconds `placeholder:"0s" help:"The delay of a message that names none."`
	Retention       *units.Seconds `placeholder:"4d" help:"How long a message is kept, from its send."`
	MaxBytes        *units.Bytes   `placeholder:"64KiB" help:"The largest body."`
	MaxReceiveCount *int           `placeholder:"N" help:"Receives before a message is a dead letter; 0 is no limit."`
	DeadLetterQueue *string        `placeholder:"QUEUE" help:"Where dead letters go. Empty keeps them with this queue."`
}

func (f queueFlags) settings() (wire.QueueSettings, error) {
	return wire.QueueSettings{
		VisibilitySeconds: (*int64)(f.Visibility), DelaySeconds: (*int64)(f.Delay), RetentionSeconds: (*int64)(f.Retention),
		MaxBytes: (*int)(f.MaxBytes), MaxReceiveCount: f.MaxReceiveCount, DeadLetterQueue: f.DeadLetterQueue,
	}, nil
}

func (queueFlags) resource(api *client.Client, name string) (client.Resource[wire.QueueSettings, wire.Queue], error) {
	return api.Queue(name).Resource, nil
}

func (queueFlags) list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[wire.Queue, error] {
	return api.Queues(options).All(ctx)
}

func (queueFlags) layout() layout[wire.Queue] {
	return layout[wire.Queue]{append([]any{"QUEUE"}, statusHeader...), func(q *wire.Queue) []any {
		return append([]any{q.Name}, statusCells(q.Status)...)
	}}
}

func (queueFlags) loss() string { return "delete the queue %s and its messages" }

var statusHeader = []any{"BACKLOG", "READY", "OLDEST", "DEAD"}

func statusCells(status *wire.Status) []any {
	if status == nil {
		return []any{"", "", "", ""}
	}
	return []any{status.Backlog, status.Backlog.Active, oldest(status.Backlog), status.DeadLetters}
}

func oldest(counts wire.Counts) string {
	if counts.Total == 0 {
		return ""
	}
	return units.Seconds(counts.OldestAgeSeconds).String()
}
