package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/kurir-mq/kurir/pkg/cli/check"
	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/model"
)

type checkCommand struct {
	PushTo  string        `placeholder:"URL" help:"Also have the server push one message to this URL, which must answer 2xx."`
	Wait    units.Seconds `default:"30s" help:"The length of the long poll to try."`
	Timeout units.Seconds `default:"90s" help:"How much longer than that a step may take."`
	Remote
}

func (c *checkCommand) Run(ctx context.Context, streams Streams) error {
	if err := model.SecondsInRange("--wait", c.Wait.Duration(), time.Second, model.MaxWait); err != nil {
		return usage("%v", err)
	}
	key, err := c.key()
	if err != nil {
		return err
	}
	if !c.JSON {
		streams.say("Checking with a throwaway queue and topic. The long poll takes %v.", c.Wait)
	}
	config := check.Config{
		Endpoint: string(c.Endpoint), Key: mnssign.Key{ID: key.ID, Secret: key.Secret},
		Wait: c.Wait.Duration(), Patience: c.Timeout.Duration(), PushTo: c.PushTo,
	}
	return check.Run(ctx, config, func(result check.Result) {
		if c.JSON {
			_ = printJSON(streams.Out, &result) // the exit code tells the outcome anyway
			return
		}
		fmt.Fprintf(streams.Out, "%-8s%-32s%6d ms  %s\n", result.Outcome, result.Step, result.Millis, plain(result.Detail))
		if result.Advice != "" {
			fmt.Fprintf(streams.Out, "%8s%s\n", "", result.Advice)
		}
	})
}
