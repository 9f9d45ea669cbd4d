package rest

import (
	"context"

	"github.com/kurir-mq/kurir/pkg/agenda"
	"github.com/kurir-mq/kurir/pkg/api/translate/status"
	"github.com/kurir-mq/kurir/pkg/broker/backlog"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// purge answers nil, which is 204, unless it is given ids.
func purge(c *call, in *wire.Purge) (*wire.Progress, error) {
	ref := c.ref()
	ref.Dead = in.DeadLetters
	if in.MessageIDs == nil {
		return nil, c.broker.Backlogs.Purge(c.Context(), c.who, ref)
	}
	progress, err := c.withIDs(ref, in.MessageIDs, c.broker.Backlogs.PurgeMessages)
	return &progress, err
}

func redrive(c *call, in *wire.Redrive) (wire.Progress, error) {
	if in.MessageIDs == nil {
		return showProgress(c.broker.Backlogs.Redrive(c.Context(), c.who, c.ref()))
	}
	return c.withIDs(c.ref(), in.MessageIDs, c.broker.Backlogs.RedriveMessages)
}

func retry(c *call, in *wire.Retry) (wire.Progress, error) {
	if in.MessageIDs == nil {
		return showProgress(c.broker.Backlogs.Retry(c.Context(), c.who, c.ref()))
	}
	return c.withIDs(c.ref(), in.MessageIDs, c.broker.Backlogs.RetryMessages)
}

func replay(c *call, in *wire.Replay) (wire.Progress, error) {
	chosen := status.ReadRange(in)
	switch {
	case in.MessageIDs == nil:
		return showProgress(c.broker.Backlogs.Replay(c.Context(), c.who, c.ref(), chosen))
	case chosen != backlog.Range{}:
		return wire.Progress{}, invalid("give either messageIds or a range, not both")
	}
	return c.withIDs(c.ref(), in.MessageIDs, c.broker.Backlogs.ReplayMessages)
}

func (c *call) withIDs(
	ref model.Ref, ids []string, act func(context.Context, model.Caller, model.Ref, []string) (backlog.Results, error),
) (wire.Progress, error) {
	// A script whose search found nothing must not act on everything.
	if len(ids) == 0 {
		return wire.Progress{}, invalid("messageIds is empty: name 1 to %d, or leave it out", model.MaxBatch)
	}
	results, err := act(c.Context(), c.who, ref, ids)
	return status.ResultsOfIDs(ids, results), err
}

func showProgress(progress agenda.Progress, err error) (wire.Progress, error) {
	return status.Progress(progress), err
}

func listJobs(c *call) (wire.Page[wire.Job], error) {
	return list(c, c.broker.Jobs.List, status.Job)
}

func stopJob(c *call) error { return c.broker.Jobs.Stop(c.Context(), c.who, c.PathValue("job")) }
