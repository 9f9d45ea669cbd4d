package cli

import (
	"context"
	"fmt"
	"iter"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type topicCommands struct {
	Create createCommand[topicKind, wire.TopicSettings, wire.Topic] `cmd:"" help:"Create a topic."`
	Existing[topicKind, wire.TopicSettings, wire.Topic]
	Messages publishedCommand `cmd:"" help:"List the messages in its history, newest first."`
	Portal   portalCommand    `cmd:"" help:"Print a link that signs a customer in to the console, once, within 15 minutes."`
}

type portalCommand struct {
	Topic string `arg:"" help:"The customer's topic."`
	Remote
}

func (c *portalCommand) Run(ctx context.Context, streams Streams) error {
	api, err := c.connect(nil)
	if err != nil {
		return err
	}
	portal, err := api.Topic(c.Topic).Portal(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		return c.printFields(streams.Out, &portal)
	}
	_, err = fmt.Fprintln(streams.Out, portal.URL)
	return err
}

type topicKind struct{}

func (topicKind) resource(api *client.Client, name string) (client.Resource[wire.TopicSettings, wire.Topic], error) {
	return api.Topic(name).Resource, nil
}

func (topicKind) list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[wire.Topic, error] {
	return api.Topics(options).All(ctx)
}

func (topicKind) layout() layout[wire.Topic] {
	return layout[wire.Topic]{[]any{"TOPIC", "TYPE", "RETAINED", "OLDEST"}, func(t *wire.Topic) []any {
		if t.Status == nil {
			return []any{t.Name, t.Type, "", ""}
		}
		return []any{t.Name, t.Type, t.Status.Retained, oldest(t.Status.Retained)}
	}}
}

func (topicKind) loss() string {
	return "delete the topic %s with its messages, subscriptions and groups"
}

// Filtering holds the flags that choose among a topic's messages.
type Filtering struct {
	Tags *string `xor:"filter" placeholder:"'a || b'" help:"Only messages with one of these tags. Empty passes all."`
	SQL  *string `xor:"filter" placeholder:"'total > 100'" help:"Only messages whose properties meet this SQL92 condition."`
}

// filter returns nil if neither flag is given.
func (f Filtering) filter() *wire.Filter {
	switch {
	case f.Tags != nil:
		return &wire.Filter{Type: "TAG", Expression: *f.Tags}
	case f.SQL != nil && *f.SQL != "":
		return &wire.Filter{Type: "SQL92", Expression: *f.SQL}
	case f.SQL != nil:
		return &wire.Filter{}
	}
	return nil
}

type groupCommands struct {
	Create createCommand[groupKind, wire.GroupSettings, wire.Group] `cmd:"" help:"Create a group."`
	Existing[groupKind, wire.GroupSettings, wire.Group]
}

type groupKind struct {
	Filtering
	Start *start `placeholder:"latest|earliest|TIME" help:"Where a new group begins. A time may be a duration ago, such as 2h."`
}

func (f groupKind) addTo(settings *wire.GroupSettings) error {
	settings.Filter, settings.Start = f.filter(), (*string)(f.Start)
	return nil
}

func (groupKind) resource(api *client.Client, path string) (client.Resource[wire.GroupSettings, wire.Group], error) {
	topic, name, err := splitName(api, path)
	return topic.Group(name).Resource, err
}

func (groupKind) list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[wire.Group, error] {
	return listParts(ctx, api, options, client.Topic.Groups)
}

func (groupKind) layout() layout[wire.Group] {
	return layout[wire.Group]{append([]any{"GROUP", "FILTER"}, statusHeader...), func(g *wire.Group) []any {
		var status *wire.Status
		if g.Status != nil {
			status = &g.Status.Status
		}
		return append([]any{g.Topic + "/" + g.Name, g.Filter}, statusCells(status)...)
	}}
}

func (groupKind) loss() string { return "delete the group %s with its backlog and dead letters" }
