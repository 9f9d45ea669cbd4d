package cli

import (
	"context"
	"iter"

	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type queueCommands struct {
	Create createCommand[queueKind, wire.QueueSettings, wire.Queue] `cmd:"" help:"Create a queue."`
	Existing[queueKind, wire.QueueSettings, wire.Queue]
}

type queueKind struct{}

func (queueKind) resource(api *client.Client, name string) (client.Resource[wire.QueueSettings, wire.Queue], error) {
	return api.Queue(name).Resource, nil
}

func (queueKind) list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[wire.Queue, error] {
	return api.Queues(options).All(ctx)
}

func (queueKind) layout() layout[wire.Queue] {
	return layout[wire.Queue]{append([]any{"QUEUE"}, statusHeader...), func(q *wire.Queue) []any {
		return append([]any{q.Name}, statusCells(q.Status)...)
	}}
}

func (queueKind) loss() string { return "delete the queue %s and its messages" }

var statusHeader = []any{"BACKLOG", "READY", "OLDEST", "DEAD", "EXPIRED"}

func statusCells(status *wire.Status) []any {
	if status == nil {
		return []any{"", "", "", "", ""}
	}
	return []any{status.Backlog, status.Backlog.Active, oldest(status.Backlog), status.DeadLetters, status.Backlog.Expired + status.DeadLetters.Expired}
}

func oldest(counts wire.Counts) string {
	if counts.Total == counts.Delayed {
		return ""
	}
	return units.Seconds(counts.OldestAgeSeconds).String()
}
