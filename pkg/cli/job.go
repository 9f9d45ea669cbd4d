package cli

import (
	"context"
	"path"

	"github.com/kurir-mq/kurir/pkg/wire"
)

type jobCommands struct {
	List listJobsCommand `cmd:"" default:"withargs" aliases:"ls" help:"List the jobs that are running, oldest first."`
	Stop stopJobCommand  `cmd:"" help:"Stop a job. What it has done stays done."`
}

type listJobsCommand struct{ Remote }

func (c *listJobsCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	shape := layout[wire.Job]{[]any{"JOB", "TYPE", "ON", "MESSAGES", "STARTED"}, func(j *wire.Job) []any {
		return []any{j.ID, j.Type, j.Resource.Kind + " " + path.Join(j.Resource.Topic, j.Resource.Name), j.Messages, j.StartedAt}
	}}
	return printList(streams, c.JSON, api.Jobs().All(ctx), shape, 0)
}

type stopJobCommand struct {
	ID         string `arg:"" help:"The job's id."`
	Connection `group:"Connection"`
}

func (c *stopJobCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	if err := api.StopJob(ctx, c.ID); err != nil {
		return err
	}
	streams.say("Stopped %s.", c.ID)
	return nil
}
