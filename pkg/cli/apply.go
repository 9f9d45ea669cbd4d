package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/cli/topology"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
)

type applyCommand struct {
	File        string    `short:"f" required:"" placeholder:"FILE" help:"The topology file, or - for standard input."`
	DryRun      bool      `help:"Print the difference, and change nothing."`
	Prune       bool      `help:"Also delete what the file does not list."`
	Prefix      app.Scope `placeholder:"PREFIX" help:"Prune only among the queues, topics and templates whose names start with this."`
	ShowSecrets bool      `help:"Print the signing secrets that the server generates."`
	Consent
	Remote
}

func (c *applyCommand) Run(ctx context.Context, streams Streams) error {
	in, err := streams.open(ctx, c.File)
	if err != nil {
		return err
	}
	defer in.Close()
	file, err := topology.Parse(c.File, in, os.Getenv)
	if err != nil {
		return err
	}
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	plan, err := file.Plan(ctx, api, topology.Options{Prune: c.Prune, Prefix: string(c.Prefix)})
	if err != nil {
		return err
	}
	if err := c.printPlan(streams, plan); err != nil || c.DryRun || len(plan.Changes) == 0 {
		return err
	}
	if doomed := plan.Count(topology.Delete); doomed > 0 {
		if err := c.confirm(ctx, streams, "delete %d of the server's resources, with all that they hold", doomed); err != nil {
			return err
		}
	}
	return c.apply(ctx, streams, api, plan)
}

var actionSigns = map[topology.Action]string{topology.Create: "+", topology.Update: "~", topology.Delete: "-"}

func (c *applyCommand) printPlan(streams Streams, plan *topology.Plan) error {
	out := bufio.NewWriter(streams.Out)
	for i := range plan.Changes {
		change := &plan.Changes[i]
		switch {
		case c.JSON && c.DryRun:
			_ = printJSON(out, change) // Flush reports it
		case !c.JSON && change.Action != topology.Resend:
			printChange(out, change)
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	if c.DryRun {
		defer streams.say("This was a dry run.")
	}
	streams.say("%d to create, %d to update, %d to delete, %d unchanged.",
		plan.Count(topology.Create), plan.Count(topology.Update), plan.Count(topology.Delete), plan.Unchanged)
	if n := plan.Count(topology.Resend); n > 0 {
		streams.say("Subscriptions that look unchanged, but whose secrets cannot be compared and are sent again: %d.", n)
	}
	if plan.Unlisted > 0 && !c.Prune {
		unlisted := fmt.Sprint(plan.Unlisted)
		if plan.MoreUnlisted {
			unlisted = "at least " + unlisted
		}
		streams.say("Only on the server, and kept unless you add --prune: %s.", unlisted)
	}
	return nil
}

func printChange(out *bufio.Writer, change *topology.Change) {
	fmt.Fprintln(out, actionSigns[change.Action], plain(change.String()))
	if change.Action == topology.Delete && change.Kind == model.TopicKind {
		fmt.Fprintln(out, "    with its subscriptions and groups")
	}
	for _, d := range change.Differences {
		value := cmp.Or(d.To, "(none)")
		if change.Action == topology.Update {
			value = cmp.Or(d.From, "(none)") + " -> " + value
		}
		fmt.Fprintf(out, "    %s: %s\n", d.Setting, plain(value))
	}
}

func (c *applyCommand) apply(ctx context.Context, streams Streams, api *client.Client, plan *topology.Plan) error {
	progress := streams.progress("Applying", len(plan.Changes))
	var done, unshown int
	var unwritten error
	err := plan.Apply(ctx, api, func(applied topology.Applied) {
		done++
		if applied.SigningSecret != "" && !c.ShowSecrets {
			unshown, applied.SigningSecret = unshown+1, ""
		}
		var err error
		if c.JSON {
			err = printJSON(streams.Out, &applied)
		} else if applied.SigningSecret != "" {
			_ = progress.Clear()
			_, err = fmt.Fprintf(streams.Out, "signing secret of %s: %s\n", applied.Path(), plain(applied.SigningSecret))
		}
		unwritten = cmp.Or(unwritten, err)
		_ = progress.Add(1)
	})
	_ = progress.Clear()
	if unshown > 0 {
		streams.say("Signing secrets generated and not shown: %d. Get a new one with kurir subscription rotate-secret, or set signingSecret in the file.", unshown)
	}
	if err != nil {
		return fmt.Errorf("%w\nMade %d of %d changes. Applying again does the rest", err, done, len(plan.Changes))
	}
	streams.say("Applied.")
	return unwritten
}

type exportCommand struct {
	Prefix     string `help:"Only the queues, topics and templates whose names start with this."`
	ShowTokens bool   `help:"Write the paths and queries of endpoints as they are, though they may hold tokens."`
	Connection `group:"Connection"`
}

func (c *exportCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(streams.Out)
	export := topology.Export
	if c.ShowTokens {
		export = topology.ExportWithTokens
	}
	if err := export(ctx, api, c.Prefix, out); err != nil {
		return err
	}
	return out.Flush()
}
