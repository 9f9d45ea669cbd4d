package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"github.com/kurir-mq/kurir/pkg/api/setting"
	"github.com/kurir-mq/kurir/pkg/app"
	"github.com/kurir-mq/kurir/pkg/cli/mnsaccount"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/mnssign"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// queuesAtOnce bounds an import that does not follow. One that follows must watch every queue.
const queuesAtOnce = 16

type importCommands struct {
	MNS importMNSCommand `cmd:"" name:"mns" help:"Copy an MNS account's queues, topics and subscriptions, and move its backlogs."`
}

type importMNSCommand struct {
	From                app.URL    `required:"" placeholder:"URL" help:"The account's MNS endpoint."`
	Prefix              app.Scope  `placeholder:"PREFIX" help:"Only the queues and topics whose names start with this."`
	DryRun              bool       `help:"Print what would be done, and change nothing."`
	Messages            bool       `help:"Also move the queues' messages, which deletes them from MNS."`
	Follow              bool       `help:"With --messages, keep moving what arrives or becomes due, until interrupted."`
	FromAccessKeyID     app.Word   `group:"MNS key" name:"from-access-key-id" env:"ALIBABA_CLOUD_ACCESS_KEY_ID" placeholder:"ID" help:"The id of a key for MNS."`
	FromAccessKeySecret app.Secret `group:"MNS key" env:"ALIBABA_CLOUD_ACCESS_KEY_SECRET" placeholder:"SECRET" help:"Its secret. Prefer the variable: other users can see flags."`
	FromSecurityToken   app.Secret `group:"MNS key" env:"ALIBABA_CLOUD_SECURITY_TOKEN" placeholder:"TOKEN" help:"Its token, if it is temporary."`
	Connection          `group:"Connection"`
}

func (c *importMNSCommand) Run(ctx context.Context, streams Streams) error {
	switch {
	case c.Follow && !c.Messages:
		return usage("--follow needs --messages")
	case c.FromAccessKeyID == "" || c.FromAccessKeySecret == "":
		return failWith(exitDenied, "a key for MNS is needed: set ALIBABA_CLOUD_ACCESS_KEY_ID and ALIBABA_CLOUD_ACCESS_KEY_SECRET")
	case c.From == c.Endpoint && c.FromAccessKeyID == c.AccessKeyID:
		return usage("--from and --endpoint are the same account")
	}
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	account := mnsaccount.New(string(c.From), mnssign.Key{ID: string(c.FromAccessKeyID), Secret: string(c.FromAccessKeySecret)}, string(c.FromSecurityToken))
	queues, err := account.Queues(ctx, string(c.Prefix))
	if err != nil {
		return elsewhereError{fmt.Errorf("list the queues at --from: %w", err), "--from"}
	}
	topics, err := account.Topics(ctx, string(c.Prefix))
	if err != nil {
		return fmt.Errorf("list the topics at --from: %w", err)
	}
	// A wrong region or prefix must not pass for an account that has been emptied.
	switch found := len(queues)+len(topics) > 0; {
	case !found && c.Prefix != "":
		return failWith(exitNotFound, "--from has no queue or topic whose name starts with %.256q", c.Prefix)
	case !found:
		return failWith(exitNotFound, "--from has no queue or topic: check its account and region")
	}
	im := &importer{api: api, streams: streams, dryRun: c.DryRun, present: map[string]bool{}}
	if err := im.copyResources(ctx, queues, topics); err != nil {
		return fmt.Errorf("%w\nImporting again does the rest", err)
	}
	streams.say("The MNS API does not show dead-letter policies, access policies or pushes that wait for a retry, so those are not carried.")
	queues = slices.DeleteFunc(queues, func(q mnsaccount.Queue) bool { return !im.present["queue "+q.QueueName] })
	if c.Messages && !c.DryRun {
		im.moveBacklogs(ctx, account, queues, c.Follow)
	} else {
		im.countBacklogs(queues)
	}
	if c.DryRun {
		streams.say("This was a dry run. The server may still refuse a resource.")
	}
	switch {
	case ctx.Err() != nil && !c.Follow:
		return ctx.Err()
	case im.failures > 0:
		return fmt.Errorf("not everything was carried: see the %s with !. Importing again does the rest", english.Plural(im.failures, "line", ""))
	}
	return nil
}

// importer creates what a server lacks, and never changes what it has.
type importer struct {
	api     *client.Client
	streams Streams
	dryRun  bool
	// present says, for each resource that was dealt with, whether the server has it now.
	present map[string]bool

	mu       sync.Mutex
	failures int
}

// report prints a line of the result. The sign ! is for what was not carried.
func (im *importer) report(sign, format string, args ...any) {
	im.mu.Lock()
	defer im.mu.Unlock()
	if sign == "!" {
		im.failures++
	}
	fmt.Fprintln(im.streams.Out, sign, plain(fmt.Sprintf(format, args...)))
}

func (im *importer) copyResources(ctx context.Context, queues []mnsaccount.Queue, topics []mnsaccount.Topic) error {
	for i := range queues {
		if err := im.copyQueue(ctx, queues, &queues[i]); err != nil {
			return err
		}
	}
	for i := range topics {
		if err := im.copyTopic(ctx, &topics[i]); err != nil {
			return err
		}
	}
	return nil
}

