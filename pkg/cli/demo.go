package cli

import (
	"context"
	"time"

	"github.com/kurir-mq/kurir/pkg/cli/demo"
	"github.com/kurir-mq/kurir/pkg/client"
)

type demoCommand struct {
	Pause time.Duration `default:"1s" help:"The pause between scenes."`
}

func (c *demoCommand) Run(ctx context.Context, streams Streams) error {
	return demo.Run(ctx, streams.Out, c.Pause, func(ctx context.Context, topic client.Topic, id string) error {
		return (&traceCommand{ID: id}).print(ctx, topic, streams)
	})
}
