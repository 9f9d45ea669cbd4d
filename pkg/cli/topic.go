package cli

import (
	"context"
	"iter"

	"github.com/kurir-mq/kurir/pkg/cli/units"
	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/wire"
)

type topicCommands struct {
	Create createCommand[topicFlags, wire.TopicSettings, wire.Topic] `cmd:"" help:"Create a topic."`
	Existing[topicFlags, wire.TopicSettings, wire.Topic]
}

type topicFlags struct {
	Type      *string        `placeholder:"normal|lite" help:"It never changes."`
	Retention *units.Seconds `placeholder:"1d" help:"How long a message is kept, from when it is due."`
	MaxBytes  *units.Bytes   `placeholder:"64KiB" help:"The largest body."`
	LiteIdle  *units.Seconds `placeholder:"0s" help:"How long a Lite topic lives after its last message; 0 is for ever."`
}

func (f topicFlags) settings() (wire.TopicSettings, error) {
	return wire.TopicSettings{
		Type: f.Type, RetentionSeconds: (*int64)(f.Retention), MaxBytes: (*int)(f.MaxBytes), LiteIdleSeconds: (*int64)(f.LiteIdle),
	}, nil
}

func (topicFlags) resource(api *client.Client, name string) (client.Resource[wire.TopicSettings, wire.Topic], error) {
	return api.Topic(name).Resource, nil
}

func (topicFlags) list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[wire.Topic, error] {
	return api.Topics(options).All(ctx)
}

func (topicFlags) layout() layout[wire.Topic] {
	return layout[wire.Topic]{[]any{"TOPIC", "TYPE", "RETAINED", "OLDEST"}, func(t *wire.Topic) []any {
		if t.Status == nil {
			return []any{t.Name, t.Type, "", ""}
		}
		return []any{t.Name, t.Type, t.Status.Retained, oldest(t.Status.Retained)}
	}}
}

func (topicFlags) loss() string {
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
	Create createCommand[groupFlags, wire.GroupSettings, wire.Group] `cmd:"" help:"Create a group."`
	Existing[groupFlags, wire.GroupSettings, wire.Group]
}

type groupFlags struct {
	Filtering
	Start       *start `placeholder:"latest|earliest|TIME" help:"Where a new group begins. A time may be a duration ago, such as 2h."`
	MaxAttempts *int   `placeholder:"17" help:"Receives before a message is a dead letter."`
	FIFO        *bool  `negatable:"" help:"Ask RocketMQ push consumers to work serially."`
	Exclusive   *bool  `negatable:"" help:"Give each Lite topic to the consumer that named it last."`
}

func (f groupFlags) settings() (wire.GroupSettings, error) {
	return wire.GroupSettings{Filter: f.filter(), Start: (*string)(f.Start), MaxAttempts: f.MaxAttempts, FIFO: f.FIFO, Exclusive: f.Exclusive}, nil
}

func (groupFlags) resource(api *client.Client, path string) (client.Resource[wire.GroupSettings, wire.Group], error) {
	topic, name, err := splitName(api, path)
	return topic.Group(name).Resource, err
}

func (groupFlags) list(ctx context.Context, api *client.Client, options client.ListOptions) iter.Seq2[wire.Group, error] {
	return listParts(ctx, api, options, client.Topic.Groups)
}

func (groupFlags) layout() layout[wire.Group] {
	return layout[wire.Group]{append([]any{"GROUP", "FILTER"}, statusHeader...), func(g *wire.Group) []any {
		var status *wire.Status
		if g.Status != nil {
			status = &g.Status.Status
		}
		return append([]any{g.Topic + "/" + g.Name, g.Filter}, statusCells(status)...)
	}}
}

func (groupFlags) loss() string { return "delete the group %s with its backlog and dead letters" }