// copyQueue copies a queue's dead-letter queue first.
func (im *importer) copyQueue(ctx context.Context, all []mnsaccount.Queue, q *mnsaccount.Queue) error {
	what := "queue " + q.QueueName
	if _, seen := im.present[what]; seen {
		return nil
	}
	im.present[what] = false
	if q.DeadLetterQueue != nil {
		if i := slices.IndexFunc(all, func(other mnsaccount.Queue) bool { return other.QueueName == *q.DeadLetterQueue }); i >= 0 {
			if err := im.copyQueue(ctx, all, &all[i]); err != nil {
				return err
			}
		}
	}
	im.noteLogging(what, q.LoggingEnabled)
	return copyResource(ctx, im, what, im.api.Queue(q.QueueName).Resource, q.Settings(), func(q *wire.Queue) *wire.QueueSettings { return &q.QueueSettings })
}

func (im *importer) copyTopic(ctx context.Context, t *mnsaccount.Topic) error {
	topic := im.api.Topic(t.TopicName)
	im.noteLogging("topic "+t.TopicName, t.LoggingEnabled)
	err := copyResource(ctx, im, "topic "+t.TopicName, topic.Resource, t.Settings(), func(t *wire.Topic) *wire.TopicSettings { return &t.TopicSettings })
	for i := 0; i < len(t.Subscriptions) && err == nil; i++ {
		s := &t.Subscriptions[i]
		what := "subscription " + t.TopicName + "/" + s.SubscriptionName
		settings, unknown := s.Settings()
		if unknown != nil {
			im.report("!", "%s: %v", what, unknown)
			continue
		}
		err = copyResource(ctx, im, what, topic.Subscription(s.SubscriptionName).Resource, settings,
			func(s *wire.Subscription) *wire.SubscriptionSettings { return &s.SubscriptionSettings })
	}
	return err
}

func (im *importer) noteLogging(what string, enabled bool) {
	if enabled {
		im.streams.say("The %s has LoggingEnabled, which does nothing in kurir and is left out.", what)
	}
}

// copyResource reports a resource that the server refuses, and fails only if the next would fare no better.
func copyResource[S, R any](ctx context.Context, im *importer, what string, to client.Resource[S, R], settings S, settingsOf func(*R) *S) error {
	existing, err := to.Get(ctx)
	if err == nil {
		im.present[what] = true
		if names := differing(&settings, settingsOf(&existing)); names != nil {
			what += ", left as it is, differs in " + strings.Join(names, ", ")
		}
		im.report("=", "%s", what)
		return nil
	}
	if client.IsNotFound(err) {
		err = nil
		if !im.dryRun {
			_, err = to.Create(ctx, settings)
		}
	}
	switch {
	case err == nil:
		im.present[what] = true
		im.report("+", "%s", what)
	case refusesInput(err), client.IsNotFound(err):
		im.report("!", "%s: %v", what, err)
	default:
		return fmt.Errorf("create the %s: %w", what, err)
	}
	return nil
}

// differing names the settings that are wanted, and that a resource has otherwise.
func differing(wanted, existing any) (names []string) {
	has := setting.Of(existing)
	for i, s := range setting.Of(wanted) {
		// Reads mask an endpoint's password, and masking changes no other value.
		if s.Given() && has[i].Given() && model.MaskEndpoint(fmt.Sprint(s.Value())) != fmt.Sprint(has[i].Value()) {
			names = append(names, s.Name)
		}
	}
	return names
}

func (im *importer) countBacklogs(queues []mnsaccount.Queue) {
	for i := range queues {
		if q := &queues[i]; q.ActiveMessages+q.InactiveMessages+q.DelayMessages > 0 {
			im.streams.say("In MNS the queue %s holds %s that --messages can move now, %d delayed and %d leased.",
				q.QueueName, messages(int(q.ActiveMessages)), q.DelayMessages, q.InactiveMessages)
		}
	}
}

// moveBacklogs lets the other queues go on if one fails.
func (im *importer) moveBacklogs(ctx context.Context, account *mnsaccount.Account, queues []mnsaccount.Queue, follow bool) {
	var movers errgroup.Group
	if follow {
		im.streams.say("Following %s. Ctrl-C stops.", english.Plural(len(queues), "queue", ""))
	} else {
		movers.SetLimit(queuesAtOnce)
	}
	progress := im.streams.progress("Moving", -1)
	for i := 0; i < len(queues) && ctx.Err() == nil; i++ {
		name := queues[i].QueueName
		movers.Go(func() error {
			m := mover{from: account.Backlog(name), to: im.api.Queue(name), follow: follow, progress: progress}
			var left string
			err := m.run(ctx)
			if err == nil {
				left, err = leftIn(ctx, m.from)
			}
			_ = progress.Clear()
			if m.moved > 0 {
				im.report(">", "queue %s: moved %s", name, messages(m.moved))
			}
			if err != nil {
				im.report("!", "queue %s: %s", name, describe(err))
			} else if left != "" {
				im.report("!", "queue %s: MNS still holds messages: %s; --follow moves them as they become ready", name, left)
			}
			return nil
		})
	}
	_ = movers.Wait() // each has reported its own failure
}
