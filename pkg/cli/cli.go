// Package cli holds kurir's commands. Each is a struct whose Run method may ask for a
// context.Context and the Streams.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

//nolint:staticcheck // kong takes a set tag for each variable
type root struct {
	Serve   serveCommand   `cmd:"" group:"Server" help:"Run the server."`
	Demo    demoCommand    `cmd:"" group:"Server" help:"Watch a throwaway server filter, delay and retry."`
	Check   checkCommand   `cmd:"" group:"Server" help:"Try a deployed endpoint end to end, and say what fails."`
	Backup  backupCommand  `cmd:"" group:"Server" help:"Save a running server, a data folder or DynamoDB tables to a file."`
	Restore restoreCommand `cmd:"" group:"Server" help:"Fill a new data folder or new DynamoDB tables from a backup."`

	Queue        queueCommands        `cmd:"" group:"Resources" aliases:"queues" set:"noun=queue" set:"name=The queue." help:"Manage queues."`
	Topic        topicCommands        `cmd:"" group:"Resources" aliases:"topics" set:"noun=topic" set:"name=The topic." help:"Manage topics."`
	Subscription subscriptionCommands `cmd:"" group:"Resources" aliases:"sub" set:"noun=subscription" set:"name=TOPIC/SUBSCRIPTION." help:"Manage push subscriptions."`
	Group        groupCommands        `cmd:"" group:"Resources" aliases:"groups" set:"noun=group" set:"name=TOPIC/GROUP." help:"Manage consumer groups."`
	Schedule     scheduleCommands     `cmd:"" group:"Resources" aliases:"schedules" set:"noun=schedule" set:"name=queue/QUEUE/NAME or topic/TOPIC/NAME." help:"Manage cron schedules."`
	Key          keyCommands          `cmd:"" group:"Resources" aliases:"keys" set:"noun=key" set:"name=The key's id." help:"Manage access keys."`
	Template     templateCommands     `cmd:"" group:"Resources" aliases:"templates" set:"noun=template" set:"name=The template's code." help:"Manage SMS templates."`
	Alerts       alertCommands        `cmd:"" group:"Resources" aliases:"alert" help:"Choose where kurir calls for help."`
	Events       eventsCommand        `cmd:"" group:"Resources" help:"List the last week's events, newest first."`
	Apply        applyCommand         `cmd:"" group:"Resources" help:"Make the server match a topology file."`
	Export       exportCommand        `cmd:"" group:"Resources" help:"Print the server's topology file."`

	Send        sendCommand         `cmd:"" group:"Messages" help:"Send messages to a queue."`
	Publish     publishCommand      `cmd:"" group:"Messages" help:"Publish messages to a topic."`
	Receive     receiveCommand      `cmd:"" group:"Messages" help:"Print messages of a queue or group, and delete them."`
	Tail        tailCommand         `cmd:"" group:"Messages" help:"Print what is published to a topic, taking nothing from others."`
	Trace       traceCommand        `cmd:"" group:"Messages" help:"Show what became of a published message, for each subscription."`
	Listen      listenCommand       `cmd:"" group:"Messages" help:"Verify and print pushes on a local port."`
	Peek        peekCommand         `cmd:"" group:"Messages" help:"List a backlog without leasing it."`
	Held        heldCommands        `cmd:"" group:"Messages" help:"List and cancel messages that wait for their time."`
	Transaction transactionCommands `cmd:"" group:"Messages" aliases:"transactions" help:"List and end RocketMQ transactions."`
	DeadLetters deadLettersCommand  `cmd:"" group:"Messages" help:"List dead letters, and why each is one."`
	Redrive     redriveCommand      `cmd:"" group:"Messages" help:"Deliver dead letters again."`
	Replay      replayCommand       `cmd:"" group:"Messages" help:"Deliver a topic's past messages again."`
	Retry       retryCommand        `cmd:"" group:"Messages" set:"name=TOPIC/SUBSCRIPTION." help:"Try a subscription's failed pushes again now."`
	Purge       purgeCommand        `cmd:"" group:"Messages" help:"Delete a backlog, its dead letters, or single messages."`
	Job         jobCommands         `cmd:"" group:"Messages" aliases:"jobs" help:"List and stop long replays, redrives and backfills."`

	Move   moveCommand    `cmd:"" group:"Moving" help:"Move a queue's messages to another queue, on this server or another."`
	Import importCommands `cmd:"" group:"Moving" help:"Copy resources and messages from another service."`

	Whoami     whoamiCommand     `cmd:"" help:"Show the key's account and role, and the certificate prefix."`
	Completion completionCommand `cmd:"" help:"Print the lines that set up a shell's completion."`
	Version    versionCommand    `cmd:"" help:"Print the version."`
}

func newParser(options ...kong.Option) *kong.Kong {
	commands := &root{}
	declareFlags(reflect.ValueOf(commands).Elem())
	return kong.Must(commands, append(options,
		kong.Name("kurir"), kong.Description("Message queues and topic push."),
		kong.NamedMapper("path", kong.MapperFunc(decodePath)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
	)...)
}

// Commands lists every command, such as "queue create".
func Commands() (names []string) {
	for _, leaf := range newParser().Model.Leaves(false) {
		name := leaf.Name
		for above := leaf.Parent; above.Parent != nil; above = above.Parent {
			name = above.Name + " " + name
		}
		names = append(names, name)
	}
	return names
}

// Main runs the command that args name, and returns its exit code.
func Main(ctx context.Context, args []string, streams Streams) int {
	unsetEmptyVariables()
	if len(args) == 0 {
		args = []string{"--help"}
	}
	helped := false
	parser := newParser(
		kong.Writers(streams.Out, streams.Err), kong.Exit(func(int) { helped = true }),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(streams),
	)
	kongplete.Complete(parser)
	if helped {
		return exitOK
	}
	command, err := parser.Parse(args)
	if helped {
		return exitOK
	}
	if err != nil {
		fmt.Fprintf(streams.Err, "kurir: %s\nAdd --help to see the usage.\n", plainLines(err.Error()))
		return exitUsage
	}
	if err := command.Run(); err != nil {
		code, message := explain(ctx, err)
		fmt.Fprintf(streams.Err, "kurir: %s\n", plainLines(message))
		return code
	}
	return exitOK
}

// unsetEmptyVariables makes KURIR_X= mean the default, as it does to the functions. Compose files and
// service units produce it for a value that was left out.
func unsetEmptyVariables() {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "KURIR_") && value == "" {
			os.Unsetenv(name)
		}
	}
}
