package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/kurir-mq/kurir/pkg/client"
	"github.com/kurir-mq/kurir/pkg/model"
	"github.com/kurir-mq/kurir/pkg/wire"
)

// Holder is the start of a command on the messages of a queue, a subscription or a group.
type Holder struct {
	Name         string `arg:"" help:"QUEUE, TOPIC/SUBSCRIPTION or TOPIC/GROUP."`
	Subscription bool   `xor:"kind" help:"Mean the subscription, where a group has the same name."`
	Group        bool   `xor:"kind" help:"Mean the group, where a subscription has the same name."`
	Remote
}

// holder is what a Holder names. A queue has no Replayer.
type holder struct {
	client.Backlog
	replayer client.Replayer
}

func (h *Holder) find(ctx context.Context) (holder, error) {
	api, err := h.connect(nil)
	if err != nil {
		return holder{}, err
	}
	if !strings.Contains(h.Name, "/") && !h.Subscription && !h.Group {
		return holder{Backlog: api.Queue(h.Name).Backlog}, nil
	}
	topic, name, err := splitName(api, h.Name)
	if err != nil {
		return holder{}, err
	}
	isSubscription, isGroup := h.Subscription, h.Group
	if !isSubscription && !isGroup {
		// A list is cheaper than a GET, which counts messages. The exact name, if it exists, comes first.
		first := client.ListOptions{Prefix: name, PageSize: 1}
		subs, err := topic.Subscriptions(first).Page(ctx, "")
		if err != nil {
			return holder{}, err
		}
		groups, err := topic.Groups(first).Page(ctx, "")
		if err != nil {
			return holder{}, err
		}
		isSubscription = slices.ContainsFunc(subs.Items, func(s wire.Subscription) bool { return s.Name == name })
		isGroup = slices.ContainsFunc(groups.Items, func(g wire.Group) bool { return g.Name == name })
	}
	switch {
	case isSubscription && isGroup:
		return holder{}, usage("%s is both a subscription and a group: add --subscription or --group", h.Name)
	case isSubscription:
		return holder{topic.Subscription(name).Backlog, topic.Subscription(name).Replayer}, nil
	case isGroup:
		return holder{topic.Group(name).Backlog, topic.Group(name).Replayer}, nil
	}
	return holder{}, failWith(exitNotFound, "there is no subscription or group %s", h.Name)
}

// Browsing holds the flags of a list of messages or attempts.
type Browsing struct {
	ID string `help:"Only this message."`
	Limiting
}

func (b Browsing) options() client.BrowseOptions {
	return client.BrowseOptions{MessageID: b.ID, PageSize: b.pageSize()}
}

// Limiting holds the flag that bounds a list which may be long.
type Limiting struct {
	Limit int `short:"n" default:"50" help:"The most to list; 0 is all."`
}

func (l Limiting) pageSize() int {
	if l.Limit > 0 && l.Limit < model.MaxPage {
		return l.Limit + 1 // one more shows whether there are more
	}
	return model.MaxPage
}

type peekCommand struct {
	Browsing
	Holder
}

func (c *peekCommand) Run(ctx context.Context, streams Streams) error {
	found, err := c.find(ctx)
	if err != nil {
		return err
	}
	shape := layout[wire.Message]{[]any{"MESSAGE", "STATE", "ATTEMPTS", "SENT", "TAG", "BODY"}, func(m *wire.Message) []any {
		return []any{m.ID, m.State, m.Attempt, m.SentAt, m.Tag, brief(m.Text())}
	}}
	return printList(streams, c.JSON, found.Messages(c.options()).All(ctx), shape, c.Limit)
}

type deadLettersCommand struct {
	Browsing
	Holder
}

func (c *deadLettersCommand) Run(ctx context.Context, streams Streams) error {
	found, err := c.find(ctx)
	if err != nil {
		return err
	}
	shape := layout[wire.Message]{[]any{"MESSAGE", "GIVEN UP", "ATTEMPTS", "REASON", "BODY"}, func(m *wire.Message) []any {
		var why wire.DeadLetter
		if m.DeadLetter != nil {
			why = *m.DeadLetter
		}
		return []any{m.ID, why.At, why.Attempts, why.Reason, brief(m.Text())}
	}}
	return printList(streams, c.JSON, found.DeadLetters(c.options()).All(ctx), shape, c.Limit)
}
