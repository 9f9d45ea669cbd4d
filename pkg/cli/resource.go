package cli

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// kind is what the commands need to know of a resource R with settings S. It may also be ownFlags.
type kind[S, R any] interface {
	resource(api *client.Client, name string) (client.Resource[S, R], error)
	// list takes the start of the names, which for a topic's parts is TOPIC or TOPIC/START.
	list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[R, error]
	layout() layout[R]
	// loss says what deleting destroys, with a verb for the name.
	loss() string
}

var (
	_ kind[wire.QueueSettings, wire.Queue]               = queueKind{}
	_ kind[wire.TopicSettings, wire.Topic]               = topicKind{}
	_ kind[wire.SubscriptionSettings, wire.Subscription] = subscriptionKind{}
	_ kind[wire.GroupSettings, wire.Group]               = groupKind{}
	_ kind[wire.KeySettings, wire.Key]                   = keyKind{}
	_ kind[wire.TemplateSettings, wire.Template]         = templateKind{}
	_ kind[wire.ScheduleSettings, wire.Schedule]         = scheduleKind{}

	_ ownFlags[wire.SubscriptionSettings] = subscriptionKind{}
	_ ownFlags[wire.GroupSettings]        = groupKind{}
	_ ownFlags[wire.ScheduleSettings]     = scheduleKind{}
)

// Existing holds the commands that every kind has, apart from create.
type Existing[K kind[S, R], S, R any] struct {
	List   listCommand[K, S, R]   `cmd:"" aliases:"ls" help:"List ${noun}s."`
	Show   showCommand[K, S, R]   `cmd:"" help:"Show a ${noun}."`
	Update updateCommand[K, S, R] `cmd:"" help:"Change the settings that are given."`
	Delete deleteCommand[K, S, R] `cmd:"" aliases:"rm" help:"Delete a ${noun}."`
}

// Named is the start of a command on one resource.
type Named[K kind[S, R], S, R any] struct {
	Name string `arg:"" help:"${name}"`
	Remote
}

func (n *Named[K, S, R]) open() (resource client.Resource[S, R], err error) {
	api, err := n.connect(nil)
	if err != nil {
		return resource, err
	}
	var k K
	return k.resource(api, n.Name)
}

func (n *Named[K, S, R]) put(ctx context.Context, streams Streams, flags *Settings[K, S, R],
	put func(client.Resource[S, R], context.Context, S) (R, error),
) error {
	settings, err := flags.settings()
	if err != nil {
		return err
	}
	resource, err := n.open()
	if err != nil {
		return err
	}
	result, err := put(resource, ctx, settings)
	if client.CodeOf(err) == model.AlreadyExists {
		return fmt.Errorf("%w; change it with update", err)
	} else if err != nil {
		return err
	}
	return n.printPut(streams, &result)
}

type createCommand[K kind[S, R], S, R any] struct {
	Settings[K, S, R]
	Named[K, S, R]
}

func (c *createCommand[K, S, R]) Run(ctx context.Context, streams Streams) error {
	return c.put(ctx, streams, &c.Settings, client.Resource[S, R].Create)
}

type updateCommand[K kind[S, R], S, R any] struct {
	Settings[K, S, R]
	Named[K, S, R]
}

func (c *updateCommand[K, S, R]) Run(ctx context.Context, streams Streams) error {
	return c.put(ctx, streams, &c.Settings, client.Resource[S, R].Update)
}

type showCommand[K kind[S, R], S, R any] struct{ Named[K, S, R] }

func (c *showCommand[K, S, R]) Run(ctx context.Context, streams Streams) error {
	resource, err := c.open()
	if err != nil {
		return err
	}
	result, err := resource.Get(ctx)
	if err != nil {
		return err
	}
	return c.printFields(streams.Out, &result)
}

type deleteCommand[K kind[S, R], S, R any] struct {
	Named[K, S, R]
	Consent
}

func (c *deleteCommand[K, S, R]) Run(ctx context.Context, streams Streams) error {
	resource, err := c.open()
	if err != nil {
		return err
	}
	var k K
	if err := c.confirm(ctx, streams, k.loss(), c.Name); err != nil {
		return err
	}
	if err := resource.Delete(ctx); err != nil {
		return err
	}
	streams.say("Deleted %s.", c.Name)
	return nil
}

type listCommand[K kind[S, R], S, R any] struct {
	Prefix string `arg:"" optional:"" help:"The start of the names. For subscriptions and groups, TOPIC or TOPIC/START. For schedules, queue/QUEUE or topic/TOPIC."`
	Counts bool   `default:"true" negatable:"" help:"Count messages, which on DynamoDB costs reads."`
	Remote
}

func (c *listCommand[K, S, R]) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	options := client.ListOptions{Prefix: c.Prefix, Status: c.Counts}
	if !c.Counts {
		options.PageSize = model.MaxPage
	}
	var k K
	return printList(streams, c.JSON, k.list(ctx, api, options), k.layout(), 0)
}

// splitName reads TOPIC/NAME.
func splitName(api *client.Client, path string) (client.Topic, string, error) {
	topic, name, found := strings.Cut(path, "/")
	if !found {
		return client.Topic{}, "", usage("name the topic too, as in TOPIC/%s", path)
	}
	return api.Topic(topic), name, nil
}

// listParts lists the subscriptions or groups of one topic, or of all.
func listParts[R any](ctx context.Context, api *client.Client, options client.ListOptions,
	parts func(client.Topic, client.ListOptions) client.List[R],
) iter.Seq2[R, error] {
	topic, prefix, _ := strings.Cut(options.Prefix, "/")
	options.Prefix = prefix
	if topic != "" {
		return parts(api.Topic(topic), options).All(ctx)
	}
	return func(yield func(R, error) bool) {
		for topic, err := range api.Topics(client.ListOptions{}).All(ctx) {
			if err != nil {
				yield(*new(R), err)
				return
			}
			for part, err := range parts(api.Topic(topic.Name), options).All(ctx) {
				// A topic that was deleted meanwhile has none.
				if !client.IsNotFound(err) && !yield(part, err) {
					return
				}
			}
		}
	}
}
